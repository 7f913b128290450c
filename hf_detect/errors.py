"""`InputError`, which is raised for a user's mistake, and helpers that word its messages."""

import re
import tempfile
from collections.abc import Iterable, Iterator
from contextlib import AbstractContextManager, contextmanager
from importlib.util import find_spec
from itertools import islice

# A full disk is recognised by its message: safetensors, tokenizers, torch, numpy, lxml and SQLite each raise a
# different type, and torch drops the cause.
FULL_DISK_MESSAGES = re.compile(
    r"No space left|not enough space|Disk quota exceeded|File too large|disk is full|\d+ requested and \d+ written"
    r"|PytorchStreamWriter failed writing|unexpected pos \d+ vs \d+|iostream error|IO_E(NOSPC|DQUOT|FBIG)"
)


class InputError(ValueError):
    """Raised for a problem that you can fix, such as a malformed file, an invalid setting or a wrong model name.

    The message says what is wrong, where, and how to fix it. Running out of memory or disk space is reported this way
    too. It is a subclass of `ValueError`. The command line prints its message and exits with status 2.
    """


class FullDiskError(InputError, OSError):
    """Raised when the disk is full. It can be caught as an `InputError` or as an `OSError`."""


@contextmanager
def explain_full_disk(output: object) -> Iterator[None]:
    """Turn any library's error for a full disk into a `FullDiskError` that names `output`."""
    try:
        yield
    except Exception as error:
        if isinstance(error, InputError) or not FULL_DISK_MESSAGES.search(str(error)):
            raise
        raise FullDiskError(
            f"The disk has no room for {output}: {first_line(error)}\nFree some space, and run the same command again."
        ) from error


def explain_full_temporary_disk() -> AbstractContextManager[None]:
    """Return `explain_full_disk` for temporary files, which are often on another disk than the output."""
    return explain_full_disk(f"temporary files in {tempfile.gettempdir()} (TMPDIR can name another folder)")


def quoted_list(items: Iterable[object], limit: int = 12) -> str:
    """Return the first `limit` items as a quoted, comma-separated list for a message."""
    shown = [repr(item)[:120] for item in islice(items, limit + 1)]
    return ", ".join(shown[:limit]) + (", ..." if len(shown) > limit else "")


def first_line(error: BaseException) -> str:
    """Return the first line of an error's message, or the name of its type if it has no message."""
    lines = str(error).strip().splitlines()
    return lines[0] if lines else type(error).__name__


@contextmanager
def explain_light_install() -> Iterator[None]:
    """Turn a missing package into an `InputError` with the install command, if this is the install without torch."""
    try:
        yield
    except ModuleNotFoundError as error:
        if find_spec("torch") is not None or (error.name or "").startswith("hf_detect"):
            raise
        raise InputError(
            f"This needs {error.name}. The light install only predicts and serves with exported models. "
            "For all else, run in a checkout of hf_detect: pip install ."
        ) from error


def check_format_version(source: object, version: int, supported: int) -> None:
    """Raise an `InputError` if a stored file has a later format version than this release supports."""
    if version > supported:
        raise InputError(f"{source} has format version {version}, and this hf_detect reads {supported}. Upgrade it.")


def missing_extra(feature: str, extra: str) -> InputError:
    """Return the error that says which optional dependencies a feature needs, and how to install them."""
    return InputError(f'{feature} needs the {extra} extra. In a checkout of hf_detect, run: pip install ".[{extra}]"')
