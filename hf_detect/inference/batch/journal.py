"""The partial file beside `predict`'s output, from which an interrupted run resumes."""

import json
import logging
import os
import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING

from ...data.io.outputs import as_json
from ...errors import InputError
from ...output.atomic import atomic_file, keep_permissions
from ...output.inputs import check_not_inputs

if TYPE_CHECKING:
    from ...model.answers import Prediction

logger = logging.getLogger(__name__)

FORMAT_VERSION = 1
# How a journal begins. An empty file is a journal too, which was interrupted before its first line.
OPENING = re.compile(rb'\{"format_version": \d+, "input": "[0-9a-f]{64}"|\Z')


def _path_beside(output: Path) -> Path:
    return output.with_name(output.name + ".partial")


def check_journal(output: Path, inputs: Sequence[object]) -> None:
    """Raise an `InputError` if an input, or anything else that is not a journal, has the name of `output`'s journal."""
    path = _path_beside(output)
    check_not_inputs([path], inputs, within_folders=False)
    if path.is_file() and not path.is_symlink():
        with path.open("rb") as file:
            if OPENING.match(file.read(200)):
                return
    if os.path.lexists(path):
        raise InputError(f"{path} is not an unfinished prediction, but has its name. Move it, or change --output.")


class Journal:
    """A JSON Lines file with the job's fingerprint, and then one line for each finished buffer of predictions.

    Creating a `Journal` resumes the existing file if it has the same fingerprint, and otherwise starts a new one. A
    buffer is kept completely or not at all, so a resumed run forms the same batches as an uninterrupted one.

    Attributes:
        rows: The number of predictions in the file.
    """

    def __init__(self, output: Path, fingerprint: Mapping[str, object]) -> None:
        self.path = _path_beside(output)
        self.rows = 0
        header = json.dumps({"format_version": FORMAT_VERSION, **fingerprint}).encode() + b"\n"
        if self.path.exists() and self._resume(header):
            return
        with atomic_file(self.path) as scratch:
            scratch.write_bytes(header)
            if output.exists() and os.access(output, os.W_OK):  # the journal must be as private as the output
                keep_permissions(output.stat(), scratch)

    def _resume(self, header: bytes) -> bool:
        """Count the file's rows and drop an incomplete last line. Return `False` if the file is another job's."""
        with self.path.open("rb+") as file:
            if file.readline() != header:
                logger.warning("The input, the model or the options changed since %s. Starting again.", self.path)
                return False
            complete_bytes = len(header)
            with suppress(ValueError):
                for line in file:
                    if not line.endswith(b"\n"):
                        break
                    self.rows += len(json.loads(line))
                    complete_bytes += len(line)
            file.truncate(complete_bytes)
        logger.info("Resuming after %d rows, from %s.", self.rows, self.path)
        return True

    def append(self, predictions: Sequence["Prediction"]) -> None:
        """Add one buffer of predictions, and wait until it is on disk."""
        with self.path.open("ab") as file:
            file.write(f"[{', '.join(map(as_json, predictions))}]\n".encode(errors="backslashreplace"))
            file.flush()
            os.fsync(file.fileno())
        self.rows += len(predictions)

    def buffers(self) -> Iterator[list["Prediction"]]:
        """Yield the stored buffers of predictions, in order."""
        with self.path.open("rb") as file:
            file.readline()
            yield from map(json.loads, file)
