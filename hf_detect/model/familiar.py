"""Out-of-distribution detection: whether a text is like those that the threshold was calibrated on.

Of those texts, only the mean and the spread of their embeddings are kept.
"""

from collections.abc import Mapping, Sequence
from typing import NotRequired, TypedDict

import numpy as np

from .texts import for_length

MARGIN = 1.1
# The radius is a quantile and not the maximum, so that one odd text cannot make everything familiar.
RADIUS_QUANTILE = 0.99
MIN_SPREAD = 1e-3
# Fewer positive texts than this do not show how far from the negative ones the positive texts lie.
MIN_POSITIVES = 30


class FamiliarRegion(TypedDict):
    """Where the embeddings of the calibration texts lie, as `config.json` holds it under `familiar`.

    Attributes:
        mean: The mean of each dimension.
        spread: The standard deviation of each dimension.
        radius: A text is unfamiliar if the mean square of its standardised embedding is greater than this.
        short_radii: Pairs of `[words, radius]`, for the texts with fewer than that many words.
        has_positives: Enough of the texts were not of the negative class. In a config of version 2, none was.
    """

    mean: list[float]
    spread: list[float]
    radius: float
    short_radii: list[list[float]]
    has_positives: NotRequired[bool]


def _distances(embeddings: np.ndarray, mean: list[float], spread: list[float]) -> np.ndarray:
    return np.square((embeddings - np.array(mean)) / np.array(spread)).mean(-1)


def fit_familiar(
    embeddings: np.ndarray, of_short_texts: Mapping[int, np.ndarray], is_positive: np.ndarray
) -> FamiliarRegion:
    """Return the region that holds nearly all of these embeddings.

    Args:
        of_short_texts: For some numbers of words, the embeddings of texts that are shorter. These scatter more, so
            each number gets a radius that is at least as wide.
    """
    embeddings = embeddings.astype(np.float64)
    mean = [round(value, 5) for value in embeddings.mean(0).tolist()]
    spread = [round(value, 5) for value in embeddings.std(0).clip(MIN_SPREAD).tolist()]
    # The texts that give the mean and the spread lie nearer to them than new ones do, by this factor on average.
    small_sample = (len(embeddings) + 1) / max(len(embeddings) - 3, 1)

    def radius_of(rows: np.ndarray) -> float:
        return MARGIN * small_sample * float(np.quantile(_distances(rows, mean, spread), RADIUS_QUANTILE))

    # Each kind has its own quantile, or rare positive texts would be the odd ones.
    radius = max(radius_of(embeddings[kind]) for kind in (is_positive, ~is_positive) if kind.any())
    has_positives = bool(is_positive.sum() >= MIN_POSITIVES)
    short_radii = [[words, max(radius, radius_of(rows))] for words, rows in of_short_texts.items()]
    return {
        "mean": mean,
        "spread": spread,
        "radius": radius,
        "short_radii": short_radii,
        "has_positives": has_positives,
    }


def are_outside(familiar: FamiliarRegion, embeddings: np.ndarray, texts: Sequence[str]) -> np.ndarray:
    """Return a mask of the texts whose embedding lies outside the radius for their length."""
    radii = [for_length(familiar["short_radii"], text, familiar["radius"]) for text in texts]
    return _distances(embeddings, familiar["mean"], familiar["spread"]) > radii
