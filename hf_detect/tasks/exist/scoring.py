"""`hf-detect score exist`: reading official files strictly, and the organisers' metrics."""

import logging
import re
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from ...data.io.reader import open_source
from ...data.io.rows import Row
from ...data.labels.gold import has_label
from ...errors import InputError, quoted_list
from ...evaluation.icm import cross_entropy, hard_icm, official_f1, soft_icm
from ..submissions import by_id, refuse_ids
from .files import CATEGORIES, NO, SEXIST, SUBTASKS, Subtask, official_gold

logger = logging.getLogger(__name__)

VALUE = "value"
# Lets through probabilities that were rounded to two places.
SUM_TOLERANCE = 0.02


def hard_metrics(subtask: Subtask, gold: np.ndarray, chosen: np.ndarray) -> dict[str, float]:
    """A row of NaN in `gold` has no hard gold, and an answer to it counts against F1 alone."""
    if not (rows := has_label(gold)).any():
        return {}
    gold, with_gold = gold[rows] > 0, chosen[rows]
    return hard_icm(gold, with_gold, subtask.children) | {"f1": official_f1(gold, with_gold, chosen[~rows])}


def soft_metrics(subtask: Subtask, gold: np.ndarray, scores: np.ndarray) -> dict[str, float]:
    if not (rows := has_label(gold)).any():
        return {}
    metrics = soft_icm(gold[rows], scores[rows], subtask.children)
    return metrics if subtask.several else metrics | {"cross_entropy": cross_entropy(gold[rows], scores[rows])}


def _value(row: Row) -> Any:
    return row.require(VALUE, fix='Each item must be {"test_case": ..., "id": ..., "value": ...}.')


def _classes_in(value: Any) -> list[Any]:
    return list(value) if isinstance(value, list | dict) else [value]


def _weights(subtask: Subtask, row: Row, soft: bool) -> list[float]:
    value = _value(row)
    if not isinstance(value, dict if soft else list if subtask.several else str):
        shape = "a probability for each class" if soft else "a list of classes" if subtask.several else "one class"
        raise row.error(
            f"the value is {quoted_list([value])}, where subtask {subtask.number} needs {shape} in every row."
        )
    if unknown := [name for name in _classes_in(value) if name not in subtask.labels]:
        raise row.error(f"unknown class {quoted_list(unknown)}. Write exactly one of {quoted_list(subtask.labels)}.")
    if not soft:
        if not value:
            raise row.error('the list of classes is empty. For a text that is not sexist, write ["NO"].')
        return [float(label in _classes_in(value)) for label in subtask.labels]
    if missing := [label for label in subtask.labels if label not in value]:
        raise row.error(f"no probability for {quoted_list(missing)}. Give one for every class.")
    weights = [_value(row)[label] for label in subtask.labels]
    if bad := [weight for weight in weights if type(weight) not in (int, float) or not 0 <= weight <= 1]:
        raise row.error(f"{quoted_list(bad)} is not a probability. Give numbers from 0 to 1.")
    if not subtask.several and abs(sum(weights) - 1) > SUM_TOLERANCE:
        raise row.error(f"the probabilities sum to {sum(weights):.3g}. Make them sum to 1.")
    return weights


def value_matrix(subtask: Subtask, rows: Iterable[Row], soft: bool) -> np.ndarray:
    return np.array([_weights(subtask, row, soft) for row in rows], dtype=float).reshape(-1, len(subtask.labels))


def is_soft(rows: Iterable[Row]) -> bool:
    return isinstance(_value(next(iter(rows))), dict)


def _read(location: str) -> dict[str, Row]:
    with open_source(location) as source:
        rows = by_id(source.rows([VALUE, *SEXIST.columns], "Give a JSON file in the official layout."))
    if not rows:
        raise InputError(f"{location} has no rows. Give a file with at least one.")
    return rows


def _find_subtask(rows: Sequence[Row], pred_file: str) -> Subtask:
    """By the first class that only one subtask has; failing that, by the official file name."""
    for value in (row.get(VALUE) for row in rows):
        if isinstance(value, list):
            return CATEGORIES
        for name in _classes_in(value):
            for subtask in SUBTASKS.values():
                if name != NO and name in subtask.labels:
                    return subtask
    if match := re.search(r"task1_([123])", Path(pred_file).name):
        return SUBTASKS[f"1.{match[1]}"]
    raise InputError(f"The classes in {pred_file} do not show which subtask it answers. Name it with --task.")


def score(gold_file: str, pred_file: str, number: str | None, allow_missing: bool) -> dict[str, float]:
    gold_rows, predictions = _read(gold_file), _read(pred_file)
    soft, rows = is_soft(predictions.values()), list(gold_rows.values())
    subtask = SUBTASKS[number] if number else _find_subtask([*rows, *predictions.values()], pred_file)
    from_votes = rows[0].column(VALUE) is None
    if from_votes:
        golds = official_gold(subtask, rows)
        gold = golds.soft if soft else golds.hard
    elif is_soft(rows) != soft:
        kind = "soft" if soft else "hard"
        raise InputError(f"{pred_file} is {kind} and {gold_file} is not. Give the {kind} gold, or a file with votes.")
    else:
        gold = value_matrix(subtask, rows, soft)
    if not has_label(gold).any():
        raise InputError(f"No row of {gold_file} has a gold for subtask {subtask.number}.")

    extra = [key for key in predictions if key not in gold_rows]
    # Only an official hard gold file leaves ids out, and never all of them.
    if soft or from_votes or len(extra) == len(predictions):
        refuse_ids(pred_file, extra, f"are not in {gold_file}. Check that the files belong together.")
    missing = [
        key for key, has_gold in zip(gold_rows, has_label(gold), strict=True) if has_gold and key not in predictions
    ]
    if not allow_missing:
        refuse_ids(pred_file, missing, "are missing. Add them, or score them as wrong with --allow_missing.")
    elif missing:
        logger.warning("%d missing ids are scored as empty answers, as the organisers do.", len(missing))

    position = {key: index for index, key in enumerate([*gold_rows, *extra])}
    gold = np.concatenate([gold, np.full((len(extra), gold.shape[1]), np.nan)])
    predicted = np.zeros_like(gold)
    predicted[[position[key] for key in predictions]] = value_matrix(subtask, predictions.values(), soft)
    if soft:
        return soft_metrics(subtask, gold, predicted)
    if without_gold := int((~has_label(gold) & predicted.any(-1)).sum()):
        message = "%d extra ids have no hard gold. The organisers skip them in ICM and count them against F1; so do we."
        logger.warning(message, without_gold)
    return hard_metrics(subtask, gold, predicted > 0)
