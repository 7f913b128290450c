"""Metrics for all of a detector's heads, under flat names that can choose a checkpoint."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
from torch import Tensor

from ..data.labels.gold import Gold, conditional_gold, has_label
from ..model.decisions import Decision, decide
from ..model.heads import Head, labelled_heads
from .classification import class_scores, classification_metrics, ranking_metrics, roc_auc
from .decoding import children_of, fit_decoding
from .icm import hard_icm, soft_icm
from .names import flat_names

MetricsFunction = Callable[[Sequence[Head], Tensor], dict[str, float]]


@dataclass(frozen=True)
class Outcome:
    """A head's own answers beside the hard gold, on the rows that have one and where the head applies."""

    rows: np.ndarray
    gold: np.ndarray
    chosen: np.ndarray
    scores: np.ndarray
    uncertain: np.ndarray

    @classmethod
    def of(cls, head: Head, gold: Gold, decision: Decision) -> Self:
        hard = conditional_gold(head, gold.hard)
        rows = np.flatnonzero(has_label(hard))
        answers = (decision.conditional_chosen, decision.conditional_scores, decision.uncertain)
        return cls(rows, hard[rows] > 0, *(answer.numpy()[rows] for answer in answers))

    def where(self, keep: np.ndarray) -> Self:
        return type(self)(*(array[keep] for array in vars(self).values()))

    def flagged(self, innocent: int) -> np.ndarray:
        """The rows that get another class than this one. An uncertain answer accuses nobody."""
        return ~self.chosen[:, innocent] & ~self.uncertain

    def metrics(self) -> dict[str, float]:
        return classification_metrics(self.gold, self.chosen) if len(self.rows) else {}

    def ranking(self, head: Head) -> dict[str, float]:
        """Of all else against the innocent class. With no such class, the mean AUROC of each against the rest."""
        if head.negative_label is not None:
            negative = head.classes.index(head.negative_label)
            return ranking_metrics(~self.gold[:, negative], -self.scores[:, negative])
        areas = [area for area in map(roc_auc, self.gold.T, self.scores.T) if area is not None]
        return {"roc_auc": float(np.mean(areas))} if areas else {}


def head_metrics(heads: Sequence[Head], golds: dict[str, Gold], decisions: dict[str, Decision]) -> dict[str, float]:
    by_head = {head.name: Outcome.of(head, golds[head.name], decisions[head.name]).metrics() for head in heads}
    if any(gold.has_disagreement for gold in golds.values()):
        for head in labelled_heads(heads):
            by_head[head.name] |= _vote_metrics(head, golds[head.name], decisions[head.name])
    return flat_names(by_head)


def _vote_metrics(head: Head, gold: Gold, decision: Decision) -> dict[str, float]:
    children = children_of(head)
    metrics: dict[str, float] = {}
    if (rows := has_label(gold.hard)).any():
        metrics |= hard_icm(gold.hard[rows] > 0, decision.chosen.numpy()[rows], children)
    if (rows := has_label(gold.soft)).any():
        metrics |= soft_icm(gold.soft[rows], decision.scores.numpy()[rows], children)
    return metrics


def fits_on_dev(heads: Sequence[Head]) -> bool:
    return any(head.fitted.override_threshold or head.fitted.decoding for head in heads)


def fit_on_dev(heads: Sequence[Head], golds: dict[str, Gold], logits: Tensor) -> list[Head]:
    heads = _fit_override(heads, golds, logits)
    return fit_decoding(heads, golds, decide(heads, logits))


def _fit_override(heads: Sequence[Head], golds: dict[str, Gold], logits: Tensor) -> list[Head]:
    """Set each overriding head's threshold to 1 - F1 / 2: a perfect head needs 0.5, and a useless one never wins."""
    decisions = decide(heads, logits)

    def fitted(head: Head) -> Head:
        outcome = Outcome.of(head, golds[head.name], decisions[head.name])
        return head.with_fitted(override_threshold=1 - float(class_scores(outcome.gold, outcome.chosen)["f1"][1]) / 2)

    return [head if head.fitted.override_threshold is None else fitted(head) for head in heads]


def without_override(heads: Sequence[Head]) -> list[Head]:
    return [head.with_fitted(override_threshold=None) for head in heads]
