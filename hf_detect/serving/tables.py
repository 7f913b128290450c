"""A table that is dropped on the page, read as `predict` reads it, with the page's choices in place of flags."""

import re
import tempfile
from collections.abc import Iterable, Iterator, Sequence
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
from .uploads import NAME, check_unpacked_size, collect_within_limits

SUFFIXES = (".csv", ".tsv", ".json", ".jsonl", ".txt", ".xlsx")
MAX_WARNINGS = 10
MAX_COLUMNS = 200
PREVIEW_LENGTH = 30
PICK_COLUMN = "Pick one under “Column of the texts”."
UNTICK_HEADER = "If those are not the names of columns, untick “It has a header row”."
PICK_ENCODING = "pick its “Encoding” above"
# A command-line flag in a message.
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
        self.form = form
        self.missing = missing


@dataclass
class Table:
    """The rows of a dropped file. `text_column` is the name that their texts have in `examples` and in the download."""

    content: bytes
    form: Form
    examples: list[Example] = field(default_factory=list)
    text_column: str = ""
    warnings: list[str] = field(default_factory=list)


def for_the_page(message: str) -> str:
    """Reword a reader's message for someone who has the page's choices and no command line."""
    message = message.replace(NAME_TEXT_COLUMN, PICK_COLUMN).replace("give --encoding", PICK_ENCODING)
    first_sentence, *later_sentences = re.split(r"(?<=\.) (?=[A-Z])", message)
    without_flags = [sentence for sentence in later_sentences if not FLAG.search(sentence)]
    return " ".join([FLAG.sub("the choices above", first_sentence), *without_flags])


def read_table(content: bytes, choices: Choices, scorer: Scorer, max_texts: int) -> Table:
    """Read an uploaded table with the user's choices, and guess those that they have not made.

    Raises:
        ChoiceNeededError: The table cannot be read, and another choice may help.
        InputError: The file is damaged, or of a kind that the page does not take.
    """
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
        self.path = path
        self.table = table
        self.form = table.form
        self.choices = choices
        self.scorer = scorer
        self.max_texts = max_texts
        self.text_columns = [choices.column] if choices.column else scorer.text_columns

    def read(self) -> None:
        """Settle the sheet, encoding, header and columns, in that order, and read the rows."""
        kind = arrow_kind(self.path)
        if kind:
            raise InputError(f"The page does not take {kind}. Save it as CSV or .xlsx.")
        check_unpacked_size([self.path])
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
        self.table.warnings = [for_the_page(warning) for warning in islice(file.warn.messages, MAX_WARNINGS)]

    def _choose_sheet(self) -> None:
        """Take the sheet that the user chose, or else the only one with a column of texts, or the only one of all."""
        first_rows = layout.first_rows_by_sheet(self.path)
        if not first_rows:
            raise InputError(f"{NAME} has no rows.")
        self.form.sheets = list(first_rows)
        if self.choices.sheet in first_rows:
            self.form.sheet = self.choices.sheet
            return
        with_texts = [
            title for title, rows in first_rows.items() if any(holds_column(cells, self.text_columns) for cells in rows)
        ]
        candidates = with_texts or self.form.sheets
        if len(candidates) > 1:
            raise ChoiceNeededError(f"{NAME} has several sheets. Pick one under “Sheet”.", self.form, "sheet")
        self.form.sheet = candidates[0]

    def _read_with_header(self, file: RowFile) -> None:
        """Read the rows as `predict` does."""
        source = FileSource(NAME, file)
        try:
            examples = collect_within_limits(self.scorer.read_examples(source, self.choices.column), self.max_texts)
        except MissingColumnError as error:
            if NAME_TEXT_COLUMN not in str(error):
                raise
            self._handle_missing_text_column(file, error)
            return
        self._offer_columns(dict.fromkeys(str(name) for example in examples for name in example.row.values))
        text_column = str(examples[0].row.column(*self.text_columns))
        self.form.column = text_column
        self.table.text_column = text_column
        self.table.examples = examples

    def _handle_missing_text_column(self, file: RowFile, error: MissingColumnError) -> None:
        """Read the table without a header if it seems to have none, or else ask the user for the column of texts."""
        if self.form.has_header is None:  # a format such as JSON, which has no header row
            self._offer_columns(error.available)
            raise ChoiceNeededError(for_the_page(str(error)), self.form, "column") from error
        header = layout.header_candidate(list(islice(self._cells(file), HEADER_WITHIN)))
        if self.choices.has_header is None and not self.choices.column and not layout.looks_like_header(header):
            self.form.has_header = False
            self._read_without_header(file)
            return
        self._offer_columns(header)
        message = f"{NAME}: {missing_column(self.text_columns, header, PICK_COLUMN)} {UNTICK_HEADER}"
        raise ChoiceNeededError(message, self.form, "column") from error

    def _offer_columns(self, names: Iterable[str]) -> None:
        """Put these columns in the form's lists."""
        self.form.columns = [(name, name) for name in islice(names, MAX_COLUMNS)]

    def _cells(self, file: RowFile) -> Iterator[layout.Cells]:
        """Yield the cells of every row, whether or not it is a header."""
        if self.form.sheet is not None:
            return layout.sheet_cells(self.path, self.form.sheet)
        return layout.delimited_cells(TextFile(self.path, NAME, file.encoding, file.warn))

    def _read_without_header(self, file: RowFile) -> None:
        """Read the rows with columns that go by letters. Unless there is only one, the user must pick the texts'."""
        cells = self._cells(file)
        first_rows = list(islice(cells, HEADER_WITHIN))
        names = [layout.lettered_name(index) for index in range(layout.used_width(first_rows))]
        if not names:
            raise InputError(f"{NAME} has no rows.")
        self.form.columns = [
            (name, f"{name}: {_preview(first_rows, index)}") for index, name in enumerate(names[:MAX_COLUMNS])
        ]
        column = names[0] if len(names) == 1 else self.choices.column
        if column not in names:
            message = f"{NAME} is read without a header, so its columns go by letters. {PICK_COLUMN}"
            raise ChoiceNeededError(message, self.form, "column")
        self.form.column = column
        # With the name that the model has for its column of texts, the download can be trained on as it is.
        self.table.text_column = self.scorer.config.text_column
        names[names.index(column)] = self.table.text_column
        source = layout.HeaderlessSource(NAME, chain(first_rows, cells), names)
        self.table.examples = collect_within_limits(self.scorer.read_examples(source), self.max_texts)

    def _choose_ids(self) -> None:
        """Give each example its id: its cell in the column of ids, or else its place in the file, such as `row 2`."""
        examples = self.table.examples
        names = [name for name, _ in self.form.columns if name != self.form.column]
        column = self.choices.id_column
        if column is None:
            column = layout.likely_id_column(examples, names)
        self.form.id_column = column if column in names else None
        for index, example in enumerate(examples):
            cell = example.row.get(self.form.id_column) if self.form.id_column else None
            examples[index] = replace(example, id=example.row.place if is_blank(cell) else str(cell))


def _preview(rows: Sequence[layout.Cells], column: int) -> str:
    """Return the start of the first filled cell of a column, by which the user can recognise it."""
    cells = (str(row[column]) for row in rows if column < len(row) and not is_blank(row[column]))
    text = next(cells, "")
    return text if len(text) <= PREVIEW_LENGTH else text[:PREVIEW_LENGTH] + "…"
