"""`compare`: two models on the same labelled rows."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import compress
from pathlib import Path
from typing import Any

import numpy as np

from ..data.io.outputs import table_output
from ..data.io.reader import Data, Example, read_as, read_examples
from ..data.io.rows import normalize_name
from ..data.labels.gold import LabelledRows
from ..data.splits import group_column_of, related_rows, warn_of_leakage
from ..errors import InputError, quoted_list
from ..evaluation.metrics import Outcome
from ..evaluation.paired_bootstrap import paired_differences
from ..inference.model_folders import read_seen
from ..inference.scorer import Scorer
from ..model.decisions import decide
from ..utils.processes import preserving_global_state
from .evaluate import Model, read_labelled_rows, scorer_to_evaluate

logger = logging.getLogger(__name__)

# With fewer, a bootstrap's interval is too narrow.
MIN_GROUPS = 30
ACCUSATIONS = {"caught": ("catches", "offending texts"), "false_positive_rate": ("accuses", "innocent texts")}


@dataclass(frozen=True)
class Comparison:
    """`parted` are the rows on which the two answer differently."""

    metrics: dict[str, dict[str, Any]]
    verdict: str
    parted: list[dict[str, Any]]
    rows: int


def _judged(name: str, scorer: Scorer, rows: LabelledRows, classes: Sequence[str]) -> Outcome:
    """With the main head's classes in this order."""
    main, texts = scorer.config.main_head, [item.text for item in rows.examples]
    seen = read_seen(scorer.folders)
    warn_of_leakage(rows, seen, f"model {name} in training or checkpoint selection")
    if seen is None or scorer.config.has_unrecorded_rows:
        logger.warning("Model %s has no full record of its training rows. Make sure that it never saw these.", name)
    found = Outcome.of(
        main, rows.gold[main.name], decide(scorer.config.heads, scorer.logits(texts).values, texts)[main.name]
    )
    order = [list(map(normalize_name, main.classes)).index(normalize_name(own)) for own in classes]
    return replace(found, gold=found.gold[:, order], chosen=found.chosen[:, order], scores=found.scores[:, order])


def _places(rows: LabelledRows, outcome: Outcome) -> list[str]:
    return [rows.examples[row].row.place for row in outcome.rows]


def _verdict(metrics: dict[str, dict[str, Any]], parted: int, groups: int, has_one_class: bool) -> str:
    name = "accuracy" if has_one_class else "macro_f1"
    found, words = metrics[name], name.replace("macro_f1", "macro F1")
    low, high = found["interval"]
    figures = f"its {words} differs from A's by {found['difference']:+.3f} (95% interval: {low:+.3f} to {high:+.3f})"
    if not parted:
        return "A and B give the same answer on every row."
    if groups < MIN_GROUPS:
        return f"{groups} unrelated rows are too few to tell which model is better."
    verdict = (
        "B is better" if low > 0 else "B is worse" if high < 0 else "These rows do not show B to be better or worse"
    )
    # Macro F1 takes an uncertain answer for its top class, so it cannot show what a threshold does.
    changes = [
        f", and it {verb} {'more' if low > 0 else 'fewer'} {what}"
        for name, (verb, what) in ACCUSATIONS.items()
        for low, high in [metrics.get(name, {}).get("interval", (0, 0))]
        if low > 0 or high < 0
    ]
    return f"{verdict}: {figures}{''.join(changes)}."


def _parted(texts: Sequence[Example], classes: Sequence[str], a: Outcome, b: Outcome) -> list[dict[str, Any]]:
    """The widest disagreement first."""

    def named(marks: np.ndarray) -> str:
        return "|".join(compress(classes, marks))

    differs = (a.uncertain != b.uncertain) | (a.chosen != b.chosen).any(-1)
    rows = sorted(np.flatnonzero(differs).tolist(), key=lambda row: -abs(a.scores[row] - b.scores[row]).max())
    return [
        {"id": texts[row].id, "label": named(a.gold[row])}
        | {key: "uncertain" if own.uncertain[row] else named(own.chosen[row]) for key, own in (("a", a), ("b", b))}
        | {"text": str(texts[row].text)}
        for row in rows
    ]


def _compare(
    models: Sequence[Model],
    file: Data,
    text_column: str | None,
    negative_label: Any,
    group_column: str | None,
    dtype: str,
) -> Comparison:
    scorers = [scorer_to_evaluate(model, negative_label, dtype) for model in models]
    first, second = (scorer.config.main_head for scorer in scorers)
    if (
        set(map(normalize_name, first.classes)) != set(map(normalize_name, second.classes))
        or first.is_multi_label != second.is_multi_label
    ):
        raise InputError(
            f"A answers with {quoted_list(first.classes)} and B with {quoted_list(second.classes)}. They must match."
        )
    innocent = {normalize_name(head.negative_label) for head in (first, second) if head.negative_label is not None}
    if len(innocent) > 1:
        raise InputError(f"A and B take different classes for the innocent one: {quoted_list(sorted(innocent))}.")
    columns = [text_column] if text_column else [name for scorer in scorers for name in scorer.text_columns]
    texts = read_examples(file, columns)
    rows = [read_labelled_rows(scorer, texts, text_column) for scorer in scorers]
    a, b = (_judged(name, *own, first.classes) for name, own in zip("AB", zip(scorers, rows, strict=True), strict=True))

    # Their cleaning may leave different texts empty.
    _, in_a, in_b = np.intersect1d(_places(rows[0], a), _places(rows[1], b), return_indices=True)
    a, b = a.where(in_a[order := in_a.argsort()]), b.where(in_b[order])
    if not len(a.rows) or (a.gold != b.gold).any():
        raise InputError("A and B read other labels from these rows. Compare models that share a label column.")
    shared = rows[0].take(a.rows)
    groups = related_rows(shared.examples, group_column_of(shared, group_column))
    index = list(map(normalize_name, first.classes)).index(innocent.pop()) if innocent else None
    metrics, parted = paired_differences(a, b, index, groups), _parted(shared.examples, first.classes, a, b)
    verdict = _verdict(metrics, len(parted), len(set(groups)), has_one_class=a.gold.any(0).sum() < 2)
    return Comparison(metrics, verdict, parted, len(shared))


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
    with table_output(output, [file], overwrite) as write:
        found = _compare(models, file, text_column, negative_label, group_column, dtype)
        write(found.parted, ("id", "label", "a", "b", "text"))
    return found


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
) -> dict[str, dict[str, Any]]:
    """`hf-detect compare`. For each metric of the main head: `a`, `b`, their `difference`, and its 95% `interval`.

    Args:
        file: Labelled rows that neither model has seen: a file, a DataFrame, a Dataset or a list of dicts.
        output: A file for the rows on which the two part.
        overwrite: Replace `output` even if it is not an unchanged output of ours.
    """
    file = read_as(file, encoding, sheet)
    models = [model_a, model_b]
    return comparison(models, file, output, overwrite, text_column, negative_label, group_column, dtype).metrics
