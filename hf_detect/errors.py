"""The error for a user's mistake, and help in wording it."""

from collections.abc import Iterable
from itertools import islice


class InputError(ValueError):
    """A mistake in a file, setting or model name. The message says where it is and how to mend it."""


def listed(items: Iterable[object], limit: int = 12) -> str:
    """Quote the first few items for a message."""
    shown = [repr(item)[:120] for item in islice(items, limit + 1)]
    return ", ".join(shown[:limit]) + (", ..." if len(shown) > limit else "")


def first_line(error: BaseException) -> str:
    return next(iter(str(error).strip().splitlines()), type(error).__name__)


def missing_extra(feature: str, extra: str) -> InputError:
    return InputError(f'{feature} needs the {extra} extra. In a checkout of hf_detect, run: pip install ".[{extra}]"')
