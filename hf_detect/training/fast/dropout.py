"""Dropout for CPUs, where torch spends much of a step drawing masks."""

from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np
import torch
from torch import Tensor, nn

LEVELS = 1 << 16


def dropout(values: Tensor, rate: float) -> Tensor:
    """Apply dropout, with a mask that takes only 16 random bits for each value.

    The mask's seed comes from torch, so that resuming and activation checkpointing repeat the mask.
    """
    if not 0 < rate < 1:
        return nn.functional.dropout(values, rate)
    seed = int(torch.randint(1 << 62, ()))
    bits = np.random.SFC64(seed).random_raw(values.numel() // 4 + 1)  # each 64-bit draw serves four values
    keep = bits.view(np.uint16)[: values.numel()] >= round(rate * LEVELS)
    mask = torch.from_numpy(keep.view(np.uint8)).view(values.shape).to(values.dtype)
    return (values * mask).mul_(1 / (1 - rate))


class CheapDropout(nn.Dropout):
    """`nn.Dropout` with the cheaper masks of `dropout`."""

    def forward(self, values: Tensor) -> Tensor:
        return dropout(values, self.p) if self.training else values


@contextmanager
def cheap_dropout(model: nn.Module) -> Iterator[None]:
    """Replace each `nn.Dropout` of the model by a `CheapDropout` for the length of the block."""
    stock = {name: layer for name, layer in model.named_modules() if type(layer) is nn.Dropout}

    def swap_in(name: str, layer: nn.Module) -> None:
        model.set_submodule(name, layer.train(model.get_submodule(name).training))

    for name, layer in stock.items():
        swap_in(name, CheapDropout(layer.p))
    try:
        yield
    finally:
        for name, layer in stock.items():
            swap_in(name, layer)
