"""Fitting temperatures and multi-label thresholds. Each is kept only if it helps in cross-validation."""

import logging
import math
from collections.abc import Sequence
from dataclasses import replace
from functools import partial

import numpy as np
import torch
from scipy.optimize import minimize_scalar
from scipy.stats import norm
from sklearn.metrics import precision_recall_curve
from sklearn.model_selection import KFold
from torch import Tensor

from ..data.labels.gold import Gold, LabelledRows, conditional_gold, has_label
from ..model.decisions import decide
from ..model.heads import Head, logit_columns
from .classification import class_scores, ratio
from .decoding import fit_decoding
from .metrics import Outcome
from .other_labels import PartialGold
from .summary import reliability

logger = logging.getLogger(__name__)

CONFIDENCE = 0.95
MIN_ROWS = 10
FOLDS = 10
TEMPERATURE_RANGE = (0.05, 20.0)


def _log_likelihoods(head: Head, gold: Gold, logits: Tensor) -> np.ndarray:
    """Return the log-likelihood of each row's votes.

    For a head with a parent, each row is weighted by the share of its votes for which the head applies. Tags that the
    labels say nothing of are left out.
    """
    if isinstance(gold, PartialGold):
        stated = np.flatnonzero(gold.stated).tolist()
        scaled = head.scaled(logits)[:, stated]
        unscaled = head.with_fitted(temperature=1.0, bias=None)
        return unscaled.log_likelihood(scaled, torch.from_numpy(gold.soft[:, stated])).numpy()
    likelihoods = head.log_likelihood(logits, torch.from_numpy(conditional_gold(head, gold.soft))).numpy()
    return likelihoods * (1 - gold.soft[:, 0]) if head.parent else likelihoods


def fit_temperature(head: Head, gold: Gold, logits: Tensor) -> float:
    """Return the temperature under which the votes are likeliest. Every row must have a label."""

    def loss(log_temperature: float) -> float:
        return -_log_likelihoods(head.with_fitted(temperature=math.exp(log_temperature)), gold, logits).mean()

    return math.exp(minimize_scalar(loss, bounds=np.log(TEMPERATURE_RANGE), method="bounded").x)


def _folds(rows: int) -> list[tuple[np.ndarray, np.ndarray]]:
    """Return the indices to fit on and the indices to test on, for each fold of a cross-validation."""
    return list(KFold(min(FOLDS, rows), shuffle=True, random_state=0).split(np.arange(rows)))


def has_one_answer(head: Head, gold: Gold) -> bool:
    """Return whether all the rows that have a label for this head have the same one."""
    hard = conditional_gold(head, gold.hard)
    return len(np.unique(hard[has_label(hard)], axis=0)) < 2


def _calibration_error_alone(head: Head, gold: Gold, logits: Tensor) -> float:
    """Return a head's expected calibration error from its logits alone, without a parent or an override."""
    alone = replace(head, parent=None, outside=None, detects=None)
    gold = replace(gold, hard=conditional_gold(head, gold.hard), soft=conditional_gold(head, gold.soft))
    outcome = Outcome.of(alone, gold, decide([alone], logits)[head.name])
    return reliability(alone, outcome)["calibration_error"]


def tested_temperature(head: Head, gold: Gold, logits: Tensor) -> tuple[Head, Tensor]:
    """Return the head, with a new temperature if that clearly helps in cross-validation, and held-out logits.

    Under the old temperature, the held-out logits give each row the scores of a fit that did not see it. If the
    temperature stays, they are `logits`.
    """
    rows = np.flatnonzero(has_label(conditional_gold(head, gold.soft)))
    old = head.fitted.temperature
    if len(rows) < MIN_ROWS or has_one_answer(head, gold):
        reason = f"Only {len(rows)} rows have a label" if len(rows) < MIN_ROWS else "All rows have the same label"
        logger.warning("%s for %r, so its temperature stays %.3g.", reason, head.name, old)
        return head, logits
    held_out = logits.clone()
    bias = logits.new_tensor(head.fitted.bias or 0)
    for train, test in _folds(len(rows)):
        factor = old / fit_temperature(head, gold.take(rows[train]), logits[rows[train]])
        held_out[rows[test]] = (logits[rows[test]] + bias) * factor - bias
    labelled = gold.take(rows)
    gains = _log_likelihoods(head, labelled, held_out[rows]) - _log_likelihoods(head, labelled, logits[rows])
    is_significant = gains.mean() > norm.ppf(CONFIDENCE) * gains.std() / math.sqrt(len(rows))
    if is_significant and _calibration_error_alone(head, gold, held_out) < _calibration_error_alone(head, gold, logits):
        return head.with_temperature(fit_temperature(head, labelled, logits[rows])), held_out
    logger.info("No new temperature clearly helps %r on held-out rows, so it stays %.3g.", head.name, old)
    return head, logits


def fit_thresholds(outcome: Outcome) -> list[float]:
    """Return the threshold with the best F1 for each class, midway between two scores.

    A class that no row has, or that every row has, keeps 0.5.
    """
    thresholds = []
    for gold, scores in zip(outcome.gold.T, outcome.scores.T, strict=True):
        if gold.all() or not gold.any():
            thresholds.append(0.5)
            continue
        precision, recall, candidates = precision_recall_curve(gold, scores)
        best = ratio(precision * recall, precision + recall)[:-1].argmax()
        next_lower = candidates[best - 1] if best else 0
        thresholds.append(float(candidates[best] + next_lower) / 2)
    return thresholds


def tested_thresholds(head: Head, outcome: Outcome) -> list[float]:
    """Return a threshold for each class: a new one if that raises its F1 in cross-validation, or else the old one."""
    old = np.array(head.fitted.thresholds or [0.5] * len(head.classes))
    if len(outcome.rows) < MIN_ROWS:
        return old.tolist()
    held_out = np.zeros_like(outcome.gold)
    for train, test in _folds(len(outcome.rows)):
        held_out[test] = outcome.scores[test] > fit_thresholds(outcome.where(train))
    new_f1 = class_scores(outcome.gold, held_out)["f1"]
    old_f1 = class_scores(outcome.gold, outcome.scores > old)["f1"]
    return np.where(new_f1 > old_f1, fit_thresholds(outcome), old).tolist()


def _fit_temperatures(before: Sequence[Head], data: LabelledRows, logits: Tensor) -> tuple[list[Head], float]:
    """Return the heads with their tested temperatures, and the main head's cross-validated calibration error."""
    columns = logit_columns(before)
    heads = []
    held_out = []
    for head in before:
        tested, head_logits = tested_temperature(head, data.gold[head.name], logits[:, columns[head.name]])
        heads.append(tested)
        held_out.append(head_logits)
    new_error = calibration_error(before, data, torch.cat(held_out, -1))
    old_error = calibration_error(before, data, logits)
    if new_error > old_error:
        # Each temperature helps its head, but through an auxiliary head's override they harm the main one.
        heads = [old if old.detects or old is before[0] else new for old, new in zip(before, heads, strict=True)]
        return heads, old_error
    return heads, new_error


def fit_heads(before: Sequence[Head], data: LabelledRows, logits: Tensor) -> tuple[list[Head], float]:
    """Return the calibrated heads, and the main head's cross-validated calibration error."""
    heads, error = _fit_temperatures(before, data, logits)
    decisions = decide(heads, logits)
    main = before[0]
    # The decoding is tuned for all heads and tags at once, so it needs labels for them all.
    is_complete = all(has_label(gold.soft).any() and not isinstance(gold, PartialGold) for gold in data.gold.values())
    if is_complete and not has_one_answer(main, data.gold[main.name]):
        heads = fit_decoding(heads, data.gold, decisions)
    calibrated = []
    for head in heads:
        outcome = Outcome.of(head, data.gold[head.name], decisions[head.name])
        calibrated.append(head.with_thresholds(partial(tested_thresholds, head, outcome)))
    return calibrated, error


def calibration_error(heads: Sequence[Head], data: LabelledRows, logits: Tensor) -> float:
    """Return the main head's expected calibration error on these rows."""
    main = heads[0]
    outcome = Outcome.of(main, data.gold[main.name], decide(heads, logits)[main.name])
    return reliability(main, outcome)["calibration_error"]
