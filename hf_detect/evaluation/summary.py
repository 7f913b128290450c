"""Everything that `metrics.json`, the report and the model card say about a model on labelled rows."""

from collections import Counter
from collections.abc import Sequence

import numpy as np

from ..data.io.reader import Example
from ..data.io.rows import is_blank, normalize_name
from ..data.labels.gold import LabelledRows
from ..data.labels.votes import class_name
from ..inference.scorer import Logits
from ..model.answers import NO_TAG
from ..model.heads import Head
from ..model.texts import count_words
from .classification import class_scores, ratio
from .curves import threshold_metrics
from .intervals import exact_interval, metric_intervals
from .metrics import Outcome, without_override
from .metrics_json import (
    ClassSummary,
    ClassVerdicts,
    FlagRates,
    HeadSummary,
    Rate,
    RateOverTarget,
    Reliability,
    Slice,
    Summary,
)
from .no_verdict import count_no_verdict
from .subgroups import subgroup_aucs, worst_first

FORMAT_VERSION = 1
RELIABILITY_BINS = 10
LENGTH_EDGES = [5, 20, 50, 100, 200, 400]
MAX_SLICES = 50
BY_LENGTH = "length in words"


def summarize(heads: Sequence[Head], data: LabelledRows, logits: Logits, slice_by: Sequence[str]) -> Summary:
    """Return the part of `metrics.json` that every task has, with slices by length and by the columns `slice_by`.

    A row without a verdict is neither flagged nor cleared. F1, recall and accuracy, which also choose the checkpoint,
    take its best guess.
    """
    decisions = logits.decide(heads)
    outcomes = {head.name: Outcome.of(head, data.gold[head.name], decisions[head.name]) for head in heads}
    main = heads[0]
    outcome = outcomes[main.name]
    slices = {BY_LENGTH: _slices(main, outcome, *_by_length(data))}
    for column in slice_by:
        slices[column] = worst_first(_slices(main, outcome, *_by_column(data, column)))
    summary: Summary = {
        "format_version": FORMAT_VERSION,
        "rows": len(data),
        "heads": {
            head.name: _head_summary(head, outcomes[head.name]) for head in heads if len(outcomes[head.name].rows)
        },
        **outcome.ranking(main),
        **threshold_metrics(heads, data, logits, outcome),
        "only_class": outcome.only_class(main),
        "uncertain_share": float(outcome.uncertain.mean()),
        "no_verdict": count_no_verdict(main, outcome, logits),
        **flag_rates(main, outcome),
        "reliability": reliability(main, outcome),
        "slices": slices,
    }
    if outcome.stated is not None:
        summary["unlabelled_tags"] = outcome.unlabelled_tags(main)
    if main.fitted.accuse_below is not None:
        summary["threshold"] = 1 - main.fitted.accuse_below
    if any(head.fitted.override_threshold and head.detects and head.detects.head == main.name for head in heads):
        plain = Outcome.of(main, data.gold[main.name], logits.decide(without_override(heads))[main.name])
        summary["without_override"] = {**plain.metrics(), **flag_rates(main, plain)}
        summary["overridden_rows"] = int(decisions[main.name].overridden.sum())
    return summary


def _head_summary(head: Head, outcome: Outcome) -> HeadSummary:
    unlabelled = outcome.unlabelled_tags(head)
    names = [name for name in head.classes if name not in unlabelled]
    outcome = outcome.narrowed()
    scores = class_scores(outcome.gold, outcome.chosen)
    classes = [
        ClassSummary(
            name=name,
            precision=scores["precision"][index].item(),
            recall=scores["recall"][index].item(),
            f1=scores["f1"][index].item(),
            support=scores["support"][index].item(),
        )
        for index, name in enumerate(names)
    ]
    return {
        "rows": len(outcome.rows),
        "metrics": outcome.metrics(),
        "intervals": metric_intervals(outcome.gold, outcome.chosen),
        "classes": classes,
        "confusion": (outcome.gold.T.astype(int) @ outcome.chosen).tolist(),
        "verdicts": _class_verdicts(names, outcome),
    }


def _class_verdicts(names: Sequence[str], outcome: Outcome) -> list[ClassVerdicts]:
    verdicts = outcome.verdicts
    return [
        ClassVerdicts(
            name=name,
            rows=int(has_class.sum()),
            answered_as=verdicts[has_class].sum(0).tolist(),
            no_verdict=int(outcome.uncertain[has_class].sum()),
            right=int(gets_class[has_class].sum()),
            predicted=int(gets_class.sum()),
        )
        for name, has_class, gets_class in zip(names, outcome.gold.T, verdicts.T, strict=True)
    ]


def _rate(is_flagged: np.ndarray, negative_label: str) -> Rate | None:
    """Return the fraction of some rows that is flagged, with its exact 95% interval, or `None` if there are no rows."""
    rows = len(is_flagged)
    if not rows:
        return None
    flagged = int(is_flagged.sum())
    interval = exact_interval(flagged, rows)
    return {"negative_label": negative_label, "rows": rows, "rate": flagged / rows, "interval": interval}


def flag_rates(head: Head, outcome: Outcome) -> FlagRates:
    """Return how often the rows of the negative class are flagged, and how often the other rows are."""
    if not head.can_flag:
        return {"false_positives": None, "caught": None}
    is_negative = ~head.is_positive(outcome.gold)
    is_flagged = outcome.is_flagged(head)
    return {
        "false_positives": _rate(is_flagged[is_negative], head.negative_label or NO_TAG),
        "caught": _rate(is_flagged[~is_negative], head.negative_label or NO_TAG),
    }


def reliability(head: Head, outcome: Outcome) -> Reliability:
    """Return confidence against accuracy in bins of equal width, and their mean gap: the expected calibration error."""
    outcome = outcome.narrowed()
    confidence, came_true = head.confidence_and_outcome(outcome.scores, outcome.chosen, outcome.gold)
    bins = np.minimum((confidence * RELIABILITY_BINS).astype(int), RELIABILITY_BINS - 1)
    counts = np.bincount(bins)
    confidence_sums = np.bincount(bins, confidence)
    hit_counts = np.bincount(bins, came_true)
    return {
        "calibration_error": float(np.abs(confidence_sums - hit_counts).sum() / counts.sum()),
        "bins": [
            {"rows": int(count), "confidence": float(confidence_sum / count), "accuracy": float(hits / count)}
            for count, confidence_sum, hits in zip(counts, confidence_sums, hit_counts, strict=True)
            if count
        ],
    }


def column_values(examples: Sequence[Example], column: str) -> list[str]:
    """Return each example's value in a column. Values that differ in case or spacing get the first one's spelling."""
    cells = (example.row.get(column) for example in examples)
    values = ["(empty)" if is_blank(cell) else class_name(cell) for cell in cells]
    spelling = {normalize_name(value): value for value in reversed(values)}
    return [spelling[normalize_name(value)] for value in values]


def _by_length(data: LabelledRows) -> tuple[list[str], np.ndarray]:
    """Return the names of the slices by number of words, and the index of each row's slice."""
    names = [f"{low} to {high - 1}" for low, high in zip([1, *LENGTH_EDGES], LENGTH_EDGES, strict=False)]
    words = [count_words(example.text, LENGTH_EDGES[-1]) for example in data.examples]
    return [*names, f"{LENGTH_EDGES[-1]} or more"], np.digitize(words, LENGTH_EDGES)


def _by_column(data: LabelledRows, column: str) -> tuple[list[str], np.ndarray]:
    """Return the names of the slices by a column, and the index of each row's slice. Rare values form one slice."""
    values = column_values(data.examples, column)
    common = {value: index for index, (value, _) in enumerate(Counter(values).most_common(MAX_SLICES))}
    return [*common, "(all others)"], np.array([common.get(value, len(common)) for value in values])


def _slices(head: Head, outcome: Outcome, names: list[str], slice_of_row: np.ndarray) -> list[Slice]:
    """Return the metrics of each slice that has labelled rows."""
    slices = []
    for index, name in enumerate(names):
        in_slice = slice_of_row[outcome.rows] == index
        if in_slice.any():
            slices.append(_slice(head, outcome, in_slice, name))
    return slices


def _slice(head: Head, of_all_rows: Outcome, in_slice: np.ndarray, name: str) -> Slice:
    outcome = of_all_rows.where(in_slice)
    narrowed = outcome.narrowed()
    scores = class_scores(outcome.gold, outcome.chosen)
    # A slice often lacks classes, and their zeros would say nothing about it.
    present = scores["support"] > 0
    only_class = outcome.only_class(head)
    intervals = {"accuracy": metric_intervals(narrowed.gold, narrowed.chosen)["accuracy"]}
    if only_class is None:
        of_present = metric_intervals(outcome.gold[:, present], outcome.chosen[:, present])
        intervals |= {metric: of_present[metric] for metric in ("macro_recall", "macro_f1")}
    areas = {}
    for metric, (area, interval) in subgroup_aucs(head, of_all_rows, in_slice).items():
        areas[metric] = area
        intervals[metric] = interval
    rates = flag_rates(head, outcome)
    return {
        "name": name,
        "rows": len(outcome.rows),
        "recall": rates["caught"]["rate"] if rates["caught"] else None,
        "subgroup_auc": areas.get("subgroup_auc"),
        "bpsn_auc": areas.get("bpsn_auc"),
        "bnsp_auc": areas.get("bnsp_auc"),
        "macro_recall": float(ratio(scores["recall"][present].sum(), present.sum())),
        "macro_f1": float(ratio(scores["f1"][present].sum(), present.sum())),
        "accuracy": outcome.metrics()["accuracy"],
        "intervals": intervals,
        "only_class": only_class,
        "uncertain_share": float(outcome.uncertain.mean()),
        **outcome.ranking(head),
        **rates,
    }


def over_target(summary: Summary, target: float) -> list[RateOverTarget]:
    """Return the false-positive rates that are over the target, of all rows together and of each slice."""
    overall = summary["false_positives"]
    rates = {"all rows": overall}
    for column, slices in summary["slices"].items():
        for part in slices:
            # A range of lengths that has all the negative rows would only repeat the overall rate.
            if column != BY_LENGTH or part["false_positives"] != overall:
                rates[f"{column}: {part['name']}"] = part["false_positives"]
    return [{"of": name, **rate} for name, rate in rates.items() if rate and rate["rate"] > target]
