"""What a classification head is. A detector is a backbone and a list of these."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass
from typing import Any, Literal

Kind = Literal["single", "binary", "multi"]


@dataclass(frozen=True)
class Head:
    """One question that the detector answers about a text.

    Attributes:
        kind: `single` is a softmax over the classes, `binary` one sigmoid for the second of two classes,
            and `multi` one sigmoid for each class.
        parent, parent_class: The head applies only where that earlier head answers that class.
        outside: The answer of a head with a parent where it does not apply.
        auxiliary_to, detects: The head tells that class of that earlier head from the rest.
        at_least_one: A `multi` head names its likeliest class when none reaches its threshold.
        fallback: The class of a `multi` head that holds exactly when no other does.
        temperature: Divides the logits.
        thresholds: The probability that each class of a `multi` head must pass; 0.5 if absent. Other heads
            choose the class whose probability is highest in proportion to its threshold.
        decoding: What submissions need to turn probabilities into the answers that score best in ICM.
        override_threshold: The probability above which an auxiliary head may override its main head.
        negative_label, accuse_below: Any other answer than this class stands only while its probability is
            below this bound. Otherwise the answer is uncertain.
    """

    name: str
    classes: list[str]
    kind: Kind = "single"
    parent: str | None = None
    parent_class: str | None = None
    outside: str | None = None
    auxiliary_to: str | None = None
    detects: str | None = None
    at_least_one: bool = False
    fallback: str | None = None
    temperature: float = 1.0
    thresholds: list[float] | None = None
    decoding: dict[str, Any] | None = None
    override_threshold: float | None = None
    negative_label: str | None = None
    accuse_below: float | None = None

    @property
    def width(self) -> int:
        """How many logits the head has."""
        return 1 if self.kind == "binary" else len(self.classes)

    @property
    def labels(self) -> list[str]:
        """Every answer that the head can give, in the order of its scores."""
        return self.classes if self.outside is None else [self.outside, *self.classes]

    def to_dict(self) -> dict[str, Any]:
        return {key: value for key, value in asdict(self).items() if value is not None}


def one_against_rest(name: str, main: Head, detects: str) -> Head:
    return Head(name, ["no", "yes"], "binary", auxiliary_to=main.name, detects=detects)


def logit_columns(heads: Sequence[Head]) -> dict[str, slice]:
    """Where each head lies in a flat row of logits or targets."""
    columns, start = {}, 0
    for head in heads:
        columns[head.name] = slice(start, start + head.width)
        start += head.width
    return columns


def named(heads: Sequence[Head], name: str) -> Head:
    return next(head for head in heads if head.name == name)
