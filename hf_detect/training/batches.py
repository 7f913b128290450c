"""Batches that carry all of a dataset's columns: numbers as tensors, and anything else as lists."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import torch
from accelerate import Accelerator
from torch import Tensor

# A tensor or a list for each column. A user's columns may hold anything.
Batch = dict[str, Any]

# Marks a batch that a process runs only to keep in step with the others.
FILLER = "is_filler"
# For each token, 1 in a span, 0 outside, and NaN for no target.
TOKEN_LABELS = "token_labels"
COLLATED_COLUMNS = ("input_ids", "labels")


def as_column(cells: list[object]) -> Tensor | list[object]:
    """Return one column of a batch: a tensor if it holds numbers, and otherwise the list as it is."""
    return torch.tensor(cells) if isinstance(cells[0], int | float) else cells


@dataclass(frozen=True)
class Collator:
    """Collates rows into a batch that keeps every column.

    Attributes:
        pad: A transformers collator. It never sees the user's columns, as it would take `label` for `labels`.
    """

    pad: Callable[[list[Batch]], Mapping[str, Tensor]]

    def __call__(self, rows: list[Batch]) -> Batch:
        to_pad = [{name: row[name] for name in COLLATED_COLUMNS if name in row} for row in rows]
        batch: Batch = dict(self.pad(to_pad))
        if TOKEN_LABELS in rows[0]:
            is_token = batch["attention_mask"].bool()
            labels = torch.tensor([label for row in rows for label in row[TOKEN_LABELS]])
            batch[TOKEN_LABELS] = torch.full(is_token.shape, torch.nan).masked_scatter(is_token, labels)
        for name in rows[0]:
            if name not in batch:
                batch[name] = as_column([row[name] for row in rows])
        return batch


def size_of(batch: Batch) -> int:
    """Return the number of rows in a batch."""
    return len(batch["input_ids"])


def take_rows(batch: Batch, rows: Sequence[int]) -> Batch:
    """Return a batch of the rows at these indices."""
    return {
        name: cells[list(rows)] if isinstance(cells, Tensor) else [cells[row] for row in rows]
        for name, cells in batch.items()
    }


def without_repeats(batch: Batch, accelerator: Accelerator) -> Batch:
    """Return the batch without the rows that Accelerate repeats to give every process a full last batch.

    If all its rows are repeats, one stays and the batch is marked as `FILLER`.
    """
    state = accelerator.gradient_state
    if accelerator.num_processes == 1 or not state.end_of_dataloader or state.remainder <= 0:
        return batch
    real_rows = min(size_of(batch), state.remainder - accelerator.process_index * size_of(batch))
    if real_rows <= 0:
        return take_rows(batch, [0]) | {FILLER: [True]}
    return take_rows(batch, range(real_rows))
