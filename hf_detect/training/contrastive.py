"""The supervised contrastive loss, which draws together the embeddings of texts that share a class or an author."""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from ..data.io.rows import is_blank, missing_column, normalize_name
from ..data.labels.gold import LabelledRows, has_label
from ..data.labels.votes import class_name
from ..errors import InputError
from ..model.heads import Head

TEMPERATURE = 0.1
NO_KIND = -1
# The column of a batch that holds `row_kinds`.
KINDS = "contrastive_kinds"


def row_kinds(heads: Sequence[Head], data: LabelledRows, column: str | None) -> np.ndarray:
    """A number for each row, equal for rows that belong together: by `column`, or else by the main head's answer."""
    if column is None:
        gold = data.gold[heads[0].name].hard
        return np.where(has_label(gold), np.unique(np.nan_to_num(gold), axis=0, return_inverse=True)[1], NO_KIND)
    cells = [item.row.get(column) for item in data.examples]
    if all(map(is_blank, cells)):
        row = data.examples[0].row
        raise InputError(f"{row.source}: {missing_column([column], row.values, 'Mend --contrastive_column.')}")
    numbers: dict[str, int] = {}
    return np.array(
        [
            NO_KIND if is_blank(cell) else numbers.setdefault(normalize_name(class_name(cell)), len(numbers))
            for cell in cells
        ]
    )


def check_contrasts(kinds: np.ndarray, batch_size: int) -> None:
    """The loss is always zero, or of no use, unless a batch can hold two rows of one kind and a third of another."""
    if batch_size < 3:
        raise InputError("The contrastive loss needs a --per_device_train_batch_size of at least 3.")
    sizes = np.bincount(kinds[kinds != NO_KIND])
    if np.count_nonzero(sizes) < 2 or sizes.max() < 2:
        raise InputError("The contrastive loss needs rows that share a value and rows that differ in it.")


def contrastive_losses(embeddings: Tensor, kinds: Tensor) -> Tensor:
    """Each row's mean negative log-chance of picking one of its own kind from the batch; 0 if it is alone."""
    unit = functional.normalize(embeddings.float(), dim=-1)
    has_kind = kinds != NO_KIND
    others = has_kind[:, None] & has_kind & ~torch.eye(len(kinds), dtype=torch.bool, device=kinds.device)
    alike = others & (kinds[:, None] == kinds)
    log_chances = (unit @ unit.T / TEMPERATURE).masked_fill(~others, -1e4).log_softmax(-1)
    return -(log_chances * alike).sum(-1) / alike.sum(-1).clamp_min(1)
