"""Rows of tables that have a header, and CSV and TSV files."""

import csv
import re
from collections import Counter, deque
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from itertools import islice, zip_longest
from typing import Any

from ...errors import InputError, quoted_list
from .exports import header_names
from .formula_guard import is_our_table, unguard
from .rows import MissingColumnError, Row, is_blank, missing_column, normalize_column, normalize_name
from .stray_quotes import AmbiguousQuotesError, StrayQuotes
from .text_files import MAX_LINE_LENGTH, TextFile

HEADER_WITHIN = 50
USUAL_COLUMNS = {"id", "text", "label", "labels"}
# In a table of one column, a comma is part of the text.
NO_SEPARATOR = "\uffff"
SEPARATORS = NO_SEPARATOR + ",;\t|"
# A whole cell in quotes, with doubled ones inside.
QUOTED_BY_A_WRITER = re.compile(r'"[^"]*+(?:""[^"]*+)++"')

Cells = Sequence[Any]
# A row's place and its cells.
Record = tuple[str, Cells]


def holds_column(cells: Cells, columns: Sequence[str]) -> bool:
    wanted = set(map(normalize_column, header_names(columns)))
    return any(
        isinstance(cell, str) and len(cell) < 500 and normalize_column(unguard(cell)) in wanted for cell in cells
    )


def _filled(cells: Cells) -> list[int]:
    return [index for index, cell in enumerate(cells) if not is_blank(cell)]


def is_surely_header(cells: Cells) -> bool:
    """A row or a sentence may hold one usual name of a column, but hardly two."""
    return len({normalize_name(cell) for cell in cells if isinstance(cell, str) and len(cell) < 20} & USUAL_COLUMNS) > 1


def below_data(above: Sequence[Cells], header: Cells) -> bool:
    """Whether a line that names the wanted column is itself a row, in which that word happens to be a value."""
    if not any(map(_filled, above)) or is_surely_header(header):
        return False
    has_number = any(re.fullmatch(r"[-+]?\d[\d.:/ -]*", str(cell)) for cell in header)
    if not _filled(above[-1]) and not has_number:
        return False
    if len(named := _filled(header)) == 1:
        return sum(bool(_filled(cells)) for cells in above) > 1

    def is_row(cells: Cells) -> bool:
        is_sentence = all(isinstance(cell, str) and cell.startswith(" ") for cell in cells[1:])
        return len(filled := _filled(cells)) > 1 and filled[-1] >= named[-1] and not is_sentence

    return any(map(is_row, above))


def no_header(source: str, columns: Sequence[str], top: Sequence[Cells], fix: str) -> InputError:
    widest = max(([cell for cell in cells if not is_blank(cell)] for cells in top), key=len, default=[])
    if any(holds_column(cells, columns) for cells in top):
        fix += " A later line has that name, but stands below rows. If those are titles, delete them."
    return MissingColumnError(f"{source}: {missing_column(columns, widest, fix)}", widest)


def _repeats(header: list[str], cells: Cells) -> bool:
    """Of a wide header, one cell may differ: a title can end in the names of the columns."""
    if len(header) < 2 or len(cells) != len(header) or len(str(cells[-1])) > len(header[-1]) + 2:
        return False
    others = sum(normalize_name(str(cell)) != normalize_name(name) for cell, name in zip(cells, header, strict=True))
    return others <= (len(_filled(header)) > 2)


def _unguarded(records: Iterator[Record]) -> Iterator[Record]:
    for place, cells in records:
        yield place, [unguard(cell) if isinstance(cell, str) else cell for cell in cells]


def named_rows(
    source: str, records: Iterator[Record], columns: Sequence[str], warn: Callable[[str], None]
) -> Iterator[Row]:
    """Find the header by the wanted column, and name the cells of the rows below it."""
    header, titles = list[str](), list[Cells]()
    for place, cells in records:
        if holds_column(cells, columns):
            header = ["" if is_blank(cell) else str(cell).strip() for cell in cells]
            break
        titles.append(cells)
        if _filled(cells):
            warn(f"{source}, {place} is above the header, and is read as a title.")
    if is_our_table(header):
        header, records = list(map(unguard, header)), _unguarded(records)
    if repeated := [name for name, count in Counter(header).items() if name and count > 1]:
        raise InputError(f"{source}: the header has {quoted_list(repeated)} more than once. Rename the others.")

    last_named, gap = max(_filled(header), default=0), 0
    every_name = [name or f"(column {number})" for number, name in enumerate(header[: last_named + 1], 1)]
    for place, cells in records:
        # A lone quoted empty cell is how a table of one column writes an empty text.
        if all(map(is_blank, cells)) and not (len(header) == 1 and list(cells) == [""]):
            gap += 1
            continue
        # A workbook has no empty string, and a row may stop at its last filled cell.
        values = {name: "" if cell is None else cell for name, cell in zip_longest(header, cells) if name}
        every_cell = dict(zip_longest(every_name, cells[: last_named + 1])) if len(values) < len(every_name) else None
        row = Row(source, place, values, titles=titles, gap=gap, every_cell=every_cell)
        if not all(map(is_blank, cells[last_named + 1 :])):
            raise row.error("more cells than the header has names. Put quotes around a text that holds the separator.")
        if _repeats(header, cells) and holds_column(cells, columns):
            warn(f"{source}, {place} repeats the header, and is not read as a row.")
            gap += 1
            continue
        gap = 0
        yield row


def delimited_records(file: TextFile, dialect: dict[str, Any], header: Sequence[str] = ()) -> Iterator[Record]:
    """Stream a file's records. After the last, refuse the table if stray quotes have swallowed rows."""
    csv.field_size_limit(MAX_LINE_LENGTH)
    spanned: list[str] = []

    def noted_lines() -> Iterator[str]:
        for text in file.lines():
            spanned.append(text)
            yield text

    reader, line = csv.reader(noted_lines(), **dialect), 1
    stray_quotes = StrayQuotes(header, dialect["delimiter"], dialect.get("skipinitialspace", False))
    try:
        for cells in reader:
            stray_quotes.note(line, cells, spanned)
            yield f"line {line}", cells
            line = reader.line_num + 1
            spanned.clear()
    except csv.Error as error:
        raise InputError(
            f"{file.name}, line {line}: broken quotes ({error}). A cell that starts with a quote must end with one, "
            "and quotes inside it must be doubled."
        ) from error
    stray_quotes.check(file.name)


def _cells(line: str, dialect: dict[str, Any]) -> list[str]:
    with suppress(csv.Error):
        return next(csv.reader([line[:100_000]], **dialect), [])
    return line[:100_000].split(dialect["delimiter"])


def _dialects(line: str) -> Iterator[dict[str, Any]]:
    for separator in SEPARATORS:
        # A header typed with a space after every separator tells us that such spaces are not content.
        spaced = line.count(separator) == line.count(separator + " ") > 0
        yield {"delimiter": separator, "skipinitialspace": spaced, "strict": True}


def find_header(
    file: TextFile, columns: Sequence[str], within: int = HEADER_WITHIN
) -> tuple[dict[str, Any], list[str]] | None:
    """The `csv` settings under which an early line is a header with one of `columns`, and its cells."""
    lines = list(islice(file.lines(), within))
    for index, line in enumerate(lines):
        for dialect in _dialects(line):
            if holds_column(cells := _cells(line, dialect), columns):
                return None if below_data([_cells(own, dialect) for own in lines[:index]], cells) else (dialect, cells)
    return None


def _is_unquoted_tsv(file: TextFile, dialect: dict[str, Any], header: Sequence[str]) -> bool:
    """Return whether each line is a whole row, and the quotes make sense only as part of the texts."""
    if dialect["delimiter"] != "\t":
        return False
    has_quotes = False
    for line in filter(str.strip, file.lines()):
        cells = line.rstrip("\r\n").split("\t")
        if len(cells) != len(header) or ('"' in line and any(map(QUOTED_BY_A_WRITER.fullmatch, cells))):
            return False
        has_quotes |= '"' in line
    try:
        if has_quotes:
            deque(delimited_records(file, dialect, header), maxlen=0)
    except AmbiguousQuotesError:
        raise
    except InputError:
        return not next(file.lines()).startswith('"')
    return False


def read_delimited(file: TextFile, columns: Sequence[str], fix: str) -> Iterator[Row]:
    if (found := find_header(file, columns)) is None:
        top = [_cells(line, dialect) for line in islice(file.lines(), 5) for dialect in _dialects(line)]
        raise no_header(file.name, columns, [cells for cells in top if all(len(cell) < 40 for cell in cells)], fix)
    dialect, header = found
    if _is_unquoted_tsv(file, dialect, header):
        dialect = dialect | {"quoting": csv.QUOTE_NONE}
    return named_rows(file.name, delimited_records(file, dialect, header), columns, file.warn)
