"""Telling whether a file is one that a command reads, under whatever name."""

import os
import sys
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

from ..errors import InputError
from .model_files import ENSEMBLE_FILE


def _statuses(location: object) -> list[os.stat_result]:
    """Return the status of each file that an input names. Rows in memory and names on the Hub have none."""
    with suppress(OSError, ValueError, AttributeError, RuntimeError):
        if isinstance(location, list | tuple) and location and isinstance(location[0], os.PathLike):
            return [status for path in location for status in _statuses(path)]
        if isinstance(location, str | os.PathLike):
            if os.fspath(location) == "-":
                return [os.fstat(sys.stdin.fileno())]
            path = Path(location).expanduser()
            if location and path.is_dir():
                folds = path.glob("fold-*/*") if (path / ENSEMBLE_FILE).exists() else []
                return [file.stat() for file in (*path.iterdir(), *folds) if file.is_file()]
            return [path.stat()]
    return []


def as_folder(location: object) -> Path | None:
    """Return the folder that an input names, if it names one."""
    with suppress(OSError, RuntimeError):
        if isinstance(location, str | os.PathLike) and os.fspath(location) and Path(location).expanduser().is_dir():
            return Path(location).expanduser().resolve()
    return None


def check_not_inputs(paths: Iterable[Path], inputs: Iterable[object], within_folders: bool = True) -> None:
    """Raise an `InputError` if one of `paths` is an input or, with `within_folders`, a file in an input folder."""
    inputs = [location for location in inputs if within_folders or not as_folder(location)]
    read = {(status.st_dev, status.st_ino): location for location in inputs for status in _statuses(location)}
    for path in filter(Path.exists, paths):
        status = path.stat()
        location = read.get((status.st_dev, status.st_ino))
        if location is not None:
            source = "standard input" if str(location) == "-" else location
            raise InputError(f"{path} is the input file, or part of it ({source}). Choose another name for the output.")
