"""The `heads` section of a config: what cannot be inferred from a label column."""

import json
from collections.abc import Mapping, Sequence
from typing import Annotated, Any, Literal

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, ValidationError

from ...errors import InputError, quoted_list
from ...model.heads import HeadLoss
from ..io.rows import normalize_column
from .votes import class_name


def _number_as_name(value: object) -> object:
    """Return a number or boolean as a class's name, since YAML reads `0` and `true` as those."""
    return class_name(value) if isinstance(value, int | float) else value


def _as_list(value: object) -> object:
    return value if isinstance(value, list | tuple) else [value]


Name = Annotated[str, Field(min_length=1), BeforeValidator(_number_as_name)]
Names = Annotated[list[Name], BeforeValidator(_as_list)]
Weight = Annotated[float, Field(ge=0, allow_inf_nan=False)]


class HeadSpec(BaseModel):
    """One entry of a config's `heads`. A field that is `None` is inferred from the file."""

    model_config = ConfigDict(extra="forbid", frozen=True)

    name: Name
    column: Name
    kind: Annotated[Literal["single", "multi"], BeforeValidator(lambda value: str(value).lower())] | None = None
    votes: bool | None = None
    separator: Name | None = None
    vote_separator: Name | None = None
    shares: bool | None = None
    empty: Literal["no_tags", "unlabelled"] | None = None
    ignore: Names = []
    parent: Name | None = None
    parent_class: Name | None = None
    outside: Name | None = None
    negative_label: Name | None = None
    auxiliary: Names = []
    auxiliary_weight: Weight = 0.4
    weight: Weight = HeadLoss.weight
    balanced: bool = HeadLoss.balanced
    smoothing: Annotated[float, Field(ge=0, lt=1)] = HeadLoss.smoothing

    @property
    def loss_options(self) -> dict[str, Any]:
        """The fields of `HeadLoss` that this entry states."""
        return self.model_dump(include={"weight", "balanced", "smoothing"}, exclude_unset=True)


def config_hint(spec: HeadSpec, *keys: str) -> str:
    """Return, for a message, the YAML that sets these keys on this head. Each is written as in "votes: true"."""
    return f"`heads: [{{name: {spec.name}, {', '.join(keys)}}}]`"


def _describe(error: ValidationError) -> str:
    """Return a sentence or two for each key that pydantic rejected."""
    problems = []
    for details in error.errors():
        key = details["loc"][0]
        if details["type"] == "extra_forbidden":
            problems.append(f"unknown key {key!r}. Use {quoted_list(HeadSpec.model_fields, 30)}.")
        else:
            problems.append(f"{key} is {quoted_list([details['input']])}. {details['msg']}.")
    return " ".join(problems)


def _parse_entry(number: int, entry: Mapping[str, object]) -> HeadSpec:
    where = f"heads, entry {number}"
    # A key that is null keeps its default, unless it is unknown and has to be reported.
    values = {key: value for key, value in entry.items() if value is not None or key not in HeadSpec.model_fields}
    name = values.get("name", values.get("column"))
    if name is None:
        raise InputError(f"{where} needs a name, which is its column's.")
    try:
        spec = HeadSpec.model_validate({"name": name, "column": name, **values})
    except ValidationError as error:
        raise InputError(f"{where}: {_describe(error)}") from None
    if (spec.parent is None) != (spec.parent_class is None) or (spec.outside and not spec.parent):
        raise InputError(f"{where}: a head below another needs both parent and parent_class.")
    return spec


def head_specs(heads: str | Sequence[Mapping[str, object]] | None, label_columns: Sequence[str]) -> list[HeadSpec]:
    """Return a spec for each of `label_columns`, or if there are none, for each entry of `heads`.

    Args:
        heads: The config's `heads`, as a list or as JSON text.
    """
    entries: object = heads or []
    if isinstance(entries, str):
        try:
            entries = json.loads(entries)
        except ValueError:
            entries = None
    if not isinstance(entries, list) or not all(isinstance(entry, dict) for entry in entries):
        raise InputError("heads must be a list whose entries each start with `- name: COLUMN`.")
    specs = [_parse_entry(number, entry) for number, entry in enumerate(entries, 1)]
    if not label_columns:
        return specs
    by_column = {normalize_column(spec.column): spec for spec in specs}
    return [by_column.get(normalize_column(name)) or plain_spec(name) for name in label_columns]


def plain_spec(column: str) -> HeadSpec:
    """Return the spec of a head about which the config says nothing."""
    return _parse_entry(1, {"name": column})
