"""Decoding a text file into lines, in the encoding that is given or detected."""

from collections.abc import Callable, Iterator, Sequence
from functools import partial
from pathlib import Path

from ...errors import InputError
from .rows import Warner

MAX_LINE_LENGTH = 64_000_000
SAMPLE_BYTES = 4 << 20
# With every candidate that chardet has, short files are taken for rare code pages.
UNICODE = ("ascii", "utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32")
ENCODINGS = [
    *UNICODE,
    *(f"cp{page}" for page in (*range(1250, 1258), 874, 932, 949)),
    *("gb18030", "big5hkscs", "euc_jis_2004", "koi8-r"),
]


def _is_mostly_utf_8(sample: bytes) -> bool:
    """Return whether the sample is UTF-8 with a few stray bytes.

    One stray byte makes chardet rule out UTF-8, and its confidence is then no lower than for a short file.
    """
    text = sample.decode("utf-8", errors="replace")
    non_ascii_lines = [line for line in text.split("\n") if not line.isascii()]
    valid_lines = [line for line in non_ascii_lines if "\ufffd" not in line]
    # A line in a code page is hardly ever valid UTF-8 too.
    if len(valid_lines) >= len(non_ascii_lines) / 4:
        return True
    non_ascii_characters = len(text) - len(text.encode("ascii", errors="ignore"))
    return text.count("\ufffd") <= non_ascii_characters / 2


class TextFile:
    """A text file whose lines can be read more than once.

    Args:
        name: What messages call the file.
        encoding: The file's encoding, or several to detect it among. By default it is detected among `ENCODINGS`.
        warn: Receives the warnings about the file. By default each is logged once.
    """

    def __init__(
        self,
        path: Path,
        name: str,
        encoding: str | Sequence[str] | None = None,
        warn: Callable[[str], None] | None = None,
    ) -> None:
        self.path = path
        self.name = name
        self.warn = warn or Warner()
        if encoding and isinstance(encoding, str):
            self.encoding = encoding
        else:
            self.encoding = self._detect_encoding(encoding or ENCODINGS)
        try:
            "".encode(self.encoding)
        except LookupError:
            raise InputError(
                f"--encoding {encoding} is not known. Write a name such as utf-8, cp1252 or gbk."
            ) from None

    def _detect_encoding(self, candidates: Sequence[str]) -> str:
        import chardet

        with self.path.open("rb") as file:
            sample = file.read(SAMPLE_BYTES)
        ranked = chardet.detect_all(sample, ignore_threshold=True, include_encodings=candidates, max_bytes=SAMPLE_BYTES)
        # Short files often tie, and "año" is likelier than "ańo".
        best = max(ranked, key=lambda guess: (guess["confidence"], guess["encoding"] == "Windows-1252"))
        encoding = "utf-8" if best["encoding"] in (None, "ascii") else str(best["encoding"]).lower()
        if encoding.startswith("utf"):
            return encoding
        if _is_mostly_utf_8(sample):
            return "utf-8"  # so reading stops at the stray byte, where a code page would garble every other letter
        # A code page can only be guessed, and a few words are little to go on.
        self.warn(f"Reading {self.name} as {encoding}, by a guess. If that garbles its letters, give --encoding.")
        return encoding

    def lines(self, limit: int = MAX_LINE_LENGTH) -> Iterator[str]:
        """Yield the lines with their endings as written. Raise an `InputError` at one of over `limit` characters."""
        number = 0
        with self.path.open(encoding=self.encoding, newline="") as file:
            try:
                for number, line in enumerate(iter(partial(file.readline, limit + 1), ""), 1):
                    if len(line) > limit:
                        raise InputError(f"{self.name}, line {number}: longer than {limit:,} characters. Split it.")
                    yield line.removeprefix("\ufeff") if number == 1 else line
            except UnicodeError as error:
                # Bytes are decoded in blocks, so the bad ones may lie some lines ahead.
                ahead = error.object[: error.start] if isinstance(error, UnicodeDecodeError) else b""
                number += 1 + (ahead.count(b"\n") or ahead.count(b"\r"))
                raise InputError(
                    f"{self.name}, line {number}: some bytes are not {self.encoding}. "
                    "Save the file as UTF-8 with that line mended, or give --encoding if all of it is in another."
                ) from error
