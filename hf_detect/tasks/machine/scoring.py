"""The official metrics of PAN's subtask 1."""

import logging
import math

import numpy as np

from ...data.io.reader import Data
from ...data.io.rows import Row
from ...data.labels.votes import LabelColumn
from ...errors import InputError, quoted_list
from ...evaluation.classification import roc_auc
from ...model.single_label import SingleLabelHead
from ..submissions import by_id, labelled_rows, refuse_ids

logger = logging.getLogger(__name__)

HUMAN, MACHINE = CLASSES = ["human", "machine"]
SPELLINGS = {"0": HUMAN, HUMAN: HUMAN, "1": MACHINE, MACHINE: MACHINE, "ai": MACHINE}
ABSTAIN = 0.5


def label_of(row: Row) -> str | None:
    return next((vote[0] for vote in LabelColumn("label").read_votes(row, SPELLINGS, SingleLabelHead.takes)), None)


def official_metrics(gold: np.ndarray, scores: np.ndarray) -> dict[str, float]:
    """`gold` is true for a machine. Rows of one class have no `roc_auc`, and so no `mean`."""
    rows, accused, cleared = len(gold), scores > ABSTAIN, scores < ABSTAIN
    abstained, correct = rows - accused.sum() - cleared.sum(), np.where(gold, accused, cleared).sum()
    hits, false_alarms, misses = (gold & accused).sum(), (~gold & accused).sum(), (gold & cleared).sum()
    metrics = {
        "brier": 1 - np.mean((scores - gold) ** 2),
        "c_at_1": (correct + abstained * correct / rows) / rows,
        "f1": hits and 2 * hits / (gold.sum() + accused.sum()),
        "f05u": hits and 1.25 * hits / (1.25 * hits + 0.25 * (misses + abstained) + false_alarms),
    }
    if (area := roc_auc(gold, scores)) is not None:
        metrics = {"roc_auc": area, **metrics, "mean": (area + sum(metrics.values())) / 5}
    return {name: float(value) for name, value in metrics.items()}


def _is_machine(row: Row) -> bool:
    if (label := label_of(row)) is None:
        raise row.error("the label is empty. Give 0 for a human or 1 for a machine.")
    return label == MACHINE


def _probability(row: Row) -> float:
    try:
        value = float(cell := row.get("label"))
    except (TypeError, ValueError):
        value = math.nan
    if not 0 <= value <= 1:
        raise row.error(f"the label is {quoted_list([cell])}. Give the probability of a machine, from 0 to 1.")
    return value


def score(gold_file: Data, pred_file: Data) -> dict[str, float]:
    gold, predicted = (
        by_id(labelled_rows(own, ["label"], "Give each row a `label`.")) for own in (gold_file, pred_file)
    )
    refuse_ids(pred_file, [key for key in predicted if key not in gold], f"are not in {gold_file}.")
    if missing := [key for key in gold if key not in predicted]:
        logger.warning("%s lacks %d id(s) (%s), which count as 0.5.", pred_file, len(missing), quoted_list(missing, 5))
    truth = np.array([_is_machine(row) for row in gold.values()])
    if truth.all() or not truth.any():
        raise InputError(f"{gold_file} has only {CLASSES[int(truth[0])]} texts. The official metrics need both kinds.")
    scores = [_probability(predicted[key]) if key in predicted else ABSTAIN for key in gold]
    return official_metrics(truth, np.array(scores))
