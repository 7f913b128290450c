"""The head that also says which tokens its second class applies to."""

from __future__ import annotations

from typing import TYPE_CHECKING

from .arrays import Array
from .single_label import SingleLabelHead

if TYPE_CHECKING:
    from torch import Tensor


class SpanHead(SingleLabelHead):
    """Two classes. It answers whether a window of a text is of the second, and a sigmoid on each token says which."""

    description = "single-label, with a score for each sentence"
    reads_tokens = True

    def token_loss(self, logits: Tensor, targets: Tensor) -> Tensor:
        from torch.nn.functional import binary_cross_entropy_with_logits

        known = ~targets.isnan()
        losses = binary_cross_entropy_with_logits(logits, targets.nan_to_num(), reduction="none")
        return (losses * known).sum(-1) / known.sum(-1).clamp_min(1)

    def join_windows(self, logits: Array, weights: Array) -> Array:
        """The most suspect window speaks for the text, since a mean would hide one passage in a long one."""
        return logits[(logits[:, 1] - logits[:, 0]).argmax()]
