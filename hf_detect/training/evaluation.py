"""Evaluation inside the trainer: from rows to batches, and from raw logits to metrics and predictions."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import torch
from datasets import Dataset
from torch import Tensor, nn
from torch.utils.data import DataLoader
from transformers import EvalPrediction
from transformers.trainer_utils import EvalLoopOutput, PredictionOutput, denumpify_detensorize

from ..data.io.contexts import with_contexts
from ..data.io.reader import Data, read_examples
from ..data.labels.gold import LabelledRows, has_label
from ..errors import InputError, quoted_list
from ..evaluation.metrics import fits_on_dev
from ..model.configuration import DetectorConfig
from ..model.decisions import decide
from ..model.heads import Head
from ..tasks.base import Task
from ..tasks.metrics import make_metrics_function
from ..tasks.rows import check_has_labels, usable_rows
from ..utils.out_of_memory import explain_out_of_memory
from .batches import Batch
from .preprocessing import Preprocessor
from .setup import Setup
from .step import StepTrainer
from .windows import TEXT_INDEX, first_windows, logits_by_text, replacing_logits, text_count

MEMORY_ADVICE = "Lower --per_device_eval_batch_size or --max_length."

ComputeMetrics = Callable[[EvalPrediction], dict[str, float]]


class HeadsOutput(PredictionOutput):
    """What `DetectorTrainer.predict` returns: the main head's `predictions` and `label_ids`, and the `metrics`.

    Attributes:
        heads: The `predictions` and `label_ids` of every head, by its name.
    """

    heads: dict[str, EvalPrediction]


class EvaluatingTrainer(StepTrainer):
    """The part of `DetectorTrainer` that evaluates and predicts. Its methods take rows of text."""

    _setup: Setup
    _config: DetectorConfig
    _preprocessor: Preprocessor
    # After cross-validation, each dev row's logits by the probe that did not see it.
    out_of_fold_logits: Tensor | None = None
    # Each text's logits, while `_loss_by_text` runs a subclass's loss. They replace those of the text's window.
    _text_logits: Tensor | None = None

    def _check_has_model(self) -> None:
        if self.model is None:
            raise InputError("A search keeps no model. Put its best values in trainer.args, and call train().")

    def batches_in_order(self, dataset: Dataset, rows: LabelledRows | None = None) -> DataLoader:
        """Return a loader that neither drops nor reorders a batch, since logits are matched to windows by position."""
        args = self.args
        loader = DataLoader(
            dataset,
            args.eval_batch_size,
            collate_fn=self.data_collator,
            num_workers=args.dataloader_num_workers,
            pin_memory=args.dataloader_pin_memory,
        )
        prepared = self.accelerator.prepare(loader)
        prepared.rows = rows
        prepared.windows = dataset
        return prepared

    def get_eval_dataloader(self, eval_dataset: Data = None) -> DataLoader:
        """Return the batches of the trainer's dev rows, or of other labelled rows."""
        setup = self._setup
        if eval_dataset is None and setup.dev is None:
            raise InputError("Give eval_dataset, the labelled rows to evaluate on.")
        if eval_dataset is None or eval_dataset is self.eval_dataset:
            if setup.dev and text_count(self.eval_dataset) != len(setup.dev):
                raise InputError("eval_dataset cannot be replaced. Give other rows to evaluate(), or to a new trainer.")
            return self.batches_in_order(self.eval_dataset, setup.dev)
        rows = usable_rows(setup.task, self._config, read_examples(eval_dataset, setup.text_columns))
        check_has_labels(self._config.heads, rows, "Label some.")
        return self.batches_in_order(self._preprocessor.for_evaluation(rows), rows)

    def get_test_dataloader(self, test_dataset: Data) -> DataLoader:
        """Return the batches of all these rows, whether they have labels or not."""
        task = self._setup.task
        heads = self._config.heads
        layout = self._config.label_layout or {}
        examples = list(
            with_contexts(read_examples(test_dataset, self._setup.text_columns), self._config.context_columns)
        )
        rows = None
        targets = None
        if any(example.row.column(*task.label_columns(heads, layout)) for example in examples):
            rows = LabelledRows(examples, task.gold(heads, layout, examples))
            if np.any([has_label(gold.soft) for gold in rows.gold.values()], axis=0).all():
                targets = self._preprocessor.targets(rows)
        return self.batches_in_order(self._preprocessor.for_scoring(examples, targets, "test"), rows)

    def evaluation_loop(
        self,
        dataloader: Any,
        description: str,
        prediction_loss_only: bool | None = None,
        ignore_keys: list[str] | None = None,
        metric_key_prefix: str = "eval",
    ) -> EvalLoopOutput:
        """Run Trainer's loop, and add our metrics. Thresholds are fitted on the dev rows, and never on any others."""
        self._check_has_model()
        setup = self._setup
        rows: LabelledRows | None = dataloader.rows
        loss_name = f"{metric_key_prefix}_loss"
        is_dev = rows is not None and rows is setup.dev
        fits_thresholds = self.args.fit_thresholds or fits_on_dev(self._config.heads)
        if setup.split and fits_thresholds and not is_dev:
            self.evaluation_loop(self.get_eval_dataloader(), "Fitting thresholds")
        if rows is not None and is_dev and self.out_of_fold_logits is not None:
            logits = self.out_of_fold_logits
            output = EvalLoopOutput(None, None, {loss_name: self._loss_by_text(logits, rows, dataloader)}, len(rows))
        else:
            with explain_out_of_memory(MEMORY_ADVICE):
                output = super().evaluation_loop(
                    dataloader, description, prediction_loss_only, ignore_keys, metric_key_prefix
                )
            # With the heads as they are saved, before any fitting, since they choose among a long text's passages.
            logits = logits_by_text(setup.config.heads, dataloader.windows, _joined_logits(output.predictions))
            has_long_texts = len(dataloader.windows) > len(logits)
            if rows is not None and has_long_texts and loss_name in output.metrics:
                output.metrics[loss_name] = self._loss_by_text(logits, rows, dataloader)
        self._check_finite(logits)
        if setup.split and fits_thresholds and is_dev:
            self._config.set_heads(setup.split.fitted_heads(self._config.heads, logits))
        heads = self._config.heads
        if rows is not None and has_label(rows.gold[heads[0].name].hard).any() and not self.args.prediction_loss_only:
            metrics = denumpify_detensorize(_metrics(setup.task, heads, logits, rows, self.compute_metrics))
            prefix = f"{metric_key_prefix}_"
            output.metrics.update({prefix + name.removeprefix(prefix): value for name, value in metrics.items()})
        return output._replace(predictions=_by_head(heads, logits, rows, labelled_only=False))

    def _loss_by_text(self, logits: Tensor, rows: LabelledRows, dataloader: Any) -> float:
        """Return the mean loss of these logits of whole texts, since a label is for a text and not for each window."""
        if self._has_default_loss:
            targets = torch.from_numpy(self._preprocessor.targets(rows)).double()
            return self.detector_loss.total(self.detector_loss(logits, targets)).mean().item()
        # A subclass's loss calls the model itself, so it gets each text's first window, with the text's logits.
        self._text_logits = logits
        try:
            output = super().evaluation_loop(self.batches_in_order(first_windows(dataloader.windows)), "Dev loss")
        finally:
            self._text_logits = None
        return output.metrics["eval_loss"]

    def _loss_and_logits(self, model: nn.Module, batch: Batch) -> tuple[Tensor | None, Tensor]:
        if self._text_logits is None:
            return super()._loss_and_logits(model, batch)
        with replacing_logits(self.model.classifier, self._text_logits[batch[TEXT_INDEX].cpu()]):
            return super()._loss_and_logits(model, batch)

    def predict(
        self, test_dataset: Data, ignore_keys: list[str] | None = None, metric_key_prefix: str = "test"
    ) -> HeadsOutput:
        """Return the logits and labels of these rows, and their metrics if they have labels.

        Args:
            test_dataset: Rows of text, with or without labels: a Dataset, a DataFrame, a list of dicts or a file.

        Returns:
            `predictions` has the main head's logits, in the order of `config.id2label`. `label_ids` has its labels,
            with -100 for a row that has none. `heads` has both for every head, by its name.
        """
        by_head, _, metrics = super().predict(test_dataset, ignore_keys, metric_key_prefix)
        output = HeadsOutput(*by_head[self._config.main_head.name], metrics)
        output.heads = by_head
        return output


def _joined_logits(predictions: np.ndarray | list[np.ndarray]) -> Tensor:
    """Return the logits as one tensor. With `eval_do_concat_batches=False` they come as a list of batches."""
    return torch.from_numpy(np.concatenate(predictions) if isinstance(predictions, list) else predictions).double()


def _by_head(
    heads: Sequence[Head], logits: Tensor, rows: LabelledRows | None, labelled_only: bool
) -> dict[str, EvalPrediction]:
    """Return each head's final logits and its labels, in the form that a transformers classifier has them."""
    decisions = decide(heads, logits)
    predictions = {}
    for head in heads:
        final_logits = head.final_logits(decisions[head.name].scores).float().numpy()
        gold = None if rows is None else rows.gold[head.name].hard
        if labelled_only and gold is not None:
            final_logits = final_logits[has_label(gold)]
            gold = gold[has_label(gold)]
        predictions[head.name] = EvalPrediction(final_logits, None if gold is None else head.label_ids(gold))
    return predictions


def _metrics(
    task: Task, heads: Sequence[Head], logits: Tensor, rows: LabelledRows, compute_metrics: ComputeMetrics | None
) -> dict[str, float]:
    """Return the built-in metrics, and those of the user's `compute_metrics`."""
    metrics = make_metrics_function(task, heads, rows)(heads, logits)
    if compute_metrics is None:
        return metrics
    by_head = _by_head(heads, logits, rows, labelled_only=True)
    main_prediction = EvalPrediction(*by_head[heads[0].name])
    main_prediction.heads = by_head
    return metrics | compute_metrics(main_prediction)


def check_selection_metric(setup: Setup) -> None:
    """Raise an `InputError` if the dev rows give no such metric. Trainer would notice only after the first epoch."""
    if setup.split is None:
        return
    name = setup.args.selection_metric
    heads = setup.config.heads
    logits = torch.zeros(len(setup.split.dev), sum(head.width for head in heads), dtype=torch.float64)
    names = [*_metrics(setup.task, heads, logits, setup.split.dev, None), "loss"]
    if name not in names:
        raise InputError(
            f"The dev rows give no {name!r} for --metric_for_best_model. They give {quoted_list(names, 200)}."
        )
