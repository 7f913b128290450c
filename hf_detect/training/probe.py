"""`--linear_probe`: the backbone stays frozen, reads each row once, and the heads are fitted on its embeddings."""

import logging
import time
from typing import Any

import torch
from torch import Tensor, nn
from tqdm.auto import tqdm
from transformers.trainer_utils import TrainOutput, speed_metrics

from ..errors import InputError
from .trainer import DetectorTrainer

logger = logging.getLogger(__name__)

MAX_ITERATIONS = 500
# Keeps the rounding noise of a constant feature from being scaled up into a signal.
MIN_SPREAD = 1e-3


class ProbeTrainer(DetectorTrainer):
    """Penalised logistic regression. Every process embeds its share of the rows, and the main one fits the heads."""

    def __init__(self, *args: Any, penalty: float, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self.penalty = penalty
        self.model.backbone.requires_grad_(False)

    def train(self, *_args: Any, **_kwargs: Any) -> TrainOutput:
        logger.info("A linear probe reads each row once. Epochs, steps and the learning rate do not apply.")
        start = time.time()
        embeddings, loss = self._embed(), 0.0
        if self.args.process_index == 0:
            loss = self._fit_heads(embeddings, self.train_dataset.with_format("torch")["labels"][:])
        return TrainOutput(0, loss, speed_metrics("train", start, len(self.train_dataset)) | {"train_loss": loss})

    @torch.no_grad()
    def _embed(self) -> Tensor:
        model, is_main = self.model.to(self.args.device).eval(), self.args.process_index == 0
        embeddings, done = torch.empty(len(self.train_dataset) if is_main else 0, model.config.embedding_size), 0
        batches = self.get_test_dataloader(self.train_dataset)
        with self.fast_path.applied(self.train_dataset), self.accelerator.autocast():
            for batch in tqdm(batches, desc="Embedding", disable=self.args.disable_tqdm or not is_main):
                own = model(input_ids=batch["input_ids"], attention_mask=batch["attention_mask"]).embeddings
                if not (gathered := self.accelerator.gather_for_metrics(own)).isfinite().all():
                    raise InputError("The backbone's states are not finite. Use --bf16 or full precision.")
                if is_main:
                    embeddings[done : done + len(gathered)] = gathered
                done += len(gathered)
        return embeddings

    def _fit_heads(self, embeddings: Tensor, targets: Tensor) -> float:
        """Fit on standardised features, so that the penalty treats them alike. Returns the loss without it."""
        mean, spread = embeddings.mean(0), embeddings.std(0, correction=0).clamp_min(MIN_SPREAD)
        features = embeddings.sub_(mean).div_(spread)
        weight = torch.zeros(targets.shape[1], features.shape[1], requires_grad=True)
        bias = torch.zeros(targets.shape[1], requires_grad=True)
        optimizer = torch.optim.LBFGS(
            [weight, bias], max_iter=MAX_ITERATIONS, history_size=20, line_search_fn="strong_wolfe"
        )

        # Heads and tags share no weights, so each counts once: any other factor would only rescale its penalty.
        factors = {head.name: head.width if head.kind == "multi" else 1 for head in self.model.config.heads}

        def row_losses() -> dict[str, Tensor]:
            return self.detector_loss(nn.functional.linear(features, weight, bias), targets)

        def objective() -> Tensor:
            optimizer.zero_grad()
            losses = torch.stack([loss.mean() * factors[name] for name, loss in row_losses().items()])
            value = losses.sum() + self.penalty * weight.square().sum()
            value.backward()
            return value

        optimizer.step(objective)
        with torch.no_grad():
            self.model.classifier.weight.copy_(weight / spread)
            self.model.classifier.bias.copy_(bias - (weight / spread) @ mean)
            return self.detector_loss.total(row_losses()).mean().item()
