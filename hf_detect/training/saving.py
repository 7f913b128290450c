"""Saving a trained model: its weights, its fitted thresholds, its metrics and its card."""

import logging
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from copy import deepcopy
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

import torch
from peft import PeftModel
from torch import Tensor

from ..errors import InputError, first_line
from ..evaluation.baseline import against_baseline
from ..evaluation.results import score_labelled, tsne_rows, write_results
from ..evaluation.sentences import sentence_metrics_of
from ..inference.ensemble import run_where_it_fits
from ..inference.model_folders import record_seen
from ..inference.runtimes.base import Runtime
from ..inference.scorer import Scorer
from ..model.arrays import on_arrays
from ..model.configuration import DetectorConfig
from ..model.modeling import DetectorModel
from ..model.scoring import length_batches
from ..output.directory import OutputDir
from ..output.fingerprint import Fingerprint
from ..output.model_files import UNEVALUATED, UNMERGED, has_model
from ..tasks.metrics import make_metrics_function
from ..tasks.split import Split
from ..utils.pretrained import without_progress_bars
from .adapters import is_quantized
from .callbacks.card import CardCallback
from .callbacks.hub import Commit, HubCallback
from .distributed import on_main_process
from .merging import is_large, save_merged
from .setup import Setup

logger = logging.getLogger(__name__)

IN_4_BITS = "The metrics and thresholds are those of the 4-bit model that was trained, and not of these merged weights."


@dataclass(frozen=True)
class TrainedModel:
    """What a trainer hands over to be saved.

    Attributes:
        weights: The model's complete state dict, which under FSDP it does not hold itself.
        run_metrics: The speed and the loss of training, for `metrics.json`.
        out_of_fold_logits: After cross-validation, the logits that the dev rows are measured by.
    """

    model: DetectorModel | PeftModel
    weights: dict[str, Tensor]
    is_sharded: bool
    fingerprint: Fingerprint
    run_metrics: dict[str, float]
    out_of_fold_logits: Tensor | None


def evaluates_in_place(model: DetectorModel | PeftModel, device: torch.device) -> bool:
    """Return whether to evaluate the model that was trained. Beside adapters, a merged copy may not fit in memory."""
    return isinstance(model, PeftModel) and (device.type != "cpu" or is_large(model))


class ModelSaver:
    """Opens one trainer's output folders, and writes finished models there.

    Attributes:
        card, hub: The callbacks that write the card and push. Without `push_to_hub` there is no `hub`.
        start: What the weights were loaded from, into which adapters are merged.
        saved_in: The folder that holds the weights which the trainer has now, if any does.
    """

    def __init__(self, setup: Setup, inputs: Sequence[object]) -> None:
        self.card = CardCallback(setup)
        self.hub = HubCallback(setup.args) if setup.push_to_hub else None
        self.start = setup.start
        self.saved_in: Path | None = None
        self._setup = setup
        self._inputs = inputs
        # What this trainer left in each folder. It may replace that, unless another run has been there since.
        self._snapshots: dict[Path, dict[str, str]] = {}

    def _is_as_left(self, out: OutputDir) -> bool:
        return self._snapshots.get(out.path.resolve()) == out.snapshot()

    @contextmanager
    def open(self, folder: Path) -> Iterator[OutputDir]:
        """Open an output folder, in which the trainer may replace what it wrote itself."""
        with OutputDir.open(folder, self._inputs, self._setup.args.overwrite_output_dir) as out:
            before = out.snapshot()
            is_ours = self._is_as_left(out)
            out.overwrite |= is_ours
            try:
                yield out
                is_ours = True
            finally:
                if is_ours or out.snapshot() != before:
                    self._snapshots[folder.resolve()] = out.snapshot()

    def create_repository(self, hub: HubCallback | None) -> None:
        """Create the repository that `hub` pushes to, if there is one, and have the card name it."""
        if hub is not None:
            self.card.model_id = on_main_process(self._setup.args, hub.create_repository)

    def save(
        self,
        folder: Path,
        trained: TrainedModel,
        hub: HubCallback | None = None,
        commit_message: str = "End of training",
        blocking: bool = True,
    ) -> Commit | None:
        """Save a model and, with `hub`, push it. The run counts as finished only after both.

        Every process must call this. The main one does the work, and only that one returns the commit.
        """
        commit = None

        def save_and_push() -> None:
            nonlocal commit  # it may be a future, which cannot be sent to the other processes
            with self.open(folder) as out:
                self._write(out, trained)
                self.saved_in = folder  # even if the push fails
                if hub is not None:
                    commit = hub.push_model(folder, commit_message, blocking)

        try:
            self.create_repository(hub)
        except InputError as error:
            self.save(folder, trained)
            raise InputError(f"The model is safe in {folder}. {error}") from error
        on_main_process(self._setup.args, save_and_push)
        self.saved_in = folder
        return commit

    def _write(self, out: OutputDir, trained: TrainedModel) -> None:
        """Write, evaluate and publish a model. If its evaluation fails, the weights are kept all the same."""
        split = self._setup.split
        if split is None:
            raise InputError("This trainer has no train_dataset, so it has no new model to save.")
        is_ours = self._is_as_left(out)
        if not is_ours:
            out.check_can_save(trained.fingerprint)
        # Saving the same weights again leaves their answers to the test file true.
        is_again = is_ours and self.saved_in is not None and self.saved_in.resolve() == out.path.resolve()
        self.card.output = out.path
        out.begin_saving(trained.fingerprint)
        with out.scratch() as folder:
            trained.model.config.update(split.scope_fields)
            self._write_weights(out, folder, trained)
            record_seen(folder, split.seen_texts())
            self.card.write(folder)
            try:
                self._evaluate(folder, out.path.resolve().name, split, trained)
            except (Exception, KeyboardInterrupt) as error:
                if has_model(out.path):  # a model that failed its evaluation never replaces another
                    raise _evaluation_error(out.set_aside(folder, UNEVALUATED), error) from error
                out.publish_model(folder, trained.fingerprint, keep_answers=is_again)
                raise _evaluation_error(out.path, error) from error
            out.publish_model(folder, trained.fingerprint, keep_answers=is_again)
        if self._setup.args.overwrite_output_dir and out.path.resolve() not in self._snapshots:
            out.remove_checkpoints()  # they are another run's

    def _write_weights(self, out: OutputDir, folder: Path, trained: TrainedModel) -> None:
        model = trained.model
        with without_progress_bars():
            if not isinstance(model, PeftModel):
                model.save_pretrained(folder, state_dict=dict(trained.weights))
                return
            with out.scratch(UNMERGED) as scratch:
                model.save_pretrained(scratch, state_dict=trained.weights, save_embedding_layers=False)
                adapters = out.set_aside(scratch, UNMERGED)
            try:
                save_merged(model, trained.weights, self.start, folder)
            except BaseException:
                logger.warning("The trained adapters are safe in %s.", adapters)
                raise
            out.discard(UNMERGED)

    def _evaluate(self, folder: Path, name: str, split: Split, trained: TrainedModel) -> None:
        """Fit thresholds on the dev rows, and write the results and the card.

        Where it can, it scores with the saved model, by the path that the model's users take.
        """
        args = self._setup.args
        dev = split.dev

        def score(scorer: Scorer) -> tuple[Any, ...]:
            logits, dev_sample = score_labelled(scorer, dev, "Dev")
            if trained.out_of_fold_logits is not None:
                return replace(logits, values=trained.out_of_fold_logits), [dev_sample], {}
            _, train_sample = score_labelled(scorer, split.train.take(tsne_rows(split.train)), "Train")
            return logits, [train_sample, dev_sample], sentence_metrics_of(scorer, dev)

        in_place = evaluates_in_place(trained.model, args.device) and not trained.is_sharded
        if in_place:
            logits, samples, sentence_metrics = score(self._scorer_of(trained.model, folder))
        else:
            logits, samples, sentence_metrics = run_where_it_fits([folder], args.device, args.evaluation_dtype, score)
        config = DetectorConfig.from_pretrained(folder)
        config.collapse = None  # of an earlier save
        heads = split.fitted_heads(config.heads, logits.values)
        config.set_heads(heads)
        trained.model.config.set_heads(heads)
        metrics = make_metrics_function(self._setup.task, heads, dev)
        more: dict[str, Any] = {**trained.run_metrics, **sentence_metrics}
        rows = "on its dev rows"
        if config.has_model_labels:
            more["trained_on_model_labels"] = True
        if split.has_teachers_dev_labels:
            rows = "against its teacher's answers"
            more["labels_are_teachers"] = True
        else:
            more |= against_baseline(heads, split.train, dev, logits, metrics, split.fold_of_row, args.fit_thresholds)
            if more["collapse"] and more["collapse"]["head"] == heads[0].name:
                config.collapse = more["collapse"]["problem"]
        trained.model.config.collapse = config.collapse
        config.save_pretrained(folder)
        if split.fold_of_row is not None:
            rows = "on its training rows, by cross-validation"
            more["cross_validation_folds"] = int(split.fold_of_row.max()) + 1
        summary = write_results(
            folder / "results",
            f"{name} {rows}",
            heads,
            dev,
            logits,
            samples,
            metrics,
            args.slice_by,
            more,
            quote_errors=args.quote_errors,
        )
        note = IN_4_BITS if in_place and is_quantized(trained.model) else None
        if note:
            logger.warning(note)
        self.card.write(folder, summary, note)

    def _scorer_of(self, model: DetectorModel | PeftModel, folder: Path) -> Scorer:
        """Return a scorer that runs the model in training, with training's precision and batch size."""
        args = self._setup.args
        dtype = {"bf16": torch.bfloat16, "fp16": torch.float16}.get(args.mixed_precision)
        model.eval()

        def encode(input_ids: Tensor, attention_mask: Tensor) -> tuple[Tensor, ...]:
            with torch.autocast(args.device.type, dtype, enabled=dtype is not None):
                return model.encode(input_ids, attention_mask)

        batching = partial(length_batches, tokens=args.per_device_eval_batch_size * model.config.window_length)
        runtime = Runtime(on_arrays(encode, args.device), batching, args.mixed_precision)
        return Scorer(folder, deepcopy(model.config), model.tokenizer, runtime)


def _evaluation_error(folder: Path, error: BaseException) -> BaseException:
    """Return the error to raise when the final evaluation has failed, which says where the weights are."""
    message = f"The trained model is safe in {folder}, without metrics or fitted thresholds"
    if isinstance(error, KeyboardInterrupt):
        logger.warning("%s.", message)
        return KeyboardInterrupt()
    return InputError(
        f"{message}. Evaluating it failed: {first_line(error)}\nMend that, and run the same command again."
    )
