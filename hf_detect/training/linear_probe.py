"""`--linear_probe`: the backbone stays frozen, reads each row once, and the heads are fitted on its embeddings."""

import math
import time
from collections.abc import Callable
from copy import copy
from dataclasses import replace
from typing import Any

import numpy as np
import torch
from scipy.optimize import minimize_scalar
from scipy.sparse import csr_matrix
from torch import Tensor, nn
from transformers.trainer_utils import TrainOutput, speed_metrics

from ..errors import InputError
from ..model.decisions import main_logits
from ..model.losses import DetectorLoss
from ..model.modeling import DetectorOutput
from ..model.pooling import token_states
from ..utils.progress import progress_bar
from .batches import TOKEN_LABELS, Batch, as_column
from .distributed import on_main_process

MAX_ITERATIONS = 500
# Keeps the rounding noise of a constant feature from being scaled up into a signal.
MIN_SPREAD = 1e-3
# The tokens' logit is fitted to the means of runs of this many, about a sentence, which fit in memory.
RUN_TOKENS = 16
MAX_SCALE = 4


class _Probe(nn.Module):
    """Stands in for the model in `compute_loss`: a change to its heads, over all rows at once.

    It works on standardised features, so that the penalty treats them alike.
    """

    def __init__(self, config: Any, classifier: nn.Linear, embeddings: Tensor) -> None:
        super().__init__()
        self.config, self.heads = config, config.heads
        self.before = nn.functional.linear(embeddings, *(own.detach().cpu() for own in classifier.parameters()))
        self.mean, self.spread = embeddings.mean(0), embeddings.std(0, correction=0).clamp_min(MIN_SPREAD)
        self.features = embeddings.sub_(self.mean).div_(self.spread)
        self.weight = nn.Parameter(torch.zeros(self.before.shape[1], embeddings.shape[1]))
        self.bias = nn.Parameter(torch.zeros(self.before.shape[1]))

    def head_logits(self) -> Tensor:
        return self.before + nn.functional.linear(self.features, self.weight, self.bias)

    def forward(self, *_tokens: Any, **_others: Any) -> DetectorOutput:
        logits = self.head_logits()
        return DetectorOutput(logits=main_logits(self.heads, logits), head_logits=logits, embeddings=self.features)

    @torch.no_grad()
    def add_to(self, classifier: nn.Linear) -> None:
        weight = self.weight / self.spread
        classifier.weight.add_(weight.to(classifier.weight.device))
        classifier.bias.add_((self.bias - weight @ self.mean).to(classifier.bias.device))


def fit_probe(trainer: Any, trial: Any, is_new: bool) -> TrainOutput:
    """Fit a linear probe in the place of Trainer's loop, with the events that begin and end training.

    Args:
        is_new: The heads are new, and not those of a finished detector.
    """
    if trainer.model_init is not None:
        trainer.model = trainer.call_model_init(trial)
        trainer.model_wrapped = trainer.model
        trainer.callback_handler.model = trainer.model
    trainer.control = trainer.callback_handler.on_train_begin(trainer.args, trainer.state, trainer.control)
    output = _fit(trainer, is_new)
    trainer.log(output.metrics)
    trainer.control = trainer.callback_handler.on_train_end(trainer.args, trainer.state, trainer.control)
    return output


def _fit(trainer: Any, is_new: bool) -> TrainOutput:
    """Penalised logistic regression. Every process embeds its share of the rows, and the main one fits the heads."""
    start, classifier = time.time(), trainer.model.classifier
    if is_new:
        nn.init.zeros_(classifier.weight)
    embeddings, runs = _embed(trainer)

    def fit() -> float:
        loss = _fit_heads(trainer, _Probe(trainer.model.config, classifier, embeddings).eval(), is_new)
        if runs:
            _fit_tokens(trainer, torch.cat(runs), is_new)
        return loss

    loss = on_main_process(trainer.args, fit)
    if trainer.args.world_size > 1:
        for parameter in classifier.parameters():
            torch.distributed.broadcast(parameter.data, src=0)
    return TrainOutput(0, loss, speed_metrics("train", start, len(trainer.train_dataset)) | {"train_loss": loss})


def _runs(states: Tensor, labels: Tensor, window_length: int) -> Tensor:
    """For each run of a row's tokens: their mean state, their mean label, and how many have a label."""
    run_of = torch.arange(labels.shape[1], device=labels.device) // RUN_TOKENS
    members = nn.functional.one_hot(run_of, math.ceil(window_length / RUN_TOKENS)).T * ~labels.isnan()[:, None]
    values, counts = torch.cat([states.float(), labels.nan_to_num()[..., None]], -1), members.sum(-1, keepdim=True)
    return torch.cat([(members / counts.clamp_min(1) @ values).float(), counts], -1)


@torch.no_grad()
def _embed(trainer: Any) -> tuple[Tensor, list[Tensor]]:
    """Each row's embedding, and for rows with spans, their `_runs`."""
    args, rows = trainer.args, len(trainer.train_dataset)
    model, is_main = trainer.model.to(args.device).eval(), args.process_index == 0
    embeddings, done = torch.empty(rows if is_main else 0, model.config.embedding_size), 0
    runs = []
    with (
        trainer.accelerator.autocast(),
        progress_bar("Embedding", rows, "row", disable=args.disable_tqdm or not is_main) as bar,
    ):
        for batch in trainer.batches_in_order(trainer.train_dataset):
            by_token = TOKEN_LABELS in batch
            output = model(batch["input_ids"], batch["attention_mask"], output_hidden_states=by_token)
            if not (gathered := trainer.accelerator.gather_for_metrics(output.embeddings)).isfinite().all():
                raise InputError("The backbone's states are not finite. Use --bf16 or full precision.")
            if by_token:
                own = _runs(token_states(model.config, output), batch[TOKEN_LABELS], model.config.window_length)
                own = trainer.accelerator.gather_for_metrics(own)
                runs += [own[own[..., -1] > 0].cpu()] * is_main
            if is_main:
                embeddings[done : done + len(gathered)] = gathered
            done += len(gathered)
            bar.update(len(gathered))
    return embeddings, runs


def _all_rows(dataset: Any) -> Batch:
    by_token = {"input_ids", TOKEN_LABELS} & set(dataset.column_names)
    columns = {name: as_column(cells) for name, cells in dataset.remove_columns(list(by_token))[:].items()}
    no_tokens = torch.empty(len(dataset), 0, dtype=torch.long)
    return columns | {"labels": torch.tensor(columns["labels"]), "input_ids": no_tokens, "attention_mask": no_tokens}


def _minimise(loss: Callable[[], Tensor], probe: _Probe, penalty: float, is_new: bool) -> None:
    optimizer = torch.optim.LBFGS(
        probe.parameters(), max_iter=MAX_ITERATIONS, history_size=20, line_search_fn="strong_wolfe"
    )
    # Left free, the bias would rule out a class that the detector knows and these rows lack.
    penalised = [own for own in probe.parameters() if own is not probe.bias or not is_new]

    def objective() -> Tensor:
        optimizer.zero_grad()
        value = loss() + penalty * sum(own.square().sum() for own in penalised)
        value.backward()
        return value

    optimizer.step(objective)


def _fit_tokens(trainer: Any, runs: Tensor, is_new: bool) -> None:
    probe = _Probe(trainer.model.config, trainer.model.classifier, runs[:, :-2])
    labels, weights = runs[:, -2], runs[:, -1] / runs[:, -1].sum()

    def loss(scale: float = 1.0) -> Tensor:
        logits = probe.before[:, -1] + scale * (probe.features @ probe.weight[-1] + probe.bias[-1])
        return nn.functional.binary_cross_entropy_with_logits(logits, labels, weights, reduction="sum")

    _minimise(loss, probe, trainer.args.probe_penalty, is_new)
    # The penalty picks a direction that holds on other sources, but also shrinks the logits, which sentences add up.
    with torch.no_grad():
        scale = minimize_scalar(lambda own: loss(own).item(), bounds=(1, MAX_SCALE), method="bounded").x
        for parameter in probe.parameters():
            parameter.mul_(scale)
    probe.add_to(trainer.model.classifier)


def _weighed_alike(loss: DetectorLoss) -> DetectorLoss:
    """Heads and tags share no weights, so each counts once: any other factor would only rescale its penalty."""
    alike = copy(loss)
    alike.options = {head.name: replace(loss.options[head.name], weight=head.questions) for head in loss.heads}
    return alike


def _sparse_product(rows: csr_matrix, weight: Tensor) -> Tensor:
    columns, starts, values = map(torch.from_numpy, (rows.indices, rows.indptr[:-1], rows.data))
    return nn.functional.embedding_bag(columns, weight, starts, mode="sum", per_sample_weights=values)


def held_out_logits(
    config: Any, embeddings: Tensor, counts: csr_matrix, targets: Tensor, held: np.ndarray, penalty: float
) -> Tensor:
    """Of the `held` rows, from new heads that are fitted on the others. They also read the sparse features `counts`."""
    loss = _weighed_alike(DetectorLoss(config.heads, config.losses, targets := targets[~held]))
    classifier, known_counts = nn.Linear(embeddings.shape[1], targets.shape[1]).requires_grad_(False), counts[~held]
    for parameter in classifier.parameters():
        parameter.zero_()
    probe = _Probe(config, classifier, embeddings[~held])
    probe.of_counts = of_counts = nn.Parameter(torch.zeros(counts.shape[1], targets.shape[1]))

    def rows_loss() -> Tensor:
        return loss.total(loss(probe.head_logits() + _sparse_product(known_counts, of_counts), targets)).mean()

    _minimise(rows_loss, probe, penalty, is_new=True)
    probe.add_to(classifier)
    return classifier(embeddings[held]) + _sparse_product(counts[held], of_counts.detach())


def _fit_heads(trainer: Any, probe: _Probe, is_new: bool) -> float:
    """Returns the loss without its penalty."""
    rows, loss = _all_rows(trainer.train_dataset), trainer.detector_loss

    def rows_loss() -> Tensor:
        return trainer.compute_loss(probe, dict(rows), num_items_in_batch=len(probe.features))

    trainer.detector_loss = _weighed_alike(loss)
    try:
        _minimise(rows_loss, probe, trainer.args.probe_penalty, is_new)
    finally:
        trainer.detector_loss = loss
    probe.add_to(trainer.model.classifier)
    with torch.no_grad():
        return rows_loss().item()
