"""Dropout for CPUs, where torch spends a large share of a step drawing masks."""

from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np
import torch
from torch import Tensor, nn

LEVELS = 1 << 16


def dropout(values: Tensor, rate: float) -> Tensor:
    """Spend 16 random bits on each value. The seed comes from torch, so resuming and recomputing repeat the mask."""
    if not 0 < rate < 1:
        return nn.functional.dropout(values, rate)
    bits = np.random.SFC64(int(torch.randint(1 << 62, ()))).random_raw(values.numel() // 4 + 1)
    keep = bits.view(np.uint16)[: values.numel()] >= round(rate * LEVELS)
    mask = torch.from_numpy(keep.view(np.uint8)).view(values.shape).to(values.dtype)
    return (values * mask).mul_(1 / (1 - rate))


class CheapDropout(nn.Dropout):
    def forward(self, values: Tensor) -> Tensor:
        return dropout(values, self.p) if self.training else values


@contextmanager
def cheap_dropout(model: nn.Module) -> Iterator[None]:
    stock = {name: layer for name, layer in model.named_modules() if type(layer) is nn.Dropout}

    def put(name: str, layer: nn.Module) -> None:
        model.set_submodule(name, layer.train(model.get_submodule(name).training))

    for name, layer in stock.items():
        put(name, CheapDropout(layer.p))
    try:
        yield
    finally:
        for name, layer in stock.items():
            put(name, layer)
