"""The output folder of training: what may be replaced in it, and which checkpoint a run goes on from."""

import logging
from collections.abc import Collection
from contextlib import suppress
from pathlib import Path
from typing import Any

from transformers.trainer import TRAINER_STATE_NAME

from ..errors import InputError
from ..ledger import Ledger, owning
from ..model_folder import (
    CHECKPOINT_FILES,
    FINISHED_FILES,
    RESULT_FILES,
    RUN_RECORD,
    UNJUDGED,
    UNMERGED,
    checkpoints,
    is_finished,
)
from .identity import Job, check_same_job, check_same_run, recorded

logger = logging.getLogger(__name__)


def _is_whole(checkpoint: Path) -> bool:
    """The record is written last, so a checkpoint that was cut short lacks it."""
    return all((checkpoint / name).is_file() for name in (RUN_RECORD, TRAINER_STATE_NAME))


def last_checkpoint(folder: Path) -> Path | None:
    return next(filter(_is_whole, reversed(checkpoints(folder))), None)


def wants_resume(resume: Any) -> bool:
    return resume is not None and str(resume).lower() != "false"


def wants_last(resume: Any) -> bool:
    return str(resume).lower() in ("last", "true")


def check_is_folder(folder: Path) -> None:
    if folder.exists() and not folder.is_dir():
        raise InputError(f"--output_dir {folder} is a file. Name a folder.")


def resumed_checkpoint(folder: Path, resume: Any) -> Path | None:
    if not wants_resume(resume):
        return None
    checkpoint = last_checkpoint(folder) if wants_last(resume) else Path(resume)
    if checkpoint is None or not _is_whole(checkpoint):
        raise InputError(f"--resume_from_checkpoint {resume}: no whole checkpoint there or in {folder}.")
    return checkpoint


def folds_in(ledger: Ledger) -> list[Path]:
    """The folders of the run with folds that is recorded here. Each has a ledger of its own."""
    if RUN_RECORD not in ledger.files or not (ledger.folder / RUN_RECORD).exists():
        return []
    count = recorded(ledger.folder)["run"].get("folds", 0)
    return [fold for number in range(1, count + 1) if (fold := ledger.folder / f"fold-{number}").is_dir()]


def checkpoint_files(ledger: Ledger) -> list[str]:
    return [name for name in ledger.files if name.startswith("checkpoint-")]


def check_model_may_go(ledger: Ledger) -> None:
    spares = ledger.present(f"{name}/**/*" for name in (UNMERGED, UNJUDGED))
    ours = set(ledger.files) - set(checkpoint_files(ledger))
    ledger.check_may_go([*ledger.present(FINISHED_FILES), *RESULT_FILES, *spares, *ours])


def check_checkpoints_may_go(ledger: Ledger, goes_on: bool) -> None:
    """A run that goes on works around files that were added to its checkpoints."""
    for path in checkpoints(ledger.folder):
        patterns = CHECKPOINT_FILES if goes_on and ledger.under(path.name) else ["**/*"]
        ledger.check_may_go([f"{path.name}/{RUN_RECORD}", *ledger.present(f"{path.name}/{own}" for own in patterns)])


def check_folds_may_go(ledger: Ledger, goes_on: bool) -> None:
    for fold in folds_in(ledger):
        own = Ledger(fold, ledger.inputs)
        check_model_may_go(own)
        check_checkpoints_may_go(own, goes_on)
        if not goes_on:
            own.check_may_go(name for name in own.present(["**/*"]) if not name.startswith("."))


def check_replaceable(ledger: Ledger, overwrite: bool) -> None:
    """Refuse to replace anything of the user's, or a finished model unasked."""
    check_model_may_go(ledger)
    if ledger.is_finished and not overwrite:
        raise InputError(
            f"{ledger.folder} holds a finished model. Choose another --output_dir, or add --overwrite_output_dir."
        )
    if folds_in(ledger) and not overwrite:
        raise InputError(
            f"{ledger.folder} holds an interrupted run with folds. Give the same --folds to go on with it, "
            "or --overwrite_output_dir to start again."
        )
    check_folds_may_go(ledger, goes_on=False)


def check_output_dir(ledger: Ledger, resume: Any, overwrite: bool) -> None:
    """All that can be refused before the rows are read."""
    check_replaceable(ledger, overwrite)
    goes_on = resumed_checkpoint(ledger.folder, resume) or (not overwrite and last_checkpoint(ledger.folder))
    check_checkpoints_may_go(ledger, bool(goes_on))


def starting_point(ledger: Ledger, job: Job, resume: Any, overwrite: bool) -> Path | None:
    """The checkpoint to go on from. Without one, what an earlier run left unfinished is cleared away."""
    folder = ledger.folder
    check_output_dir(ledger, resume, overwrite)
    if (checkpoint := resumed_checkpoint(folder, resume)) is not None:
        check_same_run(checkpoint, job)
        if not overwrite and (last := last_checkpoint(folder)) is not None:
            check_same_run(last, job)  # the checkpoint may be from elsewhere, and would push these out
    elif not overwrite:
        if ledger.unfinished is not None:
            check_same_job(folder, ledger.unfinished, job)
        if (last := last_checkpoint(folder)) is not None:
            check_same_job(folder, recorded(last), job)
            if not job["settings"]["save_only_model"]:  # or the optimiser would start afresh
                logger.info("Going on with the interrupted run, from %s.", checkpoint := last)
    if checkpoint is None:
        remove_checkpoints(ledger)
    if not is_finished(folder):
        remove_folds(ledger)
    return checkpoint


def remove_checkpoints(ledger: Ledger, keep: Collection[str] = ()) -> None:
    ledger.remove(name for name in checkpoint_files(ledger) if name.split("/")[0] not in keep)


def remove_folds(ledger: Ledger) -> None:
    """The record says which folders are folds, so it goes last."""
    for fold in folds_in(ledger):
        with owning(fold) as own:
            own.remove_all()
        with suppress(OSError):
            fold.rmdir()
    ledger.remove({RUN_RECORD} & ledger.files.keys())
