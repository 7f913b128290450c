"""`--folds K`: K models, each chosen on the fold that it did not train on, and then used as one."""

import logging
import shutil
from copy import copy
from dataclasses import asdict
from hashlib import sha256
from pathlib import Path
from typing import Any

import numpy as np
import torch

from ..data.gold import Labelled
from ..data.splits import assign_folds, text_hashes
from ..errors import InputError
from ..inference.ensemble import load_models, write_ensemble
from ..inference.evaluation import score_labelled, write_results
from ..inference.scorer import Scorer
from ..model_folder import is_finished
from ..training.checkpoints import (
    RUN_RECORD,
    check_replaceable,
    check_same_run,
    decisive_args,
    last_checkpoint,
    record_run,
    wants_resume,
)
from ..training.hub import Publisher
from .job import Job
from .labelled import metrics_on
from .recipe_data import check_split, learnable_rows

logger = logging.getLogger(__name__)

# Settings that do not change what a fold learns.
INCIDENTAL = ("train_file", "dev_file", "test_file", "slice_by", "augment_cache", "overwrite_output_dir")


def check_folds_dir(folder: Path, resume: str | None, overwrite: bool) -> Path | None:
    """Like `check_output_dir`. Returns the folder if its run is to go on."""
    if is_finished(folder):
        # Folds arrive one by one, so a run that failed would leave neither the old model nor the new.
        raise InputError(f"{folder} holds a finished model, which --folds never replaces. Choose another --output_dir.")
    check_replaceable(folder, overwrite)
    if not wants_resume(resume):
        if any(folder.glob("fold-[0-9]*")) and not overwrite:
            raise InputError(
                f"{folder} holds an interrupted run with folds. Add --resume_from_checkpoint last to go on with it, "
                "or --overwrite_output_dir to start again."
            )
        return None
    if str(resume).lower() not in ("last", "true") or not (folder / RUN_RECORD).is_file():
        raise InputError(f"With --folds, resume by `--resume_from_checkpoint last`, where {folder} holds such a run.")
    return folder


def _identity(job: Job, args: Any, rows: Labelled, fold_of_row: np.ndarray) -> dict[str, Any]:
    golds = b"".join(np.nan_to_num(gold.soft, nan=-1).tobytes() for gold in rows.gold.values())
    return (
        {"training rows": sha256(text_hashes(rows.texts).tobytes() + golds).hexdigest()}
        | {"rows in each fold": sha256(fold_of_row.astype(np.int64).tobytes()).hexdigest()}
        | {name: value for name, value in asdict(job.settings).items() if name not in INCIDENTAL}
        | {"num_train_epochs": args.num_train_epochs, "max_steps": args.max_steps}
        | decisive_args(args)
    )


def _clear(output: Path) -> None:
    """Folds of an earlier run must never be taken for this one's."""
    output.mkdir(parents=True, exist_ok=True)
    for fold in output.glob("fold-*"):
        if fold.name.removeprefix("fold-").isdigit():
            shutil.rmtree(fold)


def train_folds(
    job: Job, args: Any, rows: Labelled, dev_rows: Labelled | None, resuming: bool
) -> dict[str, Any] | None:
    output, count = Path(args.output_dir), job.settings.folds
    fold_of_row = assign_folds(rows, count, args.seed)
    held_out = {output / f"fold-{fold + 1}": fold_of_row == fold for fold in range(count)}
    splits = {}
    for path, is_held in held_out.items():
        train, held = (rows.take(np.flatnonzero(part)) for part in (~is_held, is_held))
        splits[path] = learnable_rows(job.config, job.settings, train), held
        check_split(job.config, job.settings, *splits[path], "Use fewer --folds.")
    if resuming:
        check_same_run(output, _identity(job, args, rows, fold_of_row))
    elif args.process_index == 0:
        _clear(output)
        record_run(output, _identity(job, args, rows, fold_of_row))

    finished = [path for path in splits if resuming and is_finished(path)]
    for path, (train, held) in splits.items():
        own = copy(args)
        own.output_dir, own.hub_model_id = str(path), f"{args.hub_model_id or output.resolve().name}-{path.name}"
        if path not in finished:
            logger.info("Training %s of %d.", path.name, count)
            job.train(own, train, held, last_checkpoint(path) if resuming else None)
        elif args.push_to_hub and args.process_index == 0:
            Publisher(own).push_model(path)  # its push may be what interrupted the run
    if args.process_index != 0:
        return None

    ensemble = load_models(list(splits), args.device, job.dtype)
    if dev_rows is not None:
        title, (logits, sample) = "on its dev rows", score_labelled(ensemble, dev_rows, "Dev")
    else:
        title, dev_rows = "on its training rows, each scored by the fold that left it out", rows
        logits = torch.zeros(len(rows), sum(head.width for head in job.config.heads), dtype=torch.float64)
        for path, (_, held) in splits.items():
            logits[held_out[path]], sample = score_labelled(Scorer.load(path, args.device, job.dtype), held, path.name)
    heads, metrics = ensemble.config.heads, metrics_on(job.task, job.config.heads, dev_rows)
    title, slice_by = f"{output.resolve().name} {title}", job.settings.slice_by
    summary = write_results(output / "results", title, heads, dev_rows, logits, [sample], metrics, slice_by, {})
    write_ensemble(output, list(splits))
    logger.info("%s stands for the average of its %d folds.", output, count)
    return summary
