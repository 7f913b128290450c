"""Whether a text is like those that a bound on accusations was set on. Only their mean and spread are kept."""

from collections.abc import Mapping
from typing import Any

import torch
from torch import Tensor

from .texts import for_length

# The texts that give the mean and the spread lie a little nearer to them than new ones do.
MARGIN = 1.1
# One odd text must not make everything familiar.
FAMILIAR_SHARE = 0.99
MIN_SPREAD = 1e-3


def _distances(familiar: Mapping[str, Any], embeddings: Tensor) -> Tensor:
    return ((embeddings - torch.tensor(familiar["mean"])) / torch.tensor(familiar["spread"])).square().mean(-1)


def fit_familiar(embeddings: Tensor, of_short_texts: Mapping[int, Tensor]) -> dict[str, Any]:
    """`of_short_texts` are for texts under each number of words, which scatter more."""
    moments = {"mean": embeddings.mean(0), "spread": embeddings.std(0, correction=0).clamp_min(MIN_SPREAD)}
    familiar = {name: [round(value, 5) for value in own.tolist()] for name, own in moments.items()}

    def radius(rows: Tensor) -> float:
        reach = (_distances(familiar, own).quantile(FAMILIAR_SHARE) for own in (embeddings, rows))
        return MARGIN * max(map(float, reach))

    short = [[words, radius(own)] for words, own in of_short_texts.items()]
    return familiar | {"radius": radius(embeddings), "short_radii": short}


def is_unfamiliar(familiar: Mapping[str, Any], embedding: Tensor, text: str) -> bool:
    return float(_distances(familiar, embedding)) > for_length(familiar["short_radii"], text, familiar["radius"])
