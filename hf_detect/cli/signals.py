"""Stopping on SIGTERM as on Ctrl-C, so that no temporary copy of the user's texts stays behind."""

import signal
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from types import FrameType

# A closed terminal sends SIGHUP, which Windows lacks.
STOPPING_SIGNALS = [getattr(signal, name) for name in ("SIGTERM", "SIGHUP") if hasattr(signal, name)]


@contextmanager
def stopping_cleanly(received: list[int]) -> Iterator[None]:
    """Raise `KeyboardInterrupt` for a signal that would end the process at once, and add its number to `received`."""

    def stop(number: int, _frame: FrameType | None) -> None:
        received.append(number)
        if len(received) == 1:  # `timeout` sends two, and the second must not cut the clean-up short
            raise KeyboardInterrupt

    is_main_thread = threading.current_thread() is threading.main_thread()
    # A signal that the caller handles or ignores, as under nohup, stays theirs.
    handled = [number for number in STOPPING_SIGNALS if is_main_thread and signal.getsignal(number) == signal.SIG_DFL]
    for number in handled:
        signal.signal(number, stop)
    try:
        yield
    finally:
        for number in handled:
            signal.signal(number, signal.SIG_DFL)
