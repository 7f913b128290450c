"""`--keep_columns`: copying columns of the input to the output."""

from collections.abc import Sequence

from ...data.io.outputs import column_type, finite_or_none
from ...data.io.reader import Example
from ...data.io.rows import Row, normalize_column


def kept_cells(row: Row, names: Sequence[str]) -> dict[str, object]:
    """Return a row's cells in the named columns, or in all columns if `names` is empty."""
    if names:
        return {str(name): finite_or_none(row.get(name)) for name in names}
    cells = row.every_cell or row.values
    return {str(name): finite_or_none(cell) for name, cell in cells.items()}


def unused_column_name(name: str, taken: Sequence[str]) -> str:
    """Return a column name that is not taken: `name` itself, or else "`name` 2", "`name` 3" and so on."""
    normalized = set(map(normalize_column, taken))
    candidate = name
    number = 1
    while normalize_column(candidate) in normalized:
        number += 1
        candidate = f"{name} {number}"
    return candidate


class KeptColumns:
    """The columns to keep, whose presence and types are learnt from a pass over the rows. No `names` means all."""

    def __init__(self, names: Sequence[str]) -> None:
        self.names = list(names)
        self._missing = self.names
        self._first_row: Row | None = None
        self._types: dict[str, set[type]] = {}

    def observe(self, example: Example) -> dict[str, object]:
        """Record which of the columns a row has and their types, and return its kept cells."""
        if self._first_row is None:
            self._first_row = example.row
        self._missing = [name for name in self._missing if not example.row.column(name)]
        cells = kept_cells(example.row, self.names)
        for name, cell in cells.items():
            types = self._types.setdefault(name, set())
            if cell is not None:
                types.add(column_type([cell]))
        return cells

    def check(self) -> None:
        """Raise an `InputError` if a named column was in none of the rows."""
        if self._first_row is not None and self._missing:
            self._first_row.require(self._missing[0], fix="Correct the name in --keep_columns.")

    @property
    def types(self) -> dict[str, type]:
        """A new dict of each column's type. It is `str` for a column that is empty or has mixed types."""
        return {name: next(iter(types)) if len(types) == 1 else str for name, types in self._types.items()}
