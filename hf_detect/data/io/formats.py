"""Which reader a file gets. Its extension decides, and only a file without a known one is guessed at."""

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
UNREAD_SUFFIXES = (
    *(".pkl", ".pickle", ".h5", ".hdf5", ".dta", ".sav", ".db", ".sqlite", ".npy"),
    *(".ods", ".docx", ".odt", ".html", ".htm", ".xml", ".rtf", ".7z", ".rar"),
)
UNREAD_MAGIC = (b"\xd0\xcf\x11\xe0", b"%PDF", b"SQLite format 3\0", b"\x80\x04\x95", b"\x80\x05\x95", b"\x89HDF")


def arrow_kind(path: Path) -> str | None:
    with path.open("rb") as file:
        start = file.read(6)
    by_magic = (kind for magic, kind in ARROW_MAGIC.items() if start.startswith(magic))
    return next(by_magic, ARROW_SUFFIXES.get(path.suffix.lower()))


class RowFile:
    def __init__(self, path: Path, name: str, encoding: str | None = None, sheet: str | None = None) -> None:
        self.path, self.name, self.encoding, self.sheet = path, name, encoding, sheet
        self.warn = Warner()

    @cached_property
    def _text(self) -> TextFile:
        return TextFile(self.path, self.name, self.encoding, self.warn)

    def rows(self, columns: Sequence[str], fix: str) -> Iterator[Row]:
        path, name, suffix = self.path, self.name, self.path.suffix.lower()
        if path.is_dir():
            return read_arrow(saved_dataset_files(path, name), name, "Arrow")
        with path.open("rb") as file:
            is_unread = file.read(16).startswith(UNREAD_MAGIC) or suffix in UNREAD_SUFFIXES
        if is_unread or is_archive(path):
            raise InputError(
                f"{name} is not in a format that is read here. Save it as CSV, JSON Lines, Parquet or .xlsx."
            )
        # Bytes that are no text go by their content, whatever the file is called.
        if kind := arrow_kind(path):
            return read_arrow([path], name, kind)
        if compression_of(path) == "zip" or suffix == ".xlsx":
            return read_workbook(path, name, columns, fix, self.sheet, self.warn)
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
        with self.path.open("rb") as file:
            is_unread = file.read(16).startswith(UNREAD_MAGIC)
        if is_unread or arrow_kind(self.path) or compression_of(self.path):
            return False
        try:
            text = TextFile(self.path, self.name, self.encoding, warn=lambda _message: None)
            return not (_starts_as_json(text) or is_fast_text(text) or is_table(text, columns, is_named_text=True))
        except InputError:
            return True  # it gets a row that says why it cannot be read, as any document does


def _starts_as_json(file: TextFile) -> bool:
    opening = next((line.lstrip() for line in file.lines(MAX_DOCUMENT_BYTES) if line.strip()), "")
    return "".join(opening[:40].split()).startswith(('{"', "[{")) or opening.strip() in ("{", "[")
