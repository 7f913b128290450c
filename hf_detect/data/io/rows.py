"""`Row`, one record of any input with its origin, and the rules by which columns are looked up in it."""

import logging
import re
import unicodedata
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import Any, Self

from ...errors import InputError, quoted_list
from .cells import unpack

logger = logging.getLogger(__name__)

# Marks a nested field that does not exist, since `None` is a field that is blank.
ABSENT = object()


@lru_cache(maxsize=4096)
def normalize_name(name: str) -> str:
    """Return the form in which names are compared: case-folded, with single spaces, in Unicode's NFC."""
    return unicodedata.normalize("NFC", " ".join(name.replace("\ufeff", "").split()).casefold())


@lru_cache(maxsize=4096)
def normalize_column(name: str) -> str:
    """Return the form in which column names are compared: `normalize_name`, with spaces and hyphens as underscores."""
    return re.sub(r"[ _-]+", "_", normalize_name(name))


@lru_cache(maxsize=256)
def _spelled_like(name: str, keys: tuple[str, ...]) -> list[str]:
    """Return the keys that equal `name` once normalized. Those of a nested field need not be strings."""
    return [key for key in keys if normalize_column(str(key)) == normalize_column(name)]


def is_blank(value: object) -> bool:
    """Return whether a cell is `None`, NaN or a string of nothing but whitespace."""
    return value is None or value != value or (isinstance(value, str) and not value.strip())


def missing_column(names: Iterable[str], available: Iterable[object], fix: str) -> str:
    """Return the message that none of the columns `names` is among the `available` ones, ending with `fix`."""
    wanted = " or ".join(repr(name) for name in dict.fromkeys(names))
    return f"no column {wanted}; found {quoted_list(available, 20) or 'none'}. {fix}"


class MissingColumnError(InputError):
    """The input lacks a required column. `found` lists the columns that it has, for a caller to offer instead."""

    def __init__(self, message: str, available: Iterable[object] = ()) -> None:
        super().__init__(message)
        self.available = [str(name) for name in available]


class Votes(list):
    """A cell that is known to hold one entry for each annotator."""


class NamedNumber(str):
    """The name of a `ClassLabel`'s class. It keeps the class's number, by which a model may know it."""

    number: int

    def __new__(cls, name: str, number: int = -1) -> Self:
        named = super().__new__(cls, name)
        named.number = number
        return named


class Warner:
    """Logs each warning once, though a file may be read several times. `said` has the warnings so far, in order."""

    def __init__(self) -> None:
        self.messages: dict[str, None] = {}

    def __call__(self, message: str) -> None:
        if message not in self.messages:
            self.messages[message] = None
            logger.warning("%s", message)


@dataclass(frozen=True, slots=True)
class Row:
    """One record of the input, in the same form whatever the file format, with where it came from.

    Read its cells with `get` or `require`. They match a column's name regardless of case and of spaces, hyphens or
    underscores, and follow a dotted name such as `meta.tone` or `votes.0` into a nested field:

        label = row.require("label", "class", fix="Add a column with each text's class.")
        if label not in ("ok", "spam"):
            raise row.error(f"the label {label!r} is not known. Write ok or spam.")

    Attributes:
        source: The name of the file or table, for messages.
        place: The row's position in it, such as `line 7`, for messages.
        values: The cells by column name, as the input spells it. Cells of CSV and TSV files are strings; those of other
            formats keep their types.
        declared_classes: For each `ClassLabel` column of a data set, its class names in the data set's order.
        export: The labelling tool or crowd platform that exported the row, if its layout was recognised.
        questions: The columns that hold labels, according to that layout.
        voters: The number of annotators whose answers the row holds. It is 0 for a text that they skipped.
        fault: For a document that could not be read, the reason that its prediction gets in `flags`, such as `locked`.
        notes: For a document that was read, the flags that its prediction gets: `hidden_text` and `partly_read`.
        titles: The cells of the lines above the table's header.
        gap: The number of empty or skipped rows just above this one.
        every_cell: The cells of all columns, including those with an empty header, which `values` leaves out. Such a
            column is named like `(column 3)`. This is `None` if every column has a name, since `values` then has all.
    """

    source: str
    place: str
    values: dict[str, Any]
    declared_classes: Mapping[str, list[str]] | None = None
    export: str | None = None
    questions: tuple[str, ...] = ()
    voters: int = 1
    fault: str | None = None
    titles: Sequence[Sequence[object]] = ()
    gap: int = 0
    every_cell: dict[str, object] | None = None
    notes: tuple[str, ...] = ()

    def get(self, *names: str) -> Any:
        """Return the cell of the first of these columns that the row has, or `None` if it has none of them."""
        if names[0] in self.values:
            return self.values[names[0]]
        column = self.column(*names)
        return None if column is None else self._cell(column)

    def require(self, *names: str, fix: str) -> Any:
        """Return the cell of the first of these columns that the row has. The cell may be blank.

        Raises:
            MissingColumnError: If it has none of them. The message lists the row's columns and ends with `fix`.
        """
        column = self.column(*names)
        if column is None:
            available = list(self.values)
            for key, cell in self.values.items():
                if isinstance(cell, dict):
                    available += [f"{key}.{field}" for field in cell]
            raise MissingColumnError(str(self.error(missing_column(names, available, fix))), available)
        return self._cell(column)

    def column(self, *names: str) -> str | None:
        """Return the first of these columns that the row has, as the row spells it, or `None` if it has none.

        A dotted name that leads to a nested field is returned as it was given.
        """
        for name in names:
            key = self._matching_key(self.values, name)
            if key is not None:
                return key
            if "." in name and self._nested(self.values, name) is not ABSENT:
                return name
        return None

    def error(self, problem: str) -> InputError:
        """Return an `InputError` whose message names this row's file and position, and then `problem`."""
        return InputError(f"{self.source}, {self.place}: {problem}")

    def _cell(self, column: str) -> object:
        return self.values[column] if column in self.values else self._nested(self.values, column)

    def _matching_key(self, values: Mapping[str, object], name: str) -> str | None:
        """Return the key that is `name`, exactly or once normalized. Raise an `InputError` if several could be."""
        if name in values:
            return name
        matches = _spelled_like(name, tuple(values))
        if len(matches) > 1:
            raise self.error(f"the columns {quoted_list(matches)} could both be {name!r}. Rename one.")
        return matches[0] if matches else None

    def _nested(self, value: object, name: str) -> object:
        """Return the field of `value` that a dotted name leads to, or `ABSENT`. A key may itself hold dots."""
        value = unpack(value)
        if is_blank(value):
            return None
        if isinstance(value, list):
            return self._nested_in_list(value, name)
        if not isinstance(value, dict):
            return ABSENT
        key = self._matching_key(value, name)
        if key is not None:
            return value[key]
        dots = (index for index, character in enumerate(name) if character == ".")
        for dot in dots:
            key = self._matching_key(value, name[:dot])
            if key is not None:
                return self._nested(value[key], name[dot + 1 :])
        return ABSENT

    def _nested_in_list(self, entries: Sequence[object], name: str) -> object:
        """Follow a dotted name into a list: a number picks one entry, and any other name is looked up in each."""
        step, _, rest = name.partition(".")
        if step.isdecimal():
            entry = entries[int(step)] if int(step) < len(entries) else None
            return self._nested(entry, rest) if rest else entry
        fields = [self._nested(entry, name) for entry in entries]
        present = [field for field in fields if field is not ABSENT]
        return ABSENT if entries and not present else present
