"""The output folder: what may be replaced in it, and which checkpoint a run resumes from."""

import shutil
from pathlib import Path
from typing import Any

from transformers.trainer import TRAINER_STATE_NAME

from ..errors import InputError
from ..model_folder import is_finished

RUN_RECORD = "hf_detect_run.json"


def _checkpoints(folder: Path) -> list[Path]:
    numbered = (path for path in folder.glob("checkpoint-*") if path.name.removeprefix("checkpoint-").isdigit())
    return sorted(numbered, key=lambda path: int(path.name.removeprefix("checkpoint-")))


def _is_whole(checkpoint: Path) -> bool:
    """The record is written last, so a checkpoint that was cut short lacks it."""
    return all((checkpoint / name).is_file() for name in (RUN_RECORD, TRAINER_STATE_NAME))


def last_checkpoint(folder: Path) -> Path | None:
    return next(filter(_is_whole, reversed(_checkpoints(folder))), None)


def wants_resume(resume: Any) -> bool:
    return resume is not None and str(resume).lower() != "false"


def wants_last(resume: Any) -> bool:
    return str(resume).lower() in ("last", "true")


def check_is_folder(folder: Path) -> None:
    if folder.exists() and not folder.is_dir():
        raise InputError(f"--output_dir {folder} is a file. Name a folder.")


def check_replaceable(folder: Path, overwrite: bool) -> None:
    check_is_folder(folder)
    if is_finished(folder) and not overwrite:
        raise InputError(
            f"{folder} holds a finished model. Choose another --output_dir, or add --overwrite_output_dir."
        )
    if (folder / "README.md").exists() and not (folder / "results").is_dir() and not overwrite:
        raise InputError(f"{folder} has a README.md that the model card would replace. Choose another --output_dir.")


def check_output_dir(folder: Path, resume: Any, overwrite: bool) -> None:
    """Refuse to replace anything unasked."""
    check_replaceable(folder, overwrite)
    if resumed_checkpoint(folder, resume) is None and _checkpoints(folder) and not overwrite:
        raise InputError(
            f"{folder} holds an interrupted run. Add --resume_from_checkpoint last to go on with it, "
            "or --overwrite_output_dir to start again."
        )


def resumed_checkpoint(folder: Path, resume: Any) -> Path | None:
    if not wants_resume(resume):
        return None
    checkpoint = last_checkpoint(folder) if wants_last(resume) else Path(resume)
    if checkpoint is None or not _is_whole(checkpoint):
        raise InputError(f"--resume_from_checkpoint {resume}: no whole checkpoint there or in {folder}.")
    return checkpoint


def remove_checkpoints(folder: Path) -> None:
    for checkpoint in _checkpoints(folder):
        shutil.rmtree(checkpoint)
