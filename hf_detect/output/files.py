"""The one rule for a file that the user names as an output: it replaces only what we wrote and nobody has changed.

The digests of our outputs are kept with the caches, because the outputs' folders are often handed in as they are.
"""

import logging
import os
import shutil
import stat
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from hashlib import file_digest
from itertools import count
from pathlib import Path

from ..errors import InputError
from .atomic import SCRATCH_SUFFIX, keep_permissions
from .inputs import as_folder, check_not_inputs
from .locks import LOCK_FILE, locked
from .manifest import MANIFEST_FILE, Manifest
from .model_files import CHECKPOINT_FILES, ENSEMBLE_FILE, FINGERPRINT_FILE, RESULT_FILES, has_model, matches

logger = logging.getLogger(__name__)

FORMAT_VERSION = 1
OUTPUT_SUFFIXES = (".html", ".csv", ".json", ".jsonl", ".parquet", ".xlsx")


def _is_part_of_model(path: Path) -> bool:
    folder = path.parent
    if matches(f"{folder.name}/{path.name}", RESULT_FILES):
        return f"{folder.name}/{path.name}" in Manifest(folder.parent).files
    holds_model = has_model(folder) or (folder / FINGERPRINT_FILE).exists()
    return path.name == MANIFEST_FILE or (holds_model and matches(path.name, (*CHECKPOINT_FILES, ENSEMBLE_FILE)))


def _holds_no_work(path: Path) -> bool:
    """Return whether a file is empty or as we wrote it. A link, or a file that was made read-only, is someone's."""
    status = path.lstat()
    if stat.S_ISLNK(status.st_mode) or not status.st_mode & stat.S_IWUSR:
        return False
    return status.st_size == 0 or is_unchanged_output(path)


def _free_name(path: Path) -> Path:
    names = (path.with_stem(f"{path.stem}.new{number if number > 1 else ''}") for number in count(1))
    return next(name for name in names if not os.path.lexists(name))


class OutputFiles:
    """The files that one command writes into a folder. `open_output_files` gives one.

    Attributes:
        paths: Where the files will be.
    """

    def __init__(self, paths: Sequence[Path], inputs: Sequence[object], overwrite: bool) -> None:
        self.paths = list(paths)
        self._inputs = inputs
        self._overwrite = overwrite

    def check(self, path: Path) -> None:
        """Raise an `InputError` unless `path` is free or may be replaced."""
        if not os.path.lexists(path):
            return
        if path.is_dir():
            raise InputError(f"{path} is a folder. Give --output the name of a file.")
        if path.exists() and not path.is_file():
            raise InputError(f"{path} is not an ordinary file. Give --output the name of one.")
        check_not_inputs([path], self._inputs, within_folders=False)
        if _is_part_of_model(path.resolve()):
            raise InputError(f"{path} is part of a model. Choose another --output.")
        if _holds_no_work(path):
            return
        for folder in map(as_folder, self._inputs):
            if folder in path.parent.resolve().joinpath(path.name).parents:
                raise InputError(
                    f"{path} is a file of the input folder, and not even --overwrite replaces one. "
                    "Choose another --output or, if it is an earlier output, delete it."
                )
        if not self._overwrite:
            raise InputError(
                f"{path} exists, and is not known to be an unchanged output of hf_detect. "
                "Choose another --output, or add --overwrite to replace it."
            )

    @contextmanager
    def writing(self) -> Iterator[Path]:
        """Yield a scratch folder. If the block succeeds, the files written there take their places."""
        first = self.paths[0]
        scratch = first.with_name(f".{first.name}{SCRATCH_SUFFIX}")
        shutil.rmtree(scratch, ignore_errors=True)  # a killed run's
        scratch.mkdir(mode=0o700)
        try:
            yield scratch
            written = sorted(filter(Path.is_file, scratch.rglob("*")))
            self._publish({file: first.with_name(file.name) for file in written})
        finally:
            shutil.rmtree(scratch, ignore_errors=True)

    def _publish(self, targets: dict[Path, Path]) -> None:
        for file, target in targets.items():
            try:
                record_output(file)
            except OSError as error:
                logger.warning("%s cannot be noted as ours (%s), so replacing it will take --overwrite.", target, error)
            with suppress(FileNotFoundError):
                keep_permissions(target.stat(), file)
        try:
            for target in targets.values():
                self.check(target)  # someone may have saved it while the command ran
        except InputError as error:
            kept = [str(file.replace(_free_name(target))) for file, target in targets.items()]
            raise InputError(f"{error} This run's result is in {' and '.join(kept)}.") from None
        for file, target in targets.items():
            file.replace(target)


@contextmanager
def open_output_files(paths: Sequence[Path], inputs: Sequence[object], overwrite: bool) -> Iterator[OutputFiles]:
    """Check that these files of one folder may be written, and hold a lock while the caller writes them.

    An `InputError` is raised at once, before any long work, if one of them may not be replaced. Only the first path is
    locked. That stands for all of them, because a command always lists its files in the same order.
    """
    first = paths[0]
    if blocking := next((parent for parent in first.parents if parent.is_file()), None):
        raise InputError(f"{blocking} is a file, and --output needs it to be a folder. Choose another --output.")
    output = OutputFiles(paths, inputs, overwrite)
    for path in paths:
        output.check(path)
    with locked(first, first.with_name(f".{first.name}{LOCK_FILE}")):
        yield output


def _entry(path: Path) -> Path:
    """Return the empty file whose presence says that we wrote this content. Processes need no lock to add one."""
    from huggingface_hub.constants import HF_HOME

    with path.open("rb") as file:
        digest = file_digest(file, "sha256").hexdigest()
    return Path(HF_HOME, "hf_detect", f"outputs-v{FORMAT_VERSION}", digest)


def record_output(path: Path) -> None:
    """Record the digest of a file that we wrote."""
    entry = _entry(path)
    entry.parent.mkdir(parents=True, exist_ok=True)
    if not entry.exists():
        entry.touch()


def is_unchanged_output(path: Path) -> bool:
    """Return whether a file is, byte for byte, one that we wrote."""
    try:
        return _entry(path).exists()
    except OSError:
        return False


def is_our_file(path: Path) -> bool:
    """Return whether a file among documents is an unchanged output of ours, or an unfinished prediction."""
    if Path(path.name.removesuffix(".partial")).suffix.lower() not in OUTPUT_SUFFIXES:
        return False
    return path.suffix == ".partial" or (path.is_file() and is_unchanged_output(path))
