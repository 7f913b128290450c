"""The sheet that a reviewer works in: their rows, the model's answers, and a column for their decision."""

import logging
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path

from ...data.io.reader import Example
from ...data.io.rows import Row, is_blank, normalize_column
from ...data.io.workbook_writing import MAX_CELL_LENGTH, MAX_COLUMNS, MAX_ROWS, Column, plain_value, write_workbook
from ...data.labels.votes import NOT_REVIEWED
from ...model.context import PAIR_KEY
from ...model.settings import DetectorSettings
from ...output.atomic import atomic_file
from .kept_columns import kept_cells, unused_column_name
from .ranking import Answered
from .sheet_columns import AnswerColumns
from .verdicts import as_shown, withholds_verdicts
from .wording import FLAG_WORDS, UNCALIBRATED

logger = logging.getLogger(__name__)

# A column is wide if one of its cells has more than `LONG_CELL` characters.
COLUMN_WIDTH = 18
WIDE_COLUMN_WIDTH = 60
LONG_CELL = 40
# Columns to leave free for the answers and the decision.
RESERVED_COLUMNS = 100
USE_CSV = "Write a .csv file instead."

# A reviewer's decision: a class, a list of tags, or `None` to empty the cell.
Decision = str | list[str] | None


def _excel_length(cell: object) -> int:
    """Return the length of a cell's text as Excel counts it, in UTF-16 code units, or 0 if it is not text."""
    value = plain_value(cell)
    return len(value.encode("utf-16-le")) // 2 if isinstance(value, str) else 0


@dataclass
class Sheet:
    """A writer of the reviewer's Excel sheet. Pass every row to `note` first, and then call `write`.

    Attributes:
        label_column: Where training looks for the main head's labels. The decisions go there.
        verdicts: The words to show in place of the names of the main head's classes.
        text_columns: The columns in which the texts are looked for, in order of preference.
        kept: The input's columns to show. `None` means only the id, the text and its context, and no names means all.
        is_sorted: The rows are sorted. If not, titles and empty rows are kept, so that every row keeps its number.
        has_labels: A row that was passed to `note` has something in `label_column`.
    """

    config: DetectorSettings
    label_column: str
    verdicts: Mapping[str, str]
    text_columns: Sequence[str]
    kept: Sequence[str] | None
    is_sorted: bool = False
    _longest: dict[str, int] = field(default_factory=dict)  # the length of each input column's longest cell
    _titles: Sequence[Sequence[object]] = ()
    _rows: int = 1  # including the header
    _typed_in: set[str] = field(default_factory=set)  # the columns named like ours in which a person has typed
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
        return {name: unused_column_name(f"{name} before", self.user_columns) for name in clashing}

    def _input_cells(self, example: Example) -> dict[str, object]:
        """Return the input's cells to show: its id, text and context, unless they are kept, and the kept ones."""
        row = example.row
        kept = {} if self.kept is None else kept_cells(row, self.kept)
        keeps_all = self.kept is not None and not self.kept
        if keeps_all and not self.is_sorted:
            return kept
        needed = {"id": example.id, row.column(*self.text_columns) or "text": str(example.text)}
        if self.config.context_columns:
            for name in (*self.config.context_columns, PAIR_KEY):
                if row.column(name):
                    needed[name] = row.get(name)
        taken = set(map(normalize_column, kept))
        return {name: cell for name, cell in needed.items() if normalize_column(name) not in taken} | kept

    def _empty_rows_above(self, row: Row) -> int:
        return 0 if self.is_sorted else row.gap

    def _is_label_column(self, name: str) -> bool:
        return normalize_column(name) == normalize_column(self.label_column)

    def observe(self, example: Example) -> None:
        """Record what a row's columns hold, and raise an `InputError` if Excel would truncate the row or the sheet."""
        row = example.row
        self._titles = () if self.is_sorted or self.kept is None else row.titles
        self._rows += 1 + self._empty_rows_above(row)
        for name, cell in self._input_cells(example).items():
            if self._is_label_column(name) and not is_blank(cell):
                self.has_labels = True
            our_name = self._answers.our_name(name)
            if our_name and not self._answers.could_have_written(our_name, cell, example.text):
                self._typed_in.add(name)
            length = _excel_length(cell)
            if length > MAX_CELL_LENGTH:
                raise row.error(f"{name!r} is over Excel's {MAX_CELL_LENGTH:,} characters in a cell. {USE_CSV}")
            self._longest[name] = max(self._longest.get(name, 0), length)
        if self._rows + len(self._titles) > MAX_ROWS or len(self._longest) > MAX_COLUMNS - RESERVED_COLUMNS:
            raise row.error(f"Excel holds {MAX_ROWS:,} rows and {MAX_COLUMNS:,} columns. {USE_CSV}")

    def _decision_cell(self, decision: Decision) -> object:
        """Return the cell that training reads as this decision."""
        main = self.config.main_head
        if decision is None:
            return NOT_REVIEWED if main.is_multi_label else None  # an empty cell would say that the text has no tag
        # Where a model reads a list as annotators' votes, tags are one such vote.
        layout = (self.config.label_layout or {}).get(main.name, {"votes": True})
        return [decision] if isinstance(decision, list) and layout["votes"] else decision

    def text_column_warnings(self) -> list[str]:
        """Return the warnings for whoever trains on this sheet: one if its text column is not the model's, or none."""
        text_column = self.text_columns[0]
        if normalize_column(text_column) == normalize_column(self.config.text_column):
            return []
        return [f"The texts are read from {text_column!r}. To train on the sheet, give --text_column {text_column!r}."]

    def _column(self, name: str, is_for_decisions: bool) -> Column:
        """Return a column's format. That of the decisions is highlighted, and offers a single-label head's classes."""
        if is_for_decisions:
            main = self.config.main_head
            return Column(name, COLUMN_WIDTH, () if main.is_multi_label else main.classes, is_highlighted=True)
        return Column(name, WIDE_COLUMN_WIDTH if self._longest.get(name, 0) > LONG_CELL else COLUMN_WIDTH)

    def write(
        self, output: Path, answered: Iterable[Answered], extras: Sequence[str], decisions: Mapping[int, Decision] = {}
    ) -> None:
        """Write the workbook.

        Args:
            extras: The further outputs that get columns: any of "explain" and "spans".
            decisions: The decisions that have been made already, by the row's index in `answered`.
        """
        if withholds_verdicts(self.config):
            _, how_to_calibrate = FLAG_WORDS[UNCALIBRATED]
            logger.warning("%s", how_to_calibrate)
        renamed = self.renamed
        replaced = {name: str(self._answers.our_name(name)) for name in self.earlier_answers}
        added = [name for name in self._answers.names(extras) if name not in replaced.values()]
        names = [renamed.get(name, name) for name in self.user_columns] + added
        label_column = next(filter(self._is_label_column, names), self.label_column)
        if label_column not in names:
            names.append(label_column)
        columns = [self._column(name, is_for_decisions=name == label_column) for name in names]

        def rows() -> Iterator[list[object]]:
            for index, (example, prediction) in enumerate(answered):
                for _ in range(self._empty_rows_above(example.row)):
                    yield []
                answers = self._answers.cells(example.text, as_shown(self.config, prediction))
                cells = {renamed.get(name, name): cell for name, cell in self._input_cells(example).items()}
                cells |= {name: answers[our_name] for name, our_name in replaced.items()}
                cells |= {name: answers[name] for name in added}
                if index in decisions or not self.has_labels:
                    cells[label_column] = self._decision_cell(decisions.get(index))
                yield [cells.get(name) for name in names]

        with atomic_file(output) as scratch:
            write_workbook(scratch, columns, rows(), self._titles)
