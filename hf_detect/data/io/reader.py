"""The one reader behind every command: from a file, documents or a table in memory, to rows and their texts."""

import shutil
import sys
import tempfile
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, replace
from functools import cache, partial
from os import PathLike, fspath
from pathlib import Path
from typing import Any

from ...errors import InputError, explain_full_temporary_disk, first_line, quoted_list
from ...model.texts import MAX_TEXT_LENGTH
from ...output.files import is_our_file
from .archives import is_archive, unpack_archive
from .documents import TABLE_SUFFIXES, Documents, are_documents, files_under, is_document
from .exports import plain_rows, rows_of_annotators
from .file_names import unique_names
from .formats import RowFile
from .memory import dataset_rows, memory_rows
from .plain_text import is_fast_text
from .rows import Row, is_blank
from .text_files import TextFile

HUB_PREFIX = "hub:"
NAME_TEXT_COLUMN = "Rename the column that holds the texts, or name it with --text_column."

# A path, a `File`, `-`, `hub:NAME:SPLIT`, a DataFrame, a Dataset, a list of dicts, or of documents' paths.
Data = Any


@dataclass(frozen=True)
class File:
    """A location, and how to read it. Elsewhere it passes for a path.

    Attributes:
        encoding, sheet: The values of `--encoding` and `--sheet`.
        as_document: Read a lone .txt file, packed or not, as one document instead of a text per line. A .txt file
            that holds a table, JSON or fastText's lines is still read as rows.
    """

    location: str
    encoding: str | None = None
    sheet: str | None = None
    as_document: bool = False

    def __fspath__(self) -> str:
        return self.location

    __str__ = __fspath__


def are_paths(data: Data) -> bool:
    return isinstance(data, list | tuple) and bool(data) and all(isinstance(own, PathLike) for own in data)


def read_as(data: Data, encoding: str | None, sheet: str | None, *, as_document: bool = False) -> Data:
    """Attach the options of `File` to a path, or to each of several. Any other data is returned as it is."""
    if are_paths(data):
        return [read_as(path, encoding, sheet) for path in data]
    has_options = as_document or (encoding, sheet) != (None, None)
    if not has_options or not isinstance(data, str | PathLike):
        return data
    return File(fspath(data), encoding, None if sheet is None else str(sheet), as_document)


@dataclass(frozen=True, slots=True)
class Example:
    id: Any
    text: str
    row: Row


class Source(ABC):
    """Rows that can be read more than once. `name` is what messages call them."""

    name: str

    @abstractmethod
    def rows(self, columns: Sequence[str], fix: str = NAME_TEXT_COLUMN) -> Iterator[Row]:
        """Stream the rows. A table's header is the first line that has one of `columns`."""

    def texts(self, text_columns: Sequence[str], id_column: str | None = None) -> Iterator[Example]:
        """Stream each row's id and text. With no id column, the id is the row's number from 0."""
        has_ids = id_column is not None
        for number, row in enumerate(plain_rows(self.rows(text_columns), text_columns)):
            value = row.require(*text_columns, fix=NAME_TEXT_COLUMN)
            if isinstance(value, list | dict | bytes):
                raise row.error(f"the text is a {type(value).__name__}. It must be one string.")
            text = value if isinstance(value, str) else "" if is_blank(value) else str(value)
            if len(text) > MAX_TEXT_LENGTH:
                raise row.error(f"the text has {len(text):,} characters; the limit is {MAX_TEXT_LENGTH:,}. Split it.")
            if (column := str(row.column(*text_columns))) not in row.values:  # a nested field
                row = replace(row, values=row.values | {column: value})
            if not has_ids and row.column("id"):
                if number:
                    raise row.error("this row has an id and the rows above have none. Give every row one.")
                has_ids = True
            yield Example(_id_of(row, id_column or "id") if has_ids else number, text, row)


class FileSource(Source):
    """One file or saved Dataset; or from an archive, a file for each annotator."""

    def __init__(self, name: str, *files: RowFile) -> None:
        self.name, self._files = name, files

    def rows(self, columns: Sequence[str], fix: str = NAME_TEXT_COLUMN) -> Iterator[Row]:
        if len(self._files) == 1:
            return self._files[0].rows(columns, fix)
        by_file = {file.name: () if file.is_empty() else file.rows(columns, fix) for file in self._files}
        return rows_of_annotators(self.name, by_file)


class DocumentSource(Source):
    def __init__(self, documents: Documents) -> None:
        self.name, self._documents = documents.source, documents

    def rows(self, columns: Sequence[str], fix: str = NAME_TEXT_COLUMN) -> Iterator[Row]:
        return self._documents.rows(columns[0])


class LoneTextSource(Source):
    """A .txt file that is one document, unless it holds rows. Only the wanted columns can tell a header from prose."""

    def __init__(self, file: RowFile, read_document: Callable[[], Documents]) -> None:
        self.name, self._file, self._document = file.name, file, cache(read_document)

    def rows(self, columns: Sequence[str], fix: str = NAME_TEXT_COLUMN) -> Iterator[Row]:
        if self._file.is_prose(columns):
            return self._document().rows(columns[0])
        return self._file.rows(columns, fix)


class MemorySource(Source):
    """A table in memory. An iterator of rows can be read only once."""

    def __init__(self, data: Data, name: str) -> None:
        self.data, self.name = data, name

    def rows(self, columns: Sequence[str], fix: str = NAME_TEXT_COLUMN) -> Iterator[Row]:
        return memory_rows(self.data, self.name)

    def texts(self, text_columns: Sequence[str], id_column: str | None = None) -> Iterator[Example]:
        """Rows that have been read already pass through."""
        is_read = isinstance(self.data, list) and self.data and isinstance(self.data[0], Example)
        return iter(self.data) if is_read else super().texts(text_columns, id_column)


class HubSource(Source):
    def __init__(self, name: str) -> None:
        self.name = name

    def rows(self, columns: Sequence[str], fix: str = NAME_TEXT_COLUMN) -> Iterator[Row]:
        from datasets import load_dataset

        *names, split = self.name.removeprefix(HUB_PREFIX).split(":")
        if len(names) not in (1, 2):
            raise InputError(f"{self.name}: write a data set as hub:NAME:SPLIT or hub:NAME:CONFIG:SPLIT.")
        try:
            dataset = load_dataset(*names, split=split)
        except (OSError, ValueError) as error:
            raise InputError(f"{self.name} cannot be loaded: {first_line(error)}") from error
        # Its classes are sorted and not declared, since checkpoints hold them in that order.
        return (Row(self.name, f"row {number}", values) for number, values in enumerate(dataset_rows(dataset), 1))


def _id_of(row: Row, column: str) -> Any:
    value = row.require(column, fix="Give every row an id, or name another column with --id_column.")
    if value != value:
        return None
    return value if value is None or isinstance(value, str | int | float) else str(value)


def _without_our_outputs(files: dict[str, Path]) -> dict[str, Path]:
    """Leave out the reports and sheets that we wrote among the documents."""
    return {name: path for name, path in files.items() if not is_our_file(path)}


def _archive_holds_documents(files: dict[str, Path], name: str) -> bool:
    if not are_documents(files) or any(map(is_document, files)):
        return are_documents(files)
    # One .txt file is read as it would be on its own, and doccano zips such a file for each annotator.
    texts = (TextFile(path, name, "latin-1") for path in files.values() if path.suffix.lower() == ".txt")
    return len(files) > 1 and not any(map(is_fast_text, texts))


def _source_at(path: Path, name: str, file: File, scratch: Callable[[], Path]) -> Source:
    """Choose how to read a folder, an archive or a single file. `scratch` makes a temporary folder."""

    def documents(files: dict[str, Path], given_by_path: bool = False) -> Documents:
        return Documents(name, files, scratch() / "texts", file.encoding, given_by_path)

    def lone_file(member: str, member_path: Path, given_by_path: bool) -> Source:
        rows = RowFile(member_path, name, file.encoding, file.sheet)
        if file.as_document and member_path.suffix.lower() == ".txt":
            return LoneTextSource(rows, partial(documents, {member: member_path}, given_by_path))
        return FileSource(name, rows)

    if path.is_dir():
        files = _without_our_outputs(files_under(path))
        return DocumentSource(documents(files)) if are_documents(files) else FileSource(name, RowFile(path, name))
    if is_document(path.name):
        return DocumentSource(documents({str(path): path}, given_by_path=True))
    if not is_archive(path):
        return lone_file(str(path), path, given_by_path=True)
    files = unpack_archive(path, name, scratch())
    if are_documents(others := _without_our_outputs(files)):  # a zipped queue of ours, in turn, is read as rows
        files = others
    if _archive_holds_documents(files, name):
        return DocumentSource(documents(files))
    if len(files) == 1:
        return lone_file(*files.popitem(), given_by_path=False)
    tables = (RowFile(at, f"{name}/{member}", file.encoding, file.sheet) for member, at in files.items())
    return FileSource(name, *tables)


@contextmanager
def _open_documents(locations: Sequence[PathLike]) -> Iterator[Source]:
    """Files that are one document each, .txt files too."""
    paths = [Path(location).expanduser() for location in locations]
    encoding = locations[0].encoding if isinstance(locations[0], File) else None
    for path in paths:
        if not path.is_file() or path.suffix.lower() in TABLE_SUFFIXES:
            raise InputError(f"{path} is not a document's file. Give a table, a folder or an archive on its own.")
    files = dict(zip(unique_names(list(map(str, paths))), paths, strict=True))
    with tempfile.TemporaryDirectory() as folder:
        yield DocumentSource(
            Documents(quoted_list(files, 3), files, Path(folder, "texts"), encoding, given_by_path=True)
        )


@contextmanager
def open_source(data: Data, name: str = "the data") -> Iterator[Source]:
    """Messages call a table in memory by `name`. Standard input and archives are kept in temporary files meanwhile."""
    if are_paths(data):
        with _open_documents(data) as source:
            yield source
        return
    if not isinstance(data, str | PathLike):
        yield MemorySource(data, name)
        return
    file = data if isinstance(data, File) else File(fspath(data))
    if (name := file.location).startswith(HUB_PREFIX):
        yield HubSource(name)
        return
    with ExitStack() as cleanup:

        def scratch() -> Path:
            return Path(cleanup.enter_context(tempfile.TemporaryDirectory()))

        path = Path(name).expanduser()
        if name == "-":
            name, path = "standard input", scratch() / "input"
            with explain_full_temporary_disk(), path.open("wb") as copy:
                shutil.copyfileobj(sys.stdin.buffer, copy)
        if not path.is_file() and not path.is_dir():
            raise InputError(f"{name} does not exist. Give the path of a file.")
        with explain_full_temporary_disk():
            source = _source_at(path, name, file, scratch)
        yield source


def read_examples(
    data: Data, text_columns: Sequence[str], id_column: str | None = None, *, name: str = "the data"
) -> list[Example]:
    with open_source(data, name) as source:
        texts = list(source.texts(text_columns, id_column))
    if not texts:
        raise InputError(f"{source.name} has no rows. Give a file with at least one.")
    return texts
