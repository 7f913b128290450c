"""The one reader behind every command."""

import shutil
import sys
import tempfile
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from os import PathLike, fspath
from pathlib import Path
from typing import Any

from ...errors import InputError, first_line
from ...model.texts import MAX_TEXT_LENGTH
from .json_files import MAX_DOCUMENT_BYTES, read_json
from .memory import dataset_records, memory_rows
from .rows import Row, is_blank
from .tables import find_dialect, read_delimited, read_workbook
from .text_files import TextFile

HUB_PREFIX = "hub:"
NAME_TEXT_COLUMN = "Rename the column that holds the texts, or name it with --text_column."

# A path, `-`, `hub:NAME:SPLIT`, a DataFrame, a Dataset or a list of dicts.
Data = Any


@dataclass(frozen=True, slots=True)
class Text:
    id: Any
    text: str
    row: Row


class Source:
    """Rows that can be read more than once: a file, or `hub:NAME[:CONFIG]:SPLIT`."""

    def __init__(self, location: str, name: str | None = None) -> None:
        self.path, self.name = Path(location).expanduser(), name or location
        self._text_file: TextFile | None = None
        if not location.startswith(HUB_PREFIX) and not self.path.is_file():
            problem = "is a folder" if self.path.is_dir() else "does not exist"
            raise InputError(f"{location} {problem}. Give the path of a file.")

    def rows(self, columns: Sequence[str], fix: str = NAME_TEXT_COLUMN) -> Iterator[Row]:
        """Stream the rows. A table's header is the first line that has one of `columns`."""
        if self.name.startswith(HUB_PREFIX):
            return _read_hub(self.name)
        with self.path.open("rb") as binary:
            magic = binary.read(4)
        suffix = self.path.suffix.lower()
        if magic == b"PAR1" or suffix == ".parquet":
            return _read_parquet(self.path, self.name)
        if magic == b"PK\3\4" or suffix == ".xlsx":
            return read_workbook(self.path, self.name, columns, fix)
        if magic.startswith((b"\xd0\xcf\x11\xe0", b"\x1f\x8b", b"%PDF")):
            raise InputError(
                f"{self.name} is an old .xls, compressed or PDF file. Save it as .xlsx, CSV or JSON Lines."
            )

        file = self._text_file = self._text_file or TextFile(self.path, self.name)
        if suffix in (".csv", ".tsv"):
            return read_delimited(file, columns, fix)
        opening = next((line.lstrip() for line in file.lines(MAX_DOCUMENT_BYTES) if line.strip()), "")
        looks_like_json = "".join(opening[:40].split()).startswith(('{"', "[{")) or opening.strip() in ("{", "[")
        if suffix in (".json", ".jsonl", ".ndjson") or looks_like_json:
            return read_json(file)
        # Only the first line may be a header here: in prose, a later line could pass for one.
        if find_dialect(file, columns, within=1):
            return read_delimited(file, columns, fix)
        lines = enumerate(file.lines(), 1)
        return (Row(self.name, f"line {number}", {"text": line.rstrip("\r\n")}) for number, line in lines)

    def texts(self, text_columns: Sequence[str], id_column: str | None = None) -> Iterator[Text]:
        """Stream each row's id and text. With no id column, the id is the row's number from 0."""
        has_ids = id_column is not None
        for number, row in enumerate(self.rows(text_columns)):
            value = row.require(*text_columns, fix=NAME_TEXT_COLUMN)
            if isinstance(value, list | dict | bytes):
                raise row.error(f"the text is a {type(value).__name__}. It must be one string.")
            text = value if isinstance(value, str) else "" if is_blank(value) else str(value)
            if len(text) > MAX_TEXT_LENGTH:
                raise row.error(f"the text has {len(text):,} characters; the limit is {MAX_TEXT_LENGTH:,}. Split it.")
            if not has_ids and row.column("id"):
                if number:
                    raise row.error("this row has an id and the rows above have none. Give every row one.")
                has_ids = True
            yield Text(_id_of(row, id_column or "id") if has_ids else number, text, row)


class MemorySource(Source):
    """A table in memory. An iterator of rows can be read only once."""

    def __init__(self, data: Data, name: str) -> None:
        self.data, self.name = data, name

    def rows(self, columns: Sequence[str], fix: str = NAME_TEXT_COLUMN) -> Iterator[Row]:
        return memory_rows(self.data, self.name)

    def texts(self, text_columns: Sequence[str], id_column: str | None = None) -> Iterator[Text]:
        """Rows that have been read already pass through."""
        is_read = isinstance(self.data, list) and self.data and isinstance(self.data[0], Text)
        return iter(self.data) if is_read else super().texts(text_columns, id_column)


def _id_of(row: Row, column: str) -> Any:
    value = row.require(column, fix="Give every row an id, or name another column with --id_column.")
    if value != value:
        return None
    return value if value is None or isinstance(value, str | int | float) else str(value)


@contextmanager
def open_source(data: Data, name: str = "the data") -> Iterator[Source]:
    """Messages call a table in memory by `name`. Standard input is kept in a temporary file meanwhile."""
    if not isinstance(data, str | PathLike):
        yield MemorySource(data, name)
        return
    if data != "-":
        yield Source(fspath(data))
        return
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "input")
        with path.open("wb") as file:
            shutil.copyfileobj(sys.stdin.buffer, file)
        yield Source(str(path), "standard input")


def read_texts(
    data: Data, text_columns: Sequence[str], id_column: str | None = None, *, name: str = "the data"
) -> list[Text]:
    with open_source(data, name) as source:
        texts = list(source.texts(text_columns, id_column))
    if not texts:
        raise InputError(f"{source.name} has no rows. Give a file with at least one.")
    return texts


def _numbered(source: str, records: Iterable[dict[str, Any]]) -> Iterator[Row]:
    return (Row(source, f"row {number}", record) for number, record in enumerate(records, 1))


def _read_parquet(path: Path, source: str) -> Iterator[Row]:
    from pyarrow import ArrowException, parquet

    try:
        with parquet.ParquetFile(path, pre_buffer=False, buffer_size=1 << 20) as file:
            batches = file.iter_batches(batch_size=256, use_threads=False)
            yield from _numbered(source, (record for batch in batches for record in batch.to_pylist()))
    except ArrowException as error:
        raise InputError(f"{source} is not a readable Parquet file ({first_line(error)}). Save it again.") from error


def _read_hub(source: str) -> Iterator[Row]:
    from datasets import load_dataset

    *names, split = source.removeprefix(HUB_PREFIX).split(":")
    if len(names) not in (1, 2):
        raise InputError(f"{source}: write a data set as hub:NAME:SPLIT or hub:NAME:CONFIG:SPLIT.")
    try:
        dataset = load_dataset(*names, split=split)
    except (OSError, ValueError) as error:
        raise InputError(f"{source} cannot be loaded: {first_line(error)}") from error
    return _numbered(source, dataset_records(dataset))
