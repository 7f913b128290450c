"""Writing an Excel workbook, row by row, in which every text stays text."""

import re
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from datetime import date, time, timedelta
from pathlib import Path
from typing import TYPE_CHECKING
from zipfile import ZIP_DEFLATED, ZipFile

from ...errors import explain_full_temporary_disk
from ...model.texts import encodable
from .outputs import as_json, finite_or_none

if TYPE_CHECKING:
    from openpyxl.cell import Cell
    from openpyxl.worksheet._write_only import WriteOnlyWorksheet

# Excel's limits.
MAX_ROWS = 1_048_576
MAX_COLUMNS = 16_384
MAX_CELL_LENGTH = 32_767
# Excel keeps 15 digits of a number.
MAX_INTEGER = 10**15
MAX_CHOICES_LENGTH = 255
# What XML cannot hold is escaped, and so is whatever looks like such an escape.
NOT_IN_XML = re.compile(r"[\x00-\x08\x0b-\x1f\ufffe\uffff]|_(?=x[0-9A-Fa-f]{4}_)")


@dataclass(frozen=True)
class Column:
    """A column of a workbook.

    Attributes:
        width: Its width in characters.
        choices: The values to offer in a drop-down list in each of its cells, if Excel can hold them.
        is_highlighted: Whether its header has a colour that stands out.
    """

    name: str
    width: int = 16
    choices: Sequence[str] = ()
    is_highlighted: bool = False


def plain_value(value: object) -> object:
    """Return a value as it is if a cell can hold it without loss, or else as a string that is escaped for XML."""
    value = finite_or_none(value)
    if isinstance(value, date | time | timedelta) and getattr(value, "tzinfo", None) is None:
        return value
    if value is None or isinstance(value, float) or (isinstance(value, int) and abs(value) < MAX_INTEGER):
        return value
    text = as_json(value) if isinstance(value, list | tuple | Mapping) else str(value)
    return NOT_IN_XML.sub(lambda match: f"_x{ord(match[0]):04X}_", encodable(text)) or None


def _format_columns(
    sheet: "WriteOnlyWorksheet", columns: Sequence[Column], header: Sequence["Cell"], header_row: int
) -> None:
    """Freeze and style the header, and give each column its width and its drop-down list."""
    from openpyxl.styles import Font, PatternFill
    from openpyxl.utils import get_column_letter
    from openpyxl.worksheet.datavalidation import DataValidation

    sheet.freeze_panes = f"A{header_row + 1}"
    for number, (column, header_cell) in enumerate(zip(columns, header, strict=True), 1):
        letter = get_column_letter(number)
        sheet.column_dimensions[letter].width = column.width
        header_cell.font = Font(bold=True)
        header_cell.fill = PatternFill("solid", fgColor="FFE699" if column.is_highlighted else "E6EBF1")
        choices = ",".join(column.choices)
        are_plain_words = all(re.fullmatch(r"\w[\w .:-]*", choice) for choice in column.choices)
        if 0 < len(choices) <= MAX_CHOICES_LENGTH and are_plain_words:
            cell_range = f"{letter}{header_row + 1}:{letter}{MAX_ROWS}"
            sheet.data_validations.append(DataValidation(type="list", formula1=f'"{choices}"', sqref=cell_range))


def write_workbook(
    path: Path, columns: Sequence[Column], rows: Iterable[Sequence[object]], titles: Sequence[Sequence[object]] = ()
) -> None:
    """Stream rows to a workbook with one sheet. `titles` are lines to put above the header."""
    from openpyxl import Workbook
    from openpyxl.cell import WriteOnlyCell
    from openpyxl.styles import Alignment
    from openpyxl.writer.excel import ExcelWriter

    workbook = Workbook(write_only=True)
    sheet = workbook.create_sheet("Queue")
    wrapped = Alignment(wrap_text=True, vertical="top")

    def make_cell(value: object) -> "Cell":
        value = plain_value(value)
        cell = WriteOnlyCell(sheet, value)
        if isinstance(value, str):
            cell.data_type = "s"  # openpyxl takes "=1+1" for a formula, and "#N/A" for an error
        cell.alignment = wrapped
        return cell

    def append(cells: list["Cell"]) -> None:
        with explain_full_temporary_disk():
            sheet.append(cells)

    header = [make_cell(column.name) for column in columns]
    _format_columns(sheet, columns, header, header_row=len(titles) + 1)
    try:
        for title in titles:
            append([make_cell(value) for value in title])
        append(header)
        for row in rows:
            append([make_cell(value) for value in row])
        with explain_full_temporary_disk():
            sheet.close()
        # `workbook.save` would leave the archive open after a failure, to fail again with a traceback at the exit.
        with ZipFile(path, "w", ZIP_DEFLATED) as archive:
            ExcelWriter(workbook, archive).write_data()
    except BaseException:
        _discard(sheet)
        raise


def _discard(sheet: "WriteOnlyWorksheet") -> None:
    """Close and delete openpyxl's temporary copy of the rows, for which it has no public method."""
    if sheet._writer is None:
        return
    with suppress(Exception):
        sheet._rows.close()
    with suppress(Exception):
        sheet._writer.close()
    with suppress(FileNotFoundError):
        sheet._writer.cleanup()
