"""The multi-head loss, and an optimiser step whose gradient does not depend on how its rows are divided."""

import math
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass
from typing import Any

import torch
from accelerate.utils import send_to_device
from datasets import Dataset
from peft import PeftModel
from torch import Tensor, nn
from torch.optim import Optimizer
from transformers.trainer import Trainer

from ..errors import InputError
from ..model.losses import DetectorLoss
from ..model.modeling import DetectorModel, DetectorOutput
from .arguments import DetectorArguments
from .batches import FILLER, TOKEN_LABELS, Batch, size_of, without_repeats
from .contrastive import CONTRASTIVE_LABELS, contrastive_losses
from .fast.path import FastPath


@dataclass
class TrainingOutput(DetectorOutput):
    """The model's output together with its losses, as `compute_loss` returns it with `return_outputs=True`.

    Attributes:
        row_losses: Each row's loss. `loss` is their mean.
        head_losses: Each head's loss on each row, by its name, before the head's weight.
    """

    row_losses: Tensor | None = None
    head_losses: dict[str, Tensor] | None = None


class StepTrainer(Trainer):
    """The part of `DetectorTrainer` that works on batches."""

    loss_is_scaled_for_ga = False
    # A subclass that overrides `compute_loss` gets undivided batches. It may set this if no row's loss depends on
    # another row, so that a batch can run as micro-batches.
    loss_is_row_mean = False

    # Trainer declares these with wider types.
    args: DetectorArguments
    model: DetectorModel | PeftModel
    train_dataset: Dataset
    eval_dataset: Dataset
    hub_model_id: str | None  # type: ignore[assignment]
    optimizer: Optimizer | None

    detector_loss: DetectorLoss
    fast_path: FastPath

    def __init__(self, **options: Any) -> None:
        super().__init__(**options)
        self.label_names = ["labels"]
        # The sum of each loss term over the steps since the last log entry.
        self._head_losses: dict[str, Tensor | float] = defaultdict(float)
        self._steps_since_log = 0
        self._our_optimizer: Optimizer | None = None

    def _has_users_optimizer(self) -> bool:
        """Return whether the caller has set an optimiser. That of an earlier `train` is dropped, as its weights are."""
        if self.optimizer is None or self.optimizer is self._our_optimizer:
            self.optimizer = None
            return False
        optimised = {id(weight) for group in self.optimizer.param_groups for weight in group["params"]}
        if not any(id(weight) in optimised for weight in self.model.classifier.parameters()):
            raise InputError(
                "This optimizer lacks the heads, which the trainer builds. Give optimizer_cls_and_kwargs, "
                "or set trainer.optimizer to one over trainer.model.parameters()."
            )
        return True

    @contextmanager
    def _noting_our_optimizer(self) -> Iterator[None]:
        """Remember an optimiser that Trainer creates during the block, to tell it from one of the caller's."""
        is_ours = self.optimizer is None
        try:
            yield
        finally:
            if is_ours:
                self._our_optimizer = self.optimizer

    @property
    def _has_default_loss(self) -> bool:
        return type(self).compute_loss is StepTrainer.compute_loss

    def compute_loss(
        self,
        model: nn.Module,
        inputs: Batch,
        return_outputs: bool = False,
        num_items_in_batch: Tensor | int | None = None,
    ) -> Any:
        """Return the mean loss over a batch's rows. Override it to change the loss.

        The trainer weights the result by the fraction of the optimiser step's rows that the batch holds, so do not
        scale it for gradient accumulation. An override is given undivided batches, unless its class sets
        `loss_is_row_mean = True` to say that no row's loss depends on another row.

        Args:
            inputs: `input_ids`, `attention_mask`, `labels` and the data's other columns. The labels are floats laid
                out like `head_logits`, with NaN where a head has none. Rows with spans add `token_labels`.
            return_outputs: Return `(loss, outputs)`. Beside the model's outputs, `outputs` has `row_losses`, the loss
                of each row, and `head_losses`, which maps each head's name to its unweighted loss on each row.
        """
        outputs = model(input_ids=inputs["input_ids"], attention_mask=inputs["attention_mask"])
        head_losses = self.detector_loss(outputs["head_logits"], inputs["labels"])
        row_losses = self.detector_loss.total(head_losses)
        logged = dict(head_losses)
        if TOKEN_LABELS in inputs:
            logged["tokens"] = self.detector_loss.heads[0].token_loss(outputs["token_logits"], inputs[TOKEN_LABELS])
            row_losses = row_losses + logged["tokens"]
        if CONTRASTIVE_LABELS in inputs:
            logged["contrastive"] = contrastive_losses(outputs["embeddings"], inputs[CONTRASTIVE_LABELS])
            row_losses = row_losses + self.args.contrastive_weight * logged["contrastive"]
        if model.training and self.is_in_train:
            for name, losses in logged.items():
                self._head_losses[name] += losses.detach().mean() / self.current_gradient_accumulation_steps
        loss = row_losses.mean()
        if not return_outputs:
            return loss
        return loss, TrainingOutput(loss=loss, **outputs, row_losses=row_losses, head_losses=head_losses)

    def get_batch_samples(
        self, epoch_iterator: Iterator[Batch], num_batches: int, device: torch.device
    ) -> tuple[list[Batch], Tensor]:
        """Return the batches of one optimiser step, and the number of its rows over all processes."""
        batches, _ = super().get_batch_samples(epoch_iterator, num_batches, device)
        if batches:
            batches[-1] = without_repeats(batches[-1], self.accelerator)
        rows = sum(size_of(batch) for batch in batches if FILLER not in batch)
        self._steps_since_log += 1
        return batches, self.accelerator.reduce(torch.as_tensor(rows, device=device))

    def training_step(self, model: nn.Module, inputs: Batch, num_items_in_batch: Tensor | int | None = None) -> Tensor:
        """Accumulate a batch's gradients, in micro-batches where that is faster, and return its part of the loss."""
        can_divide = (self._has_default_loss or self.loss_is_row_mean) and CONTRASTIVE_LABELS not in inputs
        micro_batches = self.fast_path.micro_batches(inputs) if can_divide else [inputs]
        # DDP averages gradients over processes, which the count of all their rows has already done.
        step_rows = size_of(inputs) if num_items_in_batch is None else int(num_items_in_batch) / self.args.world_size
        losses = []
        for batch in micro_batches:
            # Trainer divides the loss by this.
            self.current_gradient_accumulation_steps = math.inf if FILLER in batch else step_rows / size_of(batch)
            # Processes may have different numbers of micro-batches, so only the last one exchanges gradients.
            with nullcontext() if batch is micro_batches[-1] else self.accelerator.no_sync(model):
                losses.append(super().training_step(model, batch, size_of(batch)))
        loss = torch.stack(losses).sum()
        self._check_finite(loss)
        return loss

    def prediction_step(
        self, model: nn.Module, inputs: Batch, *_args: object, **_options: object
    ) -> tuple[Tensor | None, Tensor, None]:
        """Return a batch's loss, the raw logits of all heads, and `None` for the labels.

        The labels stay with the rows, which hold more about them than a tensor can.
        """
        loss, logits = self._loss_and_logits(model, inputs)
        if loss is not None:
            real_rows = without_repeats(inputs, self.accelerator)
            if real_rows is not inputs:
                loss, _ = self._loss_and_logits(model, real_rows)
        return loss, logits, None

    def _loss_and_logits(self, model: nn.Module, batch: Batch) -> tuple[Tensor | None, Tensor]:
        batch = dict(send_to_device(batch, self.args.device))
        with torch.no_grad(), self.compute_loss_context_manager():
            if "labels" not in batch:
                return None, model(batch["input_ids"], batch["attention_mask"])["head_logits"]
            loss, outputs = self.compute_loss(model, batch, return_outputs=True, num_items_in_batch=size_of(batch))
        return loss.mean(), outputs["head_logits"]

    def _check_finite(self, values: Tensor) -> None:
        """Raise an `InputError` that names the likely fix if a loss or a logit is NaN or infinite."""
        if values.isfinite().all():
            return
        fix = "Use --bf16 or full precision instead of --fp16" if self.args.fp16 else "Lower --learning_rate"
        if not self._has_default_loss:
            fix += ", or look for gaps in the columns that your loss reads"
        raise InputError(f"The loss became NaN or infinite at step {self.state.global_step + 1}. {fix}.")

    def log(self, logs: dict[str, float], start_time: float | None = None) -> None:
        """Log as Trainer does. Beside the training loss, add each head's as `loss_<head>`."""
        if "loss" in logs:
            for name, total in self._head_losses.items():
                logs[f"loss_{name}"] = self.accelerator.reduce(total, "mean").item() / self._steps_since_log
        if "loss" in logs or "train_loss" in logs:
            self._head_losses.clear()
            self._steps_since_log = 0
        super().log(logs, start_time)
