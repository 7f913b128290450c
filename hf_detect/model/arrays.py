"""Operations that work on NumPy arrays and torch tensors alike.

The rule that turns logits into answers is written once, in these: an ONNX export runs without torch, and a loss
needs it.
"""

from __future__ import annotations

import sys
from collections.abc import Callable, Sequence
from types import ModuleType
from typing import TYPE_CHECKING, Any

import numpy as np

if TYPE_CHECKING:
    import torch

# A NumPy array or a torch tensor. The arrays of one call are all of one kind.
Array = Any


def library_of(values: Array) -> ModuleType:
    """Return the module `numpy` or `torch`, whichever `values` belongs to."""
    return np if isinstance(values, np.ndarray) else sys.modules["torch"]


def like(values: Array, numbers: float | Sequence[float]) -> Array:
    """Return `numbers` as an array with the library, dtype and device of `values`."""
    if isinstance(values, np.ndarray):
        return np.asarray(numbers, values.dtype)
    return values.new_tensor(numbers)


def softmax(logits: Array) -> Array:
    """Return the softmax over the last dimension."""
    if not isinstance(logits, np.ndarray):
        return logits.softmax(-1)
    powers = np.exp(logits - logits.max(-1, keepdims=True))
    return powers / powers.sum(-1, keepdims=True)


def sigmoid(logits: Array) -> Array:
    """Return the sigmoid of each logit, without overflow."""
    if not isinstance(logits, np.ndarray):
        return logits.sigmoid()
    return np.exp(-np.logaddexp(0, -logits))


def top_class(scores: Array) -> Array:
    """Return a boolean mask that is true at each row's highest score."""
    best = scores.argmax(-1)[..., None]
    return best == like(best, range(scores.shape[-1]))


def on_arrays(
    encode: Callable[..., Sequence[torch.Tensor]], device: torch.device | str
) -> Callable[[np.ndarray, np.ndarray], list[np.ndarray]]:
    """Wrap a function like `DetectorModel.encode`, so that it takes and returns NumPy arrays and keeps no gradients."""
    import torch

    @torch.no_grad()
    def forward(ids: np.ndarray, mask: np.ndarray) -> list[np.ndarray]:
        outputs = encode(torch.from_numpy(ids).to(device), torch.from_numpy(mask).to(device))
        return [output.cpu().float().numpy() for output in outputs]

    return forward
