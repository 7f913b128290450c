"""The limits on what is dropped on the page, documents read as `predict` reads them, and their results as CSV."""

import shutil
import tempfile
from collections.abc import Iterable, Sequence
from contextlib import suppress
from pathlib import Path, PurePosixPath
from typing import IO
from zipfile import BadZipFile, ZipFile

from ..data.io.archives import compression_of, unpack_archive
from ..data.io.document_text import READERS, UnreadableError, read_document
from ..data.io.outputs import flat_prediction, write_rows
from ..data.io.reader import Example
from ..data.io.rows import Row
from ..errors import InputError
from ..inference.formats.tables import flat_columns
from ..inference.formats.verdicts import Verdict
from ..model.answers import Prediction
from ..model.excerpts import Excerpt
from ..model.settings import DetectorSettings
from ..output.files import is_our_file
from ..settings.prediction import PredictOptions
from ..settings.serving import MAX_BODY_BYTES

MAX_UNPACKED_BYTES = 16 * MAX_BODY_BYTES
# What messages call an upload.
NAME = "The file"
USE_PREDICT = "Split it, or use `hf-detect predict`."


def check_unpacked_size(paths: Iterable[Path]) -> None:
    """Raise an `InputError` if the zip files among `paths` unpack to too much. A small zip can unpack to any size."""
    unpacked_bytes = 0
    for path in paths:
        with suppress(BadZipFile), ZipFile(path) as archive:
            unpacked_bytes += sum(member.file_size for member in archive.infolist())
    if unpacked_bytes > MAX_UNPACKED_BYTES:
        raise InputError(f"{NAME} unpacks to over {MAX_UNPACKED_BYTES >> 20} MiB. {USE_PREDICT}")


def collect_within_limits(examples: Iterable[Example], max_texts: int) -> list[Example]:
    """Return the examples as a list. Raise an `InputError` if there are none, or as soon as they pass a limit."""
    collected = []
    characters = 0
    for example in examples:
        collected.append(example)
        characters += len(example.text)
        if len(collected) > max_texts or characters > MAX_BODY_BYTES:
            raise InputError(f"{NAME} has over {max_texts:,} rows or {MAX_BODY_BYTES:,} characters. {USE_PREDICT}")
    if not collected:
        raise InputError(f"{NAME} has no rows.")
    return collected


def unreadable_document(name: str, fault: str) -> Example:
    """Return the empty example that stands for a document which was not read. `fault` becomes its prediction's flag."""
    return Example(name, "", Row(NAME, name, {}, fault=fault))


def _read_document(name: str, path: Path) -> Example:
    try:
        content = read_document(path, NAME)  # its name may be a person's, and must not reach the log
    except UnreadableError as error:
        return unreadable_document(name, error.flag)
    if len(content.text) > MAX_BODY_BYTES:
        return unreadable_document(name, "too_large")
    return Example(name, Excerpt.with_flags(content.text, content.notes), Row(NAME, name, {}))


def read_documents(content: IO[bytes], name: str, max_texts: int) -> list[Example]:
    """Return the example of an uploaded document, or one for each document in a zip, with the id `name/member`."""
    suffix = PurePosixPath(name).suffix.lower()
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, f"upload{suffix}" if suffix in READERS else "upload")
        with path.open("wb") as file:
            content.seek(0)
            shutil.copyfileobj(content, file)
        if suffix != ".zip":
            return [_read_document(name, path)]
        if compression_of(path) != "zip":
            return [unreadable_document(name, "broken")]
        check_unpacked_size([path])
        files = unpack_archive(path, NAME, Path(folder))
        files = {member: file for member, file in files.items() if not is_our_file(file)}
        check_unpacked_size(files.values())
        examples = (_read_document(f"{name}/{member}", files[member]) for member in sorted(files))
        return collect_within_limits(examples, max_texts)


def results_csv(
    config: DetectorSettings,
    examples: Sequence[Example],
    predictions: Sequence[Prediction],
    verdicts: Sequence[Verdict],
) -> str:
    """Return the CSV that the page offers for download: the texts, the verdicts in words, and `predict`'s columns."""
    rows = []
    for example, prediction, verdict in zip(examples, predictions, verdicts, strict=True):
        notes = " ".join(explanation for _, explanation in verdict["notes"])
        rows.append(flat_prediction(prediction) | {"text": example.text, "verdict": verdict["words"], "notes": notes})
    names = ["id", "text", "verdict", "notes", "flags", *flat_columns(config.heads, str, PredictOptions())]
    if config.reads_tokens:
        names.append("machine_share")
    column_types: dict[str, type] = dict.fromkeys(names, str)
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "results.csv")
        write_rows(path, [rows], column_types)
        return path.read_bytes().decode()
