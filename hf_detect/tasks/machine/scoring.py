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
from ..submissions import by_id, read_rows, refuse_ids

logger = logging.getLogger(__name__)

HUMAN = "human"
MACHINE = "machine"
CLASSES = [HUMAN, MACHINE]
SPELLINGS = {"0": HUMAN, HUMAN: HUMAN, "1": MACHINE, MACHINE: MACHINE, "ai": MACHINE}
# In a submission, this exact score means that the row gets no answer.
ABSTAIN = 0.5


def label_of(row: Row) -> str | None:
    """Return the class in a row's `label`, or `None` if it has none."""
    votes = LabelColumn("label").read_votes(row, SPELLINGS, SingleLabelHead.takes)
    return votes[0][0] if votes else None


def official_metrics(gold: np.ndarray, scores: np.ndarray) -> dict[str, float]:
    """Return the official metrics. Rows of one class have no `roc_auc`, and so no `mean`.

    Args:
        gold: Whether a machine wrote each text.
        scores: The probability of that for each text, or `ABSTAIN`.
    """
    rows = len(gold)
    says_machine = scores > ABSTAIN
    says_human = scores < ABSTAIN
    abstained = rows - says_machine.sum() - says_human.sum()
    correct = np.where(gold, says_machine, says_human).sum()
    true_positives = (gold & says_machine).sum()
    false_positives = (~gold & says_machine).sum()
    false_negatives = (gold & says_human).sum()
    f1 = 0.0
    f05u = 0.0
    if true_positives:
        f1 = 2 * true_positives / (gold.sum() + says_machine.sum())
        f05u = 1.25 * true_positives / (1.25 * true_positives + 0.25 * (false_negatives + abstained) + false_positives)
    metrics = {
        "brier": 1 - np.mean((scores - gold) ** 2),
        "c_at_1": (correct + abstained * correct / rows) / rows,
        "f1": f1,
        "f05u": f05u,
    }
    area = roc_auc(gold, scores)
    if area is not None:
        metrics = {"roc_auc": area, **metrics, "mean": (area + sum(metrics.values())) / 5}
    return {name: float(value) for name, value in metrics.items()}


def _is_machine(row: Row) -> bool:
    label = label_of(row)
    if label is None:
        raise row.error("the label is empty. Give 0 for a human or 1 for a machine.")
    return label == MACHINE


def _probability(row: Row) -> float:
    """Return the `label` of a submission's row, and raise an `InputError` if it is not a probability."""
    cell = row.get("label")
    try:
        value = float(cell)
    except (TypeError, ValueError):
        value = math.nan
    if not 0 <= value <= 1:
        raise row.error(f"the label is {quoted_list([cell])}. Give the probability of a machine, from 0 to 1.")
    return value


def score(gold_file: Data, pred_file: Data) -> dict[str, float]:
    """Return the official metrics of a submission. A row that it lacks counts as an abstention."""
    fix = "Give each row a `label`."
    gold = by_id(read_rows(gold_file, ["label"], fix))
    predicted = by_id(read_rows(pred_file, ["label"], fix))
    refuse_ids(pred_file, [key for key in predicted if key not in gold], f"are not in {gold_file}.")
    missing = [key for key in gold if key not in predicted]
    if missing:
        logger.warning("%s lacks %d id(s) (%s), which count as 0.5.", pred_file, len(missing), quoted_list(missing, 5))
    truth = np.array([_is_machine(row) for row in gold.values()])
    if truth.all() or not truth.any():
        only_class = MACHINE if truth.all() else HUMAN
        raise InputError(f"{gold_file} has only {only_class} texts. The official metrics need both kinds.")
    scores = [_probability(predicted[key]) if key in predicted else ABSTAIN for key in gold]
    return official_metrics(truth, np.array(scores))
