"""Batches that carry all of a dataset's columns: numbers as tensors, and anything else as lists."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import torch
from accelerate import Accelerator
from torch import Tensor

Batch = dict[str, Any]

# Marks a batch that a process runs only to keep in step with the others.
FILLER = "is_filler"
# For each token, 1 in a span, 0 outside, and NaN for no target.
TOKEN_LABELS = "token_labels"
FOR_PADDING = ("input_ids", "labels")


def as_column(cells: list[Any]) -> Tensor | list[Any]:
    return torch.tensor(cells) if isinstance(cells[0], int | float) else cells


@dataclass(frozen=True)
class Collator:
    """`pad` is a transformers collator. It never sees the user's columns, as it would take `label` for `labels`."""

    pad: Callable[[list[Batch]], Any]

    def __call__(self, rows: list[Batch]) -> Batch:
        batch = dict(self.pad([{name: row[name] for name in FOR_PADDING if name in row} for row in rows]))
        if TOKEN_LABELS in rows[0]:
            real = batch["attention_mask"].bool()
            labels = torch.tensor([label for row in rows for label in row[TOKEN_LABELS]])
            batch[TOKEN_LABELS] = torch.full(real.shape, torch.nan).masked_scatter(real, labels)
        return batch | {name: as_column([row[name] for row in rows]) for name in rows[0] if name not in batch}


def size_of(batch: Batch) -> int:
    return len(batch["input_ids"])


def take_rows(batch: Batch, rows: Sequence[int]) -> Batch:
    return {
        name: cells[list(rows)] if isinstance(cells, Tensor) else [cells[row] for row in rows]
        for name, cells in batch.items()
    }


def without_repeats(batch: Batch, accelerator: Accelerator) -> Batch:
    """Leave out the rows that Accelerate repeats to give every process a full last batch."""
    state = accelerator.gradient_state
    if accelerator.num_processes == 1 or not state.end_of_dataloader or state.remainder <= 0:
        return batch
    own = min(size_of(batch), state.remainder - accelerator.process_index * size_of(batch))
    return take_rows(batch, range(own)) if own > 0 else take_rows(batch, [0]) | {FILLER: [True]}
