"""The Information Contrast Measure of EXIST, hard and soft, with the figures that go beside it.

Arrays are rows by classes. `children` marks the classes that share a parent. A missing prediction is a row of zeros.
"""

import math
from collections.abc import Callable

import numpy as np

from .classification import class_scores

CROSS_ENTROPY_FLOOR = 0.001

_erf = np.vectorize(math.erf, otypes=[float])  # importing SciPy for this would take longer than scoring


def _contrast(information: Callable[[np.ndarray], np.ndarray], gold: np.ndarray, predicted: np.ndarray) -> list[float]:
    """ICM and its norm. The gold against itself scores its own mean information."""
    top = information(gold).mean()
    icm = 2 * information(predicted).mean() + 2 * top - 3 * information(np.maximum(gold, predicted)).mean()
    return [float(icm), float(max(0, (icm + top) / (2 * top))) if top > 0 else 0.0]


def hard_icm(gold: np.ndarray, chosen: np.ndarray, children: np.ndarray) -> dict[str, float]:
    of_class = -np.log2(np.maximum(gold.sum(0), 1) / len(gold))
    of_parent = -np.log2(max(gold[:, children].any(-1).sum(), 1) / len(gold))

    def information(sets: np.ndarray) -> np.ndarray:
        return sets @ of_class - np.maximum(sets[:, children].sum(-1) - 1, 0) * of_parent

    return dict(zip(("icm", "icm_norm"), _contrast(information, gold, chosen), strict=True))


def official_f1(gold: np.ndarray, chosen: np.ndarray, chosen_without_gold: np.ndarray) -> float:
    """Macro F1 over the gold's classes, where an answer for a row without hard gold is a false positive."""
    padded = np.concatenate([gold, np.zeros_like(chosen_without_gold)])
    return float(class_scores(padded, np.concatenate([chosen, chosen_without_gold]))["f1"][gold.any(0)].mean())


def weight_information(gold: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """How surprising each weight is, under a normal distribution fitted to the gold's column."""
    mean = gold.mean(0)
    sigma = np.abs(gold - mean).mean(0)
    # A class whose gold never varies has no spread: any weight above its mean is as rare as can be.
    deviation = (weights - mean) / (np.maximum(sigma, 1e-150) * math.sqrt(2))
    tail = 1 - 0.5 * (1 + _erf(deviation))
    return np.where(weights > 0, -np.log2(np.where(tail > 0, tail, 1 / len(gold))), 0)


def soft_icm(gold: np.ndarray, scores: np.ndarray, children: np.ndarray) -> dict[str, float]:
    def information(weights: np.ndarray) -> np.ndarray:
        total = weight_information(gold, weights).sum(-1)
        if children.sum() > 1:
            all_but_largest = np.sort(weights[:, children], axis=-1)[:, :-1]
            total -= weight_information(gold[:, children].max(-1, keepdims=True), all_but_largest).sum(-1)
        return total

    return dict(zip(("icm_soft", "icm_soft_norm"), _contrast(information, gold, scores), strict=True))


def cross_entropy(gold: np.ndarray, scores: np.ndarray) -> float:
    def floored(weights: np.ndarray) -> np.ndarray:
        weights = np.where(weights > 0, weights, CROSS_ENTROPY_FLOOR)
        return weights / weights.sum(-1, keepdims=True)

    return float((-(floored(gold) * np.log2(floored(scores))).sum(-1) * scores.any(-1)).mean())
