"""The `heads` section of a config: what cannot be guessed from a label column."""

import json
import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any

from ..data.rows import fold_column
from ..errors import InputError, listed
from ..training.plan import HeadLoss


@dataclass(frozen=True)
class HeadSpec:
    """`None` stands for: work it out from the file."""

    name: str
    column: str
    loss: HeadLoss = HeadLoss()
    kind: str | None = None
    votes: bool | None = None
    separator: str | None = None
    ignore: list[str] = field(default_factory=list)
    parent: str | None = None
    parent_class: str | None = None
    outside: str | None = None
    negative_label: str | None = None
    auxiliary: list[str] = field(default_factory=list)
    auxiliary_weight: float = 0.4


def _text(value: Any) -> str:
    if isinstance(value, list | dict) or value == "":
        raise ValueError("one value")
    return str(value)


def _texts(value: Any) -> list[str]:
    return [_text(item) for item in (value if isinstance(value, list) else [value])]


def _one_of(**choices: Any) -> Callable[[Any], Any]:
    def parse(value: Any) -> Any:
        if (key := _text(value).lower()) not in choices:
            raise ValueError(f"one of {listed(choices)}")
        return choices[key]

    return parse


def _number(below: float) -> Callable[[Any], float]:
    def parse(value: Any) -> float:
        try:
            if 0 <= (number := float(_text(value))) < below:
                return number
        except ValueError:
            pass
        raise ValueError("a number from 0" + (f" to under {below:g}" if below < math.inf else " up"))

    return parse


_switch = _one_of(true=True, false=False, yes=True, no=False, on=True, off=False)
LOSS_KEYS = {"weight": _number(math.inf), "balanced": _switch, "smoothing": _number(1)}
KEYS: dict[str, Callable[[Any], Any]] = {
    **dict.fromkeys(("name", "column", "separator", "parent", "parent_class", "outside", "negative_label"), _text),
    "kind": _one_of(single="single", multi="multi"),
    "votes": _switch,
    "ignore": _texts,
    "auxiliary": _texts,
    "auxiliary_weight": _number(math.inf),
    **LOSS_KEYS,
}


def _spec(number: int, entry: dict[str, Any]) -> HeadSpec:
    where, values = f"heads, entry {number}", {}
    for key, value in entry.items():
        if key not in KEYS:
            raise InputError(f"{where}: unknown key {key!r}. Use {listed(KEYS, 30)}.")
        try:
            if value is not None:
                values[key] = KEYS[key](value)
        except ValueError as error:
            raise InputError(f"{where}: {key} is {value!r}, and must be {error}.") from None
    if (name := values.get("name", values.get("column"))) is None:
        raise InputError(f"{where} needs a name, which is its column's.")
    if ("parent" in values) != ("parent_class" in values) or ("outside" in values and "parent" not in values):
        raise InputError(f"{where}: a head below another needs both parent and parent_class.")
    loss = HeadLoss(**{key: values.pop(key) for key in LOSS_KEYS if key in values})
    return HeadSpec(**{"name": name, "column": name, **values}, loss=loss)


def head_specs(heads_json: str | None, label_columns: Sequence[str]) -> list[HeadSpec]:
    """`--label_columns` chooses the heads. Without it, they are those in `heads`."""
    try:
        entries = json.loads(heads_json or "[]")
    except ValueError:
        entries = None
    if not isinstance(entries, list) or not all(isinstance(entry, dict) for entry in entries):
        raise InputError("heads must be a list whose entries each start with `- name: COLUMN`.")
    specs = [_spec(number, entry) for number, entry in enumerate(entries, 1)]
    if specs and not label_columns:
        return specs
    stated = {fold_column(spec.column): spec for spec in specs}
    return [stated.get(fold_column(name), HeadSpec(name, name)) for name in label_columns or ["label"]]
