"""Evaluation on every window of a text, so that a checkpoint is chosen by the scores that `predict` would give."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager

import numpy as np
import torch
from datasets import Dataset
from torch import Tensor, nn

from ..model.heads import Head
from ..model.scoring import join_logits

# The columns of a dataset of windows: the index of each one's text, its number of tokens, and whether it is a passage.
TEXT_INDEX = "text_index"
WINDOW_TOKENS = "window_tokens"
IS_PASSAGE = "is_passage"


def text_count(windows: Dataset) -> int:
    """Return the number of texts that a dataset has windows of, or 0 if it is no dataset of windows."""
    return len(windows.unique(TEXT_INDEX)) if TEXT_INDEX in getattr(windows, "column_names", ()) else 0


def first_windows(windows: Dataset) -> Dataset:
    """Return the first window of each text."""
    _, first = np.unique(windows.with_format("numpy")[TEXT_INDEX][:], return_index=True)
    return windows.select(first)


@contextmanager
def replacing_logits(classifier: nn.Module, head_logits: Tensor) -> Iterator[None]:
    """During the block, make a model's classifier give these logits for a batch of as many rows."""

    def replace(_layer: nn.Module, _inputs: object, logits: Tensor) -> None:
        # A model of spans also calls the layer for each token, and has one more logit.
        if logits.shape[:-1] == head_logits.shape[:-1]:
            logits[:, : head_logits.shape[1]] = head_logits.to(logits)

    with classifier.register_forward_hook(replace):
        yield


def logits_by_text(heads: Sequence[Head], windows: Dataset, window_logits: Tensor) -> Tensor:
    """Return a row of logits for each text, joined from those of its windows."""
    columns = windows.select_columns([TEXT_INDEX, WINDOW_TOKENS, IS_PASSAGE]).with_format("numpy")[:]
    order = np.argsort(columns[TEXT_INDEX], kind="stable")
    _, starts = np.unique(columns[TEXT_INDEX][order], return_index=True)
    values = window_logits.numpy()
    logits = values[order[starts]]
    for text, rows in enumerate(np.split(order, starts[1:])):
        if len(rows) > 1:
            logits[text], _ = join_logits(
                heads, values[rows], columns[WINDOW_TOKENS][rows], columns[IS_PASSAGE][rows[0]]
            )
    return torch.from_numpy(logits)
