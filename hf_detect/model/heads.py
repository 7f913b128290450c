"""What a classification head is. A detector is a backbone and a list of these.

Heads import torch only inside the methods that need it, so that reading files, `--help` and exports do without.
"""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import KW_ONLY, dataclass, replace
from typing import TYPE_CHECKING, Any, ClassVar, Literal, Self

from .arrays import Array

if TYPE_CHECKING:
    from torch import Tensor

NO_LABEL = -100


@dataclass(frozen=True)
class ClassOf:
    """One class of an earlier head."""

    head: str
    name: str


@dataclass(frozen=True)
class Fitted:
    """What dev rows or calibration fit to a head. It holds only for the weights that it was fitted to.

    Attributes:
        temperature: Divides the logits.
        thresholds: One for each class; 0.5 if absent.
        decoding: What submissions need to turn probabilities into the answers that score best in ICM.
        override_threshold: The probability above which an auxiliary head may override its main head.
        accuse_below: Any other answer than the negative label stands only while that label's probability is below
            this bound. Otherwise the answer is uncertain.
        accuse_short_below: Stricter bounds for short texts, as `[words, bound]` for those under that many words.
    """

    temperature: float = 1.0
    thresholds: list[float] | None = None
    decoding: dict[str, Any] | None = None
    override_threshold: float | None = None
    accuse_below: float | None = None
    accuse_short_below: list[list[float]] | None = None

    @property
    def is_calibrated(self) -> bool:
        return (self.temperature, self.thresholds, self.accuse_below) != (1.0, None, None)

    def reset(self) -> Fitted:
        """Overriding and decoding stay switched on, but do nothing until they are fitted again."""
        decoding = self.decoding and self.decoding | {"thresholds": [0.5] * len(self.decoding["thresholds"])}
        return Fitted(decoding=decoding, override_threshold=None if self.override_threshold is None else 1.0)


@dataclass(frozen=True)
class HeadLoss:
    """
    Attributes:
        weight: The head's factor in the total loss.
        balanced: Weigh classes by their inverse frequency in the training rows.
        smoothing: The share of each target that is spread evenly.
    """

    weight: float = 1.0
    balanced: bool = False
    smoothing: float = 0.0


@dataclass(frozen=True)
class Head(ABC):
    """One question that the detector answers about a text. Each kind knows its own targets, loss and answer.

    Attributes:
        parent: The head applies only where this is the answer.
        outside: The answer of a head with a parent where it does not apply.
        detects: The head is auxiliary: it tells this class from the rest.
        negative_label: The innocent class.
    """

    problem_type: ClassVar[Literal["single_label_classification", "multi_label_classification"]]
    description: ClassVar[str]
    answer_type: ClassVar[type]
    is_multi_label: ClassVar[bool] = False
    # It has one more logit, for each token. Only the main head can.
    reads_tokens: ClassVar[bool] = False

    name: str
    classes: list[str]
    _: KW_ONLY
    parent: ClassOf | None = None
    outside: str | None = None
    detects: ClassOf | None = None
    negative_label: str | None = None
    fitted: Fitted = Fitted()

    @property
    def width(self) -> int:
        """How many logits the head has."""
        return len(self.classes)

    @property
    def labels(self) -> list[str]:
        """Every answer that the head can give, in the order of its scores."""
        return self.classes if self.outside is None else [self.outside, *self.classes]

    def with_fitted(self, **changes: Any) -> Self:
        return replace(self, fitted=replace(self.fitted, **changes))

    # Targets

    @staticmethod
    @abstractmethod
    def takes(count: int) -> bool:
        """Whether one vote can name this many classes."""

    @staticmethod
    @abstractmethod
    def majority(counts: Array, voters: Array) -> tuple[Array, Array]:
        """The classes that the votes choose, and as a column, the rows where they are clear."""

    @abstractmethod
    def shares_of(self, labels: Tensor) -> Tensor:
        """From the `labels` of a transformers classifier to shares of `self.labels`. NaN stands for no label."""

    @abstractmethod
    def label_ids(self, gold: Array) -> Array:
        """From hard golds to the `labels` of a transformers classifier."""

    def class_shares(self, targets: Tensor) -> Tensor:
        """From targets, one for each logit, to one for each class."""
        return targets

    # Loss

    @property
    @abstractmethod
    def questions(self) -> int:
        """How many separate questions the loss is a mean of."""

    @abstractmethod
    def loss(self, logits: Tensor, targets: Tensor, smoothing: float, balance: Tensor | None) -> Tensor:
        """One value for each row."""

    def token_loss(self, logits: Tensor, targets: Tensor) -> Tensor:
        """One value for each row, from its tokens' logits and targets. NaN stands for no target."""
        raise TypeError(f"The head {self.name!r} has no logits for tokens.")

    @abstractmethod
    def balance(self, targets: Tensor) -> Tensor:
        """The weights under which rare classes count as much as common ones."""

    @abstractmethod
    def log_likelihood(self, logits: Tensor, shares: Tensor) -> Tensor:
        """Of each row's shares of the classes, after temperature."""

    # Answers

    def join_windows(self, logits: Array, weights: Array) -> Array:
        """A text's logits, from those of its windows and their shares of its tokens."""
        return weights @ logits

    @abstractmethod
    def probabilities(self, logits: Array) -> Array:
        """Of each class, after temperature."""

    @abstractmethod
    def choose(self, scores: Array) -> Array:
        """A mask of the classes that these probabilities choose."""

    @abstractmethod
    def answer(self, chosen: list[str]) -> Any:
        """A prediction's `label`."""

    @abstractmethod
    def final_logits(self, scores: Tensor) -> Tensor:
        """The logits that a transformers user turns into these scores, as `problem_type` says."""

    @abstractmethod
    def mean_logits(self, tempered: Array) -> Array:
        """The logits whose probabilities are the mean of those of several models, stacked in the first dimension."""

    @abstractmethod
    def best_votes(self, gains: Tensor, votes: Tensor) -> Tensor:
        """How many of a row's votes each class should get, for the greatest total of `gains[row, class, count]`."""

    # Judging

    @abstractmethod
    def claims(self, scores: Array, chosen: Array, gold: Array) -> tuple[Array, Array]:
        """Each probability that the answers claim, and whether it came true."""

    @abstractmethod
    def error_confidence(self, scores: Array, gold: Array) -> Array:
        """How sure each wrong answer was."""

    def with_thresholds(self, best_cuts: Callable[[], list[float]]) -> Self:
        """With a calibrated threshold for each class, if the head decides on each alone."""
        return self


def logit_columns(heads: Sequence[Head]) -> dict[str, slice]:
    """Where each head lies in a flat row of logits or targets."""
    columns, start = {}, 0
    for head in heads:
        columns[head.name] = slice(start, start + head.width)
        start += head.width
    return columns


def named(heads: Sequence[Head], name: str) -> Head:
    return next(head for head in heads if head.name == name)


def label_index(heads: Sequence[Head], place: ClassOf) -> int:
    return named(heads, place.head).labels.index(place.name)


def labelled_heads(heads: Sequence[Head]) -> list[Head]:
    """Those with labels of their own. Auxiliary heads take theirs from another."""
    return [head for head in heads if head.detects is None]
