"""`--folds K`: K models, each chosen on the fold that it did not train on, and then used as one."""

from collections.abc import Iterator
from copy import copy
from dataclasses import asdict, replace
from functools import partial
from hashlib import sha256
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import torch

from ..data.io.reader import Text
from ..data.splits import assign_folds, group_column_of, text_hashes
from ..errors import InputError
from ..evaluation.results import score_labelled, write_results
from ..inference.ensemble import where_it_fits, write_ensemble
from ..ledger import Ledger, owning
from ..model_folder import RUN_RECORD, is_evaluated, is_finished
from ..progress import tell
from ..training.arguments import DetectorArguments
from ..training.callbacks.hub import HubCallback
from ..training.identity import (
    Job,
    check_same_job,
    check_same_run,
    decisive_args,
    job_of,
    learning_settings,
    record_run,
    recorded,
    rows_digest,
)
from ..training.labelled import metrics_on
from ..training.main_process import on_main_process
from ..training.output_dir import (
    check_checkpoints_may_go,
    check_folds_may_go,
    check_model_may_go,
    folds_in,
    last_checkpoint,
    remove_folds,
    wants_last,
    wants_resume,
)
from ..training.plan import Plan
from ..training.reading import usable_rows
from ..training.rows import check_split, sampled, warn_of_gaps
from ..training.run_setup import config_and_rows, learnt_heads, settle_reading
from ..training.start import Start
from ..training.task import Task


def _has_work(ledger: Ledger) -> bool:
    return any(is_finished(fold) or last_checkpoint(fold) for fold in folds_in(ledger))


def check_folds_dir(ledger: Ledger, count: int, resume: Any, overwrite: bool) -> None:
    """Like `check_output_dir`."""
    folder, is_folds = ledger.folder, RUN_RECORD in ledger.files and (ledger.folder / RUN_RECORD).exists()
    check_model_may_go(ledger)
    if ledger.is_finished:
        # Folds arrive one by one, so a run that failed would leave neither the old model nor the new.
        raise InputError(f"{folder} holds a finished model, which --folds never replaces. Choose another --output_dir.")
    if wants_resume(resume) and not (wants_last(resume) and is_folds):
        raise InputError(f"With --folds, resume by `--resume_from_checkpoint last`, where {folder} holds such a run.")
    if not overwrite and (last_checkpoint(folder) or (ledger.unfinished and not is_folds)):
        raise InputError(
            f"{folder} holds an interrupted run without folds. Leave out --folds to go on with it, "
            "or add --overwrite_output_dir to start again."
        )
    check_checkpoints_may_go(ledger, goes_on=False)
    check_folds_may_go(ledger, goes_on=wants_resume(resume) or (not overwrite and _has_work(ledger)))
    new = {f"fold-{number}" for number in range(1, count + 1)} - {fold.name for fold in folds_in(ledger)}
    inside = ledger.present(f"{name}/**/*" for name in new)
    ledger.check_may_go([RUN_RECORD, *(f"{name}/config.json" for name in new), *inside])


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
        if plan.teaching and not plan.teaching.has_gold:
            raise InputError("--folds needs labelled rows.")
        settle_reading(task, start, self.args)
        config, rows = config_and_rows(task, start, self.args, plan, train)
        # Decoding has now learnt its grid from all the rows, so the folds can be averaged.
        self.plan, self.rows = replace(plan, heads=config.heads), sampled(rows, args.max_train_samples, args.seed)
        self.dev = None if dev is None else usable_rows(task, config, dev)
        if plan.teaching and self.dev is not None:
            self.plan = replace(self.plan, teaching=plan.teaching.apart_from(self.dev.texts, args.group_column))
        self.fold_of_row = assign_folds(self.rows, count, args.seed, group_column_of(self.rows, args.group_column))
        self.held_out = {self.output / f"fold-{fold + 1}": self.fold_of_row == fold for fold in range(count)}
        heads, learnt = config.heads, learnt_heads(start, plan)
        for held in self.held_out.values():
            rest, own = (self.rows.take(np.flatnonzero(part)) for part in (~held, held))
            check_split(heads, args, rest, own, learnt, "Use fewer --folds.")
        if self.dev is not None:
            check_split(heads, args, self.rows, self.dev, learnt, "Give a --dev_file that has some.")
            warn_of_gaps(heads, args, self.rows, self.dev, learnt)

    def _job(self) -> Job:
        run = (
            {"training rows": rows_digest(self.rows)}
            | {"rows in each fold": sha256(self.fold_of_row.astype(np.int64).tobytes()).hexdigest()}
            | {"model_name_or_path": self.start.name, "folds": len(self.held_out), **asdict(self.task)}
            | learning_settings(self.args)
            | decisive_args(self.args)
        )
        if teaching := self.plan.teaching:
            run |= {
                "teacher": teaching.digest,
                "unlabelled rows": sha256(text_hashes(teaching.unlabelled.texts).tobytes()).hexdigest(),
            }
        return job_of(self.args, run, self.dev, self.plan.losses)

    def _args_of(self, fold: Path) -> DetectorArguments:
        own = copy(self.args)
        own.output_dir, own.hub_model_id = str(fold), f"{own.hub_model_id or self.output.resolve().name}-{fold.name}"
        own.overwrite_output_dir = True
        return own

    def _begin(self) -> tuple[list[Path], list[Path]]:
        """The folds that are finished, and those that have a checkpoint to go on from."""
        args, job = self.args, self._job()
        with owning(self.output) as ledger:
            if wants_resume(args.resume_from_checkpoint):
                check_same_run(self.output, job)
            elif _has_work(ledger) and not args.overwrite_output_dir:
                check_same_job(self.output, recorded(self.output), job)
                tell(f"Going on with the interrupted run in {self.output}.")
            else:  # folds of an earlier run must never be taken for this one's
                ledger.remove(ledger.files.keys() - {RUN_RECORD})
                remove_folds(ledger)
                with ledger.scratch() as folder:
                    record_run(folder, job)
                    ledger.place(folder)
        finished = list(filter(is_evaluated, self.held_out))
        for fold in finished:
            with owning(fold) as own:  # it may have been killed just before its end
                own.ends_job = own.unfinished is not None
        return finished, [fold for fold in self.held_out if last_checkpoint(fold) and not args.save_only_model]

    def unfinished(self) -> Iterator[Fold]:
        """Each fold that is still to be trained."""
        is_main, args_of = self.args.process_index == 0, {fold: self._args_of(fold) for fold in self.held_out}
        hubs = {fold: HubCallback(own) for fold, own in args_of.items() if own.push_to_hub and is_main}
        finished, begun = on_main_process(self.args, self._begin)
        for fold, held in self.held_out.items():
            if fold not in finished:
                if is_main:
                    tell(f"Training {fold.name} of {len(self.held_out)}.")
                train, dev = (self.rows.take(np.flatnonzero(part)).texts for part in (~held, held))
                args_of[fold].resume_from_checkpoint = "last" if fold in begun else None
                yield Fold(args_of[fold], self.plan, train, dev)
            elif fold in hubs:
                hubs[fold].push_model(fold)  # its push may be what interrupted the run

    def join(self) -> None:
        """Judge the folds together, and make the output folder stand for their average. For the main process."""
        with owning(self.output) as ledger, ledger.scratch() as folder:
            write = partial(self._write_results, folder / "results")
            where_it_fits(list(self.held_out), self.args.device, self.args.judging_dtype, write)
            write_ensemble(folder, list(self.held_out))
            ledger.place(folder, stale=ledger.files.keys() - {RUN_RECORD}, job=self._job())

    def _write_results(self, folder: Path, ensemble: Any) -> None:
        args, heads, rows = self.args, ensemble.config.heads, self.dev or self.rows
        if self.dev is not None:
            title, (logits, sample) = "on its dev rows", score_labelled(ensemble, rows, "Dev")
        else:
            title = "on its training rows, each scored by the fold that left it out"
            logits = torch.zeros(len(rows), sum(head.width for head in heads), dtype=torch.float64)
            for member, (fold, held) in zip(ensemble.members, self.held_out.items(), strict=True):
                logits[held], sample = score_labelled(member, rows.take(np.flatnonzero(held)), fold.name)
        title, metrics = f"{self.output.resolve().name} {title}", metrics_on(self.task, heads, rows)
        write_results(
            folder, title, heads, rows, logits, [sample], metrics, args.slice_by, {}, quote_errors=args.quote_errors
        )
