"""Answers are written once, in what NumPy and torch have in common: an export has no torch, and a loss needs it."""

import sys
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

# A NumPy array or a torch tensor. Those of one call are all of one kind.
Array = Any


def library_of(values: Array) -> Any:
    return np if isinstance(values, np.ndarray) else sys.modules["torch"]


def like(values: Array, numbers: Any) -> Array:
    return np.asarray(numbers, values.dtype) if isinstance(values, np.ndarray) else values.new_tensor(numbers)


def softmax(logits: Array) -> Array:
    if not isinstance(logits, np.ndarray):
        return logits.softmax(-1)
    powers = np.exp(logits - logits.max(-1, keepdims=True))
    return powers / powers.sum(-1, keepdims=True)


def sigmoid(logits: Array) -> Array:
    return np.exp(-np.logaddexp(0, -logits)) if isinstance(logits, np.ndarray) else logits.sigmoid()


def top_class(scores: Array) -> Array:
    """A mask of each row's highest score."""
    best = scores.argmax(-1)[..., None]
    return best == like(best, range(scores.shape[-1]))


def on_arrays(
    encode: Callable[..., Sequence[Any]], device: Any
) -> Callable[[np.ndarray, np.ndarray], list[np.ndarray]]:
    """A function like `DetectorModel.encode`, as scoring calls it."""
    import torch

    @torch.no_grad()
    def forward(ids: np.ndarray, mask: np.ndarray) -> list[np.ndarray]:
        outputs = encode(torch.from_numpy(ids).to(device), torch.from_numpy(mask).to(device))
        return [own.cpu().float().numpy() for own in outputs]

    return forward
