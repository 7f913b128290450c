"""`OutputDir`: the one owner of an output folder."""

import logging
import os
import shutil
import threading
from collections.abc import Collection, Iterable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, suppress
from dataclasses import asdict
from pathlib import Path

from ..errors import InputError
from . import refusals
from .atomic import SCRATCH_SUFFIX
from .checkpoints import Resume, asks_to_resume, last_checkpoint, list_checkpoints, requested_checkpoint
from .fingerprint import Fingerprint
from .locks import LOCK_FILE, locked
from .manifest import MANIFEST_FILE, Manifest
from .model_card import adopt_card
from .model_files import CHECKPOINT_FILES, FINGERPRINT_FILE, FINISHED_FILES, RESULT_FILES, UNEVALUATED, has_model

logger = logging.getLogger(__name__)

# Stands for the fingerprint of a model that is made from another.
DERIVED_MODEL = {"command": "calibrate or export"}

# The manifests of the open folders, by process, thread and path.
_open_manifests: dict[tuple[int, int, Path], Manifest] = {}


def check_is_folder(path: Path) -> None:
    """Raise an `InputError` if the path of an output folder is that of a file."""
    if path.exists() and not path.is_dir():
        raise InputError(f"{path} is a file. Name a folder for the output.")


def interrupted_run(path: Path, resume: Resume, overwrite: bool) -> Fingerprint | None:
    """Return the fingerprint of the run that training into this folder would take over, if there is one."""
    if overwrite and not asks_to_resume(resume):
        return None
    if (path / FINGERPRINT_FILE).is_file():  # a run with folds
        is_taken_over = asks_to_resume(resume) or refusals.has_trained_folds(Manifest(path))
        return Fingerprint.read(path) if is_taken_over else None
    checkpoint = requested_checkpoint(path, resume) or last_checkpoint(path)
    if checkpoint is not None:
        return Fingerprint.read(checkpoint)
    unfinished = Manifest(path).unfinished if (path / MANIFEST_FILE).exists() else None
    return Fingerprint.from_dict(unfinished) if unfinished and unfinished != DERIVED_MODEL else None


class OutputDir:
    """A locked folder, in which only our own unchanged files are replaced, and a model appears only when complete.

    Get one with `with OutputDir.open(path, inputs, overwrite) as out:`. docs/outputs.md lists what it promises.

    Attributes:
        path: The folder.
        overwrite: A finished model, or another run that was interrupted, may be replaced.
    """

    def __init__(self, manifest: Manifest, overwrite: bool) -> None:
        self.path = manifest.folder
        self.overwrite = overwrite
        self._manifest = manifest
        self._added_to_checkpoint: set[str] = set()

    @classmethod
    @contextmanager
    def open(cls, path: Path, inputs: Iterable[object] = (), overwrite: bool = False) -> Iterator["OutputDir"]:
        """Lock a folder, and yield it. None of the `inputs` will be replaced.

        The steps of one command may each open the folder. Its run is finished when the outermost block succeeds.
        """
        check_is_folder(path)
        key = (os.getpid(), threading.get_ident(), path.resolve())
        if key in _open_manifests:
            _open_manifests[key].inputs += inputs
            yield cls(_open_manifests[key], overwrite)
            return
        with locked(path, path / LOCK_FILE):
            manifest = Manifest(path, inputs)
            _open_manifests[key] = manifest
            try:
                shutil.rmtree(path / SCRATCH_SUFFIX, ignore_errors=True)  # a killed run's
                yield cls(manifest, overwrite)
                if manifest.is_finishing:
                    manifest.set_unfinished(None)
            finally:
                del _open_manifests[key]

    def child(self, name: str | Path) -> AbstractContextManager["OutputDir"]:
        """Open a subfolder that is an output in its own right: a fold, a step of `build`, or a run of a study."""
        return OutputDir.open(self.path / name, self._manifest.inputs)

    @property
    def is_finished(self) -> bool:
        """Whether the folder holds a model, and the command that wrote it has ended."""
        return self._manifest.is_finished

    @property
    def can_resume(self) -> bool:
        """Whether the folder holds a checkpoint, or a run with folds."""
        return last_checkpoint(self.path) is not None or (self.path / FINGERPRINT_FILE).exists()

    def snapshot(self) -> dict[str, str]:
        """Return the digests of the model and the checkpoints, by which a trainer knows a folder that it left."""
        return {name: digest for name, digest in self._manifest.files.items() if not name.startswith("results/")}

    # Refusals that come before any long work

    def check_can_train(self, resume: Resume, folds: int = 1) -> None:
        """Raise an `InputError` if a training run would have to replace what it may not."""
        if folds > 1:
            refusals.check_room_for_folds(self._manifest, folds, resume, self.overwrite)
            return
        refusals.check_room_for_model(self._manifest, self.overwrite)
        checkpoint = requested_checkpoint(self.path, resume)
        if checkpoint is None and not self.overwrite:
            checkpoint = last_checkpoint(self.path)
        refusals.check_checkpoint_files(self._manifest, is_resuming=checkpoint is not None)

    def check_can_save(self, fingerprint: Fingerprint) -> None:
        """Raise an `InputError` if saving a model that was trained elsewhere would replace what it may not."""
        refusals.check_room_for_model(self._manifest, self.overwrite)
        if self.overwrite:
            refusals.check_checkpoint_files(self._manifest, is_resuming=False)
        else:
            self._check_same_unfinished_run(fingerprint)

    def check_unchanged(self) -> None:
        """Raise an `InputError` if the user has changed the model or a checkpoint, or has files under their names."""
        refusals.check_model_files(self._manifest)
        refusals.check_checkpoint_files(self._manifest, is_resuming=True)

    def check_can_write(self, patterns: Sequence[str]) -> None:
        """Raise an `InputError` if an input, or a file that is not ours, matches one of these glob patterns."""
        self._manifest.check_replaceable([*patterns, *self._manifest.glob(patterns)])

    def _check_same_unfinished_run(self, fingerprint: Fingerprint) -> None:
        if self._manifest.unfinished is not None:
            fingerprint.check_automatic_resume(self.path, Fingerprint.from_dict(self._manifest.unfinished))

    # Starting and resuming

    def start_run(self, fingerprint: Fingerprint, resume: Resume) -> Path | None:
        """Return the checkpoint to resume from. Without one, what an earlier run left unfinished is deleted."""
        self.check_can_train(resume)
        checkpoint = requested_checkpoint(self.path, resume)
        last = None if self.overwrite else last_checkpoint(self.path)
        if checkpoint is not None:
            fingerprint.check_requested_resume(checkpoint)
            if last is not None:  # the requested one may be from elsewhere, and this run would push these out
                fingerprint.check_requested_resume(last)
        elif not self.overwrite:
            self._check_same_unfinished_run(fingerprint)
            if last is not None:
                fingerprint.check_automatic_resume(self.path, Fingerprint.read(last))
                if not fingerprint.settings["save_only_model"]:  # such a checkpoint lacks the optimiser's state
                    checkpoint = last
                    logger.info("Resuming the interrupted run from %s.", checkpoint)
        if checkpoint is None:
            self.remove_checkpoints()
        if not has_model(self.path):
            self._remove_folds()
        return checkpoint

    def start_folds(self, fingerprint: Fingerprint, resume: Resume) -> None:
        """Begin a run with folds. Folds that are here already stay only if they belong to this very run."""
        manifest = self._manifest
        if asks_to_resume(resume):
            fingerprint.check_requested_resume(self.path)
        elif refusals.has_trained_folds(manifest) and not self.overwrite:
            fingerprint.check_automatic_resume(self.path, Fingerprint.read(self.path))
            logger.info("Resuming the interrupted run in %s.", self.path)
        else:
            manifest.remove(manifest.files.keys() - {FINGERPRINT_FILE})
            self._remove_folds()
            with self.scratch() as scratch:
                fingerprint.write(scratch)
                manifest.move_in(scratch)

    def _remove_folds(self) -> None:
        for folder in refusals.existing_folds(self._manifest):
            with OutputDir.open(folder) as fold:
                fold._manifest.remove_all()
            with suppress(OSError):
                folder.rmdir()
        # The fingerprint says which folders are folds, so it goes last.
        self._manifest.remove({FINGERPRINT_FILE} & self._manifest.files.keys())

    # Checkpoints

    def begin_checkpoint(self, name: str) -> None:
        """Make room for a checkpoint that Trainer is about to write."""
        self._manifest.remove(self._manifest.files_in(name))
        self._added_to_checkpoint = set(self._manifest.glob([f"{name}/**/*"]))
        self._manifest.start_writing([f"{name}/{pattern}" for pattern in CHECKPOINT_FILES])

    def end_checkpoint(self, name: str) -> None:
        """Record as ours all that has appeared in a checkpoint since `begin_checkpoint`."""
        self._manifest.end_writing(set(self._manifest.glob([f"{name}/**/*"])) - self._added_to_checkpoint)

    def complete_checkpoints(self) -> list[str]:
        """Return the names of our complete checkpoints, the earliest first."""
        names = (path.name for path in list_checkpoints(self.path))
        return [name for name in names if f"{name}/{FINGERPRINT_FILE}" in self._manifest.files]

    def remove_checkpoints(self, keep: Collection[str] = ()) -> None:
        """Delete our checkpoints, but for those that `keep` names."""
        names = refusals.checkpoint_files(self._manifest)
        self._manifest.remove(name for name in names if name.split("/")[0] not in keep)

    def remove_checkpoints_of_folds(self) -> None:
        """Delete our checkpoints in every fold."""
        for folder in refusals.existing_folds(self._manifest):
            with OutputDir.open(folder) as fold:
                fold.remove_checkpoints()

    # Publishing

    @contextmanager
    def scratch(self, name: str = "model") -> Iterator[Path]:
        """Yield an empty folder on the same disk, in which files are completed before they are published."""
        folder = self.path / SCRATCH_SUFFIX / name
        folder.mkdir(parents=True)
        try:
            yield folder
        finally:
            shutil.rmtree(folder, ignore_errors=True)
            with suppress(OSError):
                folder.parent.rmdir()

    def begin_saving(self, fingerprint: Fingerprint) -> None:
        """Record which run is saving here, so that only the same run can take over after a kill."""
        if not self.is_finished:  # a finished model stays so until the new one is complete
            self._manifest.set_unfinished(asdict(fingerprint))

    def mark_finished(self) -> None:
        """Record that the command which wrote the model has done all of its work."""
        if self._manifest.unfinished is not None:
            self._manifest.set_unfinished(None)

    def publish_model(self, scratch: Path, fingerprint: Fingerprint, keep_answers: bool = False) -> None:
        """Put a trained model in the place of all that we wrote here, but for checkpoints.

        Args:
            keep_answers: Also keep the answers to `--test_file`.
        """
        manifest = self._manifest
        try:
            refusals.check_model_files(manifest)
        except InputError as error:  # a file has come in the way during training
            raise InputError(f"{error} The trained model is safe in {self.set_aside(scratch, UNEVALUATED)}.") from None
        kept = {*refusals.checkpoint_files(manifest), FINGERPRINT_FILE}
        if keep_answers:
            kept |= set(manifest.files_in("results")) - set(RESULT_FILES)
        stale = manifest.files.keys() - kept
        if refusals.existing_folds(manifest):  # their ensemble must stop loading before they go
            manifest.remove(stale)
        self._remove_folds()
        manifest.move_in(scratch, stale=stale, unfinished=asdict(fingerprint))

    def publish_ensemble(self, scratch: Path, fingerprint: Fingerprint) -> None:
        """Put in place the files that make this folder stand for the average of its folds."""
        stale = self._manifest.files.keys() - {FINGERPRINT_FILE}
        self._manifest.move_in(scratch, stale=stale, unfinished=asdict(fingerprint))

    def set_aside(self, scratch: Path, name: str) -> Path:
        """Keep weights that cannot be published yet in the subfolder `name`, and return that."""
        self._manifest.move_in(scratch, name, stale=self._manifest.files_in(name))
        return self.path / name

    def discard(self, name: str) -> None:
        """Delete what `set_aside` kept under this name."""
        self._manifest.remove(self._manifest.files_in(name))

    @contextmanager
    def derived_model(self) -> Iterator[Path]:
        """Yield a scratch folder for a calibrated or exported model, and publish it if the block succeeds."""
        manifest = self._manifest
        if manifest.unfinished != DERIVED_MODEL and manifest.glob(manifest.files):
            raise InputError(f"{self.path} already exists, and holds a model or a run. Give --output a new folder.")
        manifest.check_replaceable([*manifest.glob(FINISHED_FILES), *RESULT_FILES, *manifest.files])
        with self.scratch() as scratch:
            yield scratch
            adopt_card(scratch, self.path.resolve().name)
            manifest.move_in(scratch, stale=list(manifest.files), unfinished=DERIVED_MODEL)

    @contextmanager
    def writing_in_place(self, patterns: Sequence[str]) -> Iterator[None]:
        """Record as ours the files that the block writes under these glob patterns."""
        self._manifest.start_writing(patterns)
        yield
        self._manifest.end_writing()
