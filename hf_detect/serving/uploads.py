"""What is dropped on the page, read as `predict` reads it, and its results as a spreadsheet."""

import shutil
import tempfile
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from pathlib import Path, PurePosixPath
from typing import IO, Any
from zipfile import BadZipFile, ZipFile

from ..data.io.archives import packing_of, unpack_archive
from ..data.io.document_text import READERS, UnreadableError, document_text
from ..data.io.documents import is_hidden
from ..data.io.formats import RowFile, arrow_kind
from ..data.io.outputs import flat_prediction, write_rows
from ..data.io.reader import NAME_TEXT_COLUMN, FileSource, Text
from ..data.io.rows import MissingColumnError, Row
from ..errors import InputError
from ..inference.answer_files import Wanted, flat_columns
from ..inference.scorer import Scorer
from ..inference.sheet import USE_CSV, Sheet
from ..model.answers import Prediction
from ..model.settings import DetectorSettings
from ..workflows.predict import sheet_for
from .limits import MAX_BODY_BYTES

SUFFIXES = (".csv", ".tsv", ".json", ".jsonl", ".txt", ".xlsx")
MAX_UNPACKED_BYTES = 16 * MAX_BODY_BYTES
NAME = "The file"
MAX_WARNINGS = 10
PICK_COLUMN = "Pick one under “Column of the texts”."
USE_PREDICT = "Split it, or use `hf-detect predict`."


def _check_unpacked(paths: Iterable[Path]) -> None:
    """A small packed file can unfold to any size."""
    unpacked = 0
    for path in paths:
        with suppress(BadZipFile), ZipFile(path) as archive:
            unpacked += sum(item.file_size for item in archive.infolist())
    if unpacked > MAX_UNPACKED_BYTES:
        raise InputError(f"{NAME} unpacks to over {MAX_UNPACKED_BYTES >> 20} MiB. {USE_PREDICT}")


def _within_limits(items: Iterable[Text], max_texts: int) -> list[Text]:
    texts, characters = [], 0
    for item in items:
        texts.append(item)
        characters += len(item.text)
        if len(texts) > max_texts or characters > MAX_BODY_BYTES:
            raise InputError(f"{NAME} has over {max_texts:,} rows or {MAX_BODY_BYTES:,} characters. {USE_PREDICT}")
    if not texts:
        raise InputError(f"{NAME} has no rows.")
    return texts


def read_upload(
    content: bytes, suffix: str, column: str, scorer: Scorer, max_texts: int
) -> tuple[list[Text], list[str]]:
    """Its rows, and the reader's warnings."""
    if suffix.lower() not in SUFFIXES:
        raise InputError(f"{NAME} must end in one of {', '.join(SUFFIXES)}.")
    with tempfile.TemporaryDirectory() as folder:
        (path := Path(folder, "upload" + suffix)).write_bytes(content)
        try:
            if kind := arrow_kind(path):
                raise InputError(f"The page does not take {kind}. Use `hf-detect predict`.")
            _check_unpacked([path])
            texts = scorer.texts_of(FileSource(NAME, file := RowFile(path, NAME)), column.strip() or None)
            return _within_limits(texts, max_texts), list(file.warn.said)[:MAX_WARNINGS]
        except MissingColumnError as error:
            if NAME_TEXT_COLUMN not in str(error):
                raise InputError(str(error)) from None
            raise MissingColumnError(str(error).replace(NAME_TEXT_COLUMN, PICK_COLUMN), error.found) from None
        except InputError:
            raise
        except Exception as error:  # a damaged workbook fails in many ways, and none is the server's fault
            raise InputError(f"{NAME} is damaged. Save it again.") from error


def noted_sheet(scorer: Scorer, column: str, items: Sequence[Text]) -> Sheet:
    sheet = sheet_for(scorer, column.strip() or None, (), is_sorted=False)
    for item in items:
        sheet.note(item)
    return sheet


def sheet_outlook(scorer: Scorer, column: str, items: Sequence[Text]) -> tuple[bool, list[str]]:
    """Whether these rows fit in a sheet, and what a reviewer must know before they start."""
    try:
        return True, noted_sheet(scorer, column, items).renaming_note()
    except InputError as error:
        return False, [str(error).replace(USE_CSV, "So the download is a CSV file, and takes no decisions.")]


def reviewed_sheet(
    scorer: Scorer, column: str, items: Sequence[Text], predictions: Sequence[Prediction], decisions: Mapping[int, Any]
) -> bytes:
    """The user's own rows in their order. The predictions are those that the page was given."""
    sheet = noted_sheet(scorer, column, items)
    with tempfile.TemporaryDirectory() as folder:
        extras = ["explain", *["spans"] * scorer.config.reads_tokens]
        try:
            sheet.write(path := Path(folder, "sheet.xlsx"), zip(items, predictions, strict=True), extras, decisions)
        except (LookupError, TypeError, ValueError, AttributeError) as error:
            raise InputError("These answers are not this model's for this file. Drop the file again.") from error
        return path.read_bytes()


def unread_document(name: str, fault: str) -> Text:
    return Text(name, "", Row(NAME, name, {}, fault=fault))


def _document(name: str, path: Path) -> Text:
    try:
        text = document_text(path, NAME)  # its name may be a person's, and must not reach the log
    except UnreadableError as error:
        return unread_document(name, error.flag)
    return Text(name, text, Row(NAME, name, {})) if len(text) <= MAX_BODY_BYTES else unread_document(name, "too_large")


def read_documents(content: IO[bytes], name: str, max_texts: int) -> list[Text]:
    """One document, or those of a zip, whose ids then start with its name."""
    suffix = PurePosixPath(name).suffix.lower()
    with tempfile.TemporaryDirectory() as folder:
        with (path := Path(folder, "upload" + suffix * (suffix in READERS))).open("wb") as file:
            content.seek(0)
            shutil.copyfileobj(content, file)
        if suffix != ".zip":
            return [_document(name, path)]
        if packing_of(path) != "zip":
            return [unread_document(name, "broken")]
        _check_unpacked([path])
        files = {own: at for own, at in unpack_archive(path, NAME, Path(folder)).items() if not is_hidden(own)}
        _check_unpacked(files.values())
        return _within_limits((_document(f"{name}/{own}", files[own]) for own in sorted(files)), max_texts)


def results_csv(config: DetectorSettings, texts: Sequence[Text], predictions: Sequence[Prediction]) -> str:
    rows = [
        flat_prediction(prediction) | {"text": item.text} for item, prediction in zip(texts, predictions, strict=True)
    ]
    shares = ["machine_share"] * config.reads_tokens
    columns: dict[str, type] = dict.fromkeys(
        ["id", "text", "flags", *flat_columns(config.heads, str, Wanted()), *shares], str
    )
    with tempfile.TemporaryDirectory() as folder:
        write_rows(path := Path(folder, "results.csv"), [rows], columns)
        return path.read_bytes().decode()
