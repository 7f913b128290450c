"""`compare`: two models on the same labelled rows."""

import logging
import shlex
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import compress
from pathlib import Path
from typing import Self, TypedDict

import numpy as np

from ..data.io.outputs import table_output
from ..data.io.reader import Data, Example, read_as, read_examples
from ..data.labels.gold import LabelledRows
from ..data.labels.label_map import parse_label_map
from ..data.labels.provenance import MEASURED_ON_MODEL_LABELS
from ..data.splits import group_column_of, related_rows, warn_of_leakage
from ..errors import InputError, quoted_list
from ..evaluation.metrics import Outcome
from ..evaluation.metrics_json import NoVerdict
from ..evaluation.no_verdict import count_no_verdict
from ..evaluation.other_labels import LabelMap, check_targets, class_named, map_for
from ..evaluation.paired_bootstrap import MetricDifference, paired_differences
from ..inference.detector import scorer_of
from ..inference.model_folders import read_seen, trust_remote_code_of
from ..inference.scorer import Logits, Scorer
from ..model.answers import NO_TAG
from ..model.heads import Head
from ..model.single_label import SingleLabelHead
from ..output.model_files import CALIBRATED_RECORD
from ..utils.processes import preserving_global_state
from .evaluate import Model, scorer_to_evaluate
from .labelled_rows import Labels, label_column_in, read_labelled_rows

logger = logging.getLogger(__name__)

# With fewer groups of related rows, a bootstrap's interval is too narrow.
MIN_GROUPS = 30
# The metrics that depend on the threshold and the scope, and what the verdict calls them.
RULE_METRICS = {
    "caught": "recall",
    "false_positive_rate": "false-positive rate",
    "uncertain_share": "share of rows without a verdict",
}
# What two models with different classes have in common.
FLAGS = SingleLabelHead("flags", ["not flagged", "flagged"], negative_label="not flagged")


class Disagreement(TypedDict):
    """A row with its true `label` and the different answers of A and B. Several tags are joined by `|`."""

    id: object
    label: str
    a: str
    b: str
    text: str


@dataclass(frozen=True)
class Comparison:
    """All that `hf-detect compare` prints.

    Attributes:
        verdict: A sentence that says which model is better, if the rows show it.
        disagreements: The rows on which the two disagree.
        rows: The number of rows that both were evaluated on.
        no_verdict: For `A` and for `B`, how many of those rows it gives no verdict on, and why.
        is_by_flags: Whether their classes differ, so that they are compared only on whether they flag a text.
    """

    metrics: dict[str, MetricDifference]
    verdict: str
    disagreements: list[Disagreement]
    rows: int
    no_verdict: dict[str, NoVerdict]
    is_by_flags: bool


@dataclass(frozen=True)
class _Names:
    """Each row's true label and one model's answer, as a `Disagreement` shows them."""

    gold: list[str]
    answers: list[str]

    @classmethod
    def of(cls, classes: Sequence[str], outcome: Outcome, no_tag: str = "") -> Self:
        gold = ["|".join(compress(classes, mask)) or no_tag for mask in outcome.gold]
        answers = [
            "uncertain" if is_uncertain else "|".join(compress(classes, mask)) or no_tag
            for mask, is_uncertain in zip(outcome.chosen, outcome.uncertain, strict=True)
        ]
        return cls(gold, answers)


@preserving_global_state()
def compare(
    model_a: Model,
    model_b: Model,
    file: Data,
    *,
    output: str | Path | None = None,
    overwrite: bool = False,
    text_column: str | None = None,
    label_column: str | None = None,
    label_map: Mapping[str, str | None] | Sequence[str] | str | None = None,
    negative_label: str | None = None,
    group_column: str | None = None,
    dtype: str = "auto",
    trust_remote_code: bool = False,
    encoding: str | None = None,
    sheet: str | None = None,
) -> dict[str, MetricDifference]:
    """Evaluate two models on the same rows, with an interval for each difference, as `hf-detect compare` does.

    Args:
        model_a: The baseline: a `Detector`, a finished model's folder or Hub name, or a list of those to average.
        model_b: The model to compare with it. If its classes have other names, `label_map` must relate them.
        file: Labelled rows that neither model has seen: a file, a DataFrame, a Dataset or a list of dicts.
        output: A .jsonl, .csv or .parquet file for the rows on which the two disagree. Without it, nothing is written.
        overwrite: Replace `output` even if hf_detect did not write it, or if it has been changed since.
        text_column: The column of the texts. By default the one that the models were trained on, or `text`.
        label_column: The column of the labels. By default the one that the models were trained on.
        label_map: A class of either model for each label, or class of the other model, with another name, as
            `{"YES": "toxic", "NO": None}` or `["YES=toxic", "NO="]`. `None` is the negative class, or no tag. Models
            whose classes do not pair up are compared on whether they flag a text.
        negative_label: The main head's negative class. By default the one that the models have, if any.
        group_column: Rows with the same value in this column are related, and are resampled together. By default
            `group`.
        dtype: The precision of the models: `float32`, `bfloat16`, or `auto` for bfloat16 where that is faster.
        trust_remote_code: Run the code that a classifier brings, if it needs any.
        encoding: The encoding of text files, such as `utf-8` or `cp1252`. By default it is guessed.
        sheet: The name or number of a workbook's sheet. By default the only one that holds rows.

    Returns:
        For each metric of the main head, a dict with its values `a` and `b`, the `difference` `b - a`, and the 95%
        `interval` of that difference from a paired bootstrap.
    """
    if trust_remote_code:
        trust_remote_code_of([model_a, model_b])
    file = read_as(file, encoding, sheet)
    models = [model_a, model_b]
    result = comparison(
        models, file, output, overwrite, text_column, negative_label, group_column, dtype, label_column, label_map
    )
    return result.metrics


def comparison(
    models: Sequence[Model],
    file: Data,
    output: str | Path | None,
    overwrite: bool,
    text_column: str | None,
    negative_label: str | None,
    group_column: str | None,
    dtype: str,
    label_column: str | None,
    label_map: Mapping[str, str | None] | Sequence[str] | str | None,
) -> Comparison:
    """Do what `compare` does, and return the verdict and the disagreements as well as the metrics."""
    given_map = parse_label_map(label_map)
    with table_output(output, [file], overwrite) as write:
        saved = [scorer_of(model, dtype) for model in models]
        maps = _maps_to_each(saved[0].config.main_head, saved[1].config.main_head, given_map)
        scorers = [scorer_to_evaluate(scorer, negative_label, to_it) for scorer, to_it in zip(saved, maps, strict=True)]
        result = _compare(scorers, maps, file, text_column, label_column, group_column)
        write(result.disagreements, list(Disagreement.__annotations__))
    return result


def _maps_to_each(a: Head, b: Head, label_map: LabelMap) -> list[LabelMap]:
    """Return the map to A's classes and the map to B's. Without one, the two must have the same classes."""
    check_targets(label_map, a, b)
    if _have_same_classes(a, b):
        return [label_map, label_map]
    if not label_map:
        raise InputError(
            f"A answers with {quoted_list(a.classes)} and B with {quoted_list(b.classes)}. They must match, or be "
            f"related as in: --label_map {shlex.quote(f'{_a_positive_class(a)}={_a_positive_class(b)}')} ..."
        )
    return [map_for(a, b, label_map), map_for(b, a, label_map)]


def _a_positive_class(head: Head) -> str:
    return next((name for name in head.classes if name != head.negative_label), head.classes[0])


def _have_same_classes(a: Head, b: Head) -> bool:
    return a.is_multi_label == b.is_multi_label and {class_named(a, name) for name in b.classes} == set(a.classes)


def _compare(
    scorers: Sequence[Scorer],
    maps: Sequence[LabelMap],
    file: Data,
    text_column: str | None,
    label_column: str | None,
    group_column: str | None,
) -> Comparison:
    scorer_a, scorer_b = scorers
    head_a = scorer_a.config.main_head
    head_b = scorer_b.config.main_head
    order = _order_of_classes(head_a, head_b, maps[1])
    head = _common_head(head_a, head_b, order)
    columns = [text_column] if text_column else [*scorer_a.text_columns, *scorer_b.text_columns]
    examples = read_examples(file, columns)
    # A model whose own label column is not in the file takes the other's.
    column_a = label_column_in(scorer_a.config, examples)
    column_b = label_column_in(scorer_b.config, examples)
    labels_a = Labels(label_column or (None if column_a else column_b), maps[0])
    labels_b = Labels(label_column or (None if column_b else column_a), maps[1])
    rows_a = read_labelled_rows(scorer_a, examples, text_column, labels_a)
    rows_b = read_labelled_rows(scorer_b, examples, text_column, labels_b)
    answers_a, logits_a = _outcome("A", scorer_a, rows_a)
    answers_b, logits_b = _outcome("B", scorer_b, rows_b)
    a = _as_flags(head_a, answers_a) if order is None else answers_a
    b = _as_flags(head_b, answers_b) if order is None else answers_b.with_columns(order)

    in_a, in_b = _common_rows(rows_a, a, rows_b, b)
    a = a.where(in_a)
    b = b.where(in_b)
    rows = rows_a.take(a.rows)
    groups = related_rows(rows.examples, group_column_of(rows, group_column))
    metrics = paired_differences(a, b, head, groups)
    if order is None:
        names_a = _Names.of(head_a.classes, answers_a.where(in_a), NO_TAG)
        names_b = _Names.of(head_b.classes, answers_b.where(in_b), NO_TAG)
    else:
        names_a = _Names.of(head_a.classes, a)
        names_b = _Names.of(head_a.classes, b)
    disagreements = _disagreements(rows.examples, a, b, names_a, names_b)
    verdict = _verdict(metrics, len(disagreements), len(set(groups)), has_one_class=a.only_class(head) is not None)
    if rows.is_model_labelled.any():
        logger.warning(MEASURED_ON_MODEL_LABELS)
        metrics = {"agreement": metrics["accuracy"], "macro_f1_against_teacher": metrics["macro_f1"]}
        verdict = "These rows are model-labelled, so they cannot show which model is better."
    no_verdict = {"A": count_no_verdict(head, a, logits_a), "B": count_no_verdict(head, b, logits_b)}
    return Comparison(metrics, verdict, disagreements, len(rows), no_verdict, is_by_flags=order is None)


def _order_of_classes(a: Head, b: Head, map_to_b: LabelMap) -> list[int] | None:
    """Return the index in B of each of A's classes, or `None` unless their classes pair up."""
    if _have_same_classes(a, b):
        map_to_b = {}
    by_name = {class_named(a, theirs): ours or b.negative_label for theirs, ours in map_to_b.items()}
    partners = [class_named(b, by_name.get(name) or name) for name in a.classes]
    if a.is_multi_label != b.is_multi_label or sorted(partners, key=str) != sorted(b.classes):
        return None
    return [b.classes.index(str(name)) for name in partners]


def _common_head(a: Head, b: Head, order: list[int] | None) -> Head:
    """Return A's head with the negative class of either, or `FLAGS` if their classes do not pair up."""
    if order is None:
        if not a.can_flag or not b.can_flag:
            raise InputError(
                f"A answers with {quoted_list(a.classes)} and B with {quoted_list(b.classes)}. Pair them all up in "
                "--label_map, or map the negative class of each to nothing, as in NO=, to compare what they flag."
            )
        return FLAGS
    if b.negative_label is None:
        return a
    negative = a.classes[order.index(b.classes.index(b.negative_label))]
    if a.negative_label not in (None, negative):
        raise InputError(f"A and B have different negative classes: {a.negative_label!r}, {b.negative_label!r}.")
    return replace(a, negative_label=negative)


def _as_flags(head: Head, outcome: Outcome) -> Outcome:
    """Return an outcome in the two classes of `FLAGS`."""
    is_positive = head.is_positive(outcome.gold)
    leans_positive = head.is_positive(outcome.chosen)
    negative_score = head.negative_score(outcome.scores)
    return Outcome(
        rows=outcome.rows,
        gold=np.column_stack([~is_positive, is_positive]),
        chosen=np.column_stack([~leans_positive, leans_positive]),
        scores=np.column_stack([negative_score, 1 - negative_score]),
        uncertain=outcome.uncertain,
    )


def _common_rows(rows_a: LabelledRows, a: Outcome, rows_b: LabelledRows, b: Outcome) -> tuple[np.ndarray, np.ndarray]:
    """Return the positions in each outcome of the rows that both have with the same label, in the file's order.

    Their cleaning may leave different texts empty, and split votes may fall differently among different classes.
    """
    _, in_a, in_b = np.intersect1d(_places(rows_a, a), _places(rows_b, b), return_indices=True)
    order = in_a.argsort()
    in_a = in_a[order]
    in_b = in_b[order]
    differs = (a.gold[in_a] != b.gold[in_b]).any(-1)
    is_split = next(iter(rows_a.gold.values())).is_split[a.rows[in_a]]
    if differs.all() or (differs & ~is_split).any():
        raise InputError("A and B read other labels from these rows. Give --label_column, or mend --label_map.")
    if differs.any():
        logger.warning("Left out %d rows whose split votes give A and B different labels.", differs.sum())
    return in_a[~differs], in_b[~differs]


def _outcome(name: str, scorer: Scorer, rows: LabelledRows) -> tuple[Outcome, Logits]:
    """Return the main head's answers beside the gold, and the rows' logits."""
    seen = read_seen(scorer.folders)
    warn_of_leakage(rows, seen, f"model {name} in training or checkpoint selection")
    warn_of_leakage(rows, read_seen(scorer.folders, CALIBRATED_RECORD), f"model {name} in calibration")
    if seen is None or scorer.config.has_unrecorded_rows:
        logger.warning("Model %s has no full record of its training rows. Make sure that it never saw these.", name)
    main = scorer.config.main_head
    texts = [example.text for example in rows.examples]
    logits = scorer.logits(texts)
    decisions = logits.decide(scorer.config.heads)
    return Outcome.of(main, rows.gold[main.name], decisions[main.name]), logits


def _places(rows: LabelledRows, outcome: Outcome) -> list[str]:
    """Return where in the file each of the outcome's rows is."""
    return [rows.examples[index].row.place for index in outcome.rows]


def _disagreements(
    examples: Sequence[Example], a: Outcome, b: Outcome, names_a: _Names, names_b: _Names
) -> list[Disagreement]:
    """Return the rows that the two models answer differently, with the largest gap between their scores first."""
    differs = (a.uncertain != b.uncertain) | (a.verdicts != b.verdicts).any(-1)
    gaps = np.abs(a.scores - b.scores).max(-1)
    return [
        {
            "id": examples[index].id,
            "label": names_a.gold[index],
            "a": names_a.answers[index],
            "b": names_b.answers[index],
            "text": str(examples[index].text),
        }
        for index in sorted(np.flatnonzero(differs).tolist(), key=lambda index: -gaps[index])
    ]


def _verdict(metrics: dict[str, MetricDifference], disagreements: int, groups: int, has_one_class: bool) -> str:
    """Return a sentence that says which model is better: by macro F1, or for rows of one class, by accuracy."""
    if not disagreements:
        return "A and B give the same answer on every row."
    if groups < MIN_GROUPS:
        return f"{groups} unrelated rows are too few to tell which model is better."
    metric = metrics["accuracy" if has_one_class else "macro_f1"]
    title = "accuracy" if has_one_class else "macro F1"
    low, high = metric["interval"]
    if low > 0:
        verdict = "B is better"
    elif high < 0:
        verdict = "B is worse"
    else:
        verdict = "These rows do not show B to be better or worse"
    verdict += f": its {title} differs from A's by {metric['difference']:+.3f}"
    verdict += f" (95% interval: {low:+.3f} to {high:+.3f})"
    # Macro F1 takes the best guess where there is no verdict, so it cannot show what a threshold or a scope does.
    for name, title in RULE_METRICS.items():
        if name not in metrics:
            continue
        low, high = metrics[name]["interval"]
        if low > 0:
            verdict += f", and its {title} is higher"
        elif high < 0:
            verdict += f", and its {title} is lower"
    return f"{verdict}."
