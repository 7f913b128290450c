"""The partial file beside `predict`'s output, from which an interrupted run goes on."""

import json
import logging
import os
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

from ..model.answers import Prediction

logger = logging.getLogger(__name__)

FORMAT_VERSION = 1


class Journal:
    """A line that says which job this is, and then one line for each finished buffer of predictions.

    Whole buffers are kept or lost together, so a resumed run forms the very batches of an unbroken one.
    """

    def __init__(self, output: Path, job: dict[str, Any]) -> None:
        self.path = output.with_name(output.name + ".partial")
        self.rows = 0
        header = json.dumps({"format_version": FORMAT_VERSION, **job}).encode() + b"\n"
        self.path.parent.mkdir(parents=True, exist_ok=True)
        if not (self.path.exists() and self._recover(header)):
            self.path.write_bytes(header)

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

    def append(self, predictions: list[Prediction]) -> None:
        with self.path.open("ab") as file:
            file.write(json.dumps(predictions).encode() + b"\n")
            file.flush()
            os.fsync(file.fileno())

    def buffers(self) -> Iterator[list[Prediction]]:
        with self.path.open("rb") as file:
            file.readline()
            yield from map(json.loads, file)
