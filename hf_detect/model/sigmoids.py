"""Independent yes-or-no questions, as binary and multi-label heads ask them."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np

from .arrays import sigmoid

if TYPE_CHECKING:
    from torch import Tensor

TINY = 1e-300


def sigmoid_loss(logits: Tensor, targets: Tensor, smoothing: float, balance: Tensor | None) -> Tensor:
    from torch.nn.functional import binary_cross_entropy_with_logits

    targets = targets * (1 - smoothing) + smoothing / 2
    return binary_cross_entropy_with_logits(logits, targets, pos_weight=balance, reduction="none").mean(-1)


def negatives_over_positives(targets: Tensor) -> Tensor:
    positives = targets.sum(0)
    return ((len(targets) - positives) / positives).where((positives > 0) & (positives < len(targets)), 1.0)


def logit_of_mean(logits: np.ndarray) -> np.ndarray:
    yes, no = (np.log(sigmoid(sign * logits).mean(0).clip(TINY)) for sign in (1, -1))
    return yes - no
