"""Finding the checkpoints in a folder, and the one that `--resume_from_checkpoint` names."""

from os import PathLike
from pathlib import Path

from ..errors import InputError
from .model_files import FINGERPRINT_FILE

# The value of `--resume_from_checkpoint`: a checkpoint's folder, `last`, or a truth value that may be spelt as text.
Resume = bool | str | PathLike[str] | None

PREFIX = "checkpoint-"


def list_checkpoints(folder: Path) -> list[Path]:
    """Return all that is named like a checkpoint, complete or not, the earliest first."""
    numbered = (path for path in folder.glob(f"{PREFIX}*") if path.name.removeprefix(PREFIX).isdecimal())
    return sorted(numbered, key=lambda path: int(path.name.removeprefix(PREFIX)))


def _is_complete(checkpoint: Path) -> bool:
    # The fingerprint is written last, so a checkpoint that was cut short lacks it.
    return all((checkpoint / name).is_file() for name in (FINGERPRINT_FILE, "trainer_state.json"))


def last_checkpoint(folder: Path) -> Path | None:
    """Return the latest complete checkpoint in a folder, if there is one."""
    return next(filter(_is_complete, reversed(list_checkpoints(folder))), None)


def asks_to_resume(resume: Resume) -> bool:
    """Return whether `--resume_from_checkpoint` asks for any checkpoint."""
    return resume is not None and str(resume).lower() != "false"


def asks_for_last(resume: Resume) -> bool:
    """Return whether `--resume_from_checkpoint` asks for the latest checkpoint, and not for one by its folder."""
    return str(resume).lower() in ("last", "true")


def requested_checkpoint(folder: Path, resume: Resume) -> Path | None:
    """Return the checkpoint that the user asked to resume from, and raise an `InputError` if it is not complete."""
    if not asks_to_resume(resume):
        return None
    checkpoint = last_checkpoint(folder) if asks_for_last(resume) else Path(str(resume))
    if checkpoint is None or not _is_complete(checkpoint):
        raise InputError(f"--resume_from_checkpoint {resume}: no complete checkpoint there or in {folder}.")
    return checkpoint
