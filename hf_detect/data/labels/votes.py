"""From a label cell to votes. A plain label is one vote."""

import ast
import json
import re
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from typing import Any

from ...errors import listed
from ..io.rows import Row, fold, is_blank

# The classes that one annotator chose. `None` where the annotator gave no usable answer.
Vote = tuple[str, ...] | None

DOES_NOT_APPLY = "-"
MAX_CELL_LENGTH = 100_000


def class_name(value: Any) -> str:
    """A label as written, except that 1.0 is 1: a gap in a column of integers makes many programs write that."""
    if isinstance(value, bool):
        return str(value).lower()
    return re.sub(r"^(-?\d+)\.0$", r"\1", " ".join(str(value).split()))


def unpack(cell: Any) -> Any:
    """Read a list that a table holds as text, in JSON's or Python's spelling."""
    if isinstance(cell, str) and cell.lstrip().startswith("[") and len(cell) < MAX_CELL_LENGTH:
        for parse in (json.loads, ast.literal_eval):
            try:
                return parse(cell.strip())
            except (ValueError, SyntaxError, TypeError, RecursionError, MemoryError):
                continue
    return cell


@dataclass(frozen=True)
class LabelColumn:
    """How a file states one head's labels.

    Attributes:
        name: The column.
        votes: A cell is a list with one entry for each annotator.
        separator: What stands between several classes written in one string.
        ignore: Values that are no vote.
    """

    name: str
    votes: bool = False
    separator: str | None = None
    ignore: list[str] = field(default_factory=list)

    def written(self, row: Row) -> list[Vote]:
        """The row's votes, with classes as the file spells them."""
        cell = unpack(row.get(self.name))
        return [self._vote(row, entry) for entry in (cell if self.votes and isinstance(cell, list) else [cell])]

    def _vote(self, row: Row, entry: Any) -> Vote:
        if self.separator is not None and isinstance(entry, str):
            entry = entry.split(self.separator)
        elif is_blank(entry):
            return None
        values = entry if isinstance(entry, list) else [entry]
        if any(isinstance(value, list | dict) for value in values):
            raise row.error(f"{self.name!r} holds {listed([entry])} where a class or a list of classes belongs.")
        names = [class_name(value) for value in values if not is_blank(value)]
        ignored = set(map(fold, self.ignore))
        kept = tuple(name for name in names if fold(name) not in ignored)
        return None if names and not kept else kept

    def read(self, row: Row, spellings: dict[str, str], takes: Callable[[int], bool]) -> list[tuple[str, ...]]:
        """The row's usable votes. `spellings` maps each folded name that may occur to its class.

        `takes` says whether a vote can name so many classes.
        """
        votes = []
        for vote in self.written(row):
            if vote is None or not (vote or takes(0)):
                continue
            if unknown := [name for name in vote if fold(name) not in spellings]:
                classes = listed(dict.fromkeys(spellings.values()), 30)
                raise row.error(f"unknown label {unknown[0]!r} in {self.name!r}. Use one of {classes}.")
            vote = tuple(dict.fromkeys(spellings[fold(name)] for name in vote))
            if not takes(len(vote)):
                raise row.error(f"{self.name!r} has {listed(vote)} where one class belongs. Keep one.")
            votes.append(vote)
        return votes


def spellings_of(labels: Iterable[str], outside: str | None = None) -> dict[str, str]:
    dash = {} if outside is None else {DOES_NOT_APPLY: outside}
    return dash | {fold(label): label for label in labels}
