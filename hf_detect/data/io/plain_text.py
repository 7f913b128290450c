"""Reading files with one text on each line, which may have fastText's labels in front of it."""

import csv
import re
from collections.abc import Iterator, Sequence
from itertools import islice

from .exports import DOCCANO
from .rows import Row
from .tables import HEADER_WITHIN, NO_SEPARATOR, delimited_records, find_header, is_surely_header
from .text_files import TextFile

FAST_TEXT = re.compile(r"\s*(?P<labels>(?:__label__\S+\s*)*)(?P<text>.*?)(?: __comment__.*)?", re.DOTALL)


def is_table(file: TextFile, columns: Sequence[str], is_named_text: bool) -> bool:
    """Return whether a file whose suffix names no table format holds a table. `is_named_text` says that it is .txt.

    Only the first line may be the header, since in prose a later line could pass for one. Spreadsheets save tables as
    .txt too. There, the header must be unlike a sentence, and the rows as wide as it.
    """
    dialect_and_header = find_header(file, columns, within=1)
    if dialect_and_header is None:
        return False
    dialect, header = dialect_and_header
    try:
        widths = {len(cells) for cells in islice(csv.reader(file.lines(), **dialect), HEADER_WITHIN) if cells}
    except csv.Error:
        widths = {len(header)}  # reading it as a table names the line
    is_prose = dialect["skipinitialspace"] or any(cell != cell.strip() for cell in header)
    is_doubtful = dialect["delimiter"] != "\t" and not is_surely_header(header)
    if is_doubtful and (is_prose or is_named_text) and widths != {len(header)}:
        return False
    if is_doubtful and is_prose and is_named_text:
        file.warn(f"{file.name} is read as one text to a line. If it is a table, name it .csv.")
        return False
    if is_named_text:
        file.warn(f"{file.name} is read as a table, with line 1 as its header. If that is a text, move it down.")
    return True


def is_fast_text(file: TextFile) -> bool:
    """Return whether one of the first lines starts with fastText's `__label__`."""
    return any(line.lstrip('"').startswith("__label__") for line in islice(file.lines(), HEADER_WITHIN))


def read_lines(file: TextFile) -> Iterator[Row]:
    """Return a row for each line, with the column `text`, and with `label` too if the file is in fastText's format."""
    if is_fast_text(file):
        return _read_fast_text(file)
    lines = enumerate(file.lines(), 1)
    return (Row(file.name, f"line {number}", {"text": line.rstrip("\r\n")}) for number, line in lines)


def _read_fast_text(file: TextFile) -> Iterator[Row]:
    """Yield the rows of a fastText file. Doccano quotes a line as CSV does, and puts its comments after the text."""
    for place, cells in delimited_records(file, {"delimiter": NO_SEPARATOR, "strict": True}):
        if not cells:
            continue
        if parts := FAST_TEXT.fullmatch(cells[0]):
            labels = [word.removeprefix("__label__") for word in parts["labels"].split()]
            yield Row(file.name, place, {"text": parts["text"].strip(), "label": labels}, export=DOCCANO)
