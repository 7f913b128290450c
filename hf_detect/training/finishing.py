"""From trained weights to a finished folder: the model, its thresholds, its figures and its card."""

import logging
from collections.abc import Callable, Collection
from copy import deepcopy
from functools import partial
from pathlib import Path
from typing import Any

import torch
from peft import PeftModel
from torch import Tensor

from ..data.labels.gold import Labelled
from ..errors import InputError, first_line
from ..evaluation.metrics import fit_on_dev
from ..evaluation.results import map_rows, score_labelled, write_results
from ..evaluation.sentences import sentence_figures
from ..inference.ensemble import where_it_fits
from ..inference.runtime import Runtime
from ..inference.scorer import Scorer
from ..inference.seen import record_seen
from ..ledger import Ledger
from ..model.arrays import on_arrays
from ..model.configuration import DetectorConfig
from ..model.scoring import length_batches
from ..model_folder import RUN_RECORD, UNJUDGED, UNMERGED, is_finished
from ..pretrained import without_bars
from .adapters import is_quantized
from .arguments import DetectorArguments
from .identity import Job
from .labelled import metrics_on
from .merging import is_large, save_merged
from .output_dir import check_model_may_go, checkpoint_files, folds_in, remove_folds
from .run_setup import Setup

logger = logging.getLogger(__name__)

IN_4_BITS = "The figures and thresholds are those of the 4-bit model that was trained, and not of these merged weights."

WriteCard = Callable[[Path, dict[str, Any] | None, str | None], None]


def judges_in_place(model: Any, device: torch.device) -> bool:
    """Adapters train where there is no room for a second, merged model."""
    return isinstance(model, PeftModel) and (device.type != "cpu" or is_large(model))


class Finisher:
    """Runs in the main process. `weights` is the model's whole state, which under FSDP it does not hold itself."""

    def __init__(
        self, setup: Setup, args: DetectorArguments, model: Any, is_sharded: bool, write_card: WriteCard
    ) -> None:
        if setup.train is None or setup.dev is None:
            raise InputError("This trainer has no train_dataset, so it has no new model to save.")
        self.train: Labelled = setup.train
        self.dev: Labelled = setup.dev
        self.setup, self.args, self.model, self.write_card = setup, args, model, write_card
        self.in_place = judges_in_place(model, args.device) and not is_sharded

    def finish(
        self, ledger: Ledger, job: Job, weights: dict[str, Tensor], run_figures: dict[str, float], keep: Collection[str]
    ) -> None:
        """Whatever else we wrote in the folder goes, but for checkpoints and the files to `keep`."""
        output, failure = ledger.folder, None
        if not ledger.is_finished:
            ledger.set_unfinished(job)
        with ledger.scratch() as folder:
            self._write_weights(folder, ledger, weights)
            record_seen(folder, self.train.texts + self.dev.texts, self.setup.seen)
            self.write_card(folder, None, None)
            try:
                self._judge(folder, output.resolve().name, run_figures)
            except (Exception, KeyboardInterrupt) as error:
                if is_finished(output):  # a model that failed its evaluation never replaces one that passed
                    ledger.place(folder, UNJUDGED, stale=ledger.under(UNJUDGED))
                    raise _not_judged(output / UNJUDGED, error) from error
                failure = error
            try:
                check_model_may_go(ledger)
            except InputError as error:  # a file has come in the way during training
                ledger.place(folder, UNJUDGED, stale=ledger.under(UNJUDGED))
                raise InputError(f"{error} The trained model is safe in {output / UNJUDGED}.") from None
            stale = ledger.files.keys() - {*checkpoint_files(ledger), *keep, RUN_RECORD}
            if folds_in(ledger):
                ledger.remove(stale)
            remove_folds(ledger)
            ledger.place(folder, stale=stale, job=job)
        if failure is not None:
            raise _not_judged(output, failure) from failure

    def _write_weights(self, folder: Path, ledger: Ledger, weights: dict[str, Tensor]) -> None:
        with without_bars():
            if not isinstance(self.model, PeftModel):
                self.model.save_pretrained(folder, state_dict=dict(weights))
                return
            with ledger.scratch(UNMERGED) as spare:
                self.model.save_pretrained(spare, state_dict=weights, save_embedding_layers=False)
                ledger.place(spare, UNMERGED, stale=ledger.under(UNMERGED))
            try:
                save_merged(self.model, weights, self.setup.start, folder)
            except BaseException:
                logger.warning("The trained adapters are safe in %s.", ledger.folder / UNMERGED)
                raise
            ledger.remove(ledger.under(UNMERGED))

    def _judge(self, folder: Path, name: str, run_figures: dict[str, float]) -> None:
        """Where it can be, this is done with the saved model, by the path that its users take."""

        def score(scorer: Scorer) -> tuple[Any, ...]:
            sample = self.train.take(map_rows(self.train))
            dev = score_labelled(scorer, self.dev, "Dev")
            return *dev, score_labelled(scorer, sample, "Train")[1], sentence_figures(scorer, self.dev)

        args = self.args
        logits, dev_sample, train_sample, sentences = (
            score(self._training_scorer(folder))
            if self.in_place
            else where_it_fits([folder], args.device, args.judging_dtype, score)
        )
        config = DetectorConfig.from_pretrained(folder)
        config.set_heads(heads := fit_on_dev(config.heads, self.dev.gold, logits))
        config.save_pretrained(folder)
        self.model.config.set_heads(heads)
        metrics, samples = metrics_on(self.setup.task, heads, self.dev), [train_sample, dev_sample]
        title = f"{name} against its teacher's answers" if self.setup.is_agreement else f"{name} on its dev rows"
        results, figures = folder / "results", run_figures | sentences
        summary = write_results(
            results,
            title,
            heads,
            self.dev,
            logits,
            samples,
            metrics,
            args.slice_by,
            figures,
            quote_errors=args.quote_errors,
        )
        if note := IN_4_BITS if self.in_place and is_quantized(self.model) else None:
            logger.warning(note)
        self.write_card(folder, summary, note)

    def _training_scorer(self, folder: Path) -> Scorer:
        model, args = self.model.eval(), self.args
        dtype = {"bf16": torch.bfloat16, "fp16": torch.float16}.get(args.mixed_precision)
        tokens = args.per_device_eval_batch_size * model.config.window_length

        def encode(input_ids: Tensor, attention_mask: Tensor) -> tuple[Tensor, ...]:
            with torch.autocast(args.device.type, dtype, enabled=dtype is not None):
                return model.encode(input_ids, attention_mask)

        batching = partial(length_batches, tokens=tokens)
        runtime = Runtime(on_arrays(encode, args.device), batching, args.mixed_precision)
        return Scorer(folder, deepcopy(model.config), model.tokenizer, runtime)


def _not_judged(folder: Path, error: BaseException) -> BaseException:
    message = f"The trained model is safe in {folder}, without figures or fitted thresholds"
    if isinstance(error, KeyboardInterrupt):
        logger.warning("%s.", message)
        return KeyboardInterrupt()
    return InputError(
        f"{message}. Evaluating it failed: {first_line(error)}\nMend that, and run the same command again."
    )
