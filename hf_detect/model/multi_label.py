"""The head that answers with any number of tags."""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING, Self

import numpy as np

from .arrays import Array, like, sigmoid, top_class
from .heads import Head
from .sigmoids import TINY, logit_of_mean, negatives_over_positives, sigmoid_loss

if TYPE_CHECKING:
    from torch import Tensor


@dataclass(frozen=True, kw_only=True)
class MultiLabelHead(Head):
    """A head that answers with any number of its classes, or tags: `MultiLabelHead("topics", ["law", "sport"])`.

    Each class has a sigmoid, and is predicted where its probability passes its threshold, which is 0.5 unless one
    was fitted. The loss is the binary cross-entropy, averaged over the classes. `Head` describes the other fields
    and the methods.

    Attributes:
        at_least_one: Predict the most probable class when none passes its threshold.
        fallback: A class, such as "none", that is predicted exactly when no other is.
    """

    problem_type = "multi_label_classification"
    description = "multi-label"
    answer_type = list
    is_multi_label = True

    at_least_one: bool = False
    fallback: str | None = None

    @property
    def can_flag(self) -> bool:
        """Whether the head has a negative class, or may give a text no tag."""
        return super().can_flag or not (self.at_least_one or self.fallback)

    @staticmethod
    def takes(count: int) -> bool:
        return True

    @staticmethod
    def majority(counts: np.ndarray, voters: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return a mask of the tags that at least half of the annotators chose, and one of the rows with any vote."""
        return 2 * counts >= voters, voters > 0

    def shares_of(self, labels: Tensor) -> Tensor:
        if labels.shape[1:] != (len(self.labels),) or ((labels < 0) | (labels > 1)).any():
            raise ValueError(f"Each row's labels must be {len(self.labels)} numbers from 0 to 1, one for each tag.")
        return labels.float()

    def label_ids(self, gold: np.ndarray) -> np.ndarray:
        return gold

    @property
    def questions(self) -> int:
        return self.width

    def loss(self, logits: Tensor, targets: Tensor, smoothing: float, balance: Tensor | None) -> Tensor:
        return sigmoid_loss(logits, targets, smoothing, balance)

    def balance(self, targets: Tensor) -> Tensor:
        return negatives_over_positives(targets)

    def log_likelihood(self, logits: Tensor, shares: Tensor) -> Tensor:
        yes = sigmoid(self.scaled(logits)).clamp_min(TINY)
        no = sigmoid(-self.scaled(logits)).clamp_min(TINY)
        return (shares.xlogy(yes) + (1 - shares).xlogy(no)).sum(-1)

    def probabilities(self, logits: Array) -> Array:
        return sigmoid(self.scaled(logits))

    def choose(self, scores: Array) -> Array:
        chosen = scores > like(scores, self.fitted.thresholds or 0.5)
        if self.fallback is not None:
            index = self.classes.index(self.fallback)
            chosen[:, index] = False
            chosen[:, index] = ~chosen.any(-1)
        if self.at_least_one:
            chosen |= top_class(scores) & ~chosen.any(-1)[:, None]
        return chosen

    def answer(self, chosen: list[str]) -> list[str]:
        return chosen

    def final_logits(self, scores: Tensor) -> Tensor:
        return scores.logit(eps=1e-7)

    def mean_logits(self, tempered: np.ndarray) -> np.ndarray:
        return logit_of_mean(tempered)

    def best_votes(self, gains: Tensor, votes: Tensor) -> Tensor:
        counts = votes.new_tensor(range(gains.shape[2]))
        return gains.where(counts <= votes[:, None, None], -math.inf).argmax(-1)

    def confidence_and_outcome(
        self, scores: np.ndarray, chosen: np.ndarray, gold: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        return scores.ravel(), gold.ravel()

    def error_confidence(self, scores: np.ndarray, gold: np.ndarray) -> np.ndarray:
        return abs(scores - gold).max(-1, initial=0)

    def with_thresholds(self, fit_thresholds: Callable[[], list[float]]) -> Self:
        return self.with_fitted(thresholds=fit_thresholds())
