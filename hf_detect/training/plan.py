"""What a task asks to be trained."""

from dataclasses import dataclass, field
from typing import Any

from ..model.heads import Head


@dataclass(frozen=True)
class HeadLoss:
    """
    Attributes:
        weight: The head's factor in the total loss.
        balanced: Weigh classes by their inverse frequency in the training rows.
        smoothing: The share of each target that is spread evenly.
    """

    weight: float = 1.0
    balanced: bool = False
    smoothing: float = 0.0


@dataclass(frozen=True)
class Plan:
    """The heads, the main one first, with their losses. `label_layout` is saved, to read labelled files later."""

    heads: list[Head]
    losses: dict[str, HeadLoss]
    label_layout: dict[str, Any] = field(default_factory=dict)
