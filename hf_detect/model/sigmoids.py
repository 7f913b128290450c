"""Independent yes-or-no questions, as binary and multi-label heads ask them."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np

from .arrays import sigmoid

if TYPE_CHECKING:
    from torch import Tensor

# The floor of a probability whose logarithm is taken.
TINY = 1e-300


def sigmoid_loss(logits: Tensor, targets: Tensor, smoothing: float, balance: Tensor | None) -> Tensor:
    """Return each row's binary cross-entropy, averaged over its logits. `balance` weighs the positive targets."""
    from torch.nn.functional import binary_cross_entropy_with_logits

    targets = targets * (1 - smoothing) + smoothing / 2
    return binary_cross_entropy_with_logits(logits, targets, pos_weight=balance, reduction="none").mean(-1)


def negatives_over_positives(targets: Tensor) -> Tensor:
    """Return each column's ratio of negative to positive targets, or 1 if it lacks either kind."""
    positives = targets.sum(0)
    return ((len(targets) - positives) / positives).where((positives > 0) & (positives < len(targets)), 1.0)


def logit_of_mean(logits: np.ndarray) -> np.ndarray:
    """Return the logit of the mean probability of several models, whose logits are stacked in the first dimension."""
    yes = sigmoid(logits).mean(0).clip(TINY)
    no = sigmoid(-logits).mean(0).clip(TINY)
    return np.log(yes) - np.log(no)
