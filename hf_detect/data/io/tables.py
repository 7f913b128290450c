"""Finding a table's header and naming its cells, in any format, and reading CSV and TSV files."""

import csv
import re
from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from itertools import islice, zip_longest
from typing import Any, Literal, NotRequired, TypedDict

from ...errors import InputError, quoted_list
from .exports import header_names
from .formula_guard import is_our_table, unguard
from .rows import MissingColumnError, Row, is_blank, missing_column, normalize_column, normalize_name
from .stray_quotes import AmbiguousQuotesError, StrayQuotes
from .text_files import MAX_LINE_LENGTH, TextFile

# The header must be among this many first lines. Those above it are titles.
HEADER_WITHIN = 50
USUAL_COLUMNS = {"id", "text", "label", "labels"}
# A separator that no file has, for a table of one column, where a comma is part of the text.
NO_SEPARATOR = "\uffff"
SEPARATORS = NO_SEPARATOR + ",;\t|"
# An entire cell in quotes, with doubled ones inside.
QUOTED_BY_A_WRITER = re.compile(r'"[^"]*+(?:""[^"]*+)++"')
NUMBER_OR_DATE = re.compile(r"[-+]?\d[\d.:/ -]*")
MAX_HEADER_LENGTH = 100_000

Cells = Sequence[object]
# A row's position for messages, such as "line 7", and its cells.
Record = tuple[str, Cells]


class Dialect(TypedDict):
    """The keyword arguments of `csv.reader` with which a file is read."""

    delimiter: str
    skipinitialspace: bool
    strict: bool
    quoting: NotRequired[Literal[3]]  # csv.QUOTE_NONE


def holds_column(cells: Cells, columns: Sequence[str]) -> bool:
    """Return whether one of a line's cells is the name of one of `columns`."""
    wanted = set(map(normalize_column, header_names(columns)))
    return any(
        isinstance(cell, str) and len(cell) < 500 and normalize_column(unguard(cell)) in wanted for cell in cells
    )


def _filled(cells: Cells) -> list[int]:
    """Return the indices of the cells that are not blank."""
    return [index for index, cell in enumerate(cells) if not is_blank(cell)]


def is_surely_header(cells: Cells) -> bool:
    """Return whether a line has at least two usual column names. A row or a sentence may have one, but hardly two."""
    names = {normalize_name(cell) for cell in cells if isinstance(cell, str) and len(cell) < 20}
    return len(names & USUAL_COLUMNS) > 1


def is_below_rows(above: Sequence[Cells], header: Cells) -> bool:
    """Return whether the lines above a would-be header are rows, and not titles.

    If so, it is a row too, in which the name of the wanted column happens to be a value.
    """
    if not any(map(_filled, above)) or is_surely_header(header):
        return False
    has_number = any(NUMBER_OR_DATE.fullmatch(str(cell)) for cell in header)
    follows_empty_line = not _filled(above[-1])
    if follows_empty_line and not has_number:
        return False
    named = _filled(header)
    if len(named) == 1:
        return len([cells for cells in above if _filled(cells)]) > 1

    def is_row(cells: Cells) -> bool:
        filled = _filled(cells)
        is_sentence = all(isinstance(cell, str) and cell.startswith(" ") for cell in cells[1:])
        return len(filled) > 1 and filled[-1] >= named[-1] and not is_sentence

    return any(map(is_row, above))


def no_header_error(source: str, columns: Sequence[str], top: Sequence[Cells], fix: str) -> InputError:
    """Return the error for a table with none of `columns`. It lists the widest of the first lines, `top`, as header."""
    filled_lines = ([cell for cell in cells if not is_blank(cell)] for cells in top)
    widest = max(filled_lines, key=len, default=[])
    if any(holds_column(cells, columns) for cells in top):
        fix += " A later line has that name, but stands below rows. If those are titles, delete them."
    return MissingColumnError(f"{source}: {missing_column(columns, widest, fix)}", widest)


def _repeats_header(header: list[str], cells: Cells) -> bool:
    """Return whether a row repeats the header.

    With over two named columns, one cell may differ, since a title can end in the names of the columns.
    """
    if len(header) < 2 or len(cells) != len(header) or len(str(cells[-1])) > len(header[-1]) + 2:
        return False
    differing = sum(normalize_name(str(cell)) != normalize_name(name) for cell, name in zip(cells, header, strict=True))
    return differing == 0 or (differing == 1 and len(_filled(header)) > 2)


def _unguarded(records: Iterator[Record]) -> Iterator[Record]:
    """Yield the records without the apostrophes that `formula_guard.guard` added."""
    for place, cells in records:
        yield place, [unguard(cell) if isinstance(cell, str) else cell for cell in cells]


def _read_header(
    source: str, records: Iterator[Record], columns: Sequence[str], warn: Callable[[str], None]
) -> tuple[list[str], list[Cells]]:
    """Consume the records up to the first with one of `columns`, and return its names and the title lines above it."""
    titles: list[Cells] = []
    for place, cells in records:
        if holds_column(cells, columns):
            return ["" if is_blank(cell) else str(cell).strip() for cell in cells], titles
        titles.append(cells)
        if _filled(cells):
            warn(f"{source}, {place} is above the header, and is read as a title.")
    return [], titles


def named_rows(
    source: str, records: Iterator[Record], columns: Sequence[str], warn: Callable[[str], None]
) -> Iterator[Row]:
    """Yield a `Row` for each record below the header, which is the first record that has one of `columns`.

    Empty rows and repeats of the header are skipped.
    """
    header, titles = _read_header(source, records, columns, warn)
    if is_our_table(header):
        header = [unguard(name) for name in header]
        records = _unguarded(records)
    repeated = [name for name, count in Counter(header).items() if name and count > 1]
    if repeated:
        raise InputError(f"{source}: the header has {quoted_list(repeated)} more than once. Rename the others.")

    width = max(_filled(header), default=0) + 1
    every_name = [name or f"(column {number})" for number, name in enumerate(header[:width], 1)]
    has_unnamed_columns = not all(header[:width])
    gap = 0
    for place, cells in records:
        # A lone quoted empty cell is how a table of one column writes an empty text.
        if all(map(is_blank, cells)) and not (len(header) == 1 and list(cells) == [""]):
            gap += 1
            continue
        # A workbook has no empty string, and a row may stop at its last filled cell.
        values = {name: "" if cell is None else cell for name, cell in zip_longest(header, cells) if name}
        every_cell = dict(zip_longest(every_name, cells[:width])) if has_unnamed_columns else None
        row = Row(source, place, values, titles=titles, gap=gap, every_cell=every_cell)
        if not all(map(is_blank, cells[width:])):
            raise row.error("more cells than the header has names. Put quotes around a text that holds the separator.")
        if _repeats_header(header, cells) and holds_column(cells, columns):
            warn(f"{source}, {place} repeats the header, and is not read as a row.")
            gap += 1
            continue
        gap = 0
        yield row


def delimited_records(
    file: TextFile, dialect: Mapping[str, Any], header: Sequence[str] = ()
) -> Iterator[tuple[str, list[str]]]:
    """Yield the position and the cells of each record. `dialect` has the keyword arguments of `csv.reader`.

    Raises:
        InputError: At broken quotes; or, given the `header`, after the last record if stray quotes have swallowed rows.
    """
    csv.field_size_limit(MAX_LINE_LENGTH)
    record_lines: list[str] = []

    def noted_lines() -> Iterator[str]:
        for line in file.lines():
            record_lines.append(line)
            yield line

    reader = csv.reader(noted_lines(), **dialect)
    stray_quotes = StrayQuotes(header, dialect["delimiter"], dialect.get("skipinitialspace", False))
    line_number = 1
    try:
        for cells in reader:
            stray_quotes.note(line_number, cells, record_lines)
            yield f"line {line_number}", cells
            line_number = reader.line_num + 1
            record_lines.clear()
    except csv.Error as error:
        raise InputError(
            f"{file.name}, line {line_number}: broken quotes ({error}). "
            "A cell that starts with a quote must end with one, and quotes inside it must be doubled."
        ) from error
    stray_quotes.check(file.name)


def _split_line(line: str, dialect: Dialect) -> list[str]:
    """Return the cells of a single line. If its quotes are broken, it is split at every separator."""
    line = line[:MAX_HEADER_LENGTH]
    try:
        return next(csv.reader([line], **dialect), [])
    except csv.Error:
        return line.split(dialect["delimiter"])


def _candidate_dialects(line: str) -> Iterator[Dialect]:
    for separator in SEPARATORS:
        # A header typed with a space after every separator tells us that such spaces are not content.
        is_spaced = separator in line and line.count(separator) == line.count(separator + " ")
        yield Dialect(delimiter=separator, skipinitialspace=is_spaced, strict=True)


def find_header(
    file: TextFile, columns: Sequence[str], within: int = HEADER_WITHIN
) -> tuple[Dialect, list[str]] | None:
    """Return the dialect and the cells of the header with one of `columns`, or `None` if the first lines have none."""
    lines = list(islice(file.lines(), within))
    for index, line in enumerate(lines):
        for dialect in _candidate_dialects(line):
            cells = _split_line(line, dialect)
            if holds_column(cells, columns):
                above = [_split_line(earlier, dialect) for earlier in lines[:index]]
                return None if is_below_rows(above, cells) else (dialect, cells)
    return None


def _is_unquoted_tsv(file: TextFile, dialect: Dialect, header: Sequence[str]) -> bool:
    """Return whether each line is a complete row, and the quotes make sense only as part of the texts."""
    if dialect["delimiter"] != "\t":
        return False
    has_quotes = False
    for line in filter(str.strip, file.lines()):
        cells = line.rstrip("\r\n").split("\t")
        if len(cells) != len(header):
            return False
        if '"' in line:
            if any(map(QUOTED_BY_A_WRITER.fullmatch, cells)):
                return False
            has_quotes = True
    if not has_quotes:
        return False
    try:
        for _ in delimited_records(file, dialect, header):
            pass
    except AmbiguousQuotesError:
        raise
    except InputError:
        # A quoted header shows that the file was written with quoting, and is damaged.
        return not next(file.lines()).startswith('"')
    return False


def read_delimited(file: TextFile, columns: Sequence[str], fix: str) -> Iterator[Row]:
    """Return the rows of a CSV or TSV file. Its separator is the one under which a line has one of `columns`."""
    dialect_and_header = find_header(file, columns)
    if dialect_and_header is None:
        top = [_split_line(line, dialect) for line in islice(file.lines(), 5) for dialect in _candidate_dialects(line)]
        plausible_headers = [cells for cells in top if all(len(cell) < 40 for cell in cells)]
        raise no_header_error(file.name, columns, plausible_headers, fix)
    dialect, header = dialect_and_header
    if _is_unquoted_tsv(file, dialect, header):
        dialect["quoting"] = csv.QUOTE_NONE
    return named_rows(file.name, delimited_records(file, dialect, header), columns, file.warn)
