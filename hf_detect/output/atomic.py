"""Atomic writes, which never leave half a file under its final name."""

import json
import os
import stat
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

SCRATCH_SUFFIX = ".hf_detect.writing"
MAX_READ_CHARACTERS = 1 << 26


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
def atomic_file(path: Path) -> Iterator[Path]:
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
    """Write a UTF-8 file atomically."""
    with atomic_file(path) as scratch:
        scratch.write_text(text, encoding="utf-8", errors="backslashreplace")


def write_json(path: Path, content: object) -> None:
    """Write an indented JSON file atomically."""
    write_text(path, json.dumps(content, indent=2, ensure_ascii=False, allow_nan=False) + "\n")


def read_text_or_empty(path: Path) -> str:
    """Return the text of a file that may be missing, or may be a user's own file of any kind."""
    with suppress(OSError), path.open(encoding="utf-8", errors="replace") as file:
        return file.read(MAX_READ_CHARACTERS)
    return ""


def read_json_object(path: Path) -> dict[str, Any]:
    """Return the JSON object in a file, or an empty dict if the file is missing or holds anything else."""
    with suppress(ValueError, RecursionError):
        content = json.loads(read_text_or_empty(path))
        if isinstance(content, dict):
            return content
    return {}
