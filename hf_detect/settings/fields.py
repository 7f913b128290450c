"""Declaring a setting as the field of a dataclass. Flags, help, validation and fingerprints are derived from it."""

import math
from dataclasses import MISSING, Field, field, fields
from enum import Enum, auto
from functools import cache
from typing import Annotated, Any, TypeVar, get_args, get_type_hints

from annotated_types import Ge, Gt, Le, Lt

Value = TypeVar("Value")

Count = Annotated[int, Ge(1)]
Fraction = Annotated[float, Ge(0), Le(1)]
Positive = Annotated[float, Gt(0), Lt(math.inf)]
NonNegative = Annotated[float, Ge(0), Lt(math.inf)]


class Affects(Enum):
    """What a training setting affects. Mark a field with `Annotated[TYPE, Affects.X]`; unmarked, it is `SETUP`.

    The mark is not in the field's metadata, because `HfArgumentParser` hands all of that to argparse.
    """

    # The rows or the architecture. It cannot change once a trainer is built.
    SETUP = auto()
    # Only how the model is built, so each trial of a search can have its own value.
    MODEL = auto()
    # Only how the model is fitted, so it can change before any call of `train`.
    FITTING = auto()
    # Nothing that the model learns, so it can also change when a run resumes.
    OUTPUT = auto()


def setting(default: Value, help: str) -> Value:
    """Return a dataclass field with this default and this text for `--help`."""
    if isinstance(default, list):
        return field(default_factory=default.copy, metadata={"help": help})  # type: ignore[return-value]
    return field(default=default, metadata={"help": help})


def default_of(declared: Field[Value]) -> Value | None:
    """Return the default value of a field, or `None` if it has none."""
    if declared.default_factory is not MISSING:
        return declared.default_factory()
    return None if declared.default is MISSING else declared.default


def shown_value(value: object) -> str:
    """Return a setting's value as a flag takes it, for the help, the manual and messages."""
    if value is None or value == []:
        return "none"
    if isinstance(value, bool):
        return str(value).lower()
    if isinstance(value, list):
        return " ".join(map(str, value))
    return f"{value:g}" if isinstance(value, float) else str(value)


@cache
def hints_of(*groups: type) -> dict[str, Any]:
    """Return the type of each setting in these dataclasses, with its range, by the setting's name."""
    hints: dict[str, Any] = {}
    for group in groups:
        of_group = get_type_hints(group, include_extras=True)
        hints |= {declared.name: of_group[declared.name] for declared in fields(group)}
    return hints


def affects(hint: object) -> Affects:
    """Return what the setting of this type is marked to affect."""
    return next((mark for mark in get_args(hint) if isinstance(mark, Affects)), Affects.SETUP)
