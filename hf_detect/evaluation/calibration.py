"""Fitting temperatures, multi-label thresholds, and a bound on false accusations."""

import logging
import math
from collections.abc import Sequence
from functools import partial

import numpy as np
import torch
from scipy.optimize import minimize_scalar
from scipy.stats import binom
from sklearn.metrics import precision_recall_curve
from torch import Tensor

from ..data.labels.gold import Gold, Labelled, known, own_gold
from ..data.splits import related_rows, split_off
from ..errors import InputError
from ..model.decisions import decide
from ..model.heads import Head, logit_columns
from .classification import ratio
from .decoding import fit_decoding
from .metrics import Outcome
from .summary import reliability

logger = logging.getLogger(__name__)

CONFIDENCE = 0.95
MIN_ROWS = 10
TEMPERATURES = (0.05, 20.0)
# The bound takes half of the rows, or as much more as it needs.
BOUND_SHARES = (0.5, 0.6, 0.7, 0.8)


def fit_temperature(head: Head, gold: Gold, logits: Tensor) -> float:
    """The temperature under which the votes are likeliest."""
    target = own_gold(head, gold.soft)
    if (rows := known(target)).sum() < MIN_ROWS:
        logger.warning("Only %d rows have a label for %r, so its temperature stays 1.", rows.sum(), head.name)
        return 1.0
    weights = 1 - gold.soft[rows, 0] if head.parent else None
    shares, logits = torch.from_numpy(target[rows]), logits[rows]

    def loss(log_temperature: float) -> float:
        likelihood = head.with_fitted(temperature=math.exp(log_temperature)).log_likelihood(logits, shares)
        return -float(np.average(likelihood.numpy(), weights=weights))

    return math.exp(minimize_scalar(loss, bounds=np.log(TEMPERATURES), method="bounded").x)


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


def rows_needed(target: float) -> int:
    """With fewer innocent rows, even no accusation at all does not show a rate under the target."""
    return math.ceil(math.log(1 - CONFIDENCE) / math.log1p(-target))


def fit_bound(negative_scores: np.ndarray, target: float) -> float:
    """The order statistic below which at most `target` of new innocent texts fall, at 95% confidence."""
    rows = len(negative_scores)
    allowed = np.flatnonzero(binom.cdf(np.arange(rows), rows, target) <= 1 - CONFIDENCE)[-1]
    return float(np.sort(negative_scores)[allowed])


def split_for_bound(main: Head, data: Labelled, target: float) -> tuple[Labelled, Labelled]:
    """Rows for the temperatures, and unrelated innocent rows for the bound."""
    if main.negative_label is None:
        raise InputError(f"--target_fpr needs --negative_label, the innocent one of {main.classes}.")
    negative, needed = main.classes.index(main.negative_label), rows_needed(target)
    for share in BOUND_SHARES:
        rest, aside = split_off(data, share, seed=0)
        innocent = aside.take(np.flatnonzero(aside.gold[main.name].hard[:, negative] == 1))
        if len(innocent):  # the bound assumes independent rows, so related ones count once
            innocent = innocent.take(np.unique(related_rows(innocent.texts), return_index=True)[1])
        if len(innocent) >= needed:
            return rest, innocent
    raise InputError(
        f"A false-positive rate under {target:g} at 95% confidence takes {needed} unrelated rows of "
        f"{main.negative_label!r}, apart from those that fit the temperature. This file gives {len(innocent)}. "
        f"Add {math.ceil((needed - len(innocent) + 1) / share)} more rows of that class, or raise --target_fpr."
    )


def fit_heads(heads: Sequence[Head], data: Labelled, logits: Tensor) -> list[Head]:
    columns = logit_columns(heads)
    heads = [
        head.with_fitted(temperature=fit_temperature(head, data.gold[head.name], logits[:, columns[head.name]]))
        for head in heads
    ]
    decisions = decide(heads, logits)
    heads = fit_decoding(heads, data.gold, decisions)
    outcomes = [Outcome.of(head, data.gold[head.name], decisions[head.name]) for head in heads]
    return [head.with_cuts(partial(fit_thresholds, own)) for head, own in zip(heads, outcomes, strict=True)]


def calibration_error(heads: Sequence[Head], data: Labelled, logits: Tensor) -> float:
    main = heads[0]
    return reliability(main, Outcome.of(main, data.gold[main.name], decide(heads, logits)[main.name]))[
        "calibration_error"
    ]
