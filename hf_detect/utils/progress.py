"""Progress on standard error."""

import re
import sys

from tqdm.auto import tqdm

# A log file keeps every redraw of a bar.
SECONDS_BETWEEN_LOGGED_BARS = 60
# Control characters other than the newline, and those that change the direction of text.
TERMINAL_CONTROLS = re.compile(r"[\x00-\x09\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]")


def progress_bar(title: str, total: int, unit: str, **options: object) -> tqdm:
    """Return a bar that appears only if the work takes a while, and disappears after it. `options` go to `tqdm`."""
    pause = 0.2 if sys.stderr and sys.stderr.isatty() else SECONDS_BETWEEN_LOGGED_BARS
    options = {"delay": max(2, pause), "leave": False, "dynamic_ncols": True} | options
    return tqdm(desc=title, total=total, unit=unit, mininterval=pause, maxinterval=max(10, pause), **options)


def printable(text: str) -> str:
    """Return a user's text with the characters escaped that a terminal would interpret."""
    return TERMINAL_CONTROLS.sub(lambda match: ascii(match[0])[1:-1], text)


def log(message: str) -> None:
    """Print a line to standard error, above any progress bar."""
    tqdm.write(printable(message), file=sys.stderr)
