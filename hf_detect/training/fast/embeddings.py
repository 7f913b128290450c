"""Training only the embedding rows that the data uses, so that the others need no gradient or optimiser state."""

from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np
import torch
from datasets import Dataset
from torch import Tensor, nn

USED_ROWS = "used_rows"
# For each token id, its index among the used rows, or -1.
SLOTS = "used_row_slots"


def _used_ids(embedding: nn.Embedding, dataset: Dataset) -> Tensor:
    """Return the token ids that occur in the dataset, but for the padding id, whose row never trains."""
    used = np.zeros(embedding.num_embeddings, dtype=bool)
    for batch in dataset.select_columns("input_ids").with_format("arrow").iter(batch_size=10_000):
        used[batch["input_ids"].combine_chunks().flatten().to_numpy()] = True
    if embedding.padding_idx is not None:
        used[embedding.padding_idx] = False
    return torch.from_numpy(used.nonzero()[0])


@contextmanager
def train_used_rows(embedding: nn.Module, dataset: Dataset) -> Iterator[None]:
    """Freeze an embedding table for the length of the block, and train a copy of the rows that `dataset` uses.

    State dicts keep their usual keys, and hold the complete table.
    """
    if type(embedding) is not nn.Embedding or not embedding.weight.requires_grad:
        yield
        return
    table = embedding.weight
    ids = _used_ids(embedding, dataset)
    slots = torch.full((len(table),), -1)
    slots[ids] = torch.arange(len(ids))
    rows = nn.Parameter(table.detach()[ids])

    def look_up(module: nn.Module, inputs: tuple[Tensor], frozen: Tensor) -> Tensor:
        slot = getattr(module, SLOTS)[inputs[0]]
        weight = getattr(module, USED_ROWS)
        # Added to a gradient that exists, a sparse one touches only the batch's rows, and the sum stays dense.
        trained = nn.functional.embedding(slot.clamp_min(0), weight, sparse=weight.is_cpu and weight.grad is not None)
        return torch.where(slot[..., None] >= 0, trained, frozen)

    def on_save(_module: nn.Module, state: dict[str, Tensor], prefix: str, _metadata: object) -> None:
        table.data[ids] = state.pop(prefix + USED_ROWS)

    def on_load(_module: nn.Module, state: dict[str, Tensor], prefix: str, *_rest: object) -> None:
        if prefix + "weight" in state:
            state[prefix + USED_ROWS] = state[prefix + "weight"][ids]

    table.requires_grad_(False)
    embedding.register_parameter(USED_ROWS, rows)
    # As a buffer it follows the model, which Trainer may move to its device only later.
    embedding.register_buffer(SLOTS, slots.to(table.device), persistent=False)
    try:
        with (
            embedding.register_forward_hook(look_up, prepend=True),
            embedding.register_state_dict_post_hook(on_save),
            embedding.register_load_state_dict_pre_hook(on_load),
        ):
            yield
    finally:
        table.data[ids] = rows.data
        delattr(embedding, USED_ROWS)
        delattr(embedding, SLOTS)
        table.requires_grad_(True)
