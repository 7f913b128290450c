"""One owner for an output at a time."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from itertools import takewhile
from pathlib import Path

from ..errors import InputError, explain_full_disk

LOCK_FILE = ".hf_detect.lock"


@contextmanager
def locked(output: Path, lock_file: Path) -> Iterator[None]:
    """Hold the lock of an output, or raise an `InputError` if another process does.

    The system frees the lock when its process dies, and filelock closes it in forked data loaders.
    """
    from filelock import FileLock, Timeout  # slow to import, for `--help`

    new_folders = list(takewhile(lambda folder: not folder.exists(), lock_file.parents))
    lock = FileLock(lock_file, blocking=False)
    with explain_full_disk(output):
        try:
            lock_file.parent.mkdir(parents=True, exist_ok=True)
            lock.acquire()
        except Timeout:
            raise InputError(f"Another run is writing {output}. Wait for it to end, or choose another name.") from None
        try:
            yield
        finally:
            with suppress(OSError):
                lock_file.unlink()  # while it is held, or it might be the next owner's
                for folder in new_folders:
                    folder.rmdir()
            lock.release()
