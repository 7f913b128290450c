"""The loss of each head, row by row, so that how a batch is split never changes the gradient."""

from collections.abc import Sequence

import torch
from torch import Tensor
from torch.nn import functional

from ..model.heads import Head, logit_columns, named
from .plan import HeadLoss


class DetectorLoss:
    """Maps flat logits and targets to each head's loss on each row. A row without a target costs nothing."""

    def __init__(self, heads: Sequence[Head], options: dict[str, HeadLoss], train_targets: Tensor) -> None:
        self.heads, self.options, self.columns = heads, options, logit_columns(heads)
        self.balance = {
            head.name: _balance(head, train_targets[:, self.columns[head.name]])
            for head in heads
            if options[head.name].balanced
        }

    def __call__(self, logits: Tensor, targets: Tensor) -> dict[str, Tensor]:
        losses = {}
        for head in self.heads:
            target = targets[:, self.columns[head.name]]
            loss = self._row_losses(head, logits[:, self.columns[head.name]], target.nan_to_num())
            losses[head.name] = loss * ~target[:, 0].isnan() * self._applies(head, targets)
        return losses

    def total(self, losses: dict[str, Tensor]) -> Tensor:
        return torch.stack([self.options[name].weight * loss for name, loss in losses.items()]).sum(0)

    def _row_losses(self, head: Head, logits: Tensor, target: Tensor) -> Tensor:
        option = self.options[head.name]
        balance = self.balance[head.name].to(logits.device) if option.balanced else None
        target = target * (1 - option.smoothing) + option.smoothing / (head.width if head.kind == "single" else 2)
        if head.kind != "single":
            losses = functional.binary_cross_entropy_with_logits(logits, target, pos_weight=balance, reduction="none")
            return losses.mean(-1)
        # KL divergence. For a hard target it is the cross-entropy.
        losses = functional.kl_div(logits.log_softmax(-1), target, reduction="none")
        return (losses if balance is None else losses * balance).sum(-1)

    def _applies(self, head: Head, targets: Tensor) -> Tensor | float:
        """The share of voters for whom the head applies: one YES in six says little about the kind of YES."""
        if head.parent is None or head.parent_class is None:
            return 1.0
        parent = named(self.heads, head.parent)
        target = targets[:, self.columns[parent.name]]
        if parent.kind == "binary":
            target = torch.cat([1 - target, target], dim=-1)
        return target[:, parent.classes.index(head.parent_class)].nan_to_num(1.0) * self._applies(parent, targets)


def _balance(head: Head, targets: Tensor) -> Tensor:
    """Inverse-frequency class weights that average 1 over rows; for sigmoids, negatives over positives."""
    targets = targets[~targets[:, 0].isnan()]
    positives = targets.sum(0)
    if head.kind == "single":
        return torch.where(positives > 0, len(targets) / ((positives > 0).sum() * positives), 1.0)
    return torch.where((positives > 0) & (positives < len(targets)), (len(targets) - positives) / positives, 1.0)
