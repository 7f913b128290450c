"""The error for a user's mistake, and help in wording it."""

import re
import tempfile
from collections.abc import Iterable, Iterator
from contextlib import AbstractContextManager, contextmanager
from importlib.util import find_spec
from itertools import islice

# safetensors, tokenizers, torch, numpy, lxml and SQLite each raise a type of their own, and torch drops the cause.
NO_ROOM = re.compile(
    r"No space left|not enough space|Disk quota exceeded|File too large|disk is full|\d+ requested and \d+ written"
    r"|PytorchStreamWriter failed writing|unexpected pos \d+ vs \d+|iostream error|IO_E(NOSPC|DQUOT|FBIG)"
)


class InputError(ValueError):
    """A mistake in a file, setting or model name. The message says where it is and how to mend it."""


class FullDiskError(InputError, OSError):
    """Whoever catches either of the two gets it."""


@contextmanager
def explain_full_disk(output: object) -> Iterator[None]:
    try:
        yield
    except Exception as error:
        if isinstance(error, InputError) or not NO_ROOM.search(str(error)):
            raise
        raise FullDiskError(
            f"The disk has no room for {output}: {first_line(error)}\nFree some space, and run the same command again."
        ) from error


def explain_full_temporary_disk() -> AbstractContextManager[None]:
    """The same for a block that writes temporary files, which are often on another disk than the output."""
    return explain_full_disk(f"temporary files in {tempfile.gettempdir()} (TMPDIR can name another folder)")


def quoted_list(items: Iterable[object], limit: int = 12) -> str:
    """Quote the first few items for a message."""
    shown = [repr(item)[:120] for item in islice(items, limit + 1)]
    return ", ".join(shown[:limit]) + (", ..." if len(shown) > limit else "")


def first_line(error: BaseException) -> str:
    return next(iter(str(error).strip().splitlines()), type(error).__name__)


@contextmanager
def explain_light_install() -> Iterator[None]:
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
    """Refuse a stored file that a later release wrote."""
    if version > supported:
        raise InputError(f"{source} has format version {version}, and this hf_detect reads {supported}. Upgrade it.")


def missing_extra(feature: str, extra: str) -> InputError:
    return InputError(f'{feature} needs the {extra} extra. In a checkout of hf_detect, run: pip install ".[{extra}]"')
