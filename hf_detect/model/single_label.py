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
    """A softmax. It chooses the class whose probability is highest in proportion to its threshold."""

    problem_type = "single_label_classification"
    description = "single-label"
    answer_type = str

    @staticmethod
    def takes(count: int) -> bool:
        return count == 1

    @staticmethod
    def majority(counts: Array, voters: Array) -> tuple[Array, Array]:
        most = counts == counts.max(-1, keepdims=True)
        return most, (voters > 0) & (most.sum(-1, keepdims=True) == 1)

    def shares_of(self, labels: Tensor) -> Tensor:
        from torch.nn.functional import one_hot

        if labels.shape[1:] == (len(self.labels),):
            return labels.float()
        indices = labels.flatten().long()
        known = indices != NO_LABEL
        if (indices != labels.flatten()).any() or not all(0 <= i < len(self.labels) for i in indices[known].tolist()):
            raise ValueError(f"Each label must be a class's index in config.label2id, or {NO_LABEL} for none.")
        return one_hot(indices * known, len(self.labels)).float().where(known[:, None], math.nan)

    def label_ids(self, gold: Array) -> Array:
        indices = gold.argmax(-1)
        indices[~(gold > 0).any(-1)] = NO_LABEL
        return indices

    @property
    def questions(self) -> int:
        return 1

    def loss(self, logits: Tensor, targets: Tensor, smoothing: float, balance: Tensor | None) -> Tensor:
        """KL divergence. For a hard target it is the cross-entropy."""
        from torch.nn.functional import kl_div

        targets = targets * (1 - smoothing) + smoothing / self.width
        losses = kl_div(logits.log_softmax(-1), targets, reduction="none")
        return (losses if balance is None else losses * balance).sum(-1)

    def balance(self, targets: Tensor) -> Tensor:
        """Inverse frequencies that average 1 over the rows."""
        counts = targets.sum(0)
        return (len(targets) / ((counts > 0).sum() * counts)).where(counts > 0, 1.0)

    def log_likelihood(self, logits: Tensor, shares: Tensor) -> Tensor:
        return shares.xlogy(self.probabilities(logits).clamp_min(TINY)).sum(-1)

    def probabilities(self, logits: Array) -> Array:
        return softmax(logits / self.fitted.temperature)

    def choose(self, scores: Array) -> Array:
        return top_class(scores / like(scores, self.fitted.thresholds or 0.5))

    def answer(self, chosen: list[str]) -> str:
        return chosen[0]

    def final_logits(self, scores: Tensor) -> Tensor:
        return scores.clamp_min(1e-37).log()

    def mean_logits(self, tempered: Array) -> Array:
        return np.log(softmax(tempered).mean(0).clip(TINY))

    def best_votes(self, gains: Tensor, votes: Tensor) -> Tensor:
        """The classes share the votes, so this is a knapsack, filled one class at a time."""
        import torch

        levels = torch.arange(gains.shape[2])
        for_earlier = levels[:, None] - levels
        best, picks = gains[:, 0], []
        for gain in gains.unbind(1)[1:]:
            best, pick = (best[:, for_earlier] + gain[:, None]).where(for_earlier >= 0, -math.inf).max(-1)
            picks.append(pick)
        counts = []
        for pick in reversed(picks):
            counts.append(pick[torch.arange(len(votes)), votes])
            votes = votes - counts[-1]
        return torch.stack([votes, *reversed(counts)], dim=-1)

    def claims(self, scores: Array, chosen: Array, gold: Array) -> tuple[Array, Array]:
        return scores.max(-1), (gold == chosen).all(-1)

    def error_confidence(self, scores: Array, gold: Array) -> Array:
        return scores.max(-1, initial=0)


class BinaryHead(SingleLabelHead):
    """One sigmoid, for the second of two classes."""

    @property
    def width(self) -> int:
        return 1

    def class_shares(self, targets: Tensor) -> Tensor:
        return targets * targets.new_tensor([-1, 1]) + targets.new_tensor([1, 0])

    def loss(self, logits: Tensor, targets: Tensor, smoothing: float, balance: Tensor | None) -> Tensor:
        return sigmoid_loss(logits, targets, smoothing, balance)

    def balance(self, targets: Tensor) -> Tensor:
        return negatives_over_positives(targets)

    def probabilities(self, logits: Array) -> Array:
        return sigmoid(logits / self.fitted.temperature * like(logits, [-1, 1]))

    def mean_logits(self, tempered: Array) -> Array:
        return logit_of_mean(tempered)


def one_against_rest(name: str, main: Head, detects: str) -> BinaryHead:
    return BinaryHead(name, ["no", "yes"], detects=ClassOf(main.name, detects))
