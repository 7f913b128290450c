"""Writing that never leaves half a file under its final name."""

import json
import os
import stat
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

SCRATCH_SUFFIX = ".hf_detect.writing"


def keep_permissions(replaced: os.stat_result, path: Path) -> None:
    """Give a new file the group and the mode of the one that it replaces, so that no one new can read it."""
    mode = stat.S_IMODE(replaced.st_mode)
    if path.stat().st_gid != replaced.st_gid:
        try:
            os.chown(path, -1, replaced.st_gid)
        except OSError:
            mode &= ~stat.S_IRWXG
    with suppress(PermissionError):  # some file systems have no modes
        path.chmod(mode)


@contextmanager
def whole_file(path: Path) -> Iterator[Path]:
    """Yield a scratch path that becomes `path` if the block succeeds."""
    path.parent.mkdir(parents=True, exist_ok=True)
    scratch = path.with_name(f".{path.name}.writing")
    scratch.unlink(missing_ok=True)  # a killed run's may have another mode, or another name too
    try:
        yield scratch
        with scratch.open("rb+") as written:
            os.fsync(written.fileno())
        with suppress(FileNotFoundError):
            keep_permissions(path.stat(), scratch)
        scratch.replace(path)
    finally:
        scratch.unlink(missing_ok=True)


def write_text(path: Path, text: str) -> None:
    with whole_file(path) as scratch:
        scratch.write_text(text, encoding="utf-8", errors="backslashreplace")


def write_json(path: Path, content: Any) -> None:
    write_text(path, json.dumps(content, indent=2, ensure_ascii=False, allow_nan=False) + "\n")
