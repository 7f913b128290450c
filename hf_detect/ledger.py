"""An output folder's list of the files that we wrote. Nothing else in it is ever replaced or deleted."""

import json
import os
import shutil
import threading
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from hashlib import file_digest
from pathlib import Path, PurePosixPath
from typing import Any

from xxhash import xxh3_128

from .errors import InputError, listed
from .files import SCRATCH_SUFFIX, keep_permissions, write_json
from .inputs import check_not_inputs
from .locks import LOCK_FILE, locked
from .model_folder import MARKS_OF_WHOLE, is_finished
from .unlisted import recognised_files

FORMAT_VERSION = 1
LEDGER_FILE, SCRATCH = ".hf_detect.json", SCRATCH_SUFFIX

_held: dict[tuple[int, int, Path], "Ledger"] = {}


def _digest(path: Path) -> str:
    with path.open("rb") as file:
        return file_digest(file, xxh3_128).hexdigest()


def _inside(name: str) -> str:
    if Path(name).is_absolute() or ".." in Path(name).parts:
        raise ValueError(name)
    return name


class Ledger:
    """Every change is noted before it is made, so the list holds after a kill. Only `owning` gives one to change.

    Attributes:
        files: The digest of each file, by its path from the folder.
        unfinished: The job that has begun to put its model in place, until its command has done all that it does.
        inputs: What the command reads.
    """

    def __init__(self, folder: Path, inputs: Iterable[object] = ()) -> None:
        self.folder, self.inputs, self.ends_job = folder, list(inputs), False
        self.files: dict[str, str] = {}
        self.unfinished: dict[str, Any] | None = None
        self._writing: list[str] = []
        if not (path := folder / LEDGER_FILE).exists():
            self._note(recognised_files(folder))
            return
        try:
            stored = json.loads(path.read_bytes())
            if not (is_newer := stored["format_version"] > FORMAT_VERSION):
                self.files = {_inside(name): digest for name, digest in stored["files"].items()}
                self.unfinished = stored["unfinished"]
                self._note(self.present(map(_inside, stored["writing"])))
        except (ValueError, KeyError, TypeError, AttributeError) as error:
            raise InputError(f"{path} is damaged. Delete it, or choose another folder.") from error
        if is_newer:
            raise InputError(f"{path} has format version {stored['format_version']}. Upgrade hf_detect.")

    @property
    def is_finished(self) -> bool:
        return self.unfinished is None and is_finished(self.folder)

    def present(self, patterns: Iterable[str]) -> list[str]:
        """The files that match, whoever wrote them."""
        found = (path for pattern in patterns for path in self._matching(pattern))
        return sorted({path.relative_to(self.folder).as_posix() for path in found})

    def _matching(self, pattern: str) -> Iterable[Path]:
        if {"*", "?", "["} & set(pattern):
            return (path for path in self.folder.glob(pattern) if path.is_symlink() or not path.is_dir())
        return filter(os.path.lexists, [self.folder / pattern])

    def under(self, *subfolders: str) -> list[str]:
        return [name for name in self.files if name.split("/")[0] in subfolders]

    def is_ours(self, name: str) -> bool:
        path = self.folder / name
        return name in self.files and path.is_file() and not path.is_symlink() and _digest(path) == self.files[name]

    def check_may_go(self, names: Iterable[str]) -> None:
        """Refuse unless each of these is absent, or is as we wrote it and no input."""
        names = sorted(set(names))
        taken = [name for name in names if os.path.lexists(self.folder / name)]
        check_not_inputs((self.folder / name for name in taken), self.inputs)
        parents = {str(parent) for name in names for parent in PurePosixPath(name).parents[:-1]}
        in_the_way = [name for name in parents if os.path.lexists(path := self.folder / name) and not path.is_dir()]
        if others := sorted(in_the_way) + [name for name in taken if not self.is_ours(name)]:
            raise InputError(
                f"{self.folder} holds {listed(others)}, which hf_detect did not write, or which changed since. "
                "No flag replaces such files. Move them away, or choose another folder."
            )

    def _note(self, names: Iterable[str]) -> None:
        self.files |= {name: _digest(path) for name in names if (path := self.folder / name).is_file()}

    def _save(self) -> None:
        content = {"files": self.files, "writing": self._writing, "unfinished": self.unfinished}
        write_json(self.folder / LEDGER_FILE, {"format_version": FORMAT_VERSION} | content)

    def _give_mode(self, paths: Iterable[Path]) -> None:
        """safetensors writes for the owner alone. The ledger was just made with the umask's mode."""
        for path in paths:
            if path.suffix == ".safetensors":
                with suppress(PermissionError):  # some file systems have no modes
                    shutil.copymode(self.folder / LEDGER_FILE, path)

    def set_unfinished(self, job: dict[str, Any] | None) -> None:
        self.unfinished, self.ends_job = job, job is not None
        self._save()

    def remove(self, names: Iterable[str]) -> None:
        """Delete those that are still as we wrote them, and the folders that this empties."""
        if not (names := sorted(set(names), key=lambda name: (Path(name).name not in MARKS_OF_WHOLE, name))):
            return
        self._save()  # files that were only recognised could not be, once some have gone
        for name in filter(self.is_ours, names):
            (self.folder / name).unlink()
        for parent in sorted({parent for name in names for parent in Path(name).parents[:-1]}, reverse=True):
            with suppress(OSError):
                (self.folder / parent).rmdir()
        self.files = {name: digest for name, digest in self.files.items() if name not in names}
        self._save()

    def remove_all(self) -> None:
        self.remove(self.files)
        (self.folder / LEDGER_FILE).unlink(missing_ok=True)
        self.ends_job = False

    def start_writing(self, patterns: Sequence[str]) -> None:
        """For files that are written in place. Until `end_writing`, whatever matches is ours."""
        self.check_may_go(self.present(patterns))
        self._writing = list(patterns)
        self._save()

    def end_writing(self, more: Iterable[str] = ()) -> None:
        written, self._writing = {*self.present(self._writing), *more}, []
        self._give_mode(self.folder / name for name in written)
        self._note(written)
        self._save()

    @contextmanager
    def scratch(self, name: str = "model") -> Iterator[Path]:
        """A folder in which files are made whole, for `place`."""
        (folder := self.folder / SCRATCH / name).mkdir(parents=True)
        try:
            yield folder
        finally:
            shutil.rmtree(folder, ignore_errors=True)
            with suppress(OSError):
                folder.parent.rmdir()

    def place(
        self, scratch: Path, into: str = "", stale: Iterable[str] = (), job: dict[str, Any] | None = None
    ) -> None:
        """Move these files in, and the `stale` ones out. What makes a folder load is first to go and last to arrive."""
        written = sorted(filter(Path.is_file, scratch.rglob("*")), key=lambda path: (path.name in MARKS_OF_WHOLE, path))
        new = {Path(into, path.relative_to(scratch)).as_posix(): path for path in written}
        self.check_may_go(going := [*stale, *new])
        replaced = {name: (self.folder / name).stat() for name in new if (self.folder / name).exists()}
        if job is not None:
            self.set_unfinished(job)
        self.remove(name for name in going if name in self.files)
        self.files |= {name: _digest(path) for name, path in new.items()}
        self._save()
        self._give_mode(written)
        for name, status in replaced.items():
            keep_permissions(status, new[name])
        for name, path in new.items():
            (self.folder / name).parent.mkdir(parents=True, exist_ok=True)
            path.replace(self.folder / name)


@contextmanager
def owning(folder: Path, inputs: Iterable[object] = ()) -> Iterator[Ledger]:
    """Hold the folder's lock. The steps of one command share it, and its job is finished when the outermost ends."""
    if folder.exists() and not folder.is_dir():
        raise InputError(f"{folder} is a file. Name a folder for the output.")
    if (ledger := _held.get(key := (os.getpid(), threading.get_ident(), folder.resolve()))) is not None:
        ledger.inputs += inputs
        yield ledger
        return
    with locked(folder, folder / LOCK_FILE):
        ledger = _held[key] = Ledger(folder, inputs)
        try:
            shutil.rmtree(folder / SCRATCH, ignore_errors=True)
            yield ledger
            if ledger.ends_job:
                ledger.set_unfinished(None)
        finally:
            del _held[key]
