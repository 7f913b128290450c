"""A row of any file, which knows where it came from."""

import logging
import re
import unicodedata
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import lru_cache
from itertools import chain
from typing import Any, Self

from ...errors import InputError, quoted_list
from .cells import unpack

logger = logging.getLogger(__name__)

ABSENT = object()


@lru_cache(maxsize=4096)
def normalize_name(name: str) -> str:
    """The form in which names of columns and classes are compared: case, spaces and accents' encoding aside."""
    return unicodedata.normalize("NFC", " ".join(name.replace("\ufeff", "").split()).casefold())


@lru_cache(maxsize=4096)
def normalize_column(name: str) -> str:
    return re.sub(r"[ _-]+", "_", normalize_name(name))


@lru_cache(maxsize=256)
def _spelled_like(name: str, keys: tuple[Any, ...]) -> list[Any]:
    return [key for key in keys if normalize_column(str(key)) == normalize_column(name)]


def is_blank(value: Any) -> bool:
    return value is None or value != value or (isinstance(value, str) and not value.strip())


class MissingColumnError(InputError):
    def __init__(self, message: str, found: Iterable[Any] = ()) -> None:
        super().__init__(message)
        self.found = list(map(str, found))


class Votes(list):
    """A cell that is known to hold one entry for each annotator."""


class NamedNumber(str):
    """A `ClassLabel`'s name. It keeps its number, by which a model may know the class."""

    number: int

    def __new__(cls, name: str, number: int = -1) -> Self:
        named = super().__new__(cls, name)
        named.number = number
        return named


class Warner:
    """Says each thing once, though a file may be read several times."""

    def __init__(self) -> None:
        self.said: dict[str, None] = {}

    def __call__(self, message: str) -> None:
        if message not in self.said:
            self.said[message] = None
            logger.warning("%s", message)


@dataclass(frozen=True, slots=True)
class Row:
    """
    Attributes:
        declared_classes: The classes that a data set lists for its columns, in its own order.
        export: The tool whose layout the row had.
        questions: The columns that this layout shows to hold labels.
        voters: How many annotators' answers the row stands for. None do where it was skipped.
        fault: Why a document could not be read, as the flag of its prediction.
        titles, gap: The lines above its table's header, and the number of empty rows just above itself.
        every_cell: Its values along with those of columns that have no name, if there are any.
    """

    source: str
    place: str
    values: dict[str, Any]
    declared_classes: Mapping[str, list[str]] | None = None
    export: str | None = None
    questions: tuple[str, ...] = ()
    voters: int = 1
    fault: str | None = None
    titles: Sequence[Sequence[Any]] = ()
    gap: int = 0
    every_cell: dict[str, Any] | None = None

    def error(self, problem: str) -> InputError:
        return InputError(f"{self.source}, {self.place}: {problem}")

    def _key(self, values: Mapping[Any, Any], name: str) -> Any:
        if name in values:
            return name
        if len(matches := _spelled_like(name, tuple(values))) > 1:
            raise self.error(f"the columns {quoted_list(matches)} could both be {name!r}. Rename one.")
        return matches[0] if matches else None

    def _nested(self, value: Any, name: str) -> Any:
        """Follow a dotted name. In a list, a number picks one item, and anything else goes into each."""
        if is_blank(value := unpack(value)):
            return None
        if isinstance(value, list):
            step, _, rest = name.partition(".")
            if step.isdecimal():
                item = value[int(step)] if int(step) < len(value) else None
                return self._nested(item, rest) if rest else item
            found = [own for item in value if (own := self._nested(item, name)) is not ABSENT]
            return found if found or not value else ABSENT
        if not isinstance(value, dict):
            return ABSENT
        if (key := self._key(value, name)) is not None:
            return value[key]
        for dot in (index for index, letter in enumerate(name) if letter == "."):
            if (key := self._key(value, name[:dot])) is not None:
                return self._nested(value[key], name[dot + 1 :])
        return ABSENT

    def column(self, *names: str) -> str | None:
        """This row's spelling of the first of these columns that it has. A dotted name may lead to a nested field."""
        for name in names:
            if (key := self._key(self.values, name)) is not None:
                return key
            if "." in name and self._nested(self.values, name) is not ABSENT:
                return name
        return None

    def _cell(self, column: str) -> Any:
        return self.values[column] if column in self.values else self._nested(self.values, column)

    def get(self, *names: str) -> Any:
        if names[0] in self.values:
            return self.values[names[0]]
        column = self.column(*names)
        return None if column is None else self._cell(column)

    def require(self, *names: str, fix: str) -> Any:
        if (column := self.column(*names)) is None:
            nested = (f"{key}.{inner}" for key, cell in self.values.items() if isinstance(cell, dict) for inner in cell)
            found = list(chain(self.values, nested))
            raise MissingColumnError(str(self.error(missing_column(names, found, fix))), found)
        return self._cell(column)


def missing_column(names: Iterable[str], found: Iterable[str], fix: str) -> str:
    return f"no column {' or '.join(map(repr, dict.fromkeys(names)))}; found {quoted_list(found, 20) or 'none'}. {fix}"
