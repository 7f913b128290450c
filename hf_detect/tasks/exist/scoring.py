"""`hf-detect score exist`: reading official files strictly, and the organisers' metrics."""

import logging
import re
from collections.abc import Iterable, Sequence
from itertools import compress
from pathlib import Path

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
    """Return ICM, its norm and F1, or nothing if no row has a gold. Both arrays are rows by the subtask's labels.

    A row of NaN in `gold` has no hard gold, and an answer to it counts against F1 alone.
    """
    has_gold = has_label(gold)
    if not has_gold.any():
        return {}
    truth = gold[has_gold] > 0
    metrics = hard_icm(truth, chosen[has_gold], subtask.children)
    return metrics | {"f1": official_f1(truth, chosen[has_gold], chosen[~has_gold])}


def soft_metrics(subtask: Subtask, gold: np.ndarray, scores: np.ndarray) -> dict[str, float]:
    """Return ICM-Soft, its norm and, for a single-label subtask, cross entropy; or nothing if no row has a gold."""
    has_gold = has_label(gold)
    if not has_gold.any():
        return {}
    metrics = soft_icm(gold[has_gold], scores[has_gold], subtask.children)
    if subtask.is_multi_label:
        return metrics
    return metrics | {"cross_entropy": cross_entropy(gold[has_gold], scores[has_gold])}


def value_matrix(subtask: Subtask, rows: Iterable[Row], soft: bool) -> np.ndarray:
    """Return the rows' `value`s with a column for each label, and raise an `InputError` for one that is not valid."""
    read_value = _soft_value if soft else _hard_value
    return np.array([read_value(subtask, row) for row in rows], dtype=float).reshape(-1, len(subtask.labels))


def _value(row: Row) -> object:
    return row.require(VALUE, fix='Each item must be {"test_case": ..., "id": ..., "value": ...}.')


def _classes_in(value: object) -> list[object]:
    return list(value) if isinstance(value, list | dict) else [value]


def _wrong_shape(subtask: Subtask, row: Row, needed: str) -> InputError:
    return row.error(
        f"the value is {quoted_list([_value(row)])}, where subtask {subtask.number} needs {needed} in every row."
    )


def _check_classes(subtask: Subtask, row: Row, classes: Iterable[object]) -> None:
    unknown = [name for name in classes if name not in subtask.labels]
    if unknown:
        raise row.error(f"unknown class {quoted_list(unknown)}. Write exactly one of {quoted_list(subtask.labels)}.")


def _hard_value(subtask: Subtask, row: Row) -> list[float]:
    """Return 1 for each of the subtask's labels that a row's value names, and 0 for the others."""
    value = _value(row)
    if subtask.is_multi_label and not isinstance(value, list):
        raise _wrong_shape(subtask, row, "a list of classes")
    if not subtask.is_multi_label and not isinstance(value, str):
        raise _wrong_shape(subtask, row, "one class")
    classes = _classes_in(value)
    _check_classes(subtask, row, classes)
    if not classes:
        raise row.error('the list of classes is empty. For a text that is not sexist, write ["NO"].')
    return [float(label in classes) for label in subtask.labels]


def _soft_value(subtask: Subtask, row: Row) -> list[float]:
    """Return the probability that a row's value gives to each of the subtask's labels."""
    value = _value(row)
    if not isinstance(value, dict):
        raise _wrong_shape(subtask, row, "a probability for each class")
    _check_classes(subtask, row, value)
    missing = [label for label in subtask.labels if label not in value]
    if missing:
        raise row.error(f"no probability for {quoted_list(missing)}. Give one for every class.")
    probabilities = [value[label] for label in subtask.labels]
    invalid = [number for number in probabilities if type(number) not in (int, float) or not 0 <= number <= 1]
    if invalid:
        raise row.error(f"{quoted_list(invalid)} is not a probability. Give numbers from 0 to 1.")
    if not subtask.is_multi_label and abs(sum(probabilities) - 1) > SUM_TOLERANCE:
        raise row.error(f"the probabilities sum to {sum(probabilities):.3g}. Make them sum to 1.")
    return probabilities


def _is_soft(rows: Iterable[Row]) -> bool:
    """Return whether the first row holds probabilities."""
    return isinstance(_value(next(iter(rows))), dict)


def _read_by_id(location: str) -> dict[str, Row]:
    with open_source(location) as source:
        rows = by_id(source.rows([VALUE, *SEXIST.columns], "Give a JSON file in the official layout."))
    if not rows:
        raise InputError(f"{location} has no rows. Give a file with at least one.")
    return rows


def _find_subtask(rows: Sequence[Row], pred_file: str) -> Subtask:
    """Return the subtask of the first class that only one subtask has, or else the one in the official file name."""
    for row in rows:
        value = row.get(VALUE)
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
    """Return the official metrics of a submission: the soft ones if it holds probabilities, and else the hard ones.

    Args:
        gold_file: An official gold file, or a data file with the annotators' votes.
        number: The subtask. By default the files tell it.
        allow_missing: Score the rows that the submission lacks as empty answers, where otherwise they are an error.
    """
    gold_rows = _read_by_id(gold_file)
    predictions = _read_by_id(pred_file)
    soft = _is_soft(predictions.values())
    rows = list(gold_rows.values())
    subtask = SUBTASKS[number] if number else _find_subtask([*rows, *predictions.values()], pred_file)
    has_votes = rows[0].column(VALUE) is None
    if has_votes:
        from_votes = official_gold(subtask, rows)
        gold = from_votes.soft if soft else from_votes.hard
    elif _is_soft(rows) != soft:
        kind = "soft" if soft else "hard"
        raise InputError(f"{pred_file} is {kind} and {gold_file} is not. Give the {kind} gold, or a file with votes.")
    else:
        gold = value_matrix(subtask, rows, soft)
    if not has_label(gold).any():
        raise InputError(f"No row of {gold_file} has a gold for subtask {subtask.number}.")

    extra = [key for key in predictions if key not in gold_rows]
    # Only an official hard gold file leaves ids out, and never all of them.
    if soft or has_votes or len(extra) == len(predictions):
        refuse_ids(pred_file, extra, f"are not in {gold_file}. Check that the files belong together.")
    missing = [key for key in compress(gold_rows, has_label(gold)) if key not in predictions]
    if not allow_missing:
        refuse_ids(pred_file, missing, "are missing. Add them, or score them as wrong with --allow_missing.")
    elif missing:
        logger.warning("%d missing ids are scored as empty answers, as the organisers do.", len(missing))

    gold = np.concatenate([gold, np.full((len(extra), gold.shape[1]), np.nan)])
    predicted = _in_order([*gold_rows, *extra], subtask, predictions, soft)
    if soft:
        return soft_metrics(subtask, gold, predicted)
    without_gold = int((~has_label(gold) & predicted.any(-1)).sum())
    if without_gold:
        message = "%d extra ids have no hard gold. The organisers skip them in ICM and count them against F1; so do we."
        logger.warning(message, without_gold)
    return hard_metrics(subtask, gold, predicted > 0)


def _in_order(ids: Sequence[str], subtask: Subtask, predictions: dict[str, Row], soft: bool) -> np.ndarray:
    """Return the predictions' `value_matrix` with a row for each of `ids`. An id without a prediction gets zeros."""
    position = {key: index for index, key in enumerate(ids)}
    matrix = np.zeros((len(ids), len(subtask.labels)))
    matrix[[position[key] for key in predictions]] = value_matrix(subtask, predictions.values(), soft)
    return matrix
