"""The multi-head loss, and an optimiser step whose gradient does not depend on how its rows are divided."""

import math
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass
from typing import Any

import torch
from accelerate.utils import send_to_device
from torch import Tensor, nn
from torch.optim import Optimizer
from transformers import Trainer

from ..errors import InputError
from ..model.losses import DetectorLoss
from ..model.modeling import DetectorOutput
from .arguments import DetectorArguments
from .batches import FILLER, TOKEN_LABELS, Batch, size_of, without_repeats
from .contrastive import KINDS, contrastive_losses
from .fast.path import FastPath


@dataclass
class TrainingOutput(DetectorOutput):
    """
    Attributes:
        row_losses: Each row's loss. `loss` is their mean.
        head_losses: Each head's loss on each row, by its name, before the head's weight.
    """

    row_losses: Tensor | None = None
    head_losses: dict[str, Tensor] | None = None


class StepTrainer(Trainer):
    """The part of `DetectorTrainer` that works on batches."""

    loss_is_scaled_for_ga = False
    # A subclass with its own `compute_loss` gets whole batches, unless it says that no row's loss depends on another.
    loss_is_row_mean = False

    args: DetectorArguments
    optimizer: Optimizer | None
    detector_loss: DetectorLoss
    fast_path: FastPath

    def __init__(self, **options: Any) -> None:
        super().__init__(**options)
        self.label_names = ["labels"]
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
    def _has_our_loss(self) -> bool:
        return type(self).compute_loss is StepTrainer.compute_loss

    def compute_loss(
        self, model: nn.Module, inputs: Batch, return_outputs: bool = False, num_items_in_batch: Any = None
    ) -> Any:
        """The mean loss of these rows. The trainer weighs it by their share of the optimiser's step.

        Args:
            inputs: `input_ids`, `attention_mask`, `labels` and the dataset's own columns. The labels are floats laid
                out like `head_logits`, with NaN where a head has none. Rows with spans add `token_labels`.
            return_outputs: Also return a `TrainingOutput`.
        """
        outputs = model(input_ids=inputs["input_ids"], attention_mask=inputs["attention_mask"])
        head_losses = self.detector_loss(outputs["head_logits"], inputs["labels"])
        row_losses, logged = self.detector_loss.total(head_losses), dict(head_losses)
        if TOKEN_LABELS in inputs:
            logged["tokens"] = self.detector_loss.heads[0].token_loss(outputs["token_logits"], inputs[TOKEN_LABELS])
            row_losses = row_losses + logged["tokens"]
        if KINDS in inputs:
            logged["contrastive"] = contrastive_losses(outputs["embeddings"], inputs[KINDS])
            row_losses = row_losses + self.args.contrastive_weight * logged["contrastive"]
        if model.training and self.is_in_train:
            for name, losses in logged.items():
                self._head_losses[name] += losses.detach().mean() / self.current_gradient_accumulation_steps
        loss = row_losses.mean()
        if not return_outputs:
            return loss
        return loss, TrainingOutput(loss=loss, **outputs, row_losses=row_losses, head_losses=head_losses)

    def get_batch_samples(self, epoch_iterator: Iterator[Batch], num_batches: int, device: torch.device) -> Any:
        """Also counts the step's rows, over all processes."""
        batches, _ = super().get_batch_samples(epoch_iterator, num_batches, device)
        if batches:
            batches[-1] = without_repeats(batches[-1], self.accelerator)
        rows = sum(size_of(batch) for batch in batches if FILLER not in batch)
        self._steps_since_log += 1
        return batches, self.accelerator.reduce(torch.as_tensor(rows, device=device))

    def training_step(self, model: nn.Module, inputs: Batch, num_items_in_batch: Any = None) -> Tensor:
        in_pieces = (self._has_our_loss or self.loss_is_row_mean) and KINDS not in inputs
        pieces = self.fast_path.pieces(inputs) if in_pieces else [inputs]
        # DDP averages gradients over processes, which the count of all their rows has already done.
        step_rows = size_of(inputs) if num_items_in_batch is None else int(num_items_in_batch) / self.args.world_size
        losses = []
        for piece in pieces:
            # Trainer divides the loss by this.
            self.current_gradient_accumulation_steps = math.inf if FILLER in piece else step_rows / size_of(piece)
            # Processes may have different numbers of pieces, so only the last one exchanges gradients.
            with nullcontext() if piece is pieces[-1] else self.accelerator.no_sync(model):
                losses.append(super().training_step(model, piece, size_of(piece)))
        self.check_finite(loss := torch.stack(losses).sum())
        return loss

    def prediction_step(self, model: nn.Module, inputs: Batch, *_args: Any, **_options: Any) -> Any:
        """The loss and the raw logits. Labels stay with the rows, where they are more than a tensor holds."""

        def run(batch: Batch) -> tuple[Tensor | None, Tensor]:
            batch = dict(send_to_device(batch, self.args.device))
            with torch.no_grad(), self.compute_loss_context_manager():
                if "labels" not in batch:
                    return None, model(batch["input_ids"], batch["attention_mask"])["head_logits"]
                loss, outputs = self.compute_loss(model, batch, return_outputs=True, num_items_in_batch=size_of(batch))
            return loss.mean(), outputs["head_logits"]

        loss, logits = run(inputs)
        if loss is not None and (own := without_repeats(inputs, self.accelerator)) is not inputs:
            loss, _ = run(own)
        return loss, logits, None

    def check_finite(self, values: Tensor) -> None:
        if not values.isfinite().all():
            fix = "Use --bf16 or full precision instead of --fp16" if self.args.fp16 else "Lower --learning_rate"
            fix += ", or look for gaps in the columns that your loss reads" * (not self._has_our_loss)
            raise InputError(f"The loss became NaN or infinite at step {self.state.global_step + 1}. {fix}.")

    def log(self, logs: dict[str, float], start_time: float | None = None) -> None:
        if "loss" in logs:
            for name, total in self._head_losses.items():
                logs[f"loss_{name}"] = self.accelerator.reduce(total, "mean").item() / self._steps_since_log
        if "loss" in logs or "train_loss" in logs:
            self._head_losses.clear()
            self._steps_since_log = 0
        super().log(logs, start_time)
