"""The head that also says which tokens its second class applies to."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np

from .single_label import SingleLabelHead

if TYPE_CHECKING:
    from torch import Tensor


class SpanHead(SingleLabelHead):
    """A head with two classes that also scores each token.

    Its softmax says whether a window holds any text of the second class, and a sigmoid on each token says where.
    """

    description = "single-label, with a score for each sentence"
    reads_tokens = True

    def token_loss(self, logits: Tensor, targets: Tensor) -> Tensor:
        from torch.nn.functional import binary_cross_entropy_with_logits

        mask = ~targets.isnan()
        losses = binary_cross_entropy_with_logits(logits, targets.nan_to_num(), reduction="none")
        return (losses * mask).sum(-1) / mask.sum(-1).clamp_min(1)

    def join_windows(self, logits: np.ndarray, weights: np.ndarray) -> np.ndarray:
        """Return the logits of the window that most favours the second class. A mean would hide a single passage."""
        return logits[(logits[:, 1] - logits[:, 0]).argmax()]
