"""`--fit_thresholds`: each class is given to as many held-out rows as truly have it.

That is close to the best macro F1, and steadier on few rows than a search for it, since it counts the labels and
does not look at which row has which.
"""

from collections.abc import Sequence

import numpy as np

from ..data.labels.gold import Gold, conditional_gold, has_label
from ..model.arrays import sigmoid, softmax
from ..model.heads import Head, logit_columns

# A class with fewer held-out rows than this, or with fewer outside it, keeps its threshold.
MIN_ROWS_FOR_THRESHOLD = 5
# Moving one class of a single-label head changes the counts of the others.
ROUNDS = 10


def _shift(margins: np.ndarray, count: int) -> float:
    """Return what to add to the margins so that `count` are positive: 0 if they are, or else midway between two."""
    if (margins > 0).sum() == count:
        return 0.0
    highest_first = np.sort(margins)[::-1]
    return -float(highest_first[count - 1 : count + 1].mean())


def _fit_bias(head: Head, gold: np.ndarray, logits: np.ndarray) -> np.ndarray:
    """Return what to add to each class's logit, so that it is chosen as often as the hard labels `gold` have it."""
    counts = gold.sum(0).astype(int)
    common = np.flatnonzero(np.minimum(counts, len(gold) - counts) >= MIN_ROWS_FOR_THRESHOLD)
    bias = np.zeros(head.width)
    if head.is_multi_label:
        bias[common] = [_shift(logits[:, tag], counts[tag]) for tag in common]
    elif len(common) > 1:
        # Rare classes stay out of it and gain on no other, or they would be given to whatever rows are left over.
        of_common = logits[gold[:, common].any(-1)][:, common]
        bias[common] = _fit_rivals(of_common, counts[common])
    return bias


def _fit_rivals(logits: np.ndarray, counts: np.ndarray) -> np.ndarray:
    """Return biases, the lowest of which is 0, under which each class has the top logit on its count of rows."""
    bias = np.zeros(len(counts))
    for _ in range(ROUNDS):
        for index, count in enumerate(counts):
            shifted = logits + bias
            bias[index] += _shift(shifted[:, index] - np.delete(shifted, index, axis=1).max(1), count)
    return bias - bias.min()


def with_class_thresholds(
    heads: Sequence[Head], golds: dict[str, Gold], logits: np.ndarray, learns_shares: Sequence[str]
) -> list[Head]:
    """Return the heads with their classes' thresholds fitted to held-out rows.

    A threshold is stored as a bias on the logits, so that the answer is the top score in any runtime. Where the scores
    are meant as shares of the annotators' votes, they stay as they are, and the threshold is stored beside them.

    Args:
        learns_shares: The names of the heads that were trained on split votes.
    """
    columns = logit_columns(heads)

    def fitted(head: Head) -> Head:
        if head.detects or head.width != len(head.classes):
            return head
        gold = conditional_gold(head, golds[head.name].hard)
        rows = has_label(gold)
        bias = _fit_bias(head, gold[rows], logits[rows, columns[head.name]])
        if not bias.any():
            return head.with_fitted(bias=None, thresholds=None)
        if head.name not in learns_shares:
            return head.with_fitted(bias=bias.tolist())
        return head.with_fitted(thresholds=(sigmoid(-bias) if head.is_multi_label else softmax(-bias)).tolist())

    return [fitted(head) for head in heads]
