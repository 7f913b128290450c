"""The checks that `OutputDir` makes before it replaces a model, a checkpoint or a fold. None changes anything."""

from pathlib import Path

from ..errors import InputError
from .checkpoints import PREFIX, Resume, asks_for_last, asks_to_resume, last_checkpoint, list_checkpoints
from .fingerprint import Fingerprint
from .manifest import Manifest
from .model_files import (
    CHECKPOINT_FILES,
    FINGERPRINT_FILE,
    FINISHED_FILES,
    RESULT_FILES,
    UNEVALUATED,
    UNMERGED,
    fold_names,
    has_model,
)


def _records_folds(manifest: Manifest) -> bool:
    """Return whether the folder is that of a run with folds. Only such a run has a fingerprint at the top."""
    return FINGERPRINT_FILE in manifest.files and (manifest.folder / FINGERPRINT_FILE).exists()


def existing_folds(manifest: Manifest) -> list[Path]:
    """Return the folders of the recorded run's folds, as far as they exist. Each has a manifest of its own."""
    if not _records_folds(manifest):
        return []
    count = Fingerprint.read(manifest.folder).run.get("folds", 0)
    return [manifest.folder / name for name in fold_names(count) if (manifest.folder / name).is_dir()]


def has_trained_folds(manifest: Manifest) -> bool:
    """Return whether any fold has a model or a checkpoint."""
    return any(has_model(fold) or last_checkpoint(fold) for fold in existing_folds(manifest))


def checkpoint_files(manifest: Manifest) -> list[str]:
    """Return our files in all checkpoints."""
    return [name for name in manifest.files if name.startswith(PREFIX)]


def check_model_files(manifest: Manifest) -> None:
    """Refuse if the user has changed a file of the model, or has one under a name that a model needs."""
    set_aside = manifest.glob(f"{name}/**/*" for name in (UNMERGED, UNEVALUATED))
    ours = set(manifest.files) - set(checkpoint_files(manifest))
    manifest.check_replaceable([*manifest.glob(FINISHED_FILES), *RESULT_FILES, *set_aside, *ours])


def check_checkpoint_files(manifest: Manifest, is_resuming: bool) -> None:
    """Refuse if a checkpoint holds a file of the user's. A run that resumes leaves added files where they are."""
    for checkpoint in list_checkpoints(manifest.folder):
        patterns = CHECKPOINT_FILES if is_resuming and manifest.files_in(checkpoint.name) else ["**/*"]
        present = manifest.glob(f"{checkpoint.name}/{pattern}" for pattern in patterns)
        manifest.check_replaceable([f"{checkpoint.name}/{FINGERPRINT_FILE}", *present])


def _check_fold_files(manifest: Manifest, is_resuming: bool) -> None:
    for folder in existing_folds(manifest):
        fold = Manifest(folder, manifest.inputs)
        check_model_files(fold)
        check_checkpoint_files(fold, is_resuming)
        if not is_resuming:
            fold.check_replaceable(name for name in fold.glob(["**/*"]) if not name.startswith("."))


def check_room_for_model(manifest: Manifest, overwrite: bool) -> None:
    """Refuse to replace anything of the user's, and without `overwrite`, a finished model or a run with folds."""
    check_model_files(manifest)
    if manifest.is_finished and not overwrite:
        raise InputError(
            f"{manifest.folder} holds a finished model. Choose another --output_dir, or add --overwrite_output_dir."
        )
    if existing_folds(manifest) and not overwrite:
        raise InputError(
            f"{manifest.folder} holds an interrupted run with folds. Give the same --folds to resume it, "
            "or --overwrite_output_dir to start again."
        )
    _check_fold_files(manifest, is_resuming=False)


def check_room_for_folds(manifest: Manifest, count: int, resume: Resume, overwrite: bool) -> None:
    """Refuse a run with `count` folds that would replace a user's file or a finished model, or mix with another run."""
    folder = manifest.folder
    records_folds = _records_folds(manifest)
    check_model_files(manifest)
    if manifest.is_finished:
        # Folds arrive one by one, so a run that failed would leave neither the old model nor the new.
        raise InputError(f"{folder} holds a finished model, which --folds never replaces. Choose another --output_dir.")
    if asks_to_resume(resume) and not (asks_for_last(resume) and records_folds):
        raise InputError(f"With --folds, resume by `--resume_from_checkpoint last`, where {folder} holds such a run.")
    if not overwrite and (last_checkpoint(folder) or (manifest.unfinished and not records_folds)):
        raise InputError(
            f"{folder} holds an interrupted run without folds. Leave out --folds to resume it, "
            "or add --overwrite_output_dir to start again."
        )
    check_checkpoint_files(manifest, is_resuming=False)
    _check_fold_files(manifest, is_resuming=asks_to_resume(resume) or (not overwrite and has_trained_folds(manifest)))
    new_folds = set(fold_names(count)) - {fold.name for fold in existing_folds(manifest)}
    inside = manifest.glob(f"{name}/**/*" for name in new_folds)
    manifest.check_replaceable([FINGERPRINT_FILE, *(f"{name}/config.json" for name in new_folds), *inside])
