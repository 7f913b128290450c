"""Checking settings against their declarations, whether they come from flags, a YAML config or Python."""

from collections.abc import Iterable, Mapping
from dataclasses import fields
from difflib import get_close_matches
from functools import cache
from os import PathLike, fspath
from types import UnionType
from typing import TYPE_CHECKING, Annotated, Any, Literal, Union, get_args, get_origin

from ..errors import InputError, quoted_list
from .fields import hints_of

if TYPE_CHECKING:
    from pydantic import TypeAdapter

# Settings by their names. Flags and configs give each as text, or as a list of texts.
Options = dict[str, Any]


def alternatives(hint: object) -> list[object]:
    """Return the members of a union, or else the type itself, without their ranges and marks."""
    if get_origin(hint) is Annotated:
        return alternatives(get_args(hint)[0])
    if get_origin(hint) in (Union, UnionType):
        return [alternative for member in get_args(hint) for alternative in alternatives(member)]
    return [hint]


def takes_list(hint: object) -> bool:
    """Return whether a setting of this type can hold several values."""
    return any(get_origin(alternative) is list for alternative in alternatives(hint))


@cache
def training_arguments_hints() -> dict[str, Any]:
    """Return the type of each field of `TrainingArguments`. This imports torch, so it waits until one is given."""
    from transformers import TrainingArguments

    hints = dict(hints_of(TrainingArguments))
    for declared in fields(TrainingArguments):
        if "choices" in declared.metadata:
            hints[declared.name] = Literal[(*declared.metadata["choices"], None)]
    return hints


def describe_unknown(names: Iterable[str], known: Iterable[str]) -> str:
    """Return a message that names each unknown setting, and the known one that it resembles."""
    known = list(known)
    problems = []
    for name in names:
        close = get_close_matches(name, known, n=1)
        problems.append(f"unknown setting {name!r}" + (f" (meant {close[0]!r}?)" if close else ""))
    return "; ".join(problems) + "."


@cache
def _adapter(hint: Any) -> "TypeAdapter[Any]":
    from pydantic import ConfigDict, TypeAdapter  # slow to import, for `--help`

    return TypeAdapter(hint, config=ConfigDict(coerce_numbers_to_str=True, arbitrary_types_allowed=True))


def _as_one_or_many(value: object, hint: object) -> object:
    """Let a single text stand for a list of one, and a list of one for a text, as the type needs."""
    takes_text = str in alternatives(hint)
    if isinstance(value, str) and takes_list(hint) and not takes_text:
        return [value]
    if isinstance(value, list) and len(value) == 1 and isinstance(value[0], str) and takes_text:
        return value[0]
    return value


def _as_switch(value: object, hint: object) -> object:
    """Read `true` and `false` as booleans where the type takes those. Beside `str`, pydantic would keep the text."""
    if isinstance(value, str) and bool in alternatives(hint):
        return {"true": True, "false": False}.get(value.lower(), value)
    return value


def validated(values: Mapping[str, object], hints: Mapping[str, Any], source: str | None = None) -> Options:
    """Return the values with the types of their settings, or raise one `InputError` that names all that are wrong.

    Args:
        source: The config that the values are from, for the message.
    """
    from pydantic import ValidationError

    converted = {}
    problems = []
    for name, given in values.items():
        value = fspath(given) if isinstance(given, PathLike) else given
        try:
            hint = hints[name]
            converted[name] = _adapter(hint).validate_python(_as_switch(_as_one_or_many(value, hint), hint))
        except ValidationError as error:
            problems.append(f"--{name} is {quoted_list([value])}. {error.errors()[0]['msg']}.")
    if problems:
        raise InputError((f"{source}: " if source else "") + " ".join(problems))
    return converted


def validate_in_place(settings: object, hints: Mapping[str, Any]) -> None:
    """Validate these attributes of a dataclass that was built in Python, and give them their types."""
    vars(settings).update(validated({name: getattr(settings, name) for name in hints}, hints))
