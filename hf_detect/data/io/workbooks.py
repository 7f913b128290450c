"""Rows of an Excel workbook."""

import re
from collections.abc import Iterator, Sequence
from contextlib import closing
from itertools import islice
from pathlib import Path
from typing import Any
from zipfile import BadZipFile, ZipFile

from ...errors import InputError, first_line, quoted_list
from .archives import check_unpacked_size
from .rows import Row, Warner, normalize_name
from .tables import HEADER_WITHIN, below_data, holds_column, named_rows, no_header

MAX_WORKBOOK_BYTES = 4 << 30
# How a workbook writes a character that XML cannot hold. openpyxl leaves it so.
ESCAPED = re.compile(r"_x(00[01][0-9A-F]|005F|FFF[EF])_")


def _unescaped(cell: Any) -> Any:
    return ESCAPED.sub(lambda found: chr(int(found[1], 16)), cell) if isinstance(cell, str) else cell


def _has_header(top: Sequence[Sequence[Any]], columns: Sequence[str]) -> bool:
    line = next((index for index, cells in enumerate(top) if holds_column(cells, columns)), None)
    return line is not None and not below_data(top[:line], top[line])


def _sheets(workbook: Any, source: str, wanted: str | None) -> list[Any]:
    if wanted is None:
        return workbook.worksheets
    numbered = {str(number): sheet for number, sheet in enumerate(workbook.worksheets, 1)}
    if (
        sheet := (numbered | {normalize_name(sheet.title): sheet for sheet in workbook.worksheets}).get(
            normalize_name(wanted)
        )
    ) is None:
        raise InputError(f"{source} has no sheet {wanted!r}. Give --sheet one of {quoted_list(workbook.sheetnames)}.")
    return [sheet]


def read_workbook(
    path: Path, source: str, columns: Sequence[str], fix: str, wanted_sheet: str | None, warn: Warner
) -> Iterator[Row]:
    from openpyxl import load_workbook

    try:
        with ZipFile(path) as archive:
            check_unpacked_size(size := sum(item.file_size for item in archive.infolist()), path, source)
        if size > MAX_WORKBOOK_BYTES:
            raise InputError(f"{source} unpacks to over {MAX_WORKBOOK_BYTES >> 30} GiB. Save it as CSV.")
        with path.open("rb") as file, closing(load_workbook(file, read_only=True, data_only=True)) as workbook:
            tops = {}
            for sheet in _sheets(workbook, source, wanted_sheet):
                sheet.reset_dimensions()  # some programs declare a wrong size, which would cut rows off
                tops[sheet.title] = list(islice(sheet.values, HEADER_WITHIN))
            titles = [title for title, top in tops.items() if _has_header(top, columns)]
            if not titles:
                raise no_header(source, columns, [cells for top in tops.values() for cells in top], fix)
            if len(titles) > 1:
                raise InputError(f"{source}: the sheets {quoted_list(titles)} all hold rows. Name one with --sheet.")
            records = enumerate((list(map(_unescaped, cells)) for cells in workbook[titles[0]].values), 1)
            yield from named_rows(source, ((f"row {number}", cells) for number, cells in records), columns, warn)
    except (BadZipFile, KeyError, SyntaxError) as error:
        raise InputError(f"{source} is not a readable .xlsx workbook ({first_line(error)}). Save it again.") from error
