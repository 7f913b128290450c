"""ICM, the Information Contrast Measure of the EXIST shared task, hard and soft, and its other official metrics.

Arrays have a row for each text and a column for each class. `children` is a mask of the classes that lie under one
parent in the hierarchy. A missing prediction is a row of zeros.
"""

import math
from collections.abc import Callable

import numpy as np

from .classification import class_scores

CROSS_ENTROPY_FLOOR = 0.001

_erf = np.vectorize(math.erf, otypes=[float])  # importing SciPy for this would take longer than scoring


def _contrast(
    information: Callable[[np.ndarray], np.ndarray], gold: np.ndarray, predicted: np.ndarray
) -> tuple[float, float]:
    """Return ICM and its normalised value from 0 to 1, given a function for each row's information content."""
    perfect = information(gold).mean()  # the ICM of the gold against itself
    icm = 2 * information(predicted).mean() + 2 * perfect - 3 * information(np.maximum(gold, predicted)).mean()
    normalised = max(0, (icm + perfect) / (2 * perfect)) if perfect > 0 else 0
    return float(icm), float(normalised)


def hard_icm(gold: np.ndarray, chosen: np.ndarray, children: np.ndarray) -> dict[str, float]:
    """Return `icm` and `icm_norm` for boolean arrays of the true and the predicted classes."""
    class_information = -np.log2(np.maximum(gold.sum(0), 1) / len(gold))
    parent_information = -np.log2(max(gold[:, children].any(-1).sum(), 1) / len(gold))

    def information(sets: np.ndarray) -> np.ndarray:
        # Each child's information includes the parent's, which must count only once.
        extra_children = np.maximum(sets[:, children].sum(-1) - 1, 0)
        return sets @ class_information - extra_children * parent_information

    icm, normalised = _contrast(information, gold, chosen)
    return {"icm": icm, "icm_norm": normalised}


def official_f1(gold: np.ndarray, chosen: np.ndarray, chosen_without_gold: np.ndarray) -> float:
    """Return the macro F1 over the gold's classes, where an answer for a row without hard gold is a false positive."""
    padded = np.concatenate([gold, np.zeros_like(chosen_without_gold)])
    return float(class_scores(padded, np.concatenate([chosen, chosen_without_gold]))["f1"][gold.any(0)].mean())


def weight_information(gold: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """Return the information content in bits of each soft label, under a normal distribution fitted to `gold`.

    Each column has a distribution to itself. A weight of 0 carries no information.
    """
    mean = gold.mean(0)
    sigma = np.abs(gold - mean).mean(0)
    # A class whose gold never varies has no spread: any weight above its mean is as rare as can be.
    deviation = (weights - mean) / (np.maximum(sigma, 1e-150) * math.sqrt(2))
    tail = 1 - 0.5 * (1 + _erf(deviation))
    return np.where(weights > 0, -np.log2(np.where(tail > 0, tail, 1 / len(gold))), 0)


def soft_icm(gold: np.ndarray, scores: np.ndarray, children: np.ndarray) -> dict[str, float]:
    """Return `icm_soft` and `icm_soft_norm` for the true shares of the votes and the predicted ones."""

    def information(weights: np.ndarray) -> np.ndarray:
        total = weight_information(gold, weights).sum(-1)
        if children.sum() > 1:
            all_but_largest = np.sort(weights[:, children], axis=-1)[:, :-1]
            total -= weight_information(gold[:, children].max(-1, keepdims=True), all_but_largest).sum(-1)
        return total

    icm, normalised = _contrast(information, gold, scores)
    return {"icm_soft": icm, "icm_soft_norm": normalised}


def cross_entropy(gold: np.ndarray, scores: np.ndarray) -> float:
    """Return the mean cross-entropy in bits, with zeros raised to a floor. A missing prediction counts as 0."""

    def floored(weights: np.ndarray) -> np.ndarray:
        weights = np.where(weights > 0, weights, CROSS_ENTROPY_FLOOR)
        return weights / weights.sum(-1, keepdims=True)

    by_row = -(floored(gold) * np.log2(floored(scores))).sum(-1)
    return float(np.where(scores.any(-1), by_row, 0).mean())
