"""The sheet that a reviewer works in: their own rows, the model's answers, and a column for their decision."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any

from ...data.io.reader import Example
from ...data.io.rows import Row, is_blank, normalize_column
from ...data.io.workbook_writing import MAX_CELL_LENGTH, MAX_COLUMNS, MAX_ROWS, Column, plain_value, write_workbook
from ...data.labels.votes import NOT_REVIEWED
from ...model.context import PAIR_KEY
from ...model.settings import DetectorSettings
from ...output.atomic import atomic_file
from .kept_columns import free_name, kept_cells
from .ranking import Answered
from .sheet_columns import AnswerColumns

WIDE, LONG_CELL = 60, 40
USE_CSV = "Write a .csv file instead."

# A class, a list of tags, or `None` to empty the cell.
Decision = str | list[str] | None


@dataclass
class Sheet:
    """`note` every row, and then `write` them.

    Attributes:
        label_column: Where training looks for the main head's labels. The decisions go there.
        kept: The user's columns to show. `None` is only the id, the text and its context, and no names is all.
        is_sorted: Otherwise titles and empty rows stay too, so that every row keeps its number.
    """

    config: DetectorSettings
    label_column: str
    verdicts: Mapping[str, str]
    text_columns: Sequence[str]
    kept: Sequence[str] | None
    is_sorted: bool = False
    _longest: dict[str, int] = field(default_factory=dict)
    _titles: Sequence[Any] = ()
    _rows: int = 1
    _typed_in: set[str] = field(default_factory=set)
    has_labels: bool = False

    @cached_property
    def _answers(self) -> AnswerColumns:
        return AnswerColumns(self.config.heads, self.verdicts)

    @property
    def user_columns(self) -> list[str]:
        """The names of the columns that come from the input. They are the sheet's first."""
        return list(self._longest)

    @property
    def earlier_answers(self) -> list[str]:
        """The input's columns that an earlier round wrote and nobody typed in. This round's answers replace them."""
        if self.kept or not self._answers.are_among(self._longest):  # a column that is asked for by name stays
            return []
        return [name for name in self._longest if self._answers.our_name(name) and name not in self._typed_in]

    @property
    def renamed(self) -> dict[str, str]:
        """New names for the input's other columns that are named like ours, so that they do not pass for answers."""
        earlier = self.earlier_answers
        clashing = [name for name in self._longest if self._answers.our_name(name) and name not in earlier]
        return {name: free_name(f"{name} before", self.user_columns) for name in clashing}

    def _own_cells(self, item: Example) -> dict[str, Any]:
        cells = {} if self.kept is None else kept_cells(item.row, self.kept)
        if self.kept is not None and not self.kept and not self.is_sorted:
            return cells
        needed = {item.row.column(*self.text_columns) or "text": str(item.text)}
        contexts = (*self.config.context_columns, PAIR_KEY) if self.config.context_columns else ()
        needed |= {name: item.row.get(name) for name in contexts if item.row.column(name)}
        taken = set(map(normalize_column, cells))
        return {
            name: cell for name, cell in ({"id": item.id} | needed).items() if normalize_column(name) not in taken
        } | cells

    def _gap(self, row: Row) -> int:
        return 0 if self.is_sorted else row.gap

    def note(self, item: Example) -> None:
        """Refuses what Excel would cut off."""
        self._titles = () if self.is_sorted or self.kept is None else item.row.titles
        self._rows += 1 + self._gap(item.row)
        for name, cell in self._own_cells(item).items():
            if normalize_column(name) == normalize_column(self.label_column) and not is_blank(cell):
                self.has_labels = True
            our_name = self._answers.our_name(name)
            if our_name and not self._answers.could_have_written(our_name, cell, item.text):
                self._typed_in.add(name)
            length = len(value.encode("utf-16-le")) // 2 if isinstance(value := plain_value(cell), str) else 0
            if length > MAX_CELL_LENGTH:
                raise item.row.error(f"{name!r} is over Excel's {MAX_CELL_LENGTH:,} characters in a cell. {USE_CSV}")
            self._longest[name] = max(self._longest.get(name, 0), length)
        if self._rows + len(self._titles) > MAX_ROWS or len(self._longest) > MAX_COLUMNS - 100:
            raise item.row.error(f"Excel holds {MAX_ROWS:,} rows and {MAX_COLUMNS:,} columns. {USE_CSV}")

    def _decision_cell(self, decision: Decision) -> Any:
        """Return the cell that training reads as this decision."""
        main = self.config.main_head
        if decision is None:
            return NOT_REVIEWED if main.is_multi_label else None  # an empty cell would say that the text has no tag
        # Where a model reads a list as annotators' votes, tags are one such vote.
        layout = (self.config.label_layout or {}).get(main.name, {"votes": True})
        return [decision] if isinstance(decision, list) and layout["votes"] else decision

    def renaming_note(self) -> list[str]:
        """What whoever trains on this sheet must know."""
        if normalize_column(used := self.text_columns[0]) == normalize_column(self.config.text_column):
            return []
        return [f"The texts are read from {used!r}. To train on the sheet, give --text_column {used!r}."]

    def write(
        self, output: Path, answered: Iterable[Answered], extras: Sequence[str], decisions: Mapping[int, Decision] = {}
    ) -> None:
        """`decisions` are those already made, by the row's place among `answered`."""
        main, renamed = self.config.main_head, self.renamed
        replaced = {name: str(self._answers.our_name(name)) for name in self.earlier_answers}
        added = [name for name in self._answers.names(extras) if name not in replaced.values()]
        names = [renamed.get(name, name) for name in self.user_columns] + added
        label_column = next(
            (name for name in names if normalize_column(name) == normalize_column(self.label_column)), None
        )
        if label_column is None:
            label_column = self.label_column
            names.append(label_column)
        columns = [Column(name, WIDE if self._longest.get(name, 0) > LONG_CELL else 18) for name in names]
        choices = () if main.is_multi_label else main.classes
        columns[names.index(label_column)] = Column(label_column, 18, choices, is_highlighted=True)

        def rows() -> Iterator[list[Any]]:
            for number, (item, prediction) in enumerate(answered):
                yield from [[]] * self._gap(item.row)
                answers = self._answers.cells(item.text, prediction)
                cells = {renamed.get(name, name): cell for name, cell in self._own_cells(item).items()}
                cells |= {name: answers[our_name] for name, our_name in replaced.items()}
                cells |= {name: answers[name] for name in added}
                if number in decisions or not self.has_labels:
                    cells[label_column] = self._decision_cell(decisions.get(number))
                yield [cells.get(name) for name in names]

        with atomic_file(output) as scratch:
            write_workbook(scratch, columns, rows(), self._titles)
