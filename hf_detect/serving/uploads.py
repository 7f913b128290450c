"""A file dropped on the page, read as `predict` reads it, and its results as a spreadsheet."""

import tempfile
from collections.abc import Sequence
from pathlib import Path
from zipfile import BadZipFile, ZipFile

from ..data.io.formats import RowFile, arrow_kind
from ..data.io.outputs import flat_prediction, write_rows
from ..data.io.reader import FileSource, Text
from ..errors import InputError
from ..model.answers import Prediction
from .limits import MAX_BODY_BYTES

SUFFIXES = (".csv", ".tsv", ".json", ".jsonl", ".txt", ".xlsx")
MAX_UNPACKED_BYTES = 16 * MAX_BODY_BYTES
NAME = "The file"
USE_PREDICT = "Split it, or use `hf-detect predict`."


def _check_packing(path: Path) -> None:
    """A small packed file can unfold to any size."""
    if kind := arrow_kind(path):
        raise InputError(f"The page does not take {kind}. Use `hf-detect predict`.")
    try:
        with ZipFile(path) as archive:
            unpacked = sum(item.file_size for item in archive.infolist())
    except BadZipFile:
        return
    if unpacked > MAX_UNPACKED_BYTES:
        raise InputError(f"{NAME} unpacks to over {MAX_UNPACKED_BYTES >> 20} MiB. {USE_PREDICT}")


def read_upload(content: bytes, suffix: str, text_columns: Sequence[str], max_texts: int) -> list[Text]:
    if suffix.lower() not in SUFFIXES:
        raise InputError(f"{NAME} must end in one of {', '.join(SUFFIXES)}.")
    texts, characters = [], 0
    with tempfile.TemporaryDirectory() as folder:
        (path := Path(folder, "upload" + suffix)).write_bytes(content)
        try:
            _check_packing(path)
            for item in FileSource(NAME, RowFile(path, NAME)).texts(text_columns):
                texts.append(item)
                characters += len(item.text)
                if len(texts) > max_texts or characters > MAX_BODY_BYTES:
                    raise InputError(
                        f"{NAME} has over {max_texts:,} rows or {MAX_BODY_BYTES:,} characters. {USE_PREDICT}"
                    )
        except InputError as error:
            raise InputError(str(error).replace("--text_column", "the field “Column of the texts”")) from None
        except Exception as error:  # a damaged workbook fails in many ways, and none is the server's fault
            raise InputError(f"{NAME} is damaged. Save it again.") from error
    if not texts:
        raise InputError(f"{NAME} has no rows.")
    return texts


def results_csv(texts: Sequence[Text], predictions: Sequence[Prediction]) -> str:
    rows = [
        flat_prediction(prediction) | {"text": item.text} for item, prediction in zip(texts, predictions, strict=True)
    ]
    # An empty text has no scores, so the fullest row names the columns.
    columns: dict[str, type] = dict.fromkeys(["id", "text", "flags", *max(rows, key=len)], str)
    columns.pop("windows", None)
    with tempfile.TemporaryDirectory() as folder:
        write_rows(path := Path(folder, "results.csv"), [rows], columns)
        return path.read_bytes().decode()
