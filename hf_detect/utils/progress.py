"""Progress on standard error."""

import re
import sys
from typing import Any

from tqdm.auto import tqdm

# A log file keeps every redraw of a bar.
SECONDS_BETWEEN_LOGGED_BARS = 60


def progress_bar(title: str, total: int, unit: str, **options: Any) -> tqdm:
    """A bar that shows only for work that takes a while, and that goes when it is done."""
    pause = 0.2 if sys.stderr and sys.stderr.isatty() else SECONDS_BETWEEN_LOGGED_BARS
    options = {"delay": max(2, pause), "leave": False, "dynamic_ncols": True} | options
    return tqdm(desc=title, total=total, unit=unit, mininterval=pause, maxinterval=max(10, pause), **options)


def printable(text: str) -> str:
    """Users' text, with nothing left in it that a terminal would obey."""
    return re.sub(r"[\x00-\x09\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]", lambda found: ascii(found[0])[1:-1], text)


def log(message: str) -> None:
    """Print a line above any bar."""
    tqdm.write(printable(message), file=sys.stderr)
