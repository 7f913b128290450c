"""`--folds K`: K models, each chosen on the fold that it did not train on, and then used as one."""

import shutil
from collections.abc import Iterator
from copy import copy
from dataclasses import asdict, replace
from hashlib import sha256
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import torch

from ..data.io.reader import Text
from ..data.splits import assign_folds, text_hashes
from ..errors import InputError
from ..evaluation.results import score_labelled, write_results
from ..inference.ensemble import where_it_fits, write_ensemble
from ..model_folder import is_evaluated, is_finished
from ..progress import tell
from ..training.arguments import DetectorArguments
from ..training.callbacks.checkpoints import check_same_run, decisive_args, record_run
from ..training.callbacks.hub import HubCallback
from ..training.labelled import metrics_on, usable_rows
from ..training.output_dir import RUN_RECORD, check_is_folder, last_checkpoint, wants_last, wants_resume
from ..training.plan import Plan
from ..training.rows import check_split, sampled, warn_of_gaps
from ..training.run_setup import config_and_rows, learnt_heads, settle_reading
from ..training.settings import LabelSettings, Settings, hints_of
from ..training.start import Start
from ..training.task import Task

# Settings that do not change what a fold learns.
INCIDENTAL = ("slice_by", "augment_cache", "overwrite_output_dir")


def check_folds_dir(folder: Path, resume: Any, overwrite: bool) -> None:
    """Like `check_output_dir`."""
    check_is_folder(folder)
    if is_finished(folder):
        # Folds arrive one by one, so a run that failed would leave neither the old model nor the new.
        raise InputError(f"{folder} holds a finished model, which --folds never replaces. Choose another --output_dir.")
    if not wants_resume(resume):
        if any(folder.glob("fold-[0-9]*")) and not overwrite:
            raise InputError(
                f"{folder} holds an interrupted run with folds. Add --resume_from_checkpoint last to go on with it, "
                "or --overwrite_output_dir to start again."
            )
    elif not wants_last(resume) or not (folder / RUN_RECORD).is_file():
        raise InputError(f"With --folds, resume by `--resume_from_checkpoint last`, where {folder} holds such a run.")


class Fold(NamedTuple):
    """One model's own arguments for `DetectorTrainer`."""

    args: DetectorArguments
    plan: Plan
    train_dataset: list[Text]
    eval_dataset: list[Text] | None


class Folds:
    def __init__(
        self,
        task: Task,
        start: Start,
        count: int,
        args: DetectorArguments,
        plan: Plan,
        train: list[Text],
        dev: list[Text] | None,
    ) -> None:
        if start.loaded is not None:
            raise InputError("Each fold needs fresh weights. Give the model by its name or folder.")
        self.task, self.start, self.args, self.output = task, start, copy(args), Path(args.output_dir)
        settle_reading(task, start, self.args)
        config, rows = config_and_rows(task, start, self.args, plan, train)
        # Decoding has now learnt its grid from all the rows, so the folds can be averaged.
        self.plan, self.rows = replace(plan, heads=config.heads), sampled(rows, args.max_train_samples, args.seed)
        self.dev = None if dev is None else usable_rows(task, config, dev)
        self.fold_of_row = assign_folds(self.rows, count, args.seed)
        self.held_out = {self.output / f"fold-{fold + 1}": self.fold_of_row == fold for fold in range(count)}
        heads, learnt = config.heads, learnt_heads(start)
        for held in self.held_out.values():
            rest, own = (self.rows.take(np.flatnonzero(part)) for part in (~held, held))
            check_split(heads, args, rest, own, learnt, "Use fewer --folds.")
        if self.dev is not None:
            check_split(heads, args, self.rows, self.dev, learnt, "Give a --dev_file that has some.")
            warn_of_gaps(heads, args, self.rows, self.dev, learnt)

    def _identity(self) -> dict[str, Any]:
        args, golds = self.args, self.rows.gold.values()
        labels = b"".join(np.nan_to_num(gold.soft, nan=-1).tobytes() for gold in golds)
        names = (*hints_of(Settings), *hints_of(LabelSettings), "num_train_epochs", "max_steps")
        return (
            {"training rows": sha256(text_hashes(self.rows.texts).tobytes() + labels).hexdigest()}
            | {"rows in each fold": sha256(self.fold_of_row.astype(np.int64).tobytes()).hexdigest()}
            | {"model_name_or_path": self.start.name, "folds": len(self.held_out), **asdict(self.task)}
            | {name: getattr(args, name) for name in names if name not in INCIDENTAL}
            | decisive_args(args)
        )

    def _args_of(self, fold: Path, resuming: bool) -> DetectorArguments:
        own = copy(self.args)
        own.output_dir, own.hub_model_id = str(fold), f"{own.hub_model_id or self.output.resolve().name}-{fold.name}"
        own.overwrite_output_dir = True
        own.resume_from_checkpoint = "last" if resuming and last_checkpoint(fold) else None
        return own

    def _clear(self) -> None:
        """Folds of an earlier run must never be taken for this one's."""
        self.output.mkdir(parents=True, exist_ok=True)
        for fold in self.output.glob("fold-*"):
            if fold.name.removeprefix("fold-").isdigit():
                shutil.rmtree(fold)

    def unfinished(self) -> Iterator[Fold]:
        """Each fold that is still to be trained."""
        resuming, is_main = wants_resume(self.args.resume_from_checkpoint), self.args.process_index == 0
        args_of = {fold: self._args_of(fold, resuming) for fold in self.held_out}
        hubs = {fold: HubCallback(own) for fold, own in args_of.items() if own.push_to_hub and is_main}
        if resuming:
            check_same_run(self.output, self._identity())
        elif is_main:
            self._clear()
            record_run(self.output, self._identity())
        finished = [fold for fold in self.held_out if resuming and is_evaluated(fold)]
        for fold, held in self.held_out.items():
            if fold not in finished:
                if is_main:
                    tell(f"Training {fold.name} of {len(self.held_out)}.")
                train, dev = (self.rows.take(np.flatnonzero(part)).texts for part in (~held, held))
                yield Fold(args_of[fold], self.plan, train, dev)
            elif fold in hubs:
                hubs[fold].push_model(fold)  # its push may be what interrupted the run

    def join(self) -> None:
        """Judge the folds together, and make the output folder stand for their average."""
        if self.args.process_index == 0:
            where_it_fits(list(self.held_out), self.args.device, self.args.judging_dtype, self._write_results)
            write_ensemble(self.output, list(self.held_out))

    def _write_results(self, ensemble: Any) -> None:
        heads, rows = ensemble.config.heads, self.dev or self.rows
        if self.dev is not None:
            title, (logits, sample) = "on its dev rows", score_labelled(ensemble, rows, "Dev")
        else:
            title = "on its training rows, each scored by the fold that left it out"
            logits = torch.zeros(len(rows), sum(head.width for head in heads), dtype=torch.float64)
            for member, (fold, held) in zip(ensemble.members, self.held_out.items(), strict=True):
                logits[held], sample = score_labelled(member, rows.take(np.flatnonzero(held)), fold.name)
        title, metrics = f"{self.output.resolve().name} {title}", metrics_on(self.task, heads, rows)
        write_results(self.output / "results", title, heads, rows, logits, [sample], metrics, self.args.slice_by, {})
