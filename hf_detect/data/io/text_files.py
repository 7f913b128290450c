"""Bytes to lines of text."""

import logging
from collections.abc import Iterator
from functools import partial
from pathlib import Path

import chardet

from ...errors import InputError

logger = logging.getLogger(__name__)

MAX_LINE_LENGTH = 64_000_000
SAMPLE_BYTES = 4 << 20
# With more candidates, short Western files are taken for Greek or Central European ones.
ENCODINGS = ["ascii", "utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32", "cp1252", "cp1251"]


class TextFile:
    """A text file, and the name by which messages call it."""

    def __init__(self, path: Path, name: str) -> None:
        self.path, self.name = path, name
        with path.open("rb") as file:
            sample = file.read(SAMPLE_BYTES)
        detected = chardet.detect(sample, include_encodings=ENCODINGS, max_bytes=SAMPLE_BYTES)["encoding"]
        self.encoding = "utf-8" if detected in (None, "ascii") else str(detected).lower()
        # A code page can only be guessed, and a few words are little to go on.
        if not self.encoding.startswith("utf"):
            logger.warning("Reading %s as %s. If that garbles its letters, save it as UTF-8.", name, self.encoding)

    def lines(self, limit: int = MAX_LINE_LENGTH) -> Iterator[str]:
        """The lines, with their endings as written."""
        number = 0
        with self.path.open(encoding=self.encoding, newline="") as file:
            try:
                for number, line in enumerate(iter(partial(file.readline, limit + 1), ""), 1):
                    if len(line) > limit:
                        raise InputError(f"{self.name}, line {number}: longer than {limit:,} characters. Split it.")
                    yield line.removeprefix("\ufeff") if number == 1 else line
            except UnicodeError as error:
                raise InputError(
                    f"{self.name}: some bytes after line {number} are not {self.encoding}. Save the file as UTF-8."
                ) from error
