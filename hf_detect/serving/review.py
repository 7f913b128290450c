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

MAX_SHOWN_LENGTH, MAX_SHOWN_CELLS = 300, 30


class FileRow(TypedDict):
    """What the file says of a row.

    Attributes:
        cells: The names and values of the user's other filled cells.
        label: The cell in the column of decisions, as it is written.
        decision: The classes in that cell, or `None` if it is no single decision that training would read.
    """

    cells: list[tuple[str, str]]
    label: str
    decision: list[str] | None


def _shown(cell: object) -> str:
    text = as_json(cell) if isinstance(cell, list | dict) else "" if is_blank(cell) else str(cell)
    return text if len(text) <= MAX_SHOWN_LENGTH else text[:MAX_SHOWN_LENGTH] + "…"


class Review:
    """A table under review. Making one refuses rows that a sheet cannot hold."""

    def __init__(self, scorer: Scorer, table: Table) -> None:
        self._config, self._table = scorer.config, table
        self._sheet: Sheet = sheet_for(scorer, table.text_column, (), is_sorted=False)
        for item in table.items:
            self._sheet.note(item)

    def digest(self) -> str:
        """Return the key under which the browser keeps decisions. It is the same for the same rows and question.

        It is made here, since browsers have no SHA-256 over plain http to another machine.
        """
        table, main = self._table, self._config.main_head
        columns = [name for name, _ in table.form.columns]
        column = columns.index(table.form.column) if table.form.column in columns else table.form.column
        rows = [table.form.sheet, column, [item.row.place for item in table.items]]
        question = [main.name, self._sheet.label_column, sorted(main.classes), main.is_multi_label]
        return sha256(sha256(table.content).digest() + json.dumps([rows, question]).encode()).hexdigest()

    def rows(self) -> list[FileRow]:
        hidden = {self._table.text_column, self._table.form.id_column, *self._sheet.earlier_answers}
        rows = []
        for item in self._table.items:
            label_column = item.row.column(self._sheet.label_column)
            label = _shown(item.row.get(self._sheet.label_column))
            cells = [
                (str(name), _shown(cell))
                for name, cell in item.row.values.items()
                if name not in hidden and name != label_column and not is_blank(cell)
            ]
            label = "" if label == NOT_REVIEWED else label
            rows.append(FileRow(cells=cells[:MAX_SHOWN_CELLS], label=label, decision=self._decision_in(item)))
        return rows

    def _decision_in(self, item: Example) -> list[str] | None:
        """Read a row's label as training would. Split votes and unknown labels are no decision."""
        config, main, name = self._config, self._config.main_head, self._sheet.label_column
        if not self._sheet.has_labels or config.task not in TASKS:
            return None
        alone = Example(item.id, item.text, Row(item.row.source, item.row.place, {name: item.row.get(name)}))
        try:
            gold = TASKS[config.task]().gold([main], config.label_layout or {}, [alone])[main.name]
        except InputError:
            return None
        if not all(share in (0, 1) for share in gold.soft[0]):
            return None
        chosen = [label for label, is_chosen in zip(main.labels, gold.hard[0], strict=False) if is_chosen == 1]
        return chosen if set(chosen) <= set(main.classes) and main.takes(len(chosen)) else None

    def rows_alone(self, predictions: Sequence[Prediction], decisions: Mapping[int, Decision]) -> bytes:
        """Return a new workbook of the user's rows, the predictions that the page was given, and the decisions."""
        extras = ["explain", "spans"] if self._config.reads_tokens else ["explain"]
        with tempfile.TemporaryDirectory() as folder:
            path = Path(folder, "sheet.xlsx")
            try:
                self._sheet.write(path, zip(self._table.items, predictions, strict=True), extras, decisions)
            except (LookupError, TypeError, ValueError, AttributeError) as error:
                if isinstance(error, OSError):  # a full disk, which the message names
                    raise
                raise InputError("These answers are not this model's for this file. Drop the file again.") from error
            return path.read_bytes()

    def in_workbook(self, queue: bytes, decisions: Mapping[int, Decision]) -> bytes:
        """Return the dropped workbook with the answers and decisions of `queue`, which `rows_alone` has made."""
        table, sheet = self._table, self._sheet
        workbook = EditedWorkbook(table.content, queue)
        if not table.form.has_header:
            workbook.add_queue_as_sheet()
            return workbook.to_bytes()
        header_row = len(table.items[0].row.titles) + 1
        queue_rows, sheet_rows = [], {header_row: header_row}
        number = header_row
        for item in table.items:
            number += 1 + item.row.gap
            queue_rows.append(number)
            sheet_rows[number] = int(item.row.place.removeprefix("row "))
        changed = dict.fromkeys(sheet.earlier_answers, queue_rows) | {name: [header_row] for name in sheet.renamed}
        label_column = table.items[0].row.column(sheet.label_column)
        if label_column is not None:
            decided = [row for index, row in enumerate(queue_rows) if index in decisions]
            changed[label_column] = decided if sheet.has_labels else queue_rows
        workbook.add_to_sheet(str(table.form.sheet), sheet_rows, sheet.user_columns, changed)
        return workbook.to_bytes()
