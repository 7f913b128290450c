"""What the page needs for the review of a table, and the workbook that it downloads at the end."""

import json
import tempfile
from collections.abc import Mapping, Sequence
from hashlib import sha256
from pathlib import Path
from typing import TypedDict

from ..data.io.outputs import as_json
from ..data.io.reader import Example
from ..data.io.rows import Row, is_blank
from ..data.labels.votes import NOT_REVIEWED
from ..errors import InputError
from ..inference.formats.sheet import Decision, Sheet
from ..inference.scorer import Scorer
from ..model.answers import Prediction
from ..tasks.base import TASKS
from ..workflows.predict import sheet_for
from .tables import Table
from .workbook_editing import EditedWorkbook

MAX_SHOWN_LENGTH = 300
MAX_SHOWN_CELLS = 30


class FileRow(TypedDict):
    """The cells of one row that the page shows beside its text.

    Attributes:
        cells: The names and values of the user's other filled cells.
        label: The cell in the column of decisions, as it is written.
        decision: The classes in that cell, or `None` if it is no single decision that training would read.
    """

    cells: list[tuple[str, str]]
    label: str
    decision: list[str] | None


def _format_cell(cell: object) -> str:
    """Return a cell as text for the page, shortened if it is long."""
    if isinstance(cell, list | dict):
        text = as_json(cell)
    elif is_blank(cell):
        text = ""
    else:
        text = str(cell)
    return text if len(text) <= MAX_SHOWN_LENGTH else text[:MAX_SHOWN_LENGTH] + "…"


class Review:
    """A table under review. The constructor raises an `InputError` for rows that an Excel sheet cannot hold."""

    def __init__(self, scorer: Scorer, table: Table) -> None:
        self._config = scorer.config
        self._table = table
        self._sheet: Sheet = sheet_for(scorer, table.text_column, (), is_sorted=False)
        for example in table.examples:
            self._sheet.observe(example)

    def digest(self) -> str:
        """Return the key under which the browser keeps decisions. It is the same for the same rows and classes.

        It is made here, since browsers have no SHA-256 over plain http to another machine.
        """
        table = self._table
        head = self._config.main_head
        columns = [name for name, _ in table.form.columns]
        column = columns.index(table.form.column) if table.form.column in columns else table.form.column
        rows = [table.form.sheet, column, [example.row.place for example in table.examples]]
        question = [head.name, self._sheet.label_column, sorted(head.classes), head.is_multi_label]
        return sha256(sha256(table.content).digest() + json.dumps([rows, question]).encode()).hexdigest()

    def rows(self) -> list[FileRow]:
        """Return the label and the other cells of each row, without its text, its id and any earlier predictions."""
        hidden = {self._table.text_column, self._table.form.id_column, *self._sheet.earlier_answers}
        rows = []
        for example in self._table.examples:
            label_column = example.row.column(self._sheet.label_column)
            cells = [
                (str(name), _format_cell(cell))
                for name, cell in example.row.values.items()
                if name not in hidden and name != label_column and not is_blank(cell)
            ]
            label = _format_cell(example.row.get(self._sheet.label_column))
            if label == NOT_REVIEWED:
                label = ""
            rows.append(FileRow(cells=cells[:MAX_SHOWN_CELLS], label=label, decision=self._read_decision(example)))
        return rows

    def _read_decision(self, example: Example) -> list[str] | None:
        """Return the classes that training would read in a row's label. Split votes and unknown labels give `None`."""
        config = self._config
        if not self._sheet.has_labels or config.task not in TASKS:
            return None
        head = config.main_head
        label_column = self._sheet.label_column
        row = example.row
        label_only = Example(
            example.id, example.text, Row(row.source, row.place, {label_column: row.get(label_column)})
        )
        try:
            gold = TASKS[config.task]().gold([head], config.label_layout or {}, [label_only])[head.name]
        except InputError:
            return None
        is_unanimous = all(vote_share in (0, 1) for vote_share in gold.soft[0])
        if not is_unanimous:
            return None
        chosen = [label for label, is_chosen in zip(head.labels, gold.hard[0], strict=False) if is_chosen == 1]
        is_valid = set(chosen) <= set(head.classes) and head.takes(len(chosen))
        return chosen if is_valid else None

    def new_workbook(self, predictions: Sequence[Prediction], decisions: Mapping[int, Decision]) -> bytes:
        """Return a new workbook of the user's rows, the predictions that the page was given, and the decisions.

        Args:
            decisions: The reviewer's changes, by the index of their row.
        """
        model_outputs = ["explain", "spans"] if self._config.reads_tokens else ["explain"]
        with tempfile.TemporaryDirectory() as folder:
            path = Path(folder, "sheet.xlsx")
            try:
                self._sheet.write(path, zip(self._table.examples, predictions, strict=True), model_outputs, decisions)
            except (LookupError, TypeError, ValueError, AttributeError) as error:
                if isinstance(error, OSError):  # a full disk, which the message names
                    raise
                raise InputError("These answers are not this model's for this file. Drop the file again.") from error
            return path.read_bytes()

    def edited_workbook(self, new_workbook: bytes, decisions: Mapping[int, Decision]) -> bytes:
        """Return the dropped workbook, with the predictions and decisions copied in from what `new_workbook` gave."""
        table = self._table
        workbook = EditedWorkbook(table.content, new_workbook)
        if not table.form.has_header:
            workbook.add_queue_as_sheet()
            return workbook.to_bytes()
        row_numbers = self._row_numbers()
        changed = self._changed_cells(list(row_numbers), decisions)
        workbook.add_to_sheet(str(table.form.sheet), row_numbers, self._sheet.user_columns, changed)
        return workbook.to_bytes()

    def _row_numbers(self) -> dict[int, int]:
        """Map the number of the header, and of each row, in the new workbook to its number in the dropped one."""
        examples = self._table.examples
        header_row = len(examples[0].row.titles) + 1
        row_numbers = {header_row: header_row}
        number = header_row
        for example in examples:
            number += 1 + example.row.gap
            row_numbers[number] = int(example.row.place.removeprefix("row "))
        return row_numbers

    def _changed_cells(self, row_numbers: Sequence[int], decisions: Mapping[int, Decision]) -> dict[str, list[int]]:
        """Return the rows to overwrite in each of the user's columns that changes.

        Args:
            row_numbers: The numbers that the header and the rows have in the new workbook.
        """
        sheet = self._sheet
        header_row, *rows = row_numbers
        changed = dict.fromkeys(sheet.earlier_answers, rows)
        for name in sheet.renamed:
            changed[name] = [header_row]
        label_column = self._table.examples[0].row.column(sheet.label_column)
        if label_column is not None:
            decided = [row for index, row in enumerate(rows) if index in decisions]
            changed[label_column] = decided if sheet.has_labels else rows
        return changed
