"""A folder's list of the files that we wrote. Nothing else in the folder is ever replaced or deleted."""

import json
import os
import shutil
from collections.abc import Iterable, Sequence
from contextlib import suppress
from hashlib import file_digest
from pathlib import Path, PurePosixPath
from typing import Any

from xxhash import xxh3_128

from ..errors import InputError, check_format_version, quoted_list
from .atomic import keep_permissions, write_json
from .inputs import check_not_inputs
from .model_files import COMPLETION_MARKERS, has_model
from .recovery import recognised_files

FORMAT_VERSION = 1
MANIFEST_FILE = ".hf_detect.json"


def _digest(path: Path) -> str:
    with path.open("rb") as file:
        return file_digest(file, xxh3_128).hexdigest()


def _checked_relative(name: str) -> str:
    """Return a stored name, unless it leads out of the folder."""
    if Path(name).is_absolute() or ".." in Path(name).parts:
        raise ValueError(name)
    return name


class Manifest:
    """The content of `.hf_detect.json`. Each change is recorded before it is made, so the list holds after a kill.

    Only `OutputDir` changes one, and it holds the folder's lock meanwhile. Files are named by their paths relative to
    the folder.

    Attributes:
        inputs: What the command reads, which is never replaced.
        files: The digest of each file that we wrote.
        unfinished: The fingerprint of the command that has begun to put its model in place, until that command ends.
        is_finishing: This process set `unfinished`, and clears it if its command succeeds.
    """

    def __init__(self, folder: Path, inputs: Iterable[object] = ()) -> None:
        self.folder = folder
        self.inputs = list(inputs)
        self.files: dict[str, str] = {}
        self.unfinished: dict[str, Any] | None = None
        self.is_finishing = False
        self._writing: list[str] = []
        if (folder / MANIFEST_FILE).exists():
            self._load(folder / MANIFEST_FILE)
        else:
            self._add(recognised_files(folder))

    def _load(self, path: Path) -> None:
        try:
            stored = json.loads(path.read_bytes())
            check_format_version(path, stored["format_version"], FORMAT_VERSION)
            self.files = {_checked_relative(name): digest for name, digest in stored["files"].items()}
            self.unfinished = stored["unfinished"]
            self._add(self.glob(map(_checked_relative, stored["writing"])))
        except InputError:
            raise
        except (ValueError, KeyError, TypeError, AttributeError) as error:
            raise InputError(f"{path} is damaged. Delete it, or choose another folder.") from error

    def _save(self) -> None:
        content = {"files": self.files, "writing": self._writing, "unfinished": self.unfinished}
        write_json(self.folder / MANIFEST_FILE, {"format_version": FORMAT_VERSION} | content)

    def _add(self, names: Iterable[str]) -> None:
        for name in names:
            if (self.folder / name).is_file():
                self.files[name] = _digest(self.folder / name)

    @property
    def is_finished(self) -> bool:
        """Whether the folder holds a model, and the command that wrote it has ended."""
        return self.unfinished is None and has_model(self.folder)

    def glob(self, patterns: Iterable[str]) -> list[str]:
        """Return the files on disk that match these patterns, whoever wrote them."""
        paths: set[Path] = set()
        for pattern in patterns:
            if {"*", "?", "["} & set(pattern):
                paths.update(path for path in self.folder.glob(pattern) if path.is_symlink() or not path.is_dir())
            elif os.path.lexists(self.folder / pattern):
                paths.add(self.folder / pattern)
        return sorted(path.relative_to(self.folder).as_posix() for path in paths)

    def files_in(self, subfolder: str) -> list[str]:
        """Return our files in a subfolder."""
        return [name for name in self.files if name.split("/")[0] == subfolder]

    def _is_unchanged(self, name: str) -> bool:
        path = self.folder / name
        return name in self.files and path.is_file() and not path.is_symlink() and _digest(path) == self.files[name]

    def check_replaceable(self, names: Iterable[str]) -> None:
        """Raise an `InputError` unless each of these files is absent, or is as we wrote it and is no input."""
        names = sorted(set(names))
        existing = [name for name in names if os.path.lexists(self.folder / name)]
        check_not_inputs((self.folder / name for name in existing), self.inputs)
        parents = {str(parent) for name in names for parent in PurePosixPath(name).parents[:-1]}
        not_folders = [
            name for name in parents if os.path.lexists(self.folder / name) and not (self.folder / name).is_dir()
        ]
        users_files = sorted(not_folders) + [name for name in existing if not self._is_unchanged(name)]
        if users_files:
            raise InputError(
                f"{self.folder} holds {quoted_list(users_files)}, which hf_detect did not write, or which changed "
                "since. "
                "No flag replaces such files. Move them away, or choose another folder."
            )

    def set_unfinished(self, fingerprint: dict[str, Any] | None) -> None:
        """Record the command that is putting its model in place, or with `None`, that it has ended."""
        self.unfinished = fingerprint
        self.is_finishing = fingerprint is not None
        self._save()

    def remove(self, names: Iterable[str]) -> None:
        """Delete those of these files that are still as we wrote them, and the folders that this empties."""
        names = sorted(set(names), key=lambda name: (Path(name).name not in COMPLETION_MARKERS, name))
        if not names:
            return
        self._save()  # without a manifest, the rest could not be recognised once some files have gone
        for name in filter(self._is_unchanged, names):
            (self.folder / name).unlink()
        for parent in sorted({parent for name in names for parent in Path(name).parents[:-1]}, reverse=True):
            with suppress(OSError):
                (self.folder / parent).rmdir()
        self.files = {name: digest for name, digest in self.files.items() if name not in names}
        self._save()

    def remove_all(self) -> None:
        """Delete all our unchanged files, and the manifest itself."""
        self.remove(self.files)
        (self.folder / MANIFEST_FILE).unlink(missing_ok=True)
        self.is_finishing = False

    def start_writing(self, patterns: Sequence[str]) -> None:
        """Announce files that are written in place. Until `end_writing`, whatever matches the patterns is ours."""
        self.check_replaceable(self.glob(patterns))
        self._writing = list(patterns)
        self._save()

    def end_writing(self, other_names: Iterable[str] = ()) -> None:
        """Record the files that `start_writing` announced, and any others that were written with them."""
        written = {*self.glob(self._writing), *other_names}
        self._writing = []
        self._apply_umask(self.folder / name for name in written)
        self._add(written)
        self._save()

    def move_in(
        self, scratch: Path, into: str = "", stale: Iterable[str] = (), unfinished: dict[str, Any] | None = None
    ) -> None:
        """Move the files of a scratch folder in, and delete the `stale` ones.

        The files that make a folder load are the first to go and the last to arrive, so it never loads half a model.
        """
        paths = filter(Path.is_file, scratch.rglob("*"))
        written = sorted(paths, key=lambda path: (path.name in COMPLETION_MARKERS, path))
        new = {Path(into, path.relative_to(scratch)).as_posix(): path for path in written}
        outgoing = [*stale, *new]
        self.check_replaceable(outgoing)
        replaced = {name: (self.folder / name).stat() for name in new if (self.folder / name).exists()}
        if unfinished is not None:
            self.set_unfinished(unfinished)
        self.remove(name for name in outgoing if name in self.files)
        self.files |= {name: _digest(path) for name, path in new.items()}
        self._save()
        self._apply_umask(written)
        for name, status in replaced.items():
            keep_permissions(status, new[name])
        for name, path in new.items():
            (self.folder / name).parent.mkdir(parents=True, exist_ok=True)
            path.replace(self.folder / name)

    def _apply_umask(self, paths: Iterable[Path]) -> None:
        """Give weights the mode that the umask gave the manifest. safetensors writes them for the owner alone."""
        for path in paths:
            if path.suffix == ".safetensors":
                with suppress(PermissionError):  # some file systems have no modes
                    shutil.copymode(self.folder / MANIFEST_FILE, path)
