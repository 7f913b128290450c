"""`--keep_columns`: the user's own cells, beside the answers."""

from collections.abc import Sequence
from typing import Any

from ...data.io.outputs import column_type, finite_or_none
from ...data.io.reader import Example
from ...data.io.rows import Row, normalize_column


def kept_cells(row: Row, names: Sequence[str]) -> dict[str, Any]:
    """With no names, all of them."""
    cells = {name: row.get(name) for name in names} if names else row.every_cell or row.values
    return {str(name): finite_or_none(cell) for name, cell in cells.items()}


def free_name(name: str, taken: Sequence[str]) -> str:
    folded = set(map(normalize_column, taken))
    numbered = (name, *(f"{name} {number}" for number in range(2, len(folded) + 3)))
    return next(own for own in numbered if normalize_column(own) not in folded)


class KeptColumns:
    """Learns from a first pass over the rows which columns there are, and their types."""

    def __init__(self, names: Sequence[str]) -> None:
        self.names = [names] if isinstance(names, str) else list(names)
        self._missing, self._first = self.names, list[Row]()
        self._types: dict[str, set[type]] = {}

    def note(self, item: Example) -> dict[str, Any]:
        self._first = self._first or [item.row]
        self._missing = [name for name in self._missing if not item.row.column(name)]
        for name, cell in (cells := kept_cells(item.row, self.names)).items():
            self._types.setdefault(name, set()).update(() if cell is None else [column_type([cell])])
        return cells

    def check(self) -> None:
        if self._first and self._missing:
            self._first[0].require(self._missing[0], fix="Mend --keep_columns.")

    @property
    def types(self) -> dict[str, type]:
        return {name: next(iter(own)) if len(own) == 1 else str for name, own in self._types.items()}
