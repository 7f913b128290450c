"""Everything that `metrics.json`, the report and the model card say about a model on labelled rows."""

from collections import Counter
from collections.abc import Sequence
from typing import Any

import numpy as np
from scipy.stats import binomtest
from torch import Tensor

from ..data.io.reader import Example
from ..data.io.rows import is_blank, normalize_name
from ..data.labels.gold import LabelledRows
from ..data.labels.votes import class_name
from ..model.decisions import decide
from ..model.heads import Head
from ..model.texts import count_words
from .classification import bootstrap_intervals, class_scores, ratio
from .curves import threshold_figures
from .metrics import Outcome, without_override

FORMAT_VERSION = 1
RELIABILITY_BINS = 10
LENGTH_EDGES = [5, 20, 50, 100, 200, 400]
MAX_SLICES = 50
BY_LENGTH = "length in words"


def summarize(heads: Sequence[Head], data: LabelledRows, logits: Tensor, slice_by: Sequence[str]) -> dict[str, Any]:
    """An uncertain answer counts as its top class, except in the false-positive rate."""
    decisions = decide(heads, logits, texts := [item.text for item in data.examples])
    outcomes = {head.name: Outcome.of(head, data.gold[head.name], decisions[head.name]) for head in heads}
    main, outcome = heads[0], outcomes[heads[0].name]
    summary = {
        "format_version": FORMAT_VERSION,
        "rows": len(data),
        "heads": {
            head.name: _head_summary(head, outcomes[head.name]) for head in heads if len(outcomes[head.name].rows)
        },
        **outcome.ranking(main),
        **threshold_figures(main, outcome),
        "only_class": _only_class(main, outcome),
        "uncertain_share": float(outcome.uncertain.mean()),
        **_accusations(main, outcome),
        "reliability": reliability(main, outcome),
        "slices": {BY_LENGTH: _slices(main, outcome, *_by_length(data))}
        | {column: _slices(main, outcome, *_by_column(data, column)) for column in slice_by},
    }
    if any(head.fitted.override_threshold and head.detects and head.detects.head == main.name for head in heads):
        plain = Outcome.of(main, data.gold[main.name], decide(without_override(heads), logits, texts)[main.name])
        summary["without_override"] = plain.metrics() | _accusations(main, plain)
        summary["overridden_rows"] = int(decisions[main.name].overridden.sum())
    return summary


def _only_class(head: Head, outcome: Outcome) -> str | None:
    """The class of all the rows, if they share one. Means over classes then say nothing about the model."""
    present = np.flatnonzero(outcome.gold.any(0))
    return head.classes[present[0]] if len(present) == 1 and outcome.gold[:, present].all() else None


def _head_summary(head: Head, outcome: Outcome) -> dict[str, Any]:
    scores = class_scores(outcome.gold, outcome.chosen)
    columns = ("precision", "recall", "f1", "support")
    classes = [
        {"name": name, **{column: scores[column][index].item() for column in columns}}
        for index, name in enumerate(head.classes)
    ]
    return {
        "rows": len(outcome.rows),
        "metrics": outcome.metrics(),
        "intervals": bootstrap_intervals(outcome.gold, outcome.chosen),
        "classes": classes,
        "confusion": (outcome.gold.T.astype(int) @ outcome.chosen).tolist(),
    }


def _accused(head: Head, outcome: Outcome, innocent: bool) -> dict[str, Any] | None:
    """How often a text of the negative class, or of the others, is accused, with an exact 95% interval."""
    if head.negative_label is None:
        return None
    negative = head.classes.index(head.negative_label)
    part = outcome.where(outcome.gold[:, negative] == innocent)
    if not len(part.rows):
        return None
    accused, rows = int(part.flagged(negative).sum()), len(part.rows)
    interval = [float(bound) for bound in binomtest(accused, rows).proportion_ci()]
    return {"negative_label": head.negative_label, "rows": rows, "rate": accused / rows, "interval": interval}


def _accusations(head: Head, outcome: Outcome) -> dict[str, Any]:
    return {"false_positives": _accused(head, outcome, True), "caught": _accused(head, outcome, False)}


def reliability(head: Head, outcome: Outcome) -> dict[str, Any]:
    """Confidence against accuracy in equal bins, and their mean gap: the expected calibration error."""
    confidence, right = head.claims(outcome.scores, outcome.chosen, outcome.gold)
    bins = np.minimum((confidence * RELIABILITY_BINS).astype(int), RELIABILITY_BINS - 1)
    rows, claimed, met = (np.bincount(bins, weights) for weights in (None, confidence, right))
    return {
        "calibration_error": float(np.abs(claimed - met).sum() / rows.sum()),
        "bins": [
            {"rows": int(count), "confidence": float(total / count), "accuracy": float(hits / count)}
            for count, total, hits in zip(rows, claimed, met, strict=True)
            if count
        ],
    }


def _by_length(data: LabelledRows) -> tuple[list[str], np.ndarray]:
    names = [f"{low} to {high - 1}" for low, high in zip([1, *LENGTH_EDGES], LENGTH_EDGES, strict=False)]
    words = [count_words(item.text, LENGTH_EDGES[-1]) for item in data.examples]
    return [*names, f"{LENGTH_EDGES[-1]} or more"], np.digitize(words, LENGTH_EDGES)


def column_values(texts: Sequence[Example], column: str) -> list[str]:
    """Each text's, where values that differ in case or spacing get the first one's spelling."""
    cells = (item.row.get(column) for item in texts)
    values = ["(empty)" if is_blank(cell) else class_name(cell) for cell in cells]
    spelling = {normalize_name(value): value for value in reversed(values)}
    return [spelling[normalize_name(value)] for value in values]


def _by_column(data: LabelledRows, column: str) -> tuple[list[str], np.ndarray]:
    """The commonest values, and one slice for all others."""
    values = column_values(data.examples, column)
    common = {value: index for index, (value, _) in enumerate(Counter(values).most_common(MAX_SLICES))}
    return [*common, "(all others)"], np.array([common.get(value, len(common)) for value in values])


def over_target(summary: dict[str, Any], target: float) -> list[dict[str, Any]]:
    """The false-positive rates that are over the target: of all rows, and of each slice."""
    whole = summary["false_positives"]
    found = {"all rows": whole} | {
        f"{column}: {own['name']}": own["false_positives"]
        for column, slices in summary["slices"].items()
        for own in slices
        if own["false_positives"] != whole or column != BY_LENGTH
    }
    return [{"of": name, **rate} for name, rate in found.items() if rate and rate["rate"] > target]


def _slices(head: Head, outcome: Outcome, names: list[str], slice_of_row: np.ndarray) -> list[dict[str, Any]]:
    slices = []
    for index, name in enumerate(names):
        part = outcome.where(slice_of_row[outcome.rows] == index)
        if not len(part.rows):
            continue
        scores = class_scores(part.gold, part.chosen)
        # A slice often lacks classes, and their zeros would say nothing about it.
        present = scores["support"] > 0
        macro = {f"macro_{key}": float(ratio(scores[key][present].sum(), present.sum())) for key in ("recall", "f1")}
        figures = {"accuracy": part.metrics()["accuracy"], "uncertain_share": float(part.uncertain.mean())}
        figures |= part.ranking(head)
        slices.append({"name": name, "rows": len(part.rows), **macro, **figures, **_accusations(head, part)})
    return slices
