"""Reading a table's cells before its header is known, to guess its layout and offer the page's choices."""

import csv
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import closing, suppress
from itertools import islice
from pathlib import Path
from statistics import mode

from openpyxl import load_workbook
from openpyxl.utils import get_column_letter
from openpyxl.utils.escape import unescape

from ..data.io.reader import NAME_TEXT_COLUMN, Example, Source
from ..data.io.rows import Row, is_blank
from ..data.io.tables import HEADER_WITHIN, NO_SEPARATOR, delimited_records
from ..data.io.text_files import TextFile

Cells = Sequence[object]
# Words by which a column is usually named.
HEADER_WORDS = {"id", "text", "comment", "body", "message", "content", "post", "review", "essay", "tweet", "label"}
MAX_HEADER_WORDS = 3


def first_rows_by_sheet(path: Path) -> dict[str, list[Cells]]:
    """Return the first rows of each sheet that has any, by its title."""
    first_rows = {}
    with path.open("rb") as file, closing(load_workbook(file, read_only=True, data_only=True)) as workbook:
        for sheet in workbook.worksheets:
            sheet.reset_dimensions()
            rows = list(islice(sheet.values, HEADER_WITHIN))
            if any(map(_filled, rows)):
                first_rows[sheet.title] = rows
    return first_rows


def sheet_cells(path: Path, title: str) -> Iterator[Cells]:
    """Yield the rows of a workbook's sheet, with each formula's last result in its place."""
    with path.open("rb") as file, closing(load_workbook(file, read_only=True, data_only=True)) as workbook:
        workbook[title].reset_dimensions()
        for row in workbook[title].values:
            yield [unescape(cell) if isinstance(cell, str) else cell for cell in row]


def delimited_cells(file: TextFile) -> Iterator[Cells]:
    """Yield the rows of a CSV or TSV file that has no header to show its separator."""
    dialect = {"delimiter": _separator(file), "strict": True}
    first_row = next((cells for _, cells in delimited_records(file, dialect) if cells), ())
    # Given names for the columns, the reader refuses rows that stray quotes have swallowed.
    names = [lettered_name(index) for index in range(len(first_row))]
    return (cells for _, cells in delimited_records(file, dialect, names))


def _separator(file: TextFile) -> str:
    """Return the first separator that splits most early rows. With none, each row is one text."""
    for separator in "\t;,|":
        with suppress(csv.Error):
            rows = islice(csv.reader(file.lines(), delimiter=separator), HEADER_WITHIN)
            widths: Counter[int] = Counter()
            is_always_spaced = True
            for cells in filter(None, rows):
                widths[len(cells)] += 1
                if not all(cell.startswith(" ") for cell in cells[1:]):
                    is_always_spaced = False
            # In sentences a space follows each comma, and their number varies.
            is_prose = is_always_spaced and len(widths) > 1 and separator != "\t"
            if widths[1] < widths.total() / 2 and not is_prose:
                return separator
    return NO_SEPARATOR


def _filled(cells: Cells) -> list[object]:
    """Return the cells that are not blank."""
    return [cell for cell in cells if not is_blank(cell)]


def _words(name: str) -> list[str]:
    """Split a column's name into lower-case words, at a camel-case hump too."""
    return re.findall(r"[^\W_]+", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name).lower())


def header_candidate(first_rows: Sequence[Cells]) -> list[str]:
    """Return the cells of the first row that is as wide as most. Narrower rows above it are titles."""
    rows = [cells for cells in first_rows if _filled(cells)]
    if not rows:
        return []
    usual_width = mode(used_width([cells]) for cells in rows)
    first = next(cells for cells in rows if used_width([cells]) >= usual_width)
    return [str(cell).strip() for cell in _filled(first)]


def looks_like_header(names: Sequence[str]) -> bool:
    """Return whether these cells name columns. On doubt they do not, since a row that is taken for a header is lost."""
    if not names or any(re.fullmatch(r"[-+]?\d[\d.,:/ -]*", name) for name in names):
        return False
    split_names = [_words(name) for name in names]
    if all(len(words) <= 1 for words in split_names):
        return True
    short_names = [words for words in split_names if 0 < len(words) <= MAX_HEADER_WORDS]
    return any(words[-1].removesuffix("s") in HEADER_WORDS for words in short_names)


def likely_id_column(examples: Sequence[Example], names: Sequence[str]) -> str | None:
    """Return the column `id`, or else the first with a name such as "Comment ID" whose cells all differ."""
    for name in names:
        if _words(name) == ["id"]:
            return name
    for name in names:
        if "id" in _words(name) and len({str(example.row.get(name)) for example in examples}) == len(examples):
            return name
    return None


def lettered_name(index: int) -> str:
    """Return the name of a column without a header: "Column A" for index 0."""
    return f"Column {get_column_letter(index + 1)}"


class HeaderlessSource(Source):
    """A table whose first row is a row like the others. Its columns get the given names. It can be read once."""

    def __init__(self, name: str, cells: Iterator[Cells], names: Sequence[str]) -> None:
        self.name = name
        self._cells = cells
        self._names = list(names)

    def rows(self, columns: Sequence[str], fix: str = NAME_TEXT_COLUMN) -> Iterator[Row]:
        """Yield the rows that are not empty. A row that is wider than those before it adds lettered columns."""
        names = self._names
        gap = 0
        for number, cells in enumerate(self._cells, 1):
            if not _filled(cells):
                gap += 1
                continue
            names += [lettered_name(index) for index in range(len(names), used_width([cells]))]
            values: dict[str, object] = dict.fromkeys(names, "")
            for name, cell in zip(names, cells, strict=False):
                if cell is not None:
                    values[name] = cell
            yield Row(self.name, f"row {number}", values, gap=gap)
            gap = 0


def used_width(rows: Sequence[Cells]) -> int:
    """Return the number of columns up to the last filled cell."""
    return max((number for cells in rows for number, cell in enumerate(cells, 1) if not is_blank(cell)), default=0)
