"""`--linear_probe`: the backbone stays frozen, reads each row once, and the heads are fitted on its embeddings."""

import math
import time
from collections.abc import Callable
from copy import copy, deepcopy
from dataclasses import replace
from functools import partial
from typing import Any, cast

import numpy as np
import torch
from datasets import Dataset
from scipy.optimize import minimize_scalar
from scipy.sparse import csr_matrix
from torch import Tensor, nn
from transformers.trainer_utils import TrainOutput, speed_metrics

from ..errors import InputError
from ..model.configuration import DetectorConfig
from ..model.decisions import main_logits
from ..model.losses import DetectorLoss
from ..model.modeling import DetectorOutput
from ..model.pooling import token_states
from ..utils.progress import progress_bar
from .batches import TOKEN_LABELS, Batch, as_column
from .distributed import on_main_process
from .evaluation import EvaluatingTrainer
from .windows import TEXT_INDEX, logits_by_text

MAX_ITERATIONS = 500
# Keeps the rounding noise of a constant feature from being scaled up into a signal.
MIN_STD = 1e-3
# The token logit is fitted to the means of chunks of this many tokens, about a sentence, which fit in memory.
CHUNK_TOKENS = 16
MAX_TOKEN_SCALE = 4


class _Probe(nn.Module):
    """A linear update to the heads, which stands in for the model in `compute_loss` and scores all rows at once.

    It works on standardised features, so that the penalty treats them alike. It standardises `embeddings` in place.
    """

    def __init__(self, config: DetectorConfig, classifier: nn.Linear, embeddings: Tensor) -> None:
        super().__init__()
        self.config = config
        self.heads = config.heads
        weight = classifier.weight.detach().cpu()
        bias = classifier.bias.detach().cpu()
        self.base_logits = nn.functional.linear(embeddings, weight, bias)
        self.mean = embeddings.mean(0)
        self.std = embeddings.std(0, correction=0).clamp_min(MIN_STD)
        self.features = embeddings.sub_(self.mean).div_(self.std)
        self.weight = nn.Parameter(torch.zeros(weight.shape))
        self.bias = nn.Parameter(torch.zeros(bias.shape))

    def head_logits(self) -> Tensor:
        """Return the logits of all rows, with the update applied."""
        return self.base_logits + nn.functional.linear(self.features, self.weight, self.bias)

    def forward(self, *_tokens: object, **_others: object) -> DetectorOutput:
        """Return the output for all rows, whatever tokens are given."""
        logits = self.head_logits()
        return DetectorOutput(logits=main_logits(self.heads, logits), head_logits=logits, embeddings=self.features)

    @torch.no_grad()
    def add_to(self, classifier: nn.Linear) -> None:
        """Add the update to a classifier that reads the embeddings unstandardised."""
        weight = self.weight / self.std
        classifier.weight.add_(weight.to(classifier.weight.device))
        classifier.bias.add_((self.bias - weight @ self.mean).to(classifier.bias.device))


def fit_probe(trainer: EvaluatingTrainer, trial: Any, is_new: bool, fold_of_row: np.ndarray | None) -> TrainOutput:
    """Fit a linear probe in the place of Trainer's loop, with the events that begin and end training.

    Args:
        is_new: The heads are new, and not those of a finished detector.
        fold_of_row: Each row's fold, if the probe is measured by cross-validation.
    """
    if trainer.model_init is not None:
        trainer.model = trainer.call_model_init(trial)
        trainer.model_wrapped = trainer.model
        trainer.callback_handler.model = trainer.model
    trainer.control = trainer.callback_handler.on_train_begin(trainer.args, trainer.state, trainer.control)
    output = _fit(trainer, is_new, fold_of_row)
    if trainer.args.eval_strategy != "no":
        trainer.evaluate()
    trainer.log(output.metrics)
    trainer.control = trainer.callback_handler.on_train_end(trainer.args, trainer.state, trainer.control)
    return output


def _fit(trainer: EvaluatingTrainer, is_new: bool, fold_of_row: np.ndarray | None) -> TrainOutput:
    """Fit the heads by penalised logistic regression. Every process embeds some rows, and the main one fits."""
    start_time = time.time()
    classifier = trainer.model.classifier
    if is_new and trainer.model.config.pooling != "classifier":  # which keeps what a classifier's head has learnt
        nn.init.zeros_(classifier.weight)
    embeddings, chunks = _embed(trainer, trainer.train_dataset)
    if fold_of_row is not None:
        dev_embeddings, _ = _embed(trainer, trainer.eval_dataset)
        cross_validate = partial(_out_of_fold_logits, trainer, embeddings, dev_embeddings, fold_of_row)
        trainer.out_of_fold_logits = on_main_process(trainer.args, cross_validate)

    def fit() -> float:
        probe = _Probe(trainer.model.config, classifier, embeddings).eval()
        loss = _fit_heads(trainer, trainer.train_dataset, probe, is_new)
        probe.add_to(classifier)
        if chunks:
            _fit_tokens(trainer, torch.cat(chunks), is_new)
        return loss

    loss = on_main_process(trainer.args, fit)
    if trainer.args.world_size > 1:
        for parameter in classifier.parameters():
            torch.distributed.broadcast(parameter.data, src=0)
    metrics = speed_metrics("train", start_time, len(trainer.train_dataset)) | {"train_loss": loss}
    return TrainOutput(0, loss, metrics)


def _out_of_fold_logits(
    trainer: EvaluatingTrainer, embeddings: Tensor, dev_embeddings: Tensor, fold_of_row: np.ndarray
) -> Tensor:
    """Return each row's logits by a probe that was fitted to the other folds.

    Args:
        embeddings, dev_embeddings: Those of the sequences that the rows are learnt from, and scored by.
    """
    config = trainer.model.config
    folds = fold_of_row[trainer.train_dataset[:][TEXT_INDEX]]
    dev_folds = fold_of_row[trainer.eval_dataset[:][TEXT_INDEX]]
    logits = torch.zeros(len(dev_embeddings), trainer.model.classifier.out_features, dtype=torch.float64)
    for fold in np.unique(fold_of_row):
        classifier = deepcopy(trainer.model.classifier).cpu()
        others = np.flatnonzero(folds != fold)
        probe = _Probe(config, classifier, embeddings[others]).eval()
        _fit_heads(trainer, trainer.train_dataset.select(others), probe, is_new=True)
        probe.add_to(classifier)
        logits[dev_folds == fold] = classifier(dev_embeddings[dev_folds == fold]).detach().double()
    return logits_by_text(config.heads, trainer.eval_dataset, logits)


def _chunk_means(states: Tensor, labels: Tensor, window_length: int) -> Tensor:
    """Return the mean state and mean label of the labelled tokens in each chunk of `CHUNK_TOKENS` tokens.

    The shape is (rows, chunks, features + 2): the mean state, the mean label, and the number of labelled tokens.
    """
    chunk_of_token = torch.arange(labels.shape[1], device=labels.device) // CHUNK_TOKENS
    in_chunk = nn.functional.one_hot(chunk_of_token, math.ceil(window_length / CHUNK_TOKENS)).T
    label_mask = ~labels.isnan()
    members = in_chunk * label_mask[:, None]
    counts = members.sum(-1, keepdim=True)
    values = torch.cat([states.float(), labels.nan_to_num()[..., None]], -1)
    means = members / counts.clamp_min(1) @ values
    return torch.cat([means.float(), counts], -1)


@torch.no_grad()
def _embed(trainer: EvaluatingTrainer, dataset: Dataset) -> tuple[Tensor, list[Tensor]]:
    """Return each row's embedding and, if the rows have spans, each batch's labelled `_chunk_means`.

    Only the main process keeps them. The others get empty results.
    """
    args = trainer.args
    row_count = len(dataset)
    is_main = args.process_index == 0
    model = trainer.model.to(args.device).eval()
    embeddings = torch.empty(row_count if is_main else 0, model.config.embedding_size)
    chunks = []
    done = 0
    with (
        trainer.accelerator.autocast(),
        progress_bar("Embedding", row_count, "row", disable=args.disable_tqdm or not is_main) as bar,
    ):
        for batch in trainer.batches_in_order(dataset):
            has_spans = TOKEN_LABELS in batch
            output = model(batch["input_ids"], batch["attention_mask"], output_hidden_states=has_spans)
            gathered = trainer.accelerator.gather_for_metrics(output.embeddings)
            if not gathered.isfinite().all():
                raise InputError("The backbone's states are not finite. Use --bf16 or full precision.")
            if has_spans:
                states = token_states(model.config, output)
                means = _chunk_means(states, batch[TOKEN_LABELS], model.config.window_length)
                means = trainer.accelerator.gather_for_metrics(means)
                if is_main:
                    chunks.append(means[means[..., -1] > 0].cpu())
            if is_main:
                embeddings[done : done + len(gathered)] = gathered
            done += len(gathered)
            bar.update(len(gathered))
    return embeddings, chunks


def _as_one_batch(dataset: Dataset) -> Batch:
    """Return all rows as one batch for `compute_loss`, without their tokens, which a `_Probe` does not read."""
    token_columns = [name for name in ("input_ids", TOKEN_LABELS) if name in dataset.column_names]
    columns = dataset.remove_columns(token_columns)[:]
    batch = {name: as_column(cells) for name, cells in columns.items()}
    no_tokens = torch.empty(len(dataset), 0, dtype=torch.long)
    return batch | {"labels": torch.tensor(batch["labels"]), "input_ids": no_tokens, "attention_mask": no_tokens}


def _minimise(loss: Callable[[], Tensor], probe: _Probe, penalty: float, is_new: bool) -> None:
    """Minimise `loss` plus an L2 penalty over the probe's parameters, with L-BFGS."""
    optimizer = torch.optim.LBFGS(
        probe.parameters(), max_iter=MAX_ITERATIONS, history_size=20, line_search_fn="strong_wolfe"
    )
    # In a warm start, a free bias would rule out a class that the detector knows and these rows lack.
    penalised = [parameter for parameter in probe.parameters() if parameter is not probe.bias or not is_new]

    def objective() -> Tensor:
        optimizer.zero_grad()
        value = loss() + penalty * sum(parameter.square().sum() for parameter in penalised)
        value.backward()
        return value

    optimizer.step(objective)


def _equally_weighted(loss: DetectorLoss) -> DetectorLoss:
    """Return a copy of the loss in which each single-label head and each tag counts once.

    In a probe they share no weights, so any other factor would only rescale their penalty.
    """
    reweighted = copy(loss)
    reweighted.options = {head.name: replace(loss.options[head.name], weight=head.questions) for head in loss.heads}
    return reweighted


def _fit_heads(trainer: EvaluatingTrainer, dataset: Dataset, probe: _Probe, is_new: bool) -> float:
    """Fit the probe to a dataset under the trainer's `compute_loss`, and return its loss without the penalty."""
    batch = _as_one_batch(dataset)
    original_loss = trainer.detector_loss

    def mean_loss() -> Tensor:
        return trainer.compute_loss(probe, dict(batch), num_items_in_batch=len(probe.features))

    trainer.detector_loss = _equally_weighted(original_loss)
    try:
        _minimise(mean_loss, probe, cast(float, trainer.args.probe_penalty), is_new)
    finally:
        trainer.detector_loss = original_loss
    with torch.no_grad():
        return mean_loss().item()


def _fit_tokens(trainer: EvaluatingTrainer, chunks: Tensor, is_new: bool) -> None:
    """Fit the classifier's last logit, which says whether a token lies in a span, to rows of `_chunk_means`."""
    probe = _Probe(trainer.model.config, trainer.model.classifier, chunks[:, :-2])
    labels = chunks[:, -2]
    counts = chunks[:, -1]
    weights = counts / counts.sum()

    def loss(scale: float = 1.0) -> Tensor:
        logits = probe.base_logits[:, -1] + scale * (probe.features @ probe.weight[-1] + probe.bias[-1])
        return nn.functional.binary_cross_entropy_with_logits(logits, labels, weights, reduction="sum")

    _minimise(loss, probe, cast(float, trainer.args.probe_penalty), is_new)
    # The penalty picks a direction that holds on other sources, but also shrinks the logits, which sentences add up.
    with torch.no_grad():
        best = minimize_scalar(lambda scale: loss(scale).item(), bounds=(1, MAX_TOKEN_SCALE), method="bounded")
        for parameter in probe.parameters():
            parameter.mul_(best.x)
    probe.add_to(trainer.model.classifier)


def _sparse_matmul(matrix: csr_matrix, weight: Tensor) -> Tensor:
    """Return `matrix @ weight`, with a gradient for `weight`."""
    columns = torch.from_numpy(matrix.indices)
    row_starts = torch.from_numpy(matrix.indptr[:-1])
    values = torch.from_numpy(matrix.data)
    return nn.functional.embedding_bag(columns, weight, row_starts, mode="sum", per_sample_weights=values)


def held_out_logits(
    config: DetectorConfig,
    embeddings: Tensor,
    sparse_features: csr_matrix,
    targets: Tensor,
    is_held_out: np.ndarray,
    penalty: float,
) -> Tensor:
    """Fit new heads on the rows that are not held out, and return their logits for the rows that are.

    Args:
        sparse_features: Further features of each row, such as its n-grams, which the heads read beside `embeddings`.
    """
    train_targets = targets[~is_held_out]
    train_sparse = sparse_features[~is_held_out]
    loss = _equally_weighted(DetectorLoss(config.heads, config.losses, train_targets))
    classifier = nn.Linear(embeddings.shape[1], targets.shape[1]).requires_grad_(False)
    for parameter in classifier.parameters():
        parameter.zero_()
    probe = _Probe(config, classifier, embeddings[~is_held_out])
    sparse_weight = nn.Parameter(torch.zeros(sparse_features.shape[1], targets.shape[1]))
    probe.register_parameter("sparse_weight", sparse_weight)  # so that it is optimised and penalised too

    def mean_loss() -> Tensor:
        logits = probe.head_logits() + _sparse_matmul(train_sparse, sparse_weight)
        return loss.total(loss(logits, train_targets)).mean()

    _minimise(mean_loss, probe, penalty, is_new=True)
    probe.add_to(classifier)
    return classifier(embeddings[is_held_out]) + _sparse_matmul(sparse_features[is_held_out], sparse_weight.detach())
