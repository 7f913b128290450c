"""Whether a text is like those that a bound on accusations was set on. Only their mean and spread are kept."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from .texts import for_length

# The texts that give the mean and the spread lie a little nearer to them than new ones do.
MARGIN = 1.1
# One odd text must not make everything familiar.
FAMILIAR_SHARE = 0.99
MIN_SPREAD = 1e-3


def _distances(familiar: Mapping[str, Any], embeddings: np.ndarray) -> np.ndarray:
    return np.square((embeddings - np.array(familiar["mean"])) / np.array(familiar["spread"])).mean(-1)


def fit_familiar(embeddings: np.ndarray, of_short_texts: Mapping[int, np.ndarray]) -> dict[str, Any]:
    """`of_short_texts` are for texts under each number of words, which scatter more."""
    embeddings = embeddings.astype(np.float64)
    moments = {"mean": embeddings.mean(0), "spread": embeddings.std(0).clip(MIN_SPREAD)}
    familiar = {name: [round(value, 5) for value in own.tolist()] for name, own in moments.items()}

    def radius(rows: np.ndarray) -> float:
        reach = (np.quantile(_distances(familiar, own), FAMILIAR_SHARE) for own in (embeddings, rows))
        return MARGIN * max(map(float, reach))

    short = [[words, radius(own)] for words, own in of_short_texts.items()]
    return familiar | {"radius": radius(embeddings), "short_radii": short}


def are_unfamiliar(familiar: Mapping[str, Any], embeddings: np.ndarray, texts: Sequence[str]) -> np.ndarray:
    radii = [for_length(familiar["short_radii"], text, familiar["radius"]) for text in texts]
    return _distances(familiar, embeddings) > radii
