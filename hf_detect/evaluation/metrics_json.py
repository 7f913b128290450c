"""The parts of `metrics.json` that have fixed keys. Its top level also has a key for each metric of the task.

A row is *flagged* if its answer is a class other than the negative one, or any tag. Where the model abstains, the row
has *no verdict*, and is neither flagged nor cleared.
"""

from typing import NotRequired, TypedDict


class Rate(TypedDict):
    """The fraction of `rows` rows that were flagged, with its exact 95% interval as `[low, high]`."""

    negative_label: str
    rows: int
    rate: float
    interval: list[float]


class RateOverTarget(Rate):
    """A false-positive rate that is over the model's target. `of` names the rows: all of them, or a slice."""

    of: str


class FlagRates(TypedDict):
    """The false-positive rate, and under `caught` the recall. One is `None` without a negative class or such rows."""

    false_positives: Rate | None
    caught: Rate | None


class RankingMetrics(TypedDict, total=False):
    """The metrics that depend only on the order of the scores. One is absent if the rows cannot give it."""

    roc_auc: float
    roc_auc_interval: list[float]
    recall_at_1_percent_fpr: float


class FlagCounts(TypedDict):
    """For each 1,000 texts: how many are flagged, rightly and wrongly, and how many positive ones are not flagged."""

    flagged: float
    caught: float
    wrongly_flagged: float
    missed: float


class ThresholdCounts(FlagCounts):
    """The counts after `calibrate --threshold SCORE`, if the scope stayed as it is."""

    score: float


class ThresholdMetrics(TypedDict, total=False):
    """What different thresholds would flag. All keys are absent unless there are negative and positive rows.

    `precision` and `as_set` are for the model's present threshold, and `precision` is `None` if it flags nothing.
    """

    average_precision: float
    precision: float | None
    as_set: FlagCounts
    thresholds: list[ThresholdCounts]


class ClassSummary(TypedDict):
    """The metrics of one class. `support` is its number of rows."""

    name: str
    precision: float
    recall: float
    f1: float
    support: int


class ClassVerdicts(TypedDict):
    """What the model answers on the `rows` rows of one true class.

    Attributes:
        answered_as: For each class, the number of these rows that get it.
        no_verdict: The number of these rows that get no verdict.
        right, predicted: The number of these rows, and of all rows, that get this class.
    """

    name: str
    rows: int
    answered_as: list[int]
    no_verdict: int
    right: int
    predicted: int


class HeadSummary(TypedDict):
    """One head's metrics with their 95% intervals, and its confusion matrix, indexed as `[true, predicted]`.

    `verdicts` counts the answers that `predict` gives. The other entries take the best guess where there is no verdict.
    """

    rows: int
    metrics: dict[str, float]
    intervals: dict[str, list[float]]
    classes: list[ClassSummary]
    confusion: list[list[int]]
    verdicts: list[ClassVerdicts]


class NoVerdict(TypedDict):
    """The rows on which the model abstains.

    Attributes:
        negative_rows: How many of them are of the negative class.
        reasons: The number of rows for each flag that gives a reason, of which a row may have several. Those whose
            score alone is the reason are under `weak_evidence`.
    """

    rows: int
    negative_rows: int
    reasons: dict[str, int]


class ReliabilityBin(TypedDict):
    """One bin of a reliability diagram: the mean confidence of its predictions, and the fraction that was right."""

    rows: int
    confidence: float
    accuracy: float


class Reliability(TypedDict):
    """The expected calibration error, and the bins that it was measured on."""

    calibration_error: float
    bins: list[ReliabilityBin]


class Slice(RankingMetrics, FlagRates):
    """The main head's metrics on the rows that have one value in a column, or one range of lengths.

    Attributes:
        recall: The fraction of its positive rows that are flagged.
        subgroup_auc: The ROC AUC of `1 - P(negative)` on its rows.
        bpsn_auc: The same on its negative rows and the positive rows outside it. If low, it draws false flags.
        bnsp_auc: The same on its positive rows and the negative rows outside it. If low, its positives are missed.
    """

    name: str
    rows: int
    recall: float | None
    subgroup_auc: float | None
    bpsn_auc: float | None
    bnsp_auc: float | None
    macro_recall: float
    macro_f1: float
    accuracy: float
    intervals: dict[str, list[float]]
    only_class: str | None
    uncertain_share: float


class Summary(RankingMetrics, ThresholdMetrics, FlagRates):
    """What `metrics.json` holds for any task. Apart from `rows` and `heads`, it is about the main head.

    Attributes:
        only_class: The class of all the rows, if they have the same one.
        uncertain_share: The fraction of the rows on which the model abstains.
        threshold: The threshold on `1 - P(negative)`, if the model has one. Some lengths may have a stricter one.
        slices: The slices by length, and by each column that was asked for. A column's worst slice is first.
        unlabelled_tags: The main head's tags that the file says nothing of, if there are any.
        without_override: The metrics and the `FlagRates` if no auxiliary head could override the main head.
        overridden_rows: The number of rows whose class an auxiliary head changed.
    """

    format_version: int
    rows: int
    heads: dict[str, HeadSummary]
    only_class: str | None
    uncertain_share: float
    no_verdict: NoVerdict
    threshold: NotRequired[float]
    reliability: Reliability
    slices: dict[str, list[Slice]]
    unlabelled_tags: NotRequired[list[str]]
    without_override: NotRequired[dict[str, object]]
    overridden_rows: NotRequired[int]


class Collapse(TypedDict):
    """Why a model should not be used as it is: the head that fails, and a sentence that says how."""

    head: str
    problem: str


class AttackMetrics(RankingMetrics):
    """The main head's metrics under one attack.

    Attributes:
        changed_answers: A fraction of the attacked rows.
        still_flagged, cleared, no_verdict: Fractions of the attacked rows that were flagged before, if there are any.
            They add up to 1.
    """

    macro_f1: float
    changed_answers: float
    still_flagged: NotRequired[float]
    cleared: NotRequired[float]
    no_verdict: NotRequired[float]


class SentenceMetrics(TypedDict):
    """How well the scores of sentences agree with labelled spans.

    Attributes:
        count: The number of sentences, over which `roc_auc` is taken.
        texts_with_one_boundary: The number of texts whose author changes exactly once.
        boundary_error_in_words: In those texts, the mean distance from the predicted change to the true one.
        human_texts: The number of texts without a machine-written span.
        human_texts_marked: The fraction of those in which a sentence is marked all the same.
    """

    count: int
    roc_auc: float | None
    texts_with_one_boundary: int
    boundary_error_in_words: float | None
    human_texts: int
    human_texts_marked: float | None
