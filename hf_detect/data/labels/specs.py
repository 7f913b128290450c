"""The `heads` section of a config: what cannot be guessed from a label column."""

import json
from collections.abc import Sequence
from typing import Annotated, Any, Literal

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, ValidationError

from ...errors import InputError, quoted_list
from ...model.heads import HeadLoss
from ..io.rows import normalize_column
from .votes import class_name

Name = Annotated[
    str, Field(min_length=1), BeforeValidator(lambda v: class_name(v) if isinstance(v, int | float) else v)
]
Names = Annotated[list[Name], BeforeValidator(lambda value: value if isinstance(value, list | tuple) else [value])]
Weight = Annotated[float, Field(ge=0, allow_inf_nan=False)]


class HeadSpec(BaseModel):
    """`None` stands for: work it out from the file."""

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
        """Those that are stated."""
        return self.model_dump(include={"weight", "balanced", "smoothing"}, exclude_unset=True)


def _problem(error: Any) -> str:
    key = error["loc"][0]
    if error["type"] == "extra_forbidden":
        return f"unknown key {key!r}. Use {quoted_list(HeadSpec.model_fields, 30)}."
    return f"{key} is {quoted_list([error['input']])}. {error['msg']}."


def _spec(number: int, entry: dict[str, Any]) -> HeadSpec:
    where = f"heads, entry {number}"
    values = {key: value for key, value in entry.items() if value is not None or key not in HeadSpec.model_fields}
    if (name := values.get("name", values.get("column"))) is None:
        raise InputError(f"{where} needs a name, which is its column's.")
    try:
        spec = HeadSpec.model_validate({"name": name, "column": name, **values})
    except ValidationError as error:
        raise InputError(f"{where}: {' '.join(map(_problem, error.errors()))}") from None
    if (spec.parent is None) != (spec.parent_class is None) or (spec.outside and not spec.parent):
        raise InputError(f"{where}: a head below another needs both parent and parent_class.")
    return spec


def head_specs(heads: str | Sequence[dict[str, Any]] | None, label_columns: Sequence[str]) -> list[HeadSpec]:
    """`label_columns` chooses the heads. Without it, they are those in `heads`, which may be written as JSON."""
    try:
        entries = json.loads(heads) if heads and isinstance(heads, str) else heads or []
    except ValueError:
        entries = None
    if not isinstance(entries, list) or not all(isinstance(entry, dict) for entry in entries):
        raise InputError("heads must be a list whose entries each start with `- name: COLUMN`.")
    specs = [_spec(number, entry) for number, entry in enumerate(entries, 1)]
    if not label_columns:
        return specs
    stated = {normalize_column(spec.column): spec for spec in specs}
    return [stated.get(normalize_column(name)) or plain_spec(name) for name in label_columns]


def plain_spec(column: str) -> HeadSpec:
    return _spec(1, {"name": column})
