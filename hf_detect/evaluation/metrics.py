"""Metrics for all of a detector's heads, under flat names that can choose a checkpoint."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from torch import Tensor

from ..data.labels.gold import Gold, conditional_gold, has_label
from ..model.answers import NO_TAG
from ..model.decisions import Decision, decide
from ..model.heads import Head, labelled_heads
from .classification import class_scores, classification_metrics, ranking_metrics
from .decoding import children_of, fit_decoding
from .icm import hard_icm, soft_icm
from .metrics_json import RankingMetrics
from .names import flat_names
from .other_labels import PartialGold

# From the heads and the logits of some labelled rows to the task's metrics on those rows.
MetricsFunction = Callable[[Sequence[Head], Tensor], dict[str, float]]


@dataclass(frozen=True)
class Outcome:
    """One head's answers beside the hard gold labels, on the rows that have a label and that the head applies to.

    Attributes:
        rows: The indices of those rows in the data. The other arrays have one entry for each.
        gold: A boolean mask of the true ones among `head.classes`.
        chosen: A boolean mask of the predicted classes, given that the head applies. Where the model abstains, it
            holds the best guess.
        scores: The probability of each class, given that the head applies.
        uncertain: True where the model abstains.
        stated: A mask of the tags that the labels speak of, if they do not speak of all. Any tag flags a text, but a
            metric that compares tags with labels must take only those, by `narrowed`.
    """

    rows: np.ndarray
    gold: np.ndarray
    chosen: np.ndarray
    scores: np.ndarray
    uncertain: np.ndarray
    stated: np.ndarray | None = None

    @classmethod
    def of(cls, head: Head, gold: Gold, decision: Decision) -> Self:
        """Return the outcome of a head's decision on all rows of the data."""
        hard = conditional_gold(head, gold.hard)
        rows = np.flatnonzero(has_label(hard))
        return cls(
            rows=rows,
            gold=hard[rows] > 0,
            chosen=decision.conditional_chosen.numpy()[rows],
            scores=decision.conditional_scores.numpy()[rows],
            uncertain=decision.uncertain.numpy()[rows],
            stated=gold.stated if isinstance(gold, PartialGold) else None,
        )

    def where(self, keep: np.ndarray) -> Self:
        """Return the part of this outcome that a mask or an array of positions selects."""
        return replace(self, **{name: array[keep] for name, array in vars(self).items() if name != "stated"})

    def with_columns(self, columns: np.ndarray | list[int]) -> Self:
        """Return this outcome with the classes that a mask or a list of indices selects."""
        return replace(
            self,
            gold=self.gold[:, columns],
            chosen=self.chosen[:, columns],
            scores=self.scores[:, columns],
            stated=None if self.stated is None else self.stated[columns],
        )

    def narrowed(self) -> Self:
        """Return this outcome without the tags that the labels say nothing of. It no longer tells what is flagged."""
        return self if self.stated is None else self.with_columns(self.stated)

    def unlabelled_tags(self, head: Head) -> list[str]:
        """Return the tags that the labels say nothing of."""
        return [] if self.stated is None else [head.classes[index] for index in np.flatnonzero(~self.stated)]

    @property
    def verdicts(self) -> np.ndarray:
        """A boolean mask of the classes that the model answers with. Where it abstains, there is none."""
        return self.chosen & ~self.uncertain[:, None]

    def is_flagged(self, head: Head) -> np.ndarray:
        """Return a mask of the rows that a head which `can_flag` flags."""
        return head.is_positive(self.chosen) & ~self.uncertain

    def only_class(self, head: Head) -> str | None:
        """Return the class of all the rows, if they have the same one. Macro averages then say nothing of a model."""
        present = np.flatnonzero(self.gold.any(0))
        if not len(present):
            return NO_TAG
        return head.classes[present[0]] if len(present) == 1 and self.gold[:, present].all() else None

    def metrics(self) -> dict[str, float]:
        """Return the `classification_metrics`, or nothing if there are no rows."""
        narrowed = self.narrowed()
        return classification_metrics(narrowed.gold, narrowed.chosen) if len(self.rows) else {}

    def ranking(self, head: Head) -> RankingMetrics:
        """Return the ranking metrics of all other classes against the negative one.

        For a head without a negative class, return the mean ROC AUC of each class against the rest.
        """
        if head.negative_label is not None:
            negative = head.classes.index(head.negative_label)
            return ranking_metrics(~self.gold[:, negative], -self.scores[:, negative])
        by_class = [metrics for metrics in map(ranking_metrics, self.gold.T, self.scores.T) if metrics]
        if not by_class:
            return {}
        return {
            "roc_auc": float(np.mean([metrics["roc_auc"] for metrics in by_class])),
            "roc_auc_interval": np.mean([metrics["roc_auc_interval"] for metrics in by_class], axis=0).tolist(),
        }


def head_metrics(heads: Sequence[Head], golds: dict[str, Gold], decisions: dict[str, Decision]) -> dict[str, float]:
    """Return the metrics of all heads under their `flat_names`. They include ICM if annotators disagree."""
    by_head = {head.name: Outcome.of(head, golds[head.name], decisions[head.name]).metrics() for head in heads}
    if any(gold.has_disagreement for gold in golds.values()):
        for head in labelled_heads(heads):
            by_head[head.name] |= _vote_metrics(head, golds[head.name], decisions[head.name])
    return flat_names(by_head)


def _vote_metrics(head: Head, gold: Gold, decision: Decision) -> dict[str, float]:
    """Return ICM and ICM-Soft, each if any row has a label for it. They need labels for all tags."""
    if isinstance(gold, PartialGold):
        return {}
    children = children_of(head)
    metrics: dict[str, float] = {}
    rows = has_label(gold.hard)
    if rows.any():
        metrics |= hard_icm(gold.hard[rows] > 0, decision.chosen.numpy()[rows], children)
    rows = has_label(gold.soft)
    if rows.any():
        metrics |= soft_icm(gold.soft[rows], decision.scores.numpy()[rows], children)
    return metrics


def fits_on_dev(heads: Sequence[Head]) -> bool:
    """Return whether any head has an override or a decoding, which `fit_on_dev` must fit."""
    return any(head.fitted.override_threshold or head.fitted.decoding for head in heads)


def fit_on_dev(heads: Sequence[Head], golds: dict[str, Gold], logits: Tensor) -> list[Head]:
    """Return the heads with their override thresholds and their decoding fitted to the dev rows."""
    heads = _fit_override(heads, golds, logits)
    return fit_decoding(heads, golds, decide(heads, logits))


def _fit_override(heads: Sequence[Head], golds: dict[str, Gold], logits: Tensor) -> list[Head]:
    """Set each overriding head's threshold to 1 - F1 / 2: a perfect head needs 0.5, and a useless one never wins."""
    decisions = decide(heads, logits)

    def fitted(head: Head) -> Head:
        outcome = Outcome.of(head, golds[head.name], decisions[head.name])
        f1 = float(class_scores(outcome.gold, outcome.chosen)["f1"][1])
        return head.with_fitted(override_threshold=1 - f1 / 2)

    return [head if head.fitted.override_threshold is None else fitted(head) for head in heads]


def without_override(heads: Sequence[Head]) -> list[Head]:
    """Return the heads with overriding switched off."""
    return [head.with_fitted(override_threshold=None) for head in heads]
