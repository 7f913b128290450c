"""From the trainer's raw logits to metrics, and to predictions in the form that a transformers classifier gives."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor
from transformers import EvalPrediction
from transformers.trainer_utils import PredictionOutput

from ..data.labels.gold import Labelled, known
from ..errors import InputError, listed
from ..model.decisions import decide
from ..model.heads import Head
from .labelled import metrics_on
from .task import Task


class HeadsOutput(PredictionOutput):
    """The main head's `predictions` and `label_ids`. `heads` has the same for each head, by its name."""

    heads: dict[str, EvalPrediction]


def by_head(heads: Sequence[Head], logits: Tensor, rows: Labelled | None, clear_only: bool) -> dict[str, Any]:
    """Each head's final logits over its labels, and its labels as a transformers classifier takes them."""
    decisions, found = decide(heads, logits), {}
    for head in heads:
        own = head.final_logits(decisions[head.name].scores).float().numpy()
        gold = None if rows is None else rows.gold[head.name].hard
        if clear_only and gold is not None:
            own, gold = own[known(gold)], gold[known(gold)]
        found[head.name] = EvalPrediction(own, None if gold is None else head.label_ids(gold))
    return found


def measure(
    task: Task, heads: Sequence[Head], logits: Tensor, rows: Labelled, users: Callable | None
) -> dict[str, Any]:
    metrics = metrics_on(task, heads, rows)(heads, logits)
    if users is None:
        return metrics
    every = by_head(heads, logits, rows, clear_only=True)
    main = EvalPrediction(*every[heads[0].name])
    main.heads = every
    return metrics | users(main)


def check_selection_metric(name: str, task: Task, heads: Sequence[Head], dev: Labelled) -> None:
    """Trainer would notice a wrong name only after the first epoch."""
    logits = torch.zeros(len(dev), sum(head.width for head in heads), dtype=torch.float64)
    if name not in (names := [*measure(task, heads, logits, dev, None), "loss"]):
        raise InputError(f"The dev rows give no {name!r} for --metric_for_best_model. They give {listed(names, 200)}.")


def joined_logits(predictions: np.ndarray | list[np.ndarray]) -> Tensor:
    """They come as a list of batches under `eval_do_concat_batches=False`."""
    return torch.from_numpy(np.concatenate(predictions) if isinstance(predictions, list) else predictions).double()
