"""The reader behind every command. It turns a file, documents or a table in memory into rows and examples."""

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
from ...model.excerpts import HIDDEN_TEXT, PARTLY_READ, Excerpt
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

# A path, a `File`, `-`, `hub:NAME:SPLIT`, a DataFrame, a Dataset, a list of dicts, or a list of documents' paths.
Data = Any


@dataclass(frozen=True, slots=True)
class Example:
    """One text to train on or to score, with its id and the row that it was read from.

    Attributes:
        id: The cell of the id column, as a string, a number or `None`. Without such a column, it is the row's number,
            counted from 0. A document's id is its path within the folder or zip. The reader does not check that ids
            are unique.
        text: The cell of the text column, as a string. A missing value gives an empty one.
        row: The input row with all of its columns. Read labels from it, as in `example.row.get("label")`.
        is_model_labelled: Its label is a language model's, from `hf-detect label`. This is set when labels are read.
    """

    id: Any
    text: str
    row: Row
    is_model_labelled: bool = False


@dataclass(frozen=True)
class File:
    """A location with the options for reading it. It is path-like, so it can go wherever a path can.

    Attributes:
        encoding, sheet: The values of `--encoding` and `--sheet`.
        as_document: Read a lone .txt file, compressed or not, as one document instead of a text per line. A .txt file
            that holds a table, JSON or fastText's lines is still read as rows.
    """

    location: str
    encoding: str | None = None
    sheet: str | None = None
    as_document: bool = False

    def __fspath__(self) -> str:
        return self.location

    def __str__(self) -> str:
        return self.location


def are_paths(data: object) -> bool:
    """Return whether `data` is a non-empty list or tuple of path objects. Strings do not count: they may be texts."""
    return isinstance(data, list | tuple) and bool(data) and all(isinstance(entry, PathLike) for entry in data)


def read_as(data: Data, encoding: str | None, sheet: str | None, *, as_document: bool = False) -> Data:
    """Attach the options of `File` to a path, or to each of several. Any other data is returned as it is."""
    if are_paths(data):
        return [read_as(path, encoding, sheet) for path in data]
    has_options = as_document or encoding is not None or sheet is not None
    if not has_options or not isinstance(data, str | PathLike):
        return data
    return File(fspath(data), encoding, None if sheet is None else str(sheet), as_document)


class Source(ABC):
    """An opened input, whose rows can be read more than once. `name` is what messages call it."""

    name: str

    @abstractmethod
    def rows(self, columns: Sequence[str], fix: str = NAME_TEXT_COLUMN) -> Iterator[Row]:
        """Yield the rows. A table's header is the first line with one of `columns`; without one, `fix` is advised."""

    def examples(self, text_columns: Sequence[str], id_column: str | None = None) -> Iterator[Example]:
        """Yield an `Example` for each row, with the text from the first of `text_columns` that the row has.

        Ids come from `id_column`, or else from a column `id`, or else are the rows' numbers from 0.
        """
        has_ids = id_column is not None
        for number, row in enumerate(plain_rows(self.rows(text_columns), text_columns)):
            cell = row.require(*text_columns, fix=NAME_TEXT_COLUMN)
            text = cell if isinstance(cell, str) else _cell_as_text(row, cell)
            if len(text) > MAX_TEXT_LENGTH:
                raise row.error(f"the text has {len(text):,} characters; the limit is {MAX_TEXT_LENGTH:,}. Split it.")
            column = str(row.column(*text_columns))
            if column not in row.values:  # a nested field
                row = replace(row, values=row.values | {column: cell})
            if not has_ids and row.column("id"):
                if number > 0:
                    raise row.error("this row has an id and the rows above have none. Give every row one.")
                has_ids = True
            notes = row.notes or _earlier_notes(row)
            if notes:
                text = Excerpt.with_flags(text, notes)
            yield Example(_id_of(row, id_column or "id") if has_ids else number, text, row)


def _earlier_notes(row: Row) -> list[str]:
    """Return the flags that a document got when it was read, if its text comes back in one of `predict`'s outputs."""
    cell = row.values.get("flags") or row.values.get("notes (model)")
    if not isinstance(cell, str | list):
        return []
    words = str(cell).replace(" ", "_")
    return [flag for flag in (HIDDEN_TEXT, PARTLY_READ) if flag in words]


def _cell_as_text(row: Row, cell: object) -> str:
    """Return the text of a cell that is not a string, such as a number or a missing value."""
    if isinstance(cell, list | dict | bytes):
        raise row.error(f"the text is a {type(cell).__name__}. It must be one string.")
    return "" if is_blank(cell) else str(cell)


def _id_of(row: Row, column: str) -> str | int | float | None:
    value = row.require(column, fix="Give every row an id, or name another column with --id_column.")
    if value is None or value != value:  # NaN
        return None
    return value if isinstance(value, str | int | float) else str(value)


class FileSource(Source):
    """The rows of one file or saved Dataset, or of an archive that holds a file for each annotator."""

    def __init__(self, name: str, *files: RowFile) -> None:
        self.name = name
        self._files = files

    def rows(self, columns: Sequence[str], fix: str = NAME_TEXT_COLUMN) -> Iterator[Row]:
        if len(self._files) == 1:
            return self._files[0].rows(columns, fix)
        by_file = {file.name: () if file.is_empty() else file.rows(columns, fix) for file in self._files}
        return rows_of_annotators(self.name, by_file)


class DocumentSource(Source):
    """Documents such as PDF or Word files, with a row for each."""

    def __init__(self, documents: Documents) -> None:
        self.name = documents.source
        self._documents = documents

    def rows(self, columns: Sequence[str], fix: str = NAME_TEXT_COLUMN) -> Iterator[Row]:
        return self._documents.rows(columns[0])


class LoneTextSource(Source):
    """A .txt file that is one document, unless it holds rows. Only the wanted columns can tell a header from prose."""

    def __init__(self, file: RowFile, read_document: Callable[[], Documents]) -> None:
        self.name = file.name
        self._file = file
        self._read_document = cache(read_document)

    def rows(self, columns: Sequence[str], fix: str = NAME_TEXT_COLUMN) -> Iterator[Row]:
        if self._file.is_prose(columns):
            return self._read_document().rows(columns[0])
        return self._file.rows(columns, fix)


class MemorySource(Source):
    """A table in memory. If it is an iterator of rows, it can be read only once."""

    def __init__(self, data: Data, name: str) -> None:
        self.data = data
        self.name = name

    def rows(self, columns: Sequence[str], fix: str = NAME_TEXT_COLUMN) -> Iterator[Row]:
        return memory_rows(self.data, self.name)

    def examples(self, text_columns: Sequence[str], id_column: str | None = None) -> Iterator[Example]:
        """Yield an `Example` for each row. A list of `Example`s is passed through as it is."""
        if isinstance(self.data, list) and self.data and isinstance(self.data[0], Example):
            return iter(self.data)
        return super().examples(text_columns, id_column)


class HubSource(Source):
    """One split of a data set on the Hugging Face Hub, named `hub:NAME:SPLIT` or `hub:NAME:CONFIG:SPLIT`."""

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
        # No `declared_classes` are given, so the classes get sorted: stored checkpoints hold them in that order.
        return (Row(self.name, f"row {number}", values) for number, values in enumerate(dataset_rows(dataset), 1))


def _without_our_outputs(files: dict[str, Path]) -> dict[str, Path]:
    """Return the files without the reports and sheets that hf_detect wrote among them."""
    return {name: path for name, path in files.items() if not is_our_file(path)}


def _archive_holds_documents(files: dict[str, Path], name: str) -> bool:
    if not are_documents(files):
        return False
    if any(map(is_document, files)):
        return True
    # One .txt file is read as it would be outside an archive, and doccano zips a fastText file for each annotator.
    text_files = (TextFile(path, name, "latin-1") for path in files.values() if path.suffix.lower() == ".txt")
    return len(files) > 1 and not any(map(is_fast_text, text_files))


def _source_at(path: Path, name: str, file: File, make_temporary_folder: Callable[[], Path]) -> Source:
    """Return the source that reads a folder, an archive or a single file, with the options of `file`."""

    def documents(files: dict[str, Path], given_by_path: bool = False) -> Documents:
        return Documents(name, files, make_temporary_folder() / "texts", file.encoding, given_by_path)

    def lone_file(member: str, member_path: Path, given_by_path: bool) -> Source:
        row_file = RowFile(member_path, name, file.encoding, file.sheet)
        if file.as_document and member_path.suffix.lower() == ".txt":
            return LoneTextSource(row_file, partial(documents, {member: member_path}, given_by_path))
        return FileSource(name, row_file)

    if path.is_dir():
        files = _without_our_outputs(files_under(path))
        return DocumentSource(documents(files)) if are_documents(files) else FileSource(name, RowFile(path, name))
    if is_document(path.name):
        return DocumentSource(documents({str(path): path}, given_by_path=True))
    if not is_archive(path):
        return lone_file(str(path), path, given_by_path=True)

    files = unpack_archive(path, name, make_temporary_folder())
    users_files = _without_our_outputs(files)
    if are_documents(users_files):  # otherwise ours stay, so that a zipped review queue is read as rows
        files = users_files
    if _archive_holds_documents(files, name):
        return DocumentSource(documents(files))
    if len(files) == 1:
        member, member_path = files.popitem()
        return lone_file(member, member_path, given_by_path=False)
    row_files = [RowFile(files[member], f"{name}/{member}", file.encoding, file.sheet) for member in files]
    return FileSource(name, *row_files)


@contextmanager
def _open_documents(locations: Sequence[PathLike]) -> Iterator[Source]:
    """Open several files as one document each, even those that are .txt files."""
    paths = [Path(location).expanduser() for location in locations]
    encoding = locations[0].encoding if isinstance(locations[0], File) else None
    for path in paths:
        if not path.is_file() or path.suffix.lower() in TABLE_SUFFIXES:
            raise InputError(f"{path} is not a document's file. Give a table, a folder or an archive on its own.")
    names = unique_names([str(path) for path in paths])
    files = dict(zip(names, paths, strict=True))
    with tempfile.TemporaryDirectory() as folder:
        documents = Documents(quoted_list(files, 3), files, Path(folder, "texts"), encoding, given_by_path=True)
        yield DocumentSource(documents)


@contextmanager
def _open_location(file: File) -> Iterator[Source]:
    """Open a path, a data set on the Hub, or standard input if the location is `-`."""
    name = file.location
    if name.startswith(HUB_PREFIX):
        yield HubSource(name)
        return
    with ExitStack() as cleanup:

        def make_temporary_folder() -> Path:
            return Path(cleanup.enter_context(tempfile.TemporaryDirectory()))

        path = Path(name).expanduser()
        if name == "-":
            name = "standard input"
            path = make_temporary_folder() / "input"
            with explain_full_temporary_disk(), path.open("wb") as copy:
                shutil.copyfileobj(sys.stdin.buffer, copy)
        if not path.is_file() and not path.is_dir():
            raise InputError(f"{name} does not exist. Give the path of a file.")
        with explain_full_temporary_disk():
            source = _source_at(path, name, file, make_temporary_folder)
        yield source


@contextmanager
def open_source(data: Data, name: str = "the data") -> Iterator[Source]:
    """Open any `Data` as a `Source`, whose rows can be streamed. `name` is what messages call a table in memory.

    Standard input and the contents of an archive are kept in temporary files until the block ends.
    """
    if are_paths(data):
        with _open_documents(data) as source:
            yield source
    elif isinstance(data, str | PathLike):
        with _open_location(data if isinstance(data, File) else File(fspath(data))) as source:
            yield source
    else:
        yield MemorySource(data, name)


def read_examples(
    data: Data, text_columns: Sequence[str], id_column: str | None = None, *, name: str = "the data"
) -> list[Example]:
    """Read all rows of `data` into a list of `Example`s. Raise an `InputError` if there are none.

    Args:
        data: A path, `-` for standard input, `hub:NAME:SPLIT`, a list of documents' paths, or a table in memory.
        text_columns: The names that the text column may have, in order of preference.
        id_column: The column of ids. By default it is `id`, if there is one.
        name: What messages call a table in memory.
    """
    with open_source(data, name) as source:
        examples = list(source.examples(text_columns, id_column))
    if not examples:
        raise InputError(f"{source.name} has no rows. Give a file with at least one.")
    return examples
