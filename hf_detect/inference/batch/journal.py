"""The partial file beside `predict`'s output, from which an interrupted run goes on."""

import json
import logging
import os
import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any

from ...data.io.outputs import as_json
from ...errors import InputError
from ...output.atomic import atomic_file, keep_permissions
from ...output.inputs import check_not_inputs

if TYPE_CHECKING:
    from ...model.answers import Prediction

logger = logging.getLogger(__name__)

FORMAT_VERSION = 1
# An empty one was cut short before its first line.
OPENING = re.compile(rb'\{"format_version": \d+, "input": "[0-9a-f]{64}"|\Z')


def _path_beside(output: Path) -> Path:
    return output.with_name(output.name + ".partial")


def check_journal(output: Path, inputs: Sequence[object]) -> None:
    path = _path_beside(output)
    check_not_inputs([path], inputs, within_folders=False)
    if path.is_file() and not path.is_symlink():
        with path.open("rb") as file:
            if OPENING.match(file.read(200)):
                return
    if os.path.lexists(path):
        raise InputError(f"{path} is not an unfinished prediction, but has its name. Move it, or change --output.")


class Journal:
    """A line that says which job this is, and then one line for each finished buffer of predictions.

    Whole buffers are kept or lost together, so a resumed run forms the very batches of an unbroken one.
    """

    def __init__(self, output: Path, job: dict[str, Any]) -> None:
        self.path = _path_beside(output)
        self.rows = 0
        header = json.dumps({"format_version": FORMAT_VERSION, **job}).encode() + b"\n"
        if not (self.path.exists() and self._recover(header)):
            with atomic_file(self.path) as scratch:
                scratch.write_bytes(header)
                if output.exists() and os.access(output, os.W_OK):  # it is as private as the answers are
                    keep_permissions(output.stat(), scratch)

    def _recover(self, header: bytes) -> bool:
        with self.path.open("rb+") as file:
            if file.readline() != header:
                logger.warning("The input, the model or the options changed since %s. Starting again.", self.path)
                return False
            whole = len(header)
            with suppress(ValueError):
                while (line := file.readline()).endswith(b"\n"):
                    self.rows += len(json.loads(line))
                    whole += len(line)
            file.truncate(whole)
        logger.info("Resuming after %d rows, from %s.", self.rows, self.path)
        return True

    def append(self, predictions: Sequence["Prediction"]) -> None:
        with self.path.open("ab") as file:
            file.write(f"[{', '.join(map(as_json, predictions))}]\n".encode(errors="backslashreplace"))
            file.flush()
            os.fsync(file.fileno())
        self.rows += len(predictions)

    def buffers(self) -> Iterator[list["Prediction"]]:
        with self.path.open("rb") as file:
            file.readline()
            yield from map(json.loads, file)
