"""The loss of each head, row by row, so that how a batch is split never changes the gradient."""

from collections.abc import Mapping, Sequence

import torch
from torch import Tensor

from .heads import Head, HeadLoss, head_named, logit_columns


class DetectorLoss:
    """The losses of all heads. Logits and targets have a row for each text, with all heads side by side.

    Args:
        options: The options of each head's loss, by the head's name. A head that is not named gets the defaults.
        train_targets: The targets of the training rows. Classes are balanced only if these give their frequencies.
    """

    def __init__(
        self, heads: Sequence[Head], options: Mapping[str, HeadLoss], train_targets: Tensor | None = None
    ) -> None:
        self.heads = heads
        self.columns = logit_columns(heads)
        self.options = {head.name: options.get(head.name, HeadLoss()) for head in heads}
        self.balance: dict[str, Tensor] = {}
        for head in heads:
            if self.options[head.name].balanced and train_targets is not None:
                targets = train_targets[:, self.columns[head.name]]
                self.balance[head.name] = head.balance(targets[_label_mask(targets)])

    def __call__(self, logits: Tensor, targets: Tensor) -> dict[str, Tensor]:
        """Return each head's loss on each row, by the head's name. It is 0 where the head's target is NaN."""
        losses = {}
        for head in self.heads:
            head_logits = logits[:, self.columns[head.name]]
            head_targets = targets[:, self.columns[head.name]]
            balance = self.balance[head.name].to(logits.device) if head.name in self.balance else None
            loss = head.loss(head_logits, head_targets.nan_to_num(), self.options[head.name].smoothing, balance)
            losses[head.name] = loss * _label_mask(head_targets) * self._row_weights(head, targets)
        return losses

    def total(self, losses: dict[str, Tensor]) -> Tensor:
        """Return the weighted sum of the heads' losses, for each row."""
        return torch.stack([self.options[name].weight * loss for name, loss in losses.items()]).sum(0)

    def _row_weights(self, head: Head, targets: Tensor) -> Tensor | float:
        """Return the share of each row's votes for which the head applies.

        If one annotator in six chose the parent's class, the row says little about the classes under it.
        """
        if head.parent is None:
            return 1.0
        parent = head_named(self.heads, head.parent.head)
        shares = parent.class_shares(targets[:, self.columns[parent.name]])
        return shares[:, parent.classes.index(head.parent.name)].nan_to_num(1.0) * self._row_weights(parent, targets)


def _label_mask(targets: Tensor) -> Tensor:
    """Return a mask of the rows that have a target, given one head's columns."""
    return ~targets[:, 0].isnan()


def classifier_loss(heads: Sequence[Head], options: Mapping[str, HeadLoss], logits: Tensor, labels: Tensor) -> Tensor:
    """Return the mean loss that `DetectorModel.forward` reports.

    Args:
        labels: The main head's labels, as a transformers classifier takes them; or the targets of all heads, as floats
            in the shape of `logits`.
    """
    are_targets = labels.is_floating_point() and labels.shape == logits.shape
    if are_targets and len(heads) > 1:
        loss = DetectorLoss(heads, options)
        return loss.total(loss(logits, labels)).mean()
    main = heads[0]
    tempered = main.scaled(logits[:, : main.width])
    targets = labels if are_targets else main.shares_of(labels)[:, -main.width :]
    if len(targets) != len(logits):
        raise ValueError(f"The labels have the shape {tuple(labels.shape)}, and the batch has {len(logits)} texts.")
    row_losses = DetectorLoss([main], {})(tempered, targets)[main.name]
    return row_losses.sum() / _label_mask(targets).sum().clamp_min(1)
