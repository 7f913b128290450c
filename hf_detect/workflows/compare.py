"""`compare`: two models on the same labelled rows."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import compress
from pathlib import Path
from typing import TypedDict

import numpy as np

from ..data.io.outputs import table_output
from ..data.io.reader import Data, Example, read_as, read_examples
from ..data.io.rows import normalize_name
from ..data.labels.gold import LabelledRows
from ..data.splits import group_column_of, related_rows, warn_of_leakage
from ..errors import InputError, quoted_list
from ..evaluation.metrics import Outcome
from ..evaluation.metrics_json import NoVerdict
from ..evaluation.no_verdict import count_no_verdict
from ..evaluation.paired_bootstrap import MetricDifference, paired_differences
from ..inference.model_folders import read_seen
from ..inference.scorer import Logits, Scorer
from ..model.heads import Head
from ..output.model_files import CALIBRATED_RECORD
from ..utils.processes import preserving_global_state
from .evaluate import Model, read_labelled_rows, scorer_to_evaluate

logger = logging.getLogger(__name__)

# With fewer groups of related rows, a bootstrap's interval is too narrow.
MIN_GROUPS = 30
# The metrics that depend on the threshold and the scope, and what the verdict calls them.
RULE_METRICS = {
    "caught": "recall",
    "false_positive_rate": "false-positive rate",
    "uncertain_share": "share of rows without a verdict",
}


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
    """

    metrics: dict[str, MetricDifference]
    verdict: str
    disagreements: list[Disagreement]
    rows: int
    no_verdict: dict[str, NoVerdict]


@preserving_global_state()
def compare(
    model_a: Model,
    model_b: Model,
    file: Data,
    *,
    output: str | Path | None = None,
    overwrite: bool = False,
    text_column: str | None = None,
    negative_label: str | None = None,
    group_column: str | None = None,
    dtype: str = "auto",
    encoding: str | None = None,
    sheet: str | None = None,
) -> dict[str, MetricDifference]:
    """Evaluate two models on the same rows, with an interval for each difference, as `hf-detect compare` does.

    Args:
        model_a: The baseline: a `Detector`, a finished model's folder or Hub name, or a list of those to average.
        model_b: The model to compare with it. Their main heads must have the same classes.
        file: Labelled rows that neither model has seen: a file, a DataFrame, a Dataset or a list of dicts.
        output: A .jsonl, .csv or .parquet file for the rows on which the two disagree. Without it, nothing is written.
        overwrite: Replace `output` even if hf_detect did not write it, or if it has been changed since.
        text_column: The column of the texts. By default the one that the models were trained on, or `text`.
        negative_label: The main head's negative class. By default the one that the models have, if any.
        group_column: Rows with the same value in this column are related, and are resampled together. By default
            `group`.
        dtype: The precision of the models: `float32`, `bfloat16`, or `auto` for bfloat16 where that is faster.
        encoding: The encoding of text files, such as `utf-8` or `cp1252`. By default it is guessed.
        sheet: The name or number of a workbook's sheet. By default the only one that holds rows.

    Returns:
        For each metric of the main head, a dict with its values `a` and `b`, the `difference` `b - a`, and the 95%
        `interval` of that difference from a paired bootstrap.
    """
    file = read_as(file, encoding, sheet)
    models = [model_a, model_b]
    return comparison(models, file, output, overwrite, text_column, negative_label, group_column, dtype).metrics


def comparison(
    models: Sequence[Model],
    file: Data,
    output: str | Path | None,
    overwrite: bool,
    text_column: str | None,
    negative_label: str | None,
    group_column: str | None,
    dtype: str,
) -> Comparison:
    """Do what `compare` does, and return the verdict and the disagreements as well as the metrics."""
    with table_output(output, [file], overwrite) as write:
        scorer_a = scorer_to_evaluate(models[0], negative_label, dtype)
        scorer_b = scorer_to_evaluate(models[1], negative_label, dtype)
        result = _compare(scorer_a, scorer_b, file, text_column, group_column)
        write(result.disagreements, list(Disagreement.__annotations__))
    return result


def _compare(
    scorer_a: Scorer, scorer_b: Scorer, file: Data, text_column: str | None, group_column: str | None
) -> Comparison:
    head_a = scorer_a.config.main_head
    head_b = scorer_b.config.main_head
    _check_same_classes(head_a, head_b)
    head = _common_head(head_a, head_b)
    columns = [text_column] if text_column else [*scorer_a.text_columns, *scorer_b.text_columns]
    examples = read_examples(file, columns)
    rows_a = read_labelled_rows(scorer_a, examples, text_column)
    rows_b = read_labelled_rows(scorer_b, examples, text_column)
    a, logits_a = _outcome("A", scorer_a, rows_a, head_a.classes)
    b, logits_b = _outcome("B", scorer_b, rows_b, head_a.classes)

    # Their cleaning may leave different texts empty, so keep the rows that both have, in the file's order.
    _, in_a, in_b = np.intersect1d(_places(rows_a, a), _places(rows_b, b), return_indices=True)
    order = in_a.argsort()
    a = a.where(in_a[order])
    b = b.where(in_b[order])
    if not len(a.rows) or (a.gold != b.gold).any():
        raise InputError("A and B read other labels from these rows. Compare models that share a label column.")
    rows = rows_a.take(a.rows)

    groups = related_rows(rows.examples, group_column_of(rows, group_column))
    metrics = paired_differences(a, b, head, groups)
    disagreements = _disagreements(rows.examples, head_a.classes, a, b)
    verdict = _verdict(metrics, len(disagreements), len(set(groups)), has_one_class=a.only_class(head) is not None)
    no_verdict = {"A": count_no_verdict(head, a, logits_a), "B": count_no_verdict(head, b, logits_b)}
    return Comparison(metrics, verdict, disagreements, len(rows), no_verdict)


def _check_same_classes(a: Head, b: Head) -> None:
    has_same_names = set(map(normalize_name, a.classes)) == set(map(normalize_name, b.classes))
    if not has_same_names or a.is_multi_label != b.is_multi_label:
        raise InputError(
            f"A answers with {quoted_list(a.classes)} and B with {quoted_list(b.classes)}. They must match."
        )


def _common_head(a: Head, b: Head) -> Head:
    """Return A's head with the negative class of either. If both have one, they must not differ."""
    negatives = {normalize_name(head.negative_label) for head in (a, b) if head.negative_label is not None}
    if len(negatives) > 1:
        raise InputError(f"A and B have different negative classes: {quoted_list(sorted(negatives))}.")
    if not negatives:
        return a
    return replace(a, negative_label=next(name for name in a.classes if normalize_name(name) in negatives))


def _outcome(name: str, scorer: Scorer, rows: LabelledRows, classes: Sequence[str]) -> tuple[Outcome, Logits]:
    """Return the main head's answers beside the gold, with columns in the order of `classes`, and the rows' logits."""
    seen = read_seen(scorer.folders)
    warn_of_leakage(rows, seen, f"model {name} in training or checkpoint selection")
    warn_of_leakage(rows, read_seen(scorer.folders, CALIBRATED_RECORD), f"model {name} in calibration")
    if seen is None or scorer.config.has_unrecorded_rows:
        logger.warning("Model %s has no full record of its training rows. Make sure that it never saw these.", name)
    main = scorer.config.main_head
    texts = [example.text for example in rows.examples]
    logits = scorer.logits(texts)
    decisions = logits.decide(scorer.config.heads)
    outcome = Outcome.of(main, rows.gold[main.name], decisions[main.name])
    model_classes = list(map(normalize_name, main.classes))
    order = [model_classes.index(normalize_name(label)) for label in classes]
    in_order = replace(
        outcome, gold=outcome.gold[:, order], chosen=outcome.chosen[:, order], scores=outcome.scores[:, order]
    )
    return in_order, logits


def _places(rows: LabelledRows, outcome: Outcome) -> list[str]:
    """Return where in the file each of the outcome's rows is."""
    return [rows.examples[index].row.place for index in outcome.rows]


def _disagreements(examples: Sequence[Example], classes: Sequence[str], a: Outcome, b: Outcome) -> list[Disagreement]:
    """Return the rows that the two models answer differently, with the largest gap between their scores first."""

    def label(is_chosen: np.ndarray) -> str:
        return "|".join(compress(classes, is_chosen))

    def answer(outcome: Outcome, index: int) -> str:
        return "uncertain" if outcome.uncertain[index] else label(outcome.chosen[index])

    differs = (a.uncertain != b.uncertain) | (a.verdicts != b.verdicts).any(-1)
    gaps = np.abs(a.scores - b.scores).max(-1)
    return [
        {
            "id": examples[index].id,
            "label": label(a.gold[index]),
            "a": answer(a, index),
            "b": answer(b, index),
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
