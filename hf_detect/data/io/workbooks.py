"""Reading rows from an Excel workbook."""

import re
from collections.abc import Iterator, Sequence
from contextlib import closing
from itertools import islice
from pathlib import Path
from typing import TYPE_CHECKING
from zipfile import BadZipFile, ZipFile

from ...errors import InputError, first_line, quoted_list
from .archives import check_unpacked_size
from .rows import Row, Warner, normalize_name
from .tables import HEADER_WITHIN, Cells, holds_column, is_below_rows, named_rows, no_header_error

if TYPE_CHECKING:
    from openpyxl import Workbook
    from openpyxl.worksheet.worksheet import Worksheet

MAX_WORKBOOK_BYTES = 4 << 30
# How a workbook writes a character that XML cannot hold. openpyxl leaves it so.
ESCAPED = re.compile(r"_x(00[01][0-9A-F]|005F|FFF[EF])_")


def _unescaped(cell: object) -> object:
    return ESCAPED.sub(lambda match: chr(int(match[1], 16)), cell) if isinstance(cell, str) else cell


def _has_header(top: Sequence[Cells], columns: Sequence[str]) -> bool:
    """Return whether a sheet's first rows, `top`, include a header with one of `columns`."""
    for index, cells in enumerate(top):
        if holds_column(cells, columns):
            return not is_below_rows(top[:index], cells)
    return False


def _candidate_sheets(workbook: "Workbook", source: str, wanted: str | None) -> list["Worksheet"]:
    """Return the sheet whose title, or else whose number from 1, is `wanted`, or all sheets if that is `None`."""
    if wanted is None:
        return workbook.worksheets
    by_number = {str(number): sheet for number, sheet in enumerate(workbook.worksheets, 1)}
    by_title = {normalize_name(sheet.title): sheet for sheet in workbook.worksheets}
    sheet = (by_number | by_title).get(normalize_name(wanted))
    if sheet is None:
        raise InputError(f"{source} has no sheet {wanted!r}. Give --sheet one of {quoted_list(workbook.sheetnames)}.")
    return [sheet]


def _title_of_table(sheets: Sequence["Worksheet"], source: str, columns: Sequence[str], fix: str) -> str:
    """Return the title of the sheet that has one of `columns`. Raise an `InputError` unless exactly one has."""
    tops = {}
    for sheet in sheets:
        sheet.reset_dimensions()  # some programs declare a wrong size, which would cut rows off
        tops[sheet.title] = list(islice(sheet.values, HEADER_WITHIN))
    titles = [title for title, top in tops.items() if _has_header(top, columns)]
    if not titles:
        raise no_header_error(source, columns, [cells for top in tops.values() for cells in top], fix)
    if len(titles) > 1:
        raise InputError(f"{source}: the sheets {quoted_list(titles)} all hold rows. Name one with --sheet.")
    return titles[0]


def _check_size(path: Path, source: str) -> None:
    with ZipFile(path) as archive:
        size = sum(info.file_size for info in archive.infolist())
    check_unpacked_size(size, path, source)
    if size > MAX_WORKBOOK_BYTES:
        raise InputError(f"{source} unpacks to over {MAX_WORKBOOK_BYTES >> 30} GiB. Save it as CSV.")


def read_workbook(
    path: Path, source: str, columns: Sequence[str], fix: str, wanted_sheet: str | None, warn: Warner
) -> Iterator[Row]:
    """Yield the rows of `wanted_sheet`, or of the only sheet that has one of `columns`. Formulas give their values."""
    from openpyxl import load_workbook

    try:
        _check_size(path, source)
        with path.open("rb") as file, closing(load_workbook(file, read_only=True, data_only=True)) as workbook:
            sheets = _candidate_sheets(workbook, source, wanted_sheet)
            sheet = workbook[_title_of_table(sheets, source, columns, fix)]
            records = ((f"row {number}", list(map(_unescaped, cells))) for number, cells in enumerate(sheet.values, 1))
            yield from named_rows(source, records, columns, warn)
    except (BadZipFile, KeyError, SyntaxError) as error:
        raise InputError(f"{source} is not a readable .xlsx workbook ({first_line(error)}). Save it again.") from error
