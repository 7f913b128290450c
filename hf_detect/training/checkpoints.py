"""The output folder: what may be replaced in it, and which checkpoint a run resumes from."""

import json
import shutil
from collections.abc import Callable
from pathlib import Path
from typing import Any

from transformers import TrainerCallback
from transformers.trainer import TRAINER_STATE_NAME

from ..errors import InputError, listed
from ..files import write_json
from ..model_folder import is_finished

FORMAT_VERSION = 1
RUN_RECORD = "hf_detect_run.json"
DECISIVE_ARGS = (
    *("seed", "data_seed", "optim", "learning_rate", "lr_scheduler_type", "warmup_steps", "weight_decay"),
    *("max_grad_norm", "label_smoothing_factor", "metric_for_best_model"),
)


def _checkpoints(folder: Path) -> list[Path]:
    numbered = (path for path in folder.glob("checkpoint-*") if path.name.removeprefix("checkpoint-").isdigit())
    return sorted(numbered, key=lambda path: int(path.name.removeprefix("checkpoint-")))


def _is_whole(checkpoint: Path) -> bool:
    """The record is written last, so a checkpoint that was cut short lacks it."""
    return all((checkpoint / name).is_file() for name in (RUN_RECORD, TRAINER_STATE_NAME))


def last_checkpoint(folder: Path) -> Path | None:
    return next(filter(_is_whole, reversed(_checkpoints(folder))), None)


def wants_resume(resume: str | None) -> bool:
    return resume is not None and resume.lower() != "false"


def check_replaceable(folder: Path, overwrite: bool) -> None:
    if folder.exists() and not folder.is_dir():
        raise InputError(f"--output_dir {folder} is a file. Name a folder.")
    if is_finished(folder) and not overwrite:
        raise InputError(
            f"{folder} holds a finished model. Choose another --output_dir, or add --overwrite_output_dir."
        )


def check_output_dir(folder: Path, resume: str | None, overwrite: bool) -> Path | None:
    """Refuse to replace anything unasked. Returns the checkpoint to resume from."""
    check_replaceable(folder, overwrite)
    if (folder / "README.md").exists() and not (folder / "results").is_dir() and not overwrite:
        raise InputError(f"{folder} has a README.md that the model card would replace. Choose another --output_dir.")
    if not wants_resume(resume):
        if _checkpoints(folder) and not overwrite:
            raise InputError(
                f"{folder} holds an interrupted run. Add --resume_from_checkpoint last to go on with it, "
                "or --overwrite_output_dir to start again."
            )
        return None
    checkpoint = last_checkpoint(folder) if str(resume).lower() in ("last", "true") else Path(str(resume))
    if checkpoint is None or not _is_whole(checkpoint):
        raise InputError(f"--resume_from_checkpoint {resume}: no whole checkpoint there or in {folder}.")
    return checkpoint


def remove_checkpoints(folder: Path) -> None:
    for checkpoint in _checkpoints(folder):
        shutil.rmtree(checkpoint)


def decisive_args(args: Any) -> dict[str, Any]:
    """The `TrainingArguments` that a resumed run must share, or its card would describe another run."""
    batch_size = args.train_batch_size * args.gradient_accumulation_steps * args.world_size
    return {"batch size": batch_size} | {name: getattr(args, name) for name in DECISIVE_ARGS}


def record_run(folder: Path, run: dict[str, Any]) -> None:
    write_json(folder / RUN_RECORD, {"format_version": FORMAT_VERSION, "run": run})


def check_same_run(checkpoint: Path, run: dict[str, Any]) -> None:
    record = json.loads((checkpoint / RUN_RECORD).read_text(encoding="utf-8"))
    if record["format_version"] > FORMAT_VERSION:
        raise InputError(f"{checkpoint} has format version {record['format_version']}. Upgrade hf_detect.")
    if changed := [key for key, value in record["run"].items() if run.get(key) != value]:
        raise InputError(f"{checkpoint} was trained with other {listed(changed)}. Resume with the same, or start anew.")


class CompleteCheckpoint(TrainerCallback):
    """Marks each checkpoint as whole, and as this run's, and then hands it to `on_complete`."""

    def __init__(self, run: dict[str, Any], on_complete: Callable[[Path], None]) -> None:
        self.run, self.on_complete = run, on_complete

    def on_save(self, args: Any, state: Any, control: Any, **_others: Any) -> None:
        if args.should_save:
            checkpoint = Path(args.output_dir, f"checkpoint-{state.global_step}")
            record_run(checkpoint, self.run)
            self.on_complete(checkpoint)
