"""The Trainer subclass: a loss for each head, and a batch run in pieces that need little padding."""

from collections import defaultdict
from collections.abc import Iterator
from contextlib import nullcontext
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn
from torch.utils.data import SequentialSampler
from transformers import Trainer
from transformers.trainer import TRAINING_ARGS_NAME

from ..errors import InputError
from .contrastive import NO_KIND, contrastive_losses
from .fast_path import FastPath
from .losses import DetectorLoss

Batch = dict[str, Tensor]


class DetectorTrainer(Trainer):
    """Trains a `DetectorModel` on rows of `input_ids` and flat float `labels`.

    The loss is a mean over all rows of an optimiser step, whatever its division into processes, accumulation
    steps and pieces. The contrastive loss, which needs a column of `kinds`, compares the rows of one device's batch.
    """

    loss_is_scaled_for_ga = True

    def __init__(
        self, *args: Any, loss: DetectorLoss, contrastive_weight: float = 0.0, fast_path: bool = True, **kwargs: Any
    ) -> None:
        super().__init__(*args, **kwargs)
        self.label_names = ["labels"]
        self.args.remove_unused_columns = False
        self.detector_loss, self.contrastive_weight = loss, contrastive_weight
        sharded = self.is_fsdp_enabled or self.is_deepspeed_enabled or self.args.n_gpu > 1
        self.fast_path = FastPath(self.model, self.args, enabled=fast_path and not sharded)
        self._head_losses: dict[str, Tensor | float] = defaultdict(float)
        self._steps_since_log = 0

    def train(self, *args: Any, **kwargs: Any) -> Any:
        with self.fast_path.applied(self.train_dataset):
            return super().train(*args, **kwargs)

    def get_batch_samples(self, epoch_iterator: Iterator[Batch], num_batches: int, device: torch.device) -> Any:
        """Count the step's rows, less those that Accelerate repeats to give every process a full last batch."""
        batches, _ = super().get_batch_samples(epoch_iterator, num_batches, device)
        state = self.accelerator.gradient_state
        if batches and self.args.world_size > 1 and state.end_of_dataloader and state.remainder > 0:
            labels = batches[-1]["labels"]
            labels[max(0, state.remainder - self.args.process_index * len(labels)) :] = torch.nan
        rows = sum((~batch["labels"].isnan()).any(-1).sum() for batch in batches)
        self._steps_since_log += 1
        return batches, self.accelerator.reduce(torch.as_tensor(rows, device=device)).clamp_min(1)

    def _get_num_items_in_batch(self, batch_samples: list[Batch], device: torch.device) -> None:
        """Trainer would count label cells. `get_batch_samples` counts rows."""

    def training_step(self, model: nn.Module, inputs: Batch, num_items_in_batch: Tensor | None = None) -> Tensor:
        pieces = [inputs] if "kinds" in inputs else self.fast_path.pieces(inputs)
        losses = []
        for piece in pieces:
            # Processes may have different numbers of pieces, so only the last one exchanges gradients.
            with nullcontext() if piece is pieces[-1] else self.accelerator.no_sync(model):
                losses.append(super().training_step(model, piece, num_items_in_batch))
        return torch.stack(losses).sum()

    def compute_loss(
        self, model: nn.Module, inputs: Batch, return_outputs: bool = False, num_items_in_batch: Tensor | None = None
    ) -> Any:
        outputs = model(input_ids=inputs["input_ids"], attention_mask=inputs["attention_mask"])
        # DDP averages gradients over processes, which the count of all their rows has already done.
        rows = len(inputs["labels"]) if num_items_in_batch is None else num_items_in_batch / self.args.world_size
        by_row = self.detector_loss(outputs["head_logits"], inputs["labels"])
        losses = {name: loss.sum() / rows for name, loss in by_row.items()}
        loss = self.detector_loss.total(losses)
        if "kinds" in inputs:
            kinds = inputs["kinds"].masked_fill(inputs["labels"].isnan().all(-1), NO_KIND)
            losses["contrastive"] = contrastive_losses(outputs["embeddings"], kinds).sum() / rows
            loss = loss + self.contrastive_weight * losses["contrastive"]
        if not loss.isfinite():
            fix = "Use --bf16 or full precision instead of --fp16" if self.args.fp16 else "Lower --learning_rate"
            raise InputError(f"The loss became NaN or infinite at step {self.state.global_step + 1}. {fix}.")
        if model.training:
            for name, head_loss in losses.items():
                self._head_losses[name] += head_loss.detach()
        return (loss, outputs) if return_outputs else loss

    def evaluation_loop(self, *args: Any, metric_key_prefix: str = "eval", **kwargs: Any) -> Any:
        """Take the loss from the gathered rows. Trainer's own counts those that fill up the last batch."""
        output = super().evaluation_loop(*args, metric_key_prefix=metric_key_prefix, **kwargs)
        if output.predictions is not None:
            by_row = self.detector_loss(torch.from_numpy(output.predictions), torch.from_numpy(output.label_ids))
            output.metrics[f"{metric_key_prefix}_loss"] = self.detector_loss.total(by_row).mean().item()
        return output

    def log(self, logs: dict[str, float], start_time: float | None = None) -> None:
        if "loss" in logs:
            for name, total in self._head_losses.items():
                logs[f"loss_{name}"] = self.accelerator.reduce(total, "mean").item() / self._steps_since_log
            self._head_losses.clear()
            self._steps_since_log = 0
        super().log(logs, start_time)

    def _get_eval_sampler(self, eval_dataset: Any) -> SequentialSampler:
        """Metrics match answers to rows by position, which grouping by length would shuffle."""
        return SequentialSampler(eval_dataset)

    def _get_dataloader(self, *args: Any, is_training: bool = False, **kwargs: Any) -> Any:
        """Only training may drop or reorder batches. Elsewhere, outputs are matched to rows by position."""
        given = self.args.dataloader_drop_last, self.args.dataloader_in_order
        if not is_training:
            self.args.dataloader_drop_last, self.args.dataloader_in_order = False, True
        try:
            return super()._get_dataloader(*args, is_training=is_training, **kwargs)
        finally:
            self.args.dataloader_drop_last, self.args.dataloader_in_order = given

    def _save(self, output_dir: str | None = None, state_dict: Any = None) -> None:
        super()._save(output_dir, state_dict)
        # A pickle that can hold the Hub token, and that resuming never reads.
        Path(output_dir or self.args.output_dir, TRAINING_ARGS_NAME).unlink(missing_ok=True)
