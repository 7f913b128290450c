"""Rows of tables that have a header: CSV, TSV and Excel."""

import csv
import logging
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from contextlib import closing, suppress
from itertools import islice, zip_longest
from pathlib import Path
from typing import Any
from zipfile import BadZipFile, ZipFile

from ...errors import InputError, first_line, listed
from .rows import Row, fold_column, is_blank, missing_column
from .text_files import MAX_LINE_LENGTH, TextFile

logger = logging.getLogger(__name__)

HEADER_WITHIN = 50
MAX_WORKBOOK_BYTES = 4 << 30
# The first stands for no separator: in a table of one column, a comma is part of the text.
SEPARATORS = "\uffff,;\t|"

Record = tuple[str, Sequence[Any]]


def _holds_column(cells: Sequence[Any], columns: Sequence[str]) -> bool:
    wanted = set(map(fold_column, columns))
    return any(isinstance(cell, str) and len(cell) < 500 and fold_column(cell) in wanted for cell in cells)


def _no_header(source: str, columns: Sequence[str], seen: Iterable[Sequence[Any]], fix: str) -> InputError:
    widest = max(([cell for cell in cells if not is_blank(cell)] for cells in seen), key=len, default=[])
    return InputError(f"{source}: {missing_column(columns, widest, fix)}")


def _rows(source: str, records: Iterator[Record], columns: Sequence[str]) -> Iterator[Row]:
    """Find the header by the wanted column, and name the cells of the rows below it."""
    header: list[str] = []
    for place, cells in records:
        if _holds_column(cells, columns):
            header = ["" if is_blank(cell) else str(cell).strip() for cell in cells]
            break
        if not all(map(is_blank, cells)):
            logger.warning("%s, %s is above the header, and is read as a title.", source, place)
    if repeated := [name for name, count in Counter(header).items() if name and count > 1]:
        raise InputError(f"{source}: the header has {listed(repeated)} more than once. Rename the others.")

    last_named = max((index for index, name in enumerate(header) if name), default=0)
    for place, cells in records:
        # A lone quoted empty cell is how a table of one column writes an empty text.
        if all(map(is_blank, cells)) and not (len(header) == 1 and list(cells) == [""]):
            continue
        row = Row(source, place, {name: cell for name, cell in zip_longest(header, cells) if name})
        if not all(map(is_blank, cells[last_named + 1 :])):
            raise row.error("more cells than the header has names. Put quotes around a text that holds the separator.")
        if len(header) > 1 and list(cells) == header:
            logger.warning("%s, %s repeats the header, and is not read as a row.", source, place)
            continue
        yield row


def _delimited(file: TextFile, dialect: dict[str, Any]) -> Iterator[Record]:
    csv.field_size_limit(MAX_LINE_LENGTH)
    reader = csv.reader(file.lines(), **dialect)
    line = 1
    try:
        for cells in reader:
            yield f"line {line}", cells
            line = reader.line_num + 1
    except csv.Error as error:
        raise InputError(
            f"{file.name}, line {line}: broken quotes ({error}). A cell that starts with a quote must end with one, "
            "and quotes inside it must be doubled."
        ) from error


def _first_cells(file: TextFile, within: int | None = None) -> Iterator[tuple[dict[str, Any], list[str]]]:
    for line in islice(file.lines(), within or HEADER_WITHIN):
        for separator in SEPARATORS:
            # A header typed with a space after every separator tells us that such spaces are not content.
            spaced = line.count(separator) == line.count(separator + " ") > 0
            dialect: dict[str, Any] = {"delimiter": separator, "skipinitialspace": spaced, "strict": True}
            with suppress(csv.Error):
                yield dialect, next(csv.reader([line[:100_000]], **dialect), [])


def find_dialect(file: TextFile, columns: Sequence[str], within: int | None = None) -> dict[str, Any] | None:
    """The `csv` settings under which an early line is a header with one of `columns`."""
    candidates = _first_cells(file, within)
    return next((dialect for dialect, cells in candidates if _holds_column(cells, columns)), None)


def read_delimited(file: TextFile, columns: Sequence[str], fix: str) -> Iterator[Row]:
    if (dialect := find_dialect(file, columns)) is None:
        short_cells = (cells for _, cells in _first_cells(file) if all(len(cell) < 40 for cell in cells))
        raise _no_header(file.name, columns, islice(short_cells, 5 * len(SEPARATORS)), fix)
    return _rows(file.name, _delimited(file, dialect), columns)


def read_workbook(path: Path, source: str, columns: Sequence[str], fix: str) -> Iterator[Row]:
    from openpyxl import load_workbook

    try:
        with ZipFile(path) as archive:
            if sum(item.file_size for item in archive.infolist()) > MAX_WORKBOOK_BYTES:
                raise InputError(f"{source} unpacks to over {MAX_WORKBOOK_BYTES >> 30} GiB. Save it as CSV.")
        with path.open("rb") as file, closing(load_workbook(file, read_only=True, data_only=True)) as workbook:
            tops = {}
            for sheet in workbook.worksheets:
                sheet.reset_dimensions()  # some programs declare a wrong size, which would cut rows off
                tops[sheet.title] = list(islice(sheet.values, HEADER_WITHIN))
            titles = [title for title, top in tops.items() if any(_holds_column(cells, columns) for cells in top)]
            if not titles:
                raise _no_header(source, columns, (cells for top in tops.values() for cells in top), fix)
            if len(titles) > 1:
                raise InputError(f"{source}: the sheets {listed(titles)} all hold rows. Keep one in the workbook.")
            records = enumerate(workbook[titles[0]].values, 1)
            yield from _rows(source, ((f"row {number}", cells) for number, cells in records), columns)
    except (BadZipFile, KeyError, SyntaxError) as error:
        raise InputError(f"{source} is not a readable .xlsx workbook ({first_line(error)}). Save it again.") from error
