"""`--folds K`: K models, each selected on the fold that it did not train on, and then used as one ensemble."""

from collections.abc import Iterator
from dataclasses import asdict, replace
from functools import partial
from hashlib import sha256
from pathlib import Path
from typing import NamedTuple, cast

import numpy as np
import torch

from ..data.io.reader import Example
from ..data.labels.gold import LabelledRows
from ..data.splits import assign_folds, group_column_of, text_hashes
from ..errors import InputError
from ..evaluation.baseline import against_baseline
from ..evaluation.report import Embedded
from ..evaluation.results import score_labelled, write_results
from ..inference.ensemble import Ensemble, run_where_it_fits, write_ensemble
from ..inference.scorer import Logits, Scorer
from ..model.heads import logit_columns
from ..output.checkpoints import last_checkpoint
from ..output.directory import OutputDir
from ..output.fingerprint import Fingerprint
from ..output.model_files import fold_names, has_evaluated_model
from ..tasks.base import Plan, Task
from ..tasks.metrics import make_metrics_function
from ..tasks.prepare import prepare
from ..tasks.split import check_split, sampled, warn_of_gaps
from ..training.arguments import DetectorArguments
from ..training.callbacks.hub import HubCallback
from ..training.distributed import on_main_process
from ..training.fingerprint import learning_settings, make_fingerprint, rows_digest
from ..training.setup import settle_defaults
from ..training.starting_point import StartingPoint
from ..utils.progress import log


class Fold(NamedTuple):
    """The arguments of `DetectorTrainer` that differ between the models of a run."""

    args: DetectorArguments
    plan: Plan
    train_dataset: list[Example]
    eval_dataset: list[Example] | None


class Folds:
    """The folds of one run. Building it prepares all rows once, and checks that every fold can be trained."""

    def __init__(
        self,
        task: Task,
        start: StartingPoint,
        count: int,
        args: DetectorArguments,
        plan: Plan,
        train: list[Example],
        dev: list[Example] | None,
    ) -> None:
        if start.loaded is not None:
            raise InputError("Each fold needs fresh weights. Give the model by its name or folder.")
        if plan.teacher and not plan.teacher.has_labelled_rows:
            raise InputError("--folds needs labelled rows.")
        data = settle_defaults(prepare(task, args, train, dev, warm_start=start.warm_start, plan=plan), start)
        self.task = task
        self.start = start
        self.args = cast(DetectorArguments, data.settings)
        self.output = args.output_path
        self.probe_layers = start.config_fields(data.settings).get("pooled_layers") or []
        self.rows = sampled(data.rows, args.max_train_samples, args.seed)
        self.dev = data.dev
        # Vote decoding has now learnt its grid from all the rows. The folds share it, so that they can be averaged.
        self.plan = replace(plan, heads=data.config.heads)
        if plan.teacher and self.dev is not None:
            self.plan = replace(self.plan, teacher=plan.teacher.apart_from(self.dev.examples, args.group_column))
        self.fold_of_row = assign_folds(self.rows, count, args.seed, group_column_of(self.rows, args.group_column))
        # For each fold's folder, the mask of the rows that it leaves out.
        self.held_out = {self.output / name: self.fold_of_row == fold for fold, name in enumerate(fold_names(count))}
        for held_out in self.held_out.values():
            check_split(data, self._slice(~held_out), self._slice(held_out), "Use fewer --folds.")
        if self.dev is not None:
            check_split(data, self.rows, self.dev, "Give a --dev_file that has some.")
            warn_of_gaps(data, self.rows, self.dev)

    def _slice(self, mask: np.ndarray) -> LabelledRows:
        return self.rows.take(np.flatnonzero(mask))

    def _fingerprint(self) -> Fingerprint:
        run = {
            "training rows": rows_digest(self.rows),
            "rows in each fold": sha256(self.fold_of_row.astype(np.int64).tobytes()).hexdigest(),
            "model_name_or_path": self.start.name,
            "folds": len(self.held_out),
            **asdict(self.task),
            **learning_settings(self.args),
        }
        teacher = self.plan.teacher
        if teacher is not None:
            run["teacher"] = teacher.digest
            run["unlabelled rows"] = sha256(text_hashes(teacher.unlabelled.examples).tobytes()).hexdigest()
        return make_fingerprint(self.args, run, self.dev, self.plan.losses)

    def _args_of(self, fold: Path, resumes: bool = False) -> DetectorArguments:
        return self.args.with_changes(
            output_dir=str(fold),
            hub_model_id=f"{self.args.hub_model_id or self.output.resolve().name}-{fold.name}",
            overwrite_output_dir=True,
            resume_from_checkpoint="last" if resumes else None,
            # Both were settled for the whole run, and a fold must not settle them anew.
            allow_english_backbone=True,
            probe_layers=self.probe_layers,
        )

    def _start_run(self) -> dict[Path, bool]:
        """Return the folds that are still to be trained, each with whether it has a checkpoint to resume from."""
        args = self.args
        hubs = {fold: HubCallback(self._args_of(fold)) for fold in self.held_out} if args.push_to_hub else {}
        for hub in hubs.values():
            hub.create_repository()
        unfinished = {}
        with OutputDir.open(self.output, overwrite=args.overwrite_output_dir) as out:
            out.start_folds(self._fingerprint(), args.resume_from_checkpoint)
            for fold in self.held_out:
                if not has_evaluated_model(fold):
                    unfinished[fold] = last_checkpoint(fold) is not None and not args.save_only_model
                    continue
                with out.child(fold.name) as finished:  # it may have been interrupted in its push, or just after
                    if fold in hubs:
                        hubs[fold].push_model(fold)
                    finished.mark_finished()
        return unfinished

    def unfinished(self) -> Iterator[Fold]:
        """Yield each fold that is still to be trained."""
        for fold, resumes in on_main_process(self.args, self._start_run).items():
            if self.args.process_index == 0:
                log(f"Training {fold.name} of {len(self.held_out)}.")
            held_out = self.held_out[fold]
            yield Fold(
                self._args_of(fold, resumes), self.plan, self._slice(~held_out).examples, self._slice(held_out).examples
            )

    def join(self) -> None:
        """Evaluate the folds together, and make the output folder stand for their ensemble. For the main process."""
        folds = list(self.held_out)
        with OutputDir.open(self.output) as out, out.scratch() as scratch:
            write = partial(self._write_results, scratch / "results")
            run_where_it_fits(folds, self.args.device, self.args.evaluation_dtype, write)
            write_ensemble(scratch, folds)
            out.publish_ensemble(scratch, self._fingerprint())

    def _score_out_of_fold(self, ensemble: Ensemble) -> tuple[Logits, Embedded]:
        """Return each training row's logits by the fold that left it out, and the last fold's sample of embeddings."""
        count = len(self.rows)
        values = torch.zeros(count, sum(head.width for head in ensemble.config.heads), dtype=torch.float64)
        mask = np.zeros(count, dtype=bool)
        logits = Logits([""] * count, values, mask, [()] * count, np.zeros(0))
        for member, (fold, held_out) in zip(ensemble.members, self.held_out.items(), strict=True):
            rows = np.flatnonzero(held_out)
            of_fold, sample = score_labelled(member, self._slice(held_out), fold.name)
            # The ensemble's heads take logits that have each member's bias in them.
            columns = logit_columns(member.config.heads)
            scaled = [head.scaled(of_fold.values[:, columns[head.name]]) for head in member.config.heads]
            logits = logits.with_rows(rows, replace(of_fold, values=torch.cat(scaled, -1)))
        return logits, sample

    def _write_results(self, folder: Path, ensemble: Scorer) -> None:
        heads = ensemble.config.heads
        rows = self.dev or self.rows
        if self.dev is not None:
            title = "on its dev rows"
            logits, sample = score_labelled(ensemble, rows, "Dev")
        else:
            title = "on its training rows, each scored by the fold that left it out"
            logits, sample = self._score_out_of_fold(cast(Ensemble, ensemble))
        metrics = make_metrics_function(self.task, heads, rows)
        folds = None if self.dev else self.fold_of_row
        more = against_baseline(heads, self.rows, rows, logits, metrics, folds, self.args.fit_thresholds)
        if ensemble.config.has_model_labels:
            more["trained_on_model_labels"] = True
        write_results(
            folder,
            f"{self.output.resolve().name} {title}",
            heads,
            rows,
            logits,
            [sample],
            metrics,
            self.args.slice_by,
            more,
            quote_errors=self.args.quote_errors,
        )
