"""A row of any file, which knows where it came from."""

import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

from ...errors import InputError, listed


@lru_cache(maxsize=4096)
def fold(name: str) -> str:
    """The form in which names of columns and classes are compared: letter case and stray spaces aside."""
    return " ".join(name.replace("\ufeff", "").split()).casefold()


@lru_cache(maxsize=4096)
def fold_column(name: str) -> str:
    return re.sub(r"[ _-]+", "_", fold(name))


def is_blank(value: Any) -> bool:
    return value is None or value != value or (isinstance(value, str) and not value.strip())


@dataclass(frozen=True, slots=True)
class Row:
    source: str
    place: str
    values: dict[str, Any]
    # The classes that a Dataset lists for its columns, in its own order.
    declared_classes: Mapping[str, list[str]] | None = None

    def error(self, problem: str) -> InputError:
        return InputError(f"{self.source}, {self.place}: {problem}")

    def column(self, *names: str) -> str | None:
        """This row's spelling of the first of these columns that it has."""
        for name in names:
            if name in self.values:
                return name
            matches = [key for key in self.values if fold_column(key) == fold_column(name)]
            if len(matches) > 1:
                raise self.error(f"the columns {listed(matches)} could both be {name!r}. Rename one.")
            if matches:
                return matches[0]
        return None

    def get(self, *names: str) -> Any:
        column = self.column(*names)
        return None if column is None else self.values[column]

    def require(self, *names: str, fix: str) -> Any:
        if (column := self.column(*names)) is None:
            raise self.error(missing_column(names, self.values, fix))
        return self.values[column]


def missing_column(names: Iterable[str], found: Iterable[str], fix: str) -> str:
    return f"no column {' or '.join(map(repr, dict.fromkeys(names)))}; found {listed(found) or 'none'}. {fix}"
