"""Telling when a model has learnt too little to be used: it never gives some class, or it only guesses."""

from collections.abc import Sequence

import numpy as np

from ..data.labels.gold import LabelledRows
from ..errors import quoted_list
from ..inference.scorer import Logits
from ..model.heads import Head, labelled_heads
from .metrics import Outcome
from .metrics_json import Collapse

# On a handful of rows, even the interval of a perfect ranking reaches 0.5.
GOOD_ROC_AUC = 0.8


def is_like_guessing(head: Head, outcome: Outcome) -> bool:
    """Return whether the scores rank the rows poorly, and not clearly better than chance."""
    ranking = outcome.ranking(head)
    return bool(ranking) and ranking["roc_auc"] < GOOD_ROC_AUC and ranking["roc_auc_interval"][0] <= 0.5


def find_collapse(heads: Sequence[Head], data: LabelledRows, logits: Logits, majority_f1: float = 0) -> Collapse | None:
    """Return what is wrong with a model on held-out rows, if anything is. A fault of the main head comes first.

    Args:
        majority_f1: The main head's macro F1 if it always gave the commonest class.
    """
    decisions = logits.decide(heads)
    for head in labelled_heads(heads):
        outcome = Outcome.of(head, data.gold[head.name], decisions[head.name])
        missed = outcome.gold.any(0) & ~outcome.chosen.any(0)
        if missed.any():
            classes = quoted_list([head.classes[index] for index in np.flatnonzero(missed)])
            of_head = "" if head is heads[0] else f" for {head.name!r}"
            problem = f"The model never answers {classes}{of_head} on {len(outcome.rows):,} held-out rows."
            return {"head": head.name, "problem": problem}
        if head is not heads[0] or outcome.only_class(head) is not None:
            continue
        if outcome.metrics()["macro_f1"] <= majority_f1 or is_like_guessing(head, outcome):
            rows = f"{len(outcome.rows):,} held-out rows"
            return {"head": head.name, "problem": f"The model does not clearly beat the majority class on {rows}."}
    return None
