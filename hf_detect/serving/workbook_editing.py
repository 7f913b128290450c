"""Adding predictions and decisions to the user's workbook, so that its links, formulas and other sheets stay."""

import re
from collections.abc import Collection, Mapping, Sequence
from contextlib import closing
from copy import copy
from datetime import date, time, timedelta
from io import BytesIO
from xml.sax.saxutils import escape
from zipfile import ZIP_DEFLATED, ZipFile

from openpyxl import Workbook, load_workbook
from openpyxl.styles import Alignment
from openpyxl.utils import get_column_letter
from openpyxl.utils.datetime import to_excel
from openpyxl.worksheet.cell_range import CellRange
from openpyxl.worksheet.datavalidation import DataValidation
from openpyxl.worksheet.table import Table, TableColumn
from openpyxl.worksheet.worksheet import Worksheet

from ..data.io.rows import is_blank
from ..data.io.workbook_writing import MAX_ROWS

# A formula's cell as openpyxl writes it: its place, its other attributes, the formula, and no value.
FORMULA_CELL = re.compile(r'<c r="(\w+)"([^>]*)>(<f[^>]*?(?:/>|>[^<]*</f>))<v ?(?:/>|></v>)')


class EditedWorkbook:
    """The user's workbook, into which cells are copied from a review queue.

    Args:
        content: The user's .xlsx file.
        queue: The .xlsx file that `Sheet.write` makes of the same rows, with predictions and decisions.
    """

    def __init__(self, content: bytes, queue: bytes) -> None:
        self._content = content
        self._book: Workbook = load_workbook(BytesIO(content))
        self._queue: Worksheet = load_workbook(BytesIO(queue)).active

    def add_queue_as_sheet(self) -> None:
        """Put the entire queue on a new sheet. Making room for a header on the user's would break their formulas."""
        sheet = self._book.create_sheet(self._queue.title)
        self._copy_columns(sheet, {column: column for column in range(1, self._queue.max_column + 1)}, header_row=1)
        for row in self._queue.iter_rows(min_row=2):
            for cell in row:
                _put(sheet, cell.row, cell.column, cell.value)
        self._show(sheet)

    def add_to_sheet(
        self, title: str, rows: Mapping[int, int], names: Sequence[str], changed: Mapping[str, Collection[int]]
    ) -> None:
        """Copy the queue's new columns, and the changed cells of its others, to the sheet that its rows came from.

        Args:
            rows: For the header and each row of the queue, by its number, the number that it has in the sheet.
            names: The queue's first columns, which were read from the sheet, by the names that they have there.
            changed: For some of `names`, the rows of the queue whose cells are copied.
        """
        sheet = self._book[title]
        queue = self._queue
        header_row = min(rows)
        column_numbers = self._column_numbers(title, header_row)
        new_columns = [cell.column for cell in queue[header_row][len(names) :] if not is_blank(cell.value)]
        for column, name in enumerate(names, 1):
            if name in changed and name not in column_numbers:  # the reader of an export has made this column
                new_columns.append(column)
                continue
            for row in changed.get(name, ()):
                _put(sheet, rows[row], column_numbers[name], queue.cell(row, column).value)
        first_free = _last_used_column(sheet, header_row) + 1
        targets = {column: first_free + offset for offset, column in enumerate(new_columns)}
        self._copy_columns(sheet, targets, header_row)
        for column, target in targets.items():
            for row in rows:
                _put(sheet, rows[row], target, queue.cell(row, column).value)
        _widen_filters(sheet, header_row, max(targets.values(), default=0))
        self._show(sheet)

    def _column_numbers(self, title: str, header_row: int) -> dict[str, int]:
        """Return the number of each named column of a sheet, from 1."""
        with self._results() as results:
            results[title].reset_dimensions()
            header = next(results[title].iter_rows(header_row, header_row, values_only=True))
        return {str(name).strip(): number for number, name in enumerate(header, 1) if not is_blank(name)}

    def _results(self) -> closing[Workbook]:
        """Open the workbook as the reader does, with each formula's last result in its place."""
        return closing(load_workbook(BytesIO(self._content), read_only=True, data_only=True))

    def _copy_columns(self, sheet: Worksheet, targets: Mapping[int, int], header_row: int) -> None:
        """Copy the header, width and drop-down list of some of the queue's columns, but not their cells.

        Args:
            targets: For each column to copy, by its number in the queue, the number that it gets in `sheet`.
        """
        if not targets:
            return
        _free_widths(sheet, min(targets.values()))
        for column, target in targets.items():
            source = self._queue.cell(header_row, column)
            letter = get_column_letter(target)
            _put(sheet, header_row, target, source.value)
            header = sheet.cell(header_row, target)
            header.font = copy(source.font)
            header.fill = copy(source.fill)
            header.alignment = Alignment(wrap_text=True, vertical="top")
            sheet.column_dimensions[letter].width = self._queue.column_dimensions[source.column_letter].width
            for choices in self._queue.data_validations.dataValidation:
                if source.offset(row=1).coordinate in choices:
                    cells = f"{letter}{header_row + 1}:{letter}{MAX_ROWS}"
                    sheet.add_data_validation(DataValidation(type="list", formula1=choices.formula1, sqref=cells))

    def _show(self, sheet: Worksheet) -> None:
        """Make the workbook open on this sheet."""
        sheet.sheet_state = "visible"
        self._book.active = sheet
        for other in self._book.worksheets:
            other.sheet_view.tabSelected = other is sheet  # typing goes into every selected sheet at once

    def to_bytes(self) -> bytes:
        """Save the workbook with its formulas' last results, which openpyxl drops and which training reads."""
        saved = BytesIO()
        output = BytesIO()
        self._book.save(saved)
        titles = {sheet.path.lstrip("/"): sheet.title for sheet in self._book.worksheets}
        with (
            self._results() as results,
            ZipFile(saved) as source,
            ZipFile(output, "w", ZIP_DEFLATED) as target,
        ):
            for name in source.namelist():
                part = source.read(name)
                if titles.get(name) in results.sheetnames and b"<f" in part:
                    part = _with_results(part.decode(), results, titles[name]).encode()
                target.writestr(name, part)
        return output.getvalue()


def _put(sheet: Worksheet, row: int, column: int, value: object) -> None:
    """Write a value to a cell, which is unmerged first. A string never becomes a formula."""
    for merged in list(sheet.merged_cells.ranges):
        if merged.min_row <= row <= merged.max_row and merged.min_col <= column <= merged.max_col:
            sheet.unmerge_cells(merged.coord)
    cell = sheet.cell(row, column)
    cell.value = value
    if isinstance(value, str):
        cell.data_type = "s"  # openpyxl takes "=1+1" for a formula


def _last_used_column(sheet: Worksheet, header_row: int) -> int:
    """Return the last column with content from the header down. `max_column` also counts empty cells with a style."""
    # `iter_rows` would create every cell up to the last styled one, which can be a million rows down.
    filled = [cell.column for cell in sheet._cells.values() if cell.row >= header_row and cell.value is not None]
    merged = [cells.max_col for cells in sheet.merged_cells.ranges if cells.max_row >= header_row]
    return max(filled + merged)


def _free_widths(sheet: Worksheet, first_column: int) -> None:
    """Drop the widths from this column on. One entry can span or hide many columns, and Excel refuses an overlap."""
    for letter, dimension in list(sheet.column_dimensions.items()):
        if dimension.min >= first_column:
            del sheet.column_dimensions[letter]
        else:
            dimension.max = min(dimension.max, first_column - 1)


def _widen_filters(sheet: Worksheet, header_row: int, last_column: int) -> None:
    """Extend the sheet's filter or table to the new columns, or sorting would separate rows from their decisions."""

    def widened(reference: str) -> str:
        cells = CellRange(reference)
        cells.max_col = max(cells.max_col, last_column)
        return str(cells.coord)

    if sheet.auto_filter.ref:
        sheet.auto_filter.ref = widened(sheet.auto_filter.ref)
    tables = [table for table in sheet.tables.values() if CellRange(table.ref).min_row == header_row]
    if not tables:
        return
    table = max(tables, key=lambda table: CellRange(table.ref).max_col)  # tables may not overlap
    table.ref = widened(table.ref)
    if table.autoFilter:
        table.autoFilter.ref = widened(table.autoFilter.ref)
    _name_table_columns(sheet, table)


def _name_table_columns(sheet: Worksheet, table: Table) -> None:
    """Name a table's new and renamed columns as their header cells are named. Excel refuses it otherwise."""
    cells = CellRange(table.ref)
    for index, column in enumerate(range(cells.min_col, cells.max_col + 1)):
        header = sheet.cell(cells.min_row, column)
        header.value = header.value or f"Column{column}"
        if index == len(table.tableColumns):
            next_id = max(entry.id for entry in table.tableColumns) + 1
            table.tableColumns.append(TableColumn(id=next_id, name=str(header.value)))
        elif str(header.value).startswith(f"{table.tableColumns[index].name} before"):
            table.tableColumns[index].name = header.value


def _with_results(xml: str, results: Workbook, title: str) -> str:
    """Give each formula in a sheet's XML the result that it has in `results`."""
    sheet = results[title]
    sheet.reset_dimensions()
    formula_places = {match[1] for match in FORMULA_CELL.finditer(xml)}
    cells = (cell for row in sheet.iter_rows() for cell in row if cell.value is not None)
    by_place = {cell.coordinate: cell for cell in cells if cell.coordinate in formula_places}

    def with_result(match: re.Match[str]) -> str:
        place, attributes, formula = match.groups()
        if place not in by_place:
            return match[0]
        value = by_place[place].value
        kind = by_place[place].data_type
        if isinstance(value, date | time | timedelta):
            value = to_excel(value, results.epoch)
            kind = "n"
        elif isinstance(value, bool):
            value = int(value)
        elif kind == "s":
            kind = "str"
        return f'<c r="{place}"{attributes} t="{kind}">{formula}<v>{escape(str(value))}</v>'

    return FORMULA_CELL.sub(with_result, xml)
