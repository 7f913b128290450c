"""What a classification head is. A detector is a backbone and a list of these.

Heads import torch only inside the methods that need it, so that reading files, `--help` and exports do without.
"""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import KW_ONLY, dataclass, replace
from typing import TYPE_CHECKING, Any, ClassVar, Literal, Self, TypedDict

import numpy as np

from .arrays import Array, library_of, like

if TYPE_CHECKING:
    from torch import Tensor

NO_LABEL = -100


@dataclass(frozen=True)
class ClassOf:
    """A reference to one class of an earlier head.

    Attributes:
        head: The name of that head.
        name: The name of the class.
    """

    head: str
    name: str


class Decoding(TypedDict):
    """What turns a head's probabilities into the answers that score best in ICM, the metric of EXIST.

    Attributes:
        information: For each class and each number of votes, the information content in bits of that many votes.
        thresholds: For each class, the threshold for a hard answer.
        concentration: How closely the votes follow the probabilities, as `a + b` of a beta-binomial distribution.
    """

    information: list[list[float]]
    thresholds: list[float]
    concentration: float


@dataclass(frozen=True)
class Fitted:
    """What is fitted to a head on dev rows or by calibration. It holds only for the weights that it was fitted to.

    Attributes:
        temperature: The number that the logits are divided by.
        thresholds: A threshold for each class. `None` stands for 0.5 each.
        decoding: What submissions need to turn probabilities into the answers that score best in ICM.
        override_threshold: The probability above which an auxiliary head may override its main head.
        accuse_below: The threshold on `P(negative)`. A text is flagged only if that probability is below it. Where
            the most probable class is not the negative one and the text is not flagged, the head abstains.
        accuse_short_below: The thresholds for texts of some lengths, as pairs of `[words, threshold]` in ascending
            order, each for the texts with fewer than that many words.
        is_two_sided: A text below the threshold is flagged even if the negative class is the most probable one. In a
            config of version 2 it is not, and the threshold was fitted on that understanding.
        clear_above: Pairs like those of `accuse_short_below`. With `P(negative)` above that value, a text is so like
            the known negative ones that the head gives it the negative class, where it would otherwise abstain.
        bias: A number that is added to each logit before the temperature, to move where a class has the top score.
    """

    temperature: float = 1.0
    thresholds: list[float] | None = None
    decoding: Decoding | None = None
    override_threshold: float | None = None
    accuse_below: float | None = None
    accuse_short_below: list[list[float]] | None = None
    is_two_sided: bool = False
    clear_above: list[list[float]] | None = None
    bias: list[float] | None = None

    @property
    def is_calibrated(self) -> bool:
        """Whether calibration has set a temperature, or a threshold for flagging."""
        return self.temperature != 1.0 or self.accuse_below is not None

    def without_threshold(self) -> Fitted:
        """Return a copy without the threshold for flagging."""
        return replace(self, accuse_below=None, accuse_short_below=None, is_two_sided=False, clear_above=None)

    def reset(self) -> Fitted:
        """Return the defaults. Overriding and decoding stay switched on, but do nothing until they are fitted again."""
        decoding = self.decoding
        if decoding:
            decoding = decoding | {"thresholds": [0.5] * len(decoding["thresholds"])}
        return Fitted(decoding=decoding, override_threshold=None if self.override_threshold is None else 1.0)


@dataclass(frozen=True)
class HeadLoss:
    """The options of one head's training loss.

    Attributes:
        weight: The head's factor in the total loss, which is a weighted sum over the heads.
        balanced: Weigh each class by the inverse of its frequency in the training rows.
        smoothing: Label smoothing: the fraction of each target that is spread evenly over the classes.
    """

    weight: float = 1.0
    balanced: bool = False
    smoothing: float = 0.0


@dataclass(frozen=True)
class Head(ABC):
    """One question that a detector answers about a text, such as "is it sexist?", and the classes of the answer.

    This is the base class: use `SingleLabelHead` or `MultiLabelHead`. A head is an immutable description and holds no
    weights. Each kind defines its targets, its loss, and how its logits become an answer. In the methods, an array has
    a row for each text and a column for each class, unless the method says otherwise.

    Attributes:
        name: The key of the head's answer in a prediction, and the prefix of its metrics.
        classes: The names of the classes, in the order of the logits.
        parent: A class of an earlier head. This head then applies only to the texts that get that class.
        outside: The answer of a head with a `parent` for the texts that it does not apply to.
        detects: A class of an earlier head. This head is then auxiliary: it tells that class from all others, and
            takes its labels from that head.
        negative_label: The class that calls for no action, such as "human". Any other answer flags the text.
        fitted: The temperature and the thresholds, which are fitted after training.
    """

    problem_type: ClassVar[Literal["single_label_classification", "multi_label_classification"]]
    description: ClassVar[str]
    answer_type: ClassVar[type]
    is_multi_label: ClassVar[bool] = False
    # Whether the head also has one logit for each token. Only the main head can.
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
        """The number of logits that the head has."""
        return len(self.classes)

    @property
    def labels(self) -> list[str]:
        """Every answer that the head can give, in the order of its scores: `outside`, if it is set, and `classes`."""
        return self.classes if self.outside is None else [self.outside, *self.classes]

    @property
    def can_flag(self) -> bool:
        """Whether one of the head's answers calls for no action: its negative class, or for tags, having none."""
        return self.negative_label is not None

    def negative_score(self, scores: Array) -> Array:
        """Return each row's `P(negative)`. For tags, that is 1 minus the score of the strongest."""
        if self.negative_label is None:
            return 1 - library_of(scores).amax(scores, -1)
        return scores[:, self.classes.index(self.negative_label)]

    def is_positive(self, classes: Array) -> Array:
        """Return whether each row of a mask over `self.classes` is another answer than the negative one."""
        if self.negative_label is None:
            return classes.any(-1)
        return ~classes[:, self.classes.index(self.negative_label)]

    def with_fitted(self, **changes: Any) -> Self:
        """Return a copy with some fields of `fitted` replaced, as in `head.with_fitted(temperature=1.5)`."""
        return replace(self, fitted=replace(self.fitted, **changes))

    # Targets

    @staticmethod
    @abstractmethod
    def takes(count: int) -> bool:
        """Return whether one annotator's vote may name `count` classes."""

    @staticmethod
    @abstractmethod
    def majority(counts: np.ndarray, voters: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return a mask of the classes that win the vote, and a column that is true for the rows with a clear result.

        Args:
            counts: The number of votes for each class.
            voters: A column with the number of annotators of each row.
        """

    @abstractmethod
    def shares_of(self, labels: Tensor) -> Tensor:
        """Convert the `labels` that a transformers classifier takes to soft targets over `self.labels`.

        A row without a label becomes NaN. Labels that do not fit the head raise a `ValueError`.
        """

    @abstractmethod
    def label_ids(self, gold: np.ndarray) -> np.ndarray:
        """Convert gold labels, as 0 or 1 for each class, to the `labels` that a transformers classifier takes."""

    def class_shares(self, targets: Tensor) -> Tensor:
        """Convert targets with a column for each logit to targets with a column for each class."""
        return targets

    # Loss

    @property
    @abstractmethod
    def questions(self) -> int:
        """The number of independent decisions that the loss is a mean of: 1 for a softmax, or the number of tags."""

    @abstractmethod
    def loss(self, logits: Tensor, targets: Tensor, smoothing: float, balance: Tensor | None) -> Tensor:
        """Return the loss of each row.

        Args:
            targets: Probabilities, in the shape of `logits`.
            smoothing: The amount of label smoothing.
            balance: Class weights from the method `balance`, or `None` for equal ones.
        """

    def token_loss(self, logits: Tensor, targets: Tensor) -> Tensor:
        """Return each row's mean loss over its tokens. Only a head that scores tokens has one.

        Both arguments have a column for each token. A target of NaN leaves its token out.
        """
        raise TypeError(f"The head {self.name!r} has no logits for tokens.")

    @abstractmethod
    def balance(self, targets: Tensor) -> Tensor:
        """Return the class weights under which rare classes in `targets` count as much as common ones."""

    @abstractmethod
    def log_likelihood(self, logits: Tensor, shares: Tensor) -> Tensor:
        """Return each row's log-likelihood of the soft targets `shares`, after temperature scaling."""

    # Answers

    def join_windows(self, logits: np.ndarray, weights: np.ndarray) -> np.ndarray:
        """Return the logits of a long text, as the weighted mean of those of its windows.

        Args:
            logits: A row for each window.
            weights: The fraction of the text's tokens that is in each window.
        """
        return weights @ logits

    def scaled(self, logits: Array) -> Array:
        """Return raw logits after the fitted bias and temperature. It takes an array or a tensor."""
        if self.fitted.bias is not None:
            logits = logits + like(logits, self.fitted.bias)
        return logits / self.fitted.temperature

    @abstractmethod
    def probabilities(self, logits: Array) -> Array:
        """Return the probability of each class, from the `scaled` logits. It takes an array or a tensor."""

    @abstractmethod
    def choose(self, scores: Array) -> Array:
        """Return a boolean mask of the classes that are predicted for these probabilities."""

    @abstractmethod
    def answer(self, chosen: list[str]) -> str | list[str]:
        """Return a prediction's `label`, given the names of the classes that were chosen for one text."""

    @abstractmethod
    def final_logits(self, scores: Tensor) -> Tensor:
        """Return logits whose softmax, or sigmoid for a multi-label head, is these probabilities."""

    @abstractmethod
    def mean_logits(self, tempered: np.ndarray) -> np.ndarray:
        """Return the logits whose probabilities are the mean of those of several models.

        Args:
            tempered: Each model's `scaled` logits, stacked in the first dimension.
        """

    @abstractmethod
    def best_votes(self, gains: Tensor, votes: Tensor) -> Tensor:
        """Return how many votes to predict for each class, so that each row's total gain is greatest.

        Args:
            gains: The gain of each choice, indexed as `[row, class, number of votes]`.
            votes: The number of annotators of each row.
        """

    # Evaluation

    @abstractmethod
    def confidence_and_outcome(
        self, scores: np.ndarray, chosen: np.ndarray, gold: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """Return two flat arrays for a reliability diagram: predicted probabilities, and whether each came true."""

    @abstractmethod
    def error_confidence(self, scores: np.ndarray, gold: np.ndarray) -> np.ndarray:
        """Return how confident the head was on each of these rows, all of which it answered wrongly."""

    def with_temperature(self, temperature: float) -> Self:
        """Return a copy with another temperature, whose classes' thresholds are moved so that it answers the same."""
        if self.fitted.thresholds is None:
            return self.with_fitted(temperature=temperature)
        thresholds = np.array(self.fitted.thresholds)
        power = self.fitted.temperature / temperature
        total = thresholds**power + (1 - thresholds) ** power if self.is_multi_label else (thresholds**power).sum()
        return self.with_fitted(temperature=temperature, thresholds=(thresholds**power / total).tolist())

    def with_thresholds(self, fit_thresholds: Callable[[], list[float]]) -> Self:
        """Return a multi-label head with the thresholds that `fit_thresholds()` gives, and any other head as it is."""
        return self


def logit_columns(heads: Sequence[Head]) -> dict[str, slice]:
    """Return each head's columns, by its name, in a row that has the logits or targets of all heads side by side."""
    columns = {}
    start = 0
    for head in heads:
        columns[head.name] = slice(start, start + head.width)
        start += head.width
    return columns


def head_named(heads: Sequence[Head], name: str) -> Head:
    """Return the head that has this name."""
    return next(head for head in heads if head.name == name)


def label_index(heads: Sequence[Head], reference: ClassOf) -> int:
    """Return the index of a class among the `labels` of the head that it belongs to."""
    return head_named(heads, reference.head).labels.index(reference.name)


def labelled_heads(heads: Sequence[Head]) -> list[Head]:
    """Return the heads whose labels are read from the data. Auxiliary heads take theirs from another head."""
    return [head for head in heads if head.detects is None]
