"""Heads that answer with one class."""

from __future__ import annotations

import math
from typing import TYPE_CHECKING

import numpy as np

from .arrays import Array, like, sigmoid, softmax, top_class
from .heads import NO_LABEL, ClassOf, Head
from .sigmoids import TINY, logit_of_mean, negatives_over_positives, sigmoid_loss

if TYPE_CHECKING:
    from torch import Tensor


class SingleLabelHead(Head):
    """A head that answers with exactly one of its classes: `SingleLabelHead("author", ["human", "machine"])`.

    Its probabilities are a softmax, and it predicts the most probable class. If the classes have thresholds, each
    probability is first divided by its threshold. The loss is the cross-entropy, or the KL divergence for soft targets.
    `Head` describes the fields and the methods.
    """

    problem_type = "single_label_classification"
    description = "single-label"
    answer_type = str

    @staticmethod
    def takes(count: int) -> bool:
        return count == 1

    @staticmethod
    def majority(counts: np.ndarray, voters: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return a mask of the classes with the most votes, and one of the rows that have a vote and no tie."""
        most = counts == counts.max(-1, keepdims=True)
        return most, (voters > 0) & (most.sum(-1, keepdims=True) == 1)

    def shares_of(self, labels: Tensor) -> Tensor:
        from torch.nn.functional import one_hot

        if labels.shape[1:] == (len(self.labels),):
            return labels.float()
        indices = labels.flatten().long()
        has_label = indices != NO_LABEL
        are_integers = (indices == labels.flatten()).all()
        if not are_integers or not all(0 <= index < len(self.labels) for index in indices[has_label].tolist()):
            raise ValueError(f"Each label must be a class's index in config.label2id, or {NO_LABEL} for none.")
        targets = one_hot(indices.where(has_label, 0), len(self.labels)).float()
        return targets.where(has_label[:, None], math.nan)

    def label_ids(self, gold: np.ndarray) -> np.ndarray:
        indices = gold.argmax(-1)
        indices[~(gold > 0).any(-1)] = NO_LABEL
        return indices

    @property
    def questions(self) -> int:
        return 1

    def loss(self, logits: Tensor, targets: Tensor, smoothing: float, balance: Tensor | None) -> Tensor:
        """Return each row's KL divergence from its target. For a one-hot target, that is the cross-entropy."""
        from torch.nn.functional import kl_div

        targets = targets * (1 - smoothing) + smoothing / self.width
        losses = kl_div(logits.log_softmax(-1), targets, reduction="none")
        if balance is not None:
            losses = losses * balance
        return losses.sum(-1)

    def balance(self, targets: Tensor) -> Tensor:
        """Return the inverse frequency of each class, scaled so that the weights average 1 over the rows."""
        counts = targets.sum(0)
        return (len(targets) / ((counts > 0).sum() * counts)).where(counts > 0, 1.0)

    def log_likelihood(self, logits: Tensor, shares: Tensor) -> Tensor:
        return shares.xlogy(self.probabilities(logits).clamp_min(TINY)).sum(-1)

    def probabilities(self, logits: Array) -> Array:
        return softmax(self.scaled(logits))

    def choose(self, scores: Array) -> Array:
        return top_class(scores / like(scores, self.fitted.thresholds or 0.5))

    def answer(self, chosen: list[str]) -> str:
        return chosen[0]

    def final_logits(self, scores: Tensor) -> Tensor:
        return scores.clamp_min(1e-37).log()

    def mean_logits(self, tempered: np.ndarray) -> np.ndarray:
        return np.log(softmax(tempered).mean(0).clip(TINY))

    def best_votes(self, gains: Tensor, votes: Tensor) -> Tensor:
        """Return how to split each row's `votes` among the classes, so that the total of `gains` is greatest.

        This is a knapsack problem, solved by dynamic programming over the classes.
        """
        import torch

        amounts = torch.arange(gains.shape[2])
        left_for_earlier = amounts[:, None] - amounts  # indexed as [votes in all, votes for this class]
        best = gains[:, 0]  # the best gain of the classes so far, for each number of votes in all
        picks = []
        for gain in gains.unbind(1)[1:]:
            totals = best[:, left_for_earlier] + gain[:, None]
            best, pick = totals.where(left_for_earlier >= 0, -math.inf).max(-1)
            picks.append(pick)
        # Walk back from the last class. The first one gets the votes that are left.
        counts = []
        for pick in reversed(picks):
            counts.append(pick[torch.arange(len(votes)), votes])
            votes = votes - counts[-1]
        return torch.stack([votes, *reversed(counts)], dim=-1)

    def confidence_and_outcome(
        self, scores: np.ndarray, chosen: np.ndarray, gold: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        return scores.max(-1), (gold == chosen).all(-1)

    def error_confidence(self, scores: np.ndarray, gold: np.ndarray) -> np.ndarray:
        return scores.max(-1, initial=0)


class BinaryHead(SingleLabelHead):
    """A head with two classes and one logit, whose sigmoid is the probability of the second class."""

    @property
    def width(self) -> int:
        return 1

    def class_shares(self, targets: Tensor) -> Tensor:
        import torch

        return torch.cat([1 - targets, targets], dim=-1)

    def loss(self, logits: Tensor, targets: Tensor, smoothing: float, balance: Tensor | None) -> Tensor:
        """Return each row's binary cross-entropy."""
        return sigmoid_loss(logits, targets, smoothing, balance)

    def balance(self, targets: Tensor) -> Tensor:
        """Return the weight of the second class: the ratio of the first class's rows to its rows."""
        return negatives_over_positives(targets)

    def probabilities(self, logits: Array) -> Array:
        return sigmoid(self.scaled(logits) * like(logits, [-1, 1]))

    def mean_logits(self, tempered: np.ndarray) -> np.ndarray:
        return logit_of_mean(tempered)


def one_against_rest(name: str, main: Head, detects: str) -> BinaryHead:
    """Return an auxiliary head that tells the class `detects` of the head `main` from all its other classes."""
    return BinaryHead(name, ["no", "yes"], detects=ClassOf(main.name, detects))
