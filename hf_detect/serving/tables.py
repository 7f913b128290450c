"""A table that is dropped on the page, read as `predict` reads it, with the page's choices in place of flags."""

import re
import tempfile
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from itertools import chain, islice
from pathlib import Path

from pydantic import BaseModel

from ..data.io.archives import compression_of, is_archive
from ..data.io.formats import RowFile, arrow_kind
from ..data.io.reader import NAME_TEXT_COLUMN, Example, FileSource
from ..data.io.rows import MissingColumnError, is_blank, missing_column
from ..data.io.tables import HEADER_WITHIN, holds_column
from ..data.io.text_files import TextFile
from ..errors import InputError
from ..inference.scorer import Scorer
from . import layout
from .uploads import NAME, check_unpacked, within_limits

SUFFIXES = (".csv", ".tsv", ".json", ".jsonl", ".txt", ".xlsx")
MAX_WARNINGS, MAX_COLUMNS, EXAMPLE_LENGTH = 10, 200, 30
PICK_COLUMN = "Pick one under “Column of the texts”."
UNTICK_HEADER = "If those are not the names of columns, untick “It has a header row”."
PICK_ENCODING = "pick its “Encoding” above"
FLAG = re.compile(r"(?<![\w'\"-])--[a-z_]+")


class Choices(BaseModel):
    """How the user wants a table read. `None` leaves a choice to the server, and an empty `id_column` is no column."""

    suffix: str
    sheet: str | None = None
    encoding: str | None = None
    has_header: bool | None = None
    column: str | None = None
    id_column: str | None = None


class Form(BaseModel):
    """The choices that the page shows for a table. `has_header` and `encoding` are `None` where they do not apply."""

    sheets: list[str] = []
    sheet: str | None = None
    encoding: str | None = None
    has_header: bool | None = None
    # Each column's value for `Choices`, and the words to show for it.
    columns: list[tuple[str, str]] = []
    column: str | None = None
    id_column: str | None = None


class ChoiceNeededError(InputError):
    """A table cannot be read as it is. `missing` is the field of `form` that may help, if one is known."""

    def __init__(self, message: str, form: Form, missing: str | None = None) -> None:
        super().__init__(message)
        self.form, self.missing = form, missing


@dataclass
class Table:
    """The rows of a dropped file. `text_column` is the name that their texts have in `items` and in the download."""

    content: bytes
    form: Form
    items: list[Example] = field(default_factory=list)
    text_column: str = ""
    warnings: list[str] = field(default_factory=list)


def for_the_page(message: str) -> str:
    """Reword a reader's message for someone who has the page's choices and no command line."""
    message = message.replace(NAME_TEXT_COLUMN, PICK_COLUMN).replace("give --encoding", PICK_ENCODING)
    first, *others = re.split(r"(?<=\.) (?=[A-Z])", message)
    return " ".join([FLAG.sub("the choices above", first), *(other for other in others if not FLAG.search(other))])


def read_table(content: bytes, choices: Choices, scorer: Scorer, max_texts: int) -> Table:
    if choices.suffix.lower() not in SUFFIXES:
        raise InputError(f"{NAME} must end in one of {', '.join(SUFFIXES)}.")
    table = Table(content, Form())
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "upload" + choices.suffix.lower())
        path.write_bytes(content)
        try:
            _Reader(path, table, choices, scorer, max_texts).read()
        except ChoiceNeededError:
            raise
        except InputError as error:
            missing = "encoding" if "--encoding" in str(error) else None
            raise ChoiceNeededError(for_the_page(str(error)), table.form, missing) from error
        except Exception as error:  # a damaged workbook fails in many ways, and none is the server's fault
            raise InputError(f"{NAME} is damaged. Save it again.") from error
    return table


class _Reader:
    """Fills in a `Table` step by step, so that its form is as complete as it can be when a step fails."""

    def __init__(self, path: Path, table: Table, choices: Choices, scorer: Scorer, max_texts: int) -> None:
        self.path, self.table, self.form = path, table, table.form
        self.choices, self.scorer, self.max_texts = choices, scorer, max_texts
        self.wanted = [choices.column] if choices.column else scorer.text_columns

    def read(self) -> None:
        kind = arrow_kind(self.path)
        if kind:
            raise InputError(f"The page does not take {kind}. Save it as CSV or .xlsx.")
        check_unpacked([self.path])
        if is_archive(self.path):
            raise InputError(f"{NAME} is an archive. Unpack it, and drop the table that it holds.")
        if compression_of(self.path) == "zip" or self.path.suffix == ".xlsx":
            self._choose_sheet()
        else:
            self.form.encoding = self.choices.encoding or ""
        if self.form.sheet is not None or self.path.suffix in (".csv", ".tsv"):
            self.form.has_header = self.choices.has_header is not False

        file = RowFile(self.path, NAME, self.form.encoding or None, self.form.sheet)
        if self.form.has_header is False:
            self._read_without_header(file)
        else:
            self._read_with_header(file)
        self._choose_ids()
        self.table.warnings = [for_the_page(warning) for warning in islice(file.warn.said, MAX_WARNINGS)]

    def _choose_sheet(self) -> None:
        tops = layout.sheet_tops(self.path)
        if not tops:
            raise InputError(f"{NAME} has no rows.")
        self.form.sheets = list(tops)
        with_texts = [title for title, top in tops.items() if any(holds_column(cells, self.wanted) for cells in top)]
        candidates = [self.choices.sheet] if self.choices.sheet in tops else with_texts or list(tops)
        if len(candidates) > 1:
            raise ChoiceNeededError(f"{NAME} has several sheets. Pick one under “Sheet”.", self.form, "sheet")
        [self.form.sheet] = candidates

    def _read_with_header(self, file: RowFile) -> None:
        source = FileSource(NAME, file)
        try:
            items = within_limits(self.scorer.texts_of(source, self.choices.column), self.max_texts)
        except MissingColumnError as error:
            if NAME_TEXT_COLUMN not in str(error):
                raise
            if self.form.has_header is None:
                self.form.columns = [(name, name) for name in error.found[:MAX_COLUMNS]]
                raise ChoiceNeededError(for_the_page(str(error)), self.form, "column") from error
            header = layout.header_candidate(list(islice(self._cells(file), HEADER_WITHIN)))
            if self.choices.has_header is None and not self.choices.column and not layout.looks_like_header(header):
                self.form.has_header = False
                self._read_without_header(file)
                return
            self.form.columns = [(name, name) for name in header[:MAX_COLUMNS]]
            message = f"{NAME}: {missing_column(self.wanted, header, PICK_COLUMN)} {UNTICK_HEADER}"
            raise ChoiceNeededError(message, self.form, "column") from error
        names = dict.fromkeys(str(name) for item in items for name in item.row.values)
        self.form.columns = [(name, name) for name in islice(names, MAX_COLUMNS)]
        self.form.column = self.table.text_column = str(items[0].row.column(*self.wanted))
        self.table.items = items

    def _cells(self, file: RowFile) -> Iterator[layout.Cells]:
        if self.form.sheet is not None:
            return layout.sheet_cells(self.path, self.form.sheet)
        return layout.delimited_cells(TextFile(self.path, NAME, file.encoding, file.warn))

    def _read_without_header(self, file: RowFile) -> None:
        cells = self._cells(file)
        top = list(islice(cells, HEADER_WITHIN))
        names = [layout.lettered_name(index) for index in range(layout.used_width(top))]
        if not names:
            raise InputError(f"{NAME} has no rows.")
        self.form.columns = [(name, _with_example(name, index, top)) for index, name in enumerate(names[:MAX_COLUMNS])]
        column = names[0] if len(names) == 1 else self.choices.column
        if column not in names:
            message = f"{NAME} is read without a header, so its columns go by letters. {PICK_COLUMN}"
            raise ChoiceNeededError(message, self.form, "column")
        self.form.column = column
        # Under the model's own name for its texts, the download can be trained on as it is.
        self.table.text_column = names[names.index(column)] = self.scorer.config.text_column
        source = layout.HeaderlessSource(NAME, chain(top, cells), names)
        self.table.items = within_limits(self.scorer.texts_of(source), self.max_texts)

    def _choose_ids(self) -> None:
        """Without a column of ids, a row goes by its place in the file."""
        items = self.table.items
        names = [name for name, _ in self.form.columns if name != self.form.column]
        column = self.choices.id_column
        if column is None:
            column = layout.likely_id_column(items, names)
        self.form.id_column = column if column in names else None
        for index, item in enumerate(items):
            cell = item.row.get(self.form.id_column) if self.form.id_column else None
            items[index] = replace(item, id=item.row.place if is_blank(cell) else str(cell))


def _with_example(name: str, index: int, top: Sequence[layout.Cells]) -> str:
    cells = (str(row[index]) for row in top if index < len(row) and not is_blank(row[index]))
    example = next(cells, "")
    return f"{name}: {example[:EXAMPLE_LENGTH]}{'…' if len(example) > EXAMPLE_LENGTH else ''}"
