"""Training from a transformers sequence classifier: which of its classes the new main head starts from."""

from collections.abc import Mapping
from dataclasses import dataclass

import torch
from torch import nn

from ..data.io.rows import normalize_name
from ..errors import InputError, quoted_list
from ..model.heads import Head


@dataclass(frozen=True)
class KeptHead:
    """How a classifier's head carries over.

    Attributes:
        classes: For each class of `new` that starts from one of `old`, that class. `None` stands for having no tag.
    """

    old: Head
    new: Head
    classes: dict[str, str | None]

    def describe(self, name: str) -> str:
        """Return a sentence for the terminal that says what is kept and what is dropped."""
        if not self.classes:
            return (
                f"The head of {name} is dropped, with its classes {quoted_list(self.old.classes, 10)}. To keep it, "
                f"say which are yours, as in --label_map {self._example()}."
            )
        pairs = ", ".join(f"{new!r} starts from {old!r}" for new, old in self.classes.items() if old)
        dropped = [old for old in self.old.classes if old not in self.classes.values()]
        return f"The head of {name} is kept: {pairs}." + (f" Dropped: {quoted_list(dropped, 10)}." if dropped else "")

    def _example(self) -> str:
        new, old = (next(name for name in head.classes if name != head.negative_label) for head in (self.new, self.old))
        return repr(f"{new}={old}")

    @torch.no_grad()
    def copy(self, source: nn.Linear, target: nn.Linear) -> None:
        """Set the main head's rows of `target` from the old head's last layer. The other classes start at 0."""
        weight = source.weight.float()
        bias = weight.new_zeros(len(weight)) if source.bias is None else source.bias.float()
        old_rows = torch.cat([weight, bias[:, None]], 1)
        if not self.old.is_multi_label:  # a softmax's logits mean something only against each other
            negative = self.old.negative_label
            old_rows = old_rows - (old_rows[self.old.classes.index(negative)] if negative else old_rows.mean(0))
        rows = old_rows.new_zeros(self.new.width, old_rows.shape[1])
        for new, old in self.classes.items():
            if old is not None:
                rows[self.new.classes.index(new)] = old_rows[self.old.classes.index(old)]
        target.weight[: len(rows)] = rows[:, :-1]
        target.bias[: len(rows)] = rows[:, -1]


def _class_named(head: Head, name: str, whose: str) -> str:
    for label in head.classes:
        if normalize_name(label) == normalize_name(name):
            return label
    raise InputError(f"--label_map has {name!r}, and {whose} classes are {quoted_list(head.classes, 30)}.")


def match_classes(old: Head, new: Head, label_map: Mapping[str, str | None]) -> KeptHead:
    """Match the classes of a new head to a classifier's: by `label_map`, by their names, or as both are negative."""
    by_name = {normalize_name(label): label for label in old.classes}
    classes: dict[str, str | None] = {
        label: by_name[normalize_name(label)] for label in new.classes if normalize_name(label) in by_name
    }
    for label, target in label_map.items():
        mapped = old.negative_label if target is None else _class_named(old, target, "the model's")
        classes[_class_named(new, label, "the file's")] = mapped
    if all(label == new.negative_label or target is None for label, target in classes.items()):
        return KeptHead(old, new, {})
    if new.negative_label is not None:
        classes.setdefault(new.negative_label, old.negative_label)
    return KeptHead(old, new, classes)
