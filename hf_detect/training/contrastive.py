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
NO_LABEL = -1
# The column of a batch that holds the result of `contrastive_labels`.
CONTRASTIVE_LABELS = "contrastive_labels"


def contrastive_labels(heads: Sequence[Head], rows: LabelledRows, column: str | None) -> np.ndarray:
    """Return an integer label for each row, or `NO_LABEL`. Rows with equal labels are each other's positives.

    The labels number the values of `column`, or without one, the main head's gold answers.
    """
    if column is None:
        gold = rows.gold[heads[0].name].hard
        _, answer_ids = np.unique(np.nan_to_num(gold), axis=0, return_inverse=True)
        return np.where(has_label(gold), answer_ids, NO_LABEL)
    cells = [example.row.get(column) for example in rows.examples]
    if all(map(is_blank, cells)):
        row = rows.examples[0].row
        raise InputError(f"{row.source}: {missing_column([column], row.values, 'Mend --contrastive_column.')}")
    value_ids: dict[str, int] = {}
    labels = []
    for cell in cells:
        if is_blank(cell):
            labels.append(NO_LABEL)
        else:
            value = normalize_name(class_name(cell))
            labels.append(value_ids.setdefault(value, len(value_ids)))
    return np.array(labels)


def check_contrastive_labels(labels: np.ndarray, batch_size: int) -> None:
    """Raise an `InputError` unless a batch can hold an anchor, a positive and a negative.

    Without all three, the loss is always zero or of no use.
    """
    if batch_size < 3:
        raise InputError("The contrastive loss needs a --per_device_train_batch_size of at least 3.")
    counts = np.bincount(labels[labels != NO_LABEL])
    if np.count_nonzero(counts) < 2 or counts.max() < 2:
        raise InputError("The contrastive loss needs rows that share a value and rows that differ in it.")


def contrastive_losses(embeddings: Tensor, labels: Tensor) -> Tensor:
    """Return each row's loss: the mean negative log-probability of its positives among the batch's other rows.

    A row without a positive in the batch has a loss of 0.
    """
    normalised = functional.normalize(embeddings.float(), dim=-1)
    is_labelled = labels != NO_LABEL
    is_self = torch.eye(len(labels), dtype=torch.bool, device=labels.device)
    is_candidate = is_labelled[:, None] & is_labelled & ~is_self
    is_positive = is_candidate & (labels[:, None] == labels)
    similarities = normalised @ normalised.T / TEMPERATURE
    log_probabilities = similarities.masked_fill(~is_candidate, -1e4).log_softmax(-1)
    return -(log_probabilities * is_positive).sum(-1) / is_positive.sum(-1).clamp_min(1)
