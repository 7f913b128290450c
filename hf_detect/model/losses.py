"""The loss of each head, row by row, so that how a batch is split never changes the gradient."""

from collections.abc import Mapping, Sequence

import torch
from torch import Tensor

from .heads import Head, HeadLoss, logit_columns, named


class DetectorLoss:
    """Maps flat logits and targets to each head's loss on each row. A row without a target costs nothing.

    Classes are balanced only where `train_targets` gives their frequencies.
    """

    def __init__(
        self, heads: Sequence[Head], options: Mapping[str, HeadLoss], train_targets: Tensor | None = None
    ) -> None:
        self.heads, self.columns = heads, logit_columns(heads)
        self.options = {head.name: options.get(head.name, HeadLoss()) for head in heads}
        self.balance: dict[str, Tensor] = {}
        for head in heads:
            if self.options[head.name].balanced and train_targets is not None:
                targets = train_targets[:, self.columns[head.name]]
                self.balance[head.name] = head.balance(targets[~targets[:, 0].isnan()])

    def __call__(self, logits: Tensor, targets: Tensor) -> dict[str, Tensor]:
        losses = {}
        for head in self.heads:
            own_logits, own_targets = (flat[:, self.columns[head.name]] for flat in (logits, targets))
            balance = self.balance[head.name].to(logits.device) if head.name in self.balance else None
            loss = head.loss(own_logits, own_targets.nan_to_num(), self.options[head.name].smoothing, balance)
            losses[head.name] = loss * ~own_targets[:, 0].isnan() * self._applies(head, targets)
        return losses

    def total(self, losses: dict[str, Tensor]) -> Tensor:
        return torch.stack([self.options[name].weight * loss for name, loss in losses.items()]).sum(0)

    def _applies(self, head: Head, targets: Tensor) -> Tensor | float:
        """The share of voters for whom the head applies: one YES in six says little about the kind of YES."""
        if head.parent is None:
            return 1.0
        parent = named(self.heads, head.parent.head)
        shares = parent.class_shares(targets[:, self.columns[parent.name]])
        return shares[:, parent.classes.index(head.parent.name)].nan_to_num(1.0) * self._applies(parent, targets)


def classifier_loss(heads: Sequence[Head], options: Mapping[str, HeadLoss], logits: Tensor, labels: Tensor) -> Tensor:
    """The mean loss for the main head's `labels`, or for float targets laid out like all the logits."""
    is_flat = labels.is_floating_point() and labels.shape == logits.shape
    if is_flat and len(heads) > 1:
        loss = DetectorLoss(heads, options)
        return loss.total(loss(logits, labels)).mean()
    main = heads[0]
    own = logits[:, : main.width] / main.fitted.temperature
    targets = labels if is_flat else main.shares_of(labels)[:, -main.width :]
    if len(targets) != len(own):
        raise ValueError(f"The labels have the shape {tuple(labels.shape)}, and the batch has {len(own)} texts.")
    return DetectorLoss([main], {})(own, targets)[main.name].sum() / (~targets[:, 0].isnan()).sum().clamp_min(1)
