"""What a task asks to be trained."""

from dataclasses import dataclass, field
from typing import Any

from ..model.heads import Head, HeadLoss
from .teaching import Teaching


@dataclass(frozen=True)
class Plan:
    """The heads, the main one first, with their losses. `label_layout` is saved, to read labelled files later."""

    heads: list[Head]
    losses: dict[str, HeadLoss]
    label_layout: dict[str, Any] = field(default_factory=dict)
    teaching: Teaching | None = None
