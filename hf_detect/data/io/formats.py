"""Choosing the reader for a file: by its first bytes if it is binary, then by its suffix, and last by its content."""

from codecs import BOM_UTF8
from collections.abc import Iterator, Sequence
from functools import cached_property
from pathlib import Path

from ...errors import InputError
from .archives import compression_of, is_archive
from .arrow_files import read_arrow, saved_dataset_files
from .json_files import MAX_DOCUMENT_BYTES, read_json
from .plain_text import is_fast_text, is_table, read_lines
from .rows import Row, Warner
from .tables import read_delimited
from .text_files import TextFile
from .workbooks import read_workbook

ARROW_SUFFIXES = {".parquet": "Parquet", ".pq": "Parquet", ".orc": "ORC", ".arrow": "Arrow", ".feather": "Arrow"}
ARROW_MAGIC = {b"PAR1": "Parquet", b"ARROW1": "Arrow", b"\xff\xff\xff\xff": "Arrow"}
# Pickles run code as they load, and the others would be taken for lines of text.
UNSUPPORTED_SUFFIXES = (
    *(".pkl", ".pickle", ".h5", ".hdf5", ".dta", ".sav", ".db", ".sqlite", ".npy"),
    *(".ods", ".docx", ".odt", ".html", ".htm", ".xml", ".rtf", ".7z", ".rar"),
)
# Old Office files, PDF, SQLite, pickles of two protocols, and HDF5.
UNSUPPORTED_MAGIC = (b"\xd0\xcf\x11\xe0", b"%PDF", b"SQLite format 3\0", b"\x80\x04\x95", b"\x80\x05\x95", b"\x89HDF")


def arrow_kind(path: Path) -> str | None:
    """Return "Parquet", "ORC" or "Arrow" if the file's first bytes or its suffix show that format, or else `None`."""
    start = _first_bytes(path)
    for magic, kind in ARROW_MAGIC.items():
        if start.startswith(magic):
            return kind
    return ARROW_SUFFIXES.get(path.suffix.lower())


def _first_bytes(path: Path) -> bytes:
    with path.open("rb") as file:
        return file.read(16)


class RowFile:
    """A file of rows in any supported format, or the folder of a saved Dataset.

    Attributes:
        name: What messages call the file.
        encoding, sheet: The values of `--encoding` and `--sheet`.
        warn: Logs each warning about the file once.
    """

    def __init__(self, path: Path, name: str, encoding: str | None = None, sheet: str | None = None) -> None:
        self.path = path
        self.name = name
        self.encoding = encoding
        self.sheet = sheet
        self.warn = Warner()

    @cached_property
    def _text(self) -> TextFile:
        return TextFile(self.path, self.name, self.encoding, self.warn)

    def rows(self, columns: Sequence[str], fix: str) -> Iterator[Row]:
        """Yield the rows. A table's header is the first line with one of `columns`; without one, `fix` is advised."""
        if self.path.is_dir():
            return read_arrow(saved_dataset_files(self.path, self.name), self.name, "Arrow")
        suffix = self.path.suffix.lower()
        is_unsupported = _first_bytes(self.path).startswith(UNSUPPORTED_MAGIC) or suffix in UNSUPPORTED_SUFFIXES
        if is_unsupported or is_archive(self.path):
            raise InputError(
                f"{self.name} is not in a format that is read here. Save it as CSV, JSON Lines, Parquet or .xlsx."
            )
        # A binary file goes by its content, whatever it is called.
        if kind := arrow_kind(self.path):
            return read_arrow([self.path], self.name, kind)
        if compression_of(self.path) == "zip" or suffix == ".xlsx":
            return read_workbook(self.path, self.name, columns, fix, self.sheet, self.warn)
        if suffix in (".csv", ".tsv"):
            return read_delimited(self._text, columns, fix)
        if suffix in (".json", ".jsonl", ".ndjson") or _starts_as_json(self._text):
            return read_json(self._text, columns)
        if is_table(self._text, columns, is_named_text=suffix == ".txt"):
            return read_delimited(self._text, columns, fix)
        return read_lines(self._text)

    def is_empty(self) -> bool:
        """Return whether the file has not even a header, which is how pandas writes a table with no rows."""
        return self.path.stat().st_size < 16 and not self.path.read_bytes().removeprefix(BOM_UTF8).strip(b'"\r\n ')

    def is_prose(self, columns: Sequence[str]) -> bool:
        """Return whether a .txt file is running text: no table with one of `columns`, JSON or fastText's lines."""
        if _first_bytes(self.path).startswith(UNSUPPORTED_MAGIC) or arrow_kind(self.path) or compression_of(self.path):
            return False
        try:
            text = TextFile(self.path, self.name, self.encoding, warn=lambda _message: None)
            return not (_starts_as_json(text) or is_fast_text(text) or is_table(text, columns, is_named_text=True))
        except InputError:
            return True  # it gets a row that says why it cannot be read, as any document does


def _starts_as_json(file: TextFile) -> bool:
    """Return whether the first non-blank line opens a JSON object or an array of objects."""
    opening = next((line.lstrip() for line in file.lines(MAX_DOCUMENT_BYTES) if line.strip()), "")
    return "".join(opening[:40].split()).startswith(('{"', "[{")) or opening.strip() in ("{", "[")
