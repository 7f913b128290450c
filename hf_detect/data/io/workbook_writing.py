"""Writing an Excel workbook, row by row, in which every text stays text."""

import re
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from datetime import date, time, timedelta
from itertools import chain
from pathlib import Path
from typing import TYPE_CHECKING, Any
from zipfile import ZIP_DEFLATED, ZipFile

from ...errors import explain_full_temporary_disk
from ...model.texts import encodable
from .outputs import as_json, finite_or_none

if TYPE_CHECKING:
    from openpyxl.worksheet._write_only import WriteOnlyWorksheet

MAX_ROWS, MAX_COLUMNS, MAX_CELL_LENGTH = 1_048_576, 16_384, 32_767
# Excel keeps 15 digits of a number.
MAX_WHOLE_NUMBER = 10**15
MAX_CHOICES_LENGTH = 255
# What XML cannot hold is escaped, and so is whatever looks like such an escape.
NOT_IN_XML = re.compile(r"[\x00-\x08\x0b-\x1f\ufffe\uffff]|_(?=x[0-9A-Fa-f]{4}_)")


@dataclass(frozen=True)
class Column:
    name: str
    width: int = 16
    choices: Sequence[str] = ()
    is_highlighted: bool = False


def plain_value(value: Any) -> Any:
    """What a cell can hold without loss. All else becomes text."""
    value = finite_or_none(value)
    if isinstance(value, date | time | timedelta) and getattr(value, "tzinfo", None) is None:
        return value
    if value is None or isinstance(value, float) or (isinstance(value, int) and abs(value) < MAX_WHOLE_NUMBER):
        return value
    text = as_json(value) if isinstance(value, list | tuple | Mapping) else str(value)
    return NOT_IN_XML.sub(lambda found: f"_x{ord(found[0]):04X}_", encodable(text)) or None


def write_workbook(
    path: Path, columns: Sequence[Column], rows: Iterable[Sequence[Any]], titles: Sequence[Sequence[Any]] = ()
) -> None:
    from openpyxl import Workbook
    from openpyxl.cell import WriteOnlyCell
    from openpyxl.styles import Alignment, Font, PatternFill
    from openpyxl.utils import get_column_letter
    from openpyxl.worksheet.datavalidation import DataValidation
    from openpyxl.writer.excel import ExcelWriter

    workbook, header_row = Workbook(write_only=True), len(titles) + 1
    sheet, wrapped = workbook.create_sheet("Queue"), Alignment(wrap_text=True, vertical="top")
    sheet.freeze_panes = f"A{header_row + 1}"

    def cell(value: Any) -> Any:
        made = WriteOnlyCell(sheet, value := plain_value(value))
        if isinstance(value, str):
            made.data_type = "s"  # openpyxl takes "=1+1" for a formula, and "#N/A" for an error
        made.alignment = wrapped
        return made

    header = [cell(column.name) for column in columns]
    for number, (column, name) in enumerate(zip(columns, header, strict=True), 1):
        sheet.column_dimensions[letter := get_column_letter(number)].width = column.width
        name.font, name.fill = (
            Font(bold=True),
            PatternFill("solid", fgColor="FFE699" if column.is_highlighted else "E6EBF1"),
        )
        choices = ",".join(column.choices)
        if 0 < len(choices) <= MAX_CHOICES_LENGTH and all(re.fullmatch(r"\w[\w .:-]*", own) for own in column.choices):
            cells = f"{letter}{header_row + 1}:{letter}{MAX_ROWS}"
            sheet.data_validations.append(DataValidation(type="list", formula1=f'"{choices}"', sqref=cells))
    try:
        title_cells, row_cells = ((list(map(cell, row)) for row in part) for part in (titles, rows))
        for row_of_cells in chain(title_cells, [header], row_cells):
            with explain_full_temporary_disk():
                sheet.append(row_of_cells)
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
