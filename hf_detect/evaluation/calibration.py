"""Fitting temperatures and multi-label thresholds."""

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
from .summary import reliability

logger = logging.getLogger(__name__)

CONFIDENCE = 0.95
MIN_ROWS = 10
FOLDS = 10
TEMPERATURES = (0.05, 20.0)


def _log_likelihoods(head: Head, gold: Gold, logits: Tensor) -> np.ndarray:
    """Of each row's votes. Under a parent, a row counts by the share of its voters for whom the head applies."""
    likelihoods = head.log_likelihood(logits, torch.from_numpy(conditional_gold(head, gold.soft))).numpy()
    return likelihoods * (1 - gold.soft[:, 0]) if head.parent else likelihoods


def fit_temperature(head: Head, gold: Gold, logits: Tensor) -> float:
    """The temperature under which the votes are likeliest. Every row must have a label."""

    def loss(log_temperature: float) -> float:
        return -_log_likelihoods(head.with_fitted(temperature=math.exp(log_temperature)), gold, logits).mean()

    return math.exp(minimize_scalar(loss, bounds=np.log(TEMPERATURES), method="bounded").x)


def _folds(rows: int) -> list[tuple[np.ndarray, np.ndarray]]:
    return list(KFold(min(FOLDS, rows), shuffle=True, random_state=0).split(np.arange(rows)))


def has_one_answer(head: Head, gold: Gold) -> bool:
    hard = conditional_gold(head, gold.hard)
    return len(np.unique(hard[has_label(hard)], axis=0)) < 2


def _own_error(head: Head, gold: Gold, logits: Tensor) -> float:
    alone = replace(head, parent=None, outside=None, detects=None)
    own = Gold(conditional_gold(head, gold.hard), conditional_gold(head, gold.soft))
    return reliability(alone, Outcome.of(alone, own, decide([alone], logits)[head.name]))["calibration_error"]


def tested_temperature(head: Head, gold: Gold, logits: Tensor) -> tuple[Head, Tensor]:
    """The head with a new temperature, if one helps on rows that it was not fitted on.

    Also returns logits that give, under the old temperature, each row's scores under a fit that did not see it.
    """
    rows, old = np.flatnonzero(has_label(conditional_gold(head, gold.soft))), head.fitted.temperature
    if len(rows) < MIN_ROWS or has_one_answer(head, gold):
        reason = f"Only {len(rows)} rows have a label" if len(rows) < MIN_ROWS else "All rows have the same label"
        logger.warning("%s for %r, so its temperature stays %.3g.", reason, head.name, old)
        return head, logits
    held_out = logits.clone()
    for fitting, judged in _folds(len(rows)):
        held_out[rows[judged]] *= old / fit_temperature(head, gold.take(rows[fitting]), logits[rows[fitting]])
    gains = np.subtract(*(_log_likelihoods(head, gold.take(rows), own[rows]) for own in (held_out, logits)))
    is_sure = gains.mean() > norm.ppf(CONFIDENCE) * gains.std() / math.sqrt(len(rows))
    if not is_sure or _own_error(head, gold, held_out) >= _own_error(head, gold, logits):
        logger.info("No new temperature clearly helps %r on held-out rows, so it stays %.3g.", head.name, old)
        return head, logits
    return head.with_fitted(temperature=fit_temperature(head, gold.take(rows), logits[rows])), held_out


def fit_thresholds(outcome: Outcome) -> list[float]:
    """For each class, the cut with the best F1, midway between two scores. A class without examples keeps 0.5."""
    thresholds = []
    for gold, scores in zip(outcome.gold.T, outcome.scores.T, strict=True):
        if gold.all() or not gold.any():
            thresholds.append(0.5)
            continue
        precision, recall, cuts = precision_recall_curve(gold, scores)
        best = ratio(precision * recall, precision + recall)[:-1].argmax()
        thresholds.append(float(cuts[best] + (cuts[best - 1] if best else 0)) / 2)
    return thresholds


def tested_thresholds(head: Head, outcome: Outcome) -> list[float]:
    """Each class gets a new cut only if that raises its F1 on rows that the cut was not fitted on."""
    old = np.array(head.fitted.thresholds or [0.5] * len(head.classes))
    if len(outcome.rows) < MIN_ROWS:
        return old.tolist()
    held_out = np.zeros_like(outcome.gold)
    for fitting, judged in _folds(len(outcome.rows)):
        held_out[judged] = outcome.scores[judged] > fit_thresholds(outcome.where(fitting))
    new_f1, old_f1 = (class_scores(outcome.gold, chosen)["f1"] for chosen in (held_out, outcome.scores > old))
    return np.where(new_f1 > old_f1, fit_thresholds(outcome), old).tolist()


def fit_heads(before: Sequence[Head], data: LabelledRows, logits: Tensor) -> tuple[list[Head], float]:
    """The calibrated heads, and the main one's calibration error on rows that their fit did not see."""
    columns, main = logit_columns(before), before[0]
    tested = [tested_temperature(head, data.gold[head.name], logits[:, columns[head.name]]) for head in before]
    heads, error = (
        [head for head, _ in tested],
        calibration_error(before, data, torch.cat([own for _, own in tested], -1)),
    )
    if error > (old_error := calibration_error(before, data, logits)):  # through an auxiliary head's override
        heads = [old if old.detects or old is main else new for old, new in zip(before, heads, strict=True)]
        error = old_error
    decisions = decide(heads, logits)
    if not has_one_answer(main, data.gold[main.name]):
        heads = fit_decoding(heads, data.gold, decisions)
    outcomes = [Outcome.of(head, data.gold[head.name], decisions[head.name]) for head in heads]
    return [
        head.with_thresholds(partial(tested_thresholds, head, own)) for head, own in zip(heads, outcomes, strict=True)
    ], error


def calibration_error(heads: Sequence[Head], data: LabelledRows, logits: Tensor) -> float:
    main = heads[0]
    return reliability(main, Outcome.of(main, data.gold[main.name], decide(heads, logits)[main.name]))[
        "calibration_error"
    ]
