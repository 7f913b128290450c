"""The limits on what is dropped on the page, documents read as `predict` reads them, and their results as CSV."""

import shutil
import tempfile
from collections.abc import Iterable, Sequence
from contextlib import suppress
from pathlib import Path, PurePosixPath
from typing import IO
from zipfile import BadZipFile, ZipFile

from ..data.io.archives import compression_of, unpack_archive
from ..data.io.document_text import READERS, UnreadableError, document_text
from ..data.io.outputs import flat_prediction, write_rows
from ..data.io.reader import Example
from ..data.io.rows import Row
from ..errors import InputError
from ..inference.formats.tables import flat_columns
from ..model.answers import Prediction
from ..model.settings import DetectorSettings
from ..output.files import is_our_file
from ..settings.prediction import PredictOptions
from ..settings.serving import MAX_BODY_BYTES

MAX_UNPACKED_BYTES = 16 * MAX_BODY_BYTES
NAME = "The file"
USE_PREDICT = "Split it, or use `hf-detect predict`."


def check_unpacked(paths: Iterable[Path]) -> None:
    """A small packed file can unfold to any size."""
    unpacked = 0
    for path in paths:
        with suppress(BadZipFile), ZipFile(path) as archive:
            unpacked += sum(item.file_size for item in archive.infolist())
    if unpacked > MAX_UNPACKED_BYTES:
        raise InputError(f"{NAME} unpacks to over {MAX_UNPACKED_BYTES >> 20} MiB. {USE_PREDICT}")


def within_limits(items: Iterable[Example], max_texts: int) -> list[Example]:
    texts, characters = [], 0
    for item in items:
        texts.append(item)
        characters += len(item.text)
        if len(texts) > max_texts or characters > MAX_BODY_BYTES:
            raise InputError(f"{NAME} has over {max_texts:,} rows or {MAX_BODY_BYTES:,} characters. {USE_PREDICT}")
    if not texts:
        raise InputError(f"{NAME} has no rows.")
    return texts


def unread_document(name: str, fault: str) -> Example:
    return Example(name, "", Row(NAME, name, {}, fault=fault))


def _document(name: str, path: Path) -> Example:
    try:
        text = document_text(path, NAME)  # its name may be a person's, and must not reach the log
    except UnreadableError as error:
        return unread_document(name, error.flag)
    return (
        Example(name, text, Row(NAME, name, {})) if len(text) <= MAX_BODY_BYTES else unread_document(name, "too_large")
    )


def read_documents(content: IO[bytes], name: str, max_texts: int) -> list[Example]:
    """One document, or those of a zip, whose ids then start with its name."""
    suffix = PurePosixPath(name).suffix.lower()
    with tempfile.TemporaryDirectory() as folder:
        with (path := Path(folder, "upload" + suffix * (suffix in READERS))).open("wb") as file:
            content.seek(0)
            shutil.copyfileobj(content, file)
        if suffix != ".zip":
            return [_document(name, path)]
        if compression_of(path) != "zip":
            return [unread_document(name, "broken")]
        check_unpacked([path])
        files = unpack_archive(path, NAME, Path(folder))
        files = {member: file for member, file in files.items() if not is_our_file(file)}
        check_unpacked(files.values())
        return within_limits((_document(f"{name}/{own}", files[own]) for own in sorted(files)), max_texts)


def results_csv(config: DetectorSettings, texts: Sequence[Example], predictions: Sequence[Prediction]) -> str:
    rows = [
        flat_prediction(prediction) | {"text": item.text} for item, prediction in zip(texts, predictions, strict=True)
    ]
    shares = ["machine_share"] * config.reads_tokens
    columns: dict[str, type] = dict.fromkeys(
        ["id", "text", "flags", *flat_columns(config.heads, str, PredictOptions()), *shares], str
    )
    with tempfile.TemporaryDirectory() as folder:
        write_rows(path := Path(folder, "results.csv"), [rows], columns)
        return path.read_bytes().decode()
