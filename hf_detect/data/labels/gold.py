"""From votes to hard and soft gold labels, and from gold labels to training targets."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from ...model.heads import ClassOf, Head, label_index
from ..io.reader import Example
from .votes import RowVotes

logger = logging.getLogger(__name__)

MAX_ROWS_NAMED = 10


@dataclass(frozen=True)
class Gold:
    """One head's gold labels.

    Attributes:
        hard: The majority label as 0 or 1, of shape (rows, `head.labels`). A row without a label is NaN.
        soft: Each label's share of the votes, in the same layout.
        voters: The number of each row's votes, if it is known.
        spans: For each row, the ranges of characters that its label is for, where they are known.
    """

    hard: np.ndarray
    soft: np.ndarray
    voters: np.ndarray | None = None
    spans: list[list[tuple[int, int]] | None] | None = None

    def take(self, rows: np.ndarray) -> "Gold":
        """Return the gold labels of the rows at these indices."""
        voters = None if self.voters is None else self.voters[rows]
        spans = self.spans
        if spans:
            spans = [spans[row] for row in rows]
        return Gold(self.hard[rows], self.soft[rows], voters, spans)

    @property
    def is_split(self) -> np.ndarray:
        """A mask of the rows whose votes are split."""
        return np.any((self.soft > 0) & (self.soft < 1), axis=1)

    @property
    def has_disagreement(self) -> bool:
        """Whether the votes on any row are split."""
        return bool(self.is_split.any())


@dataclass(frozen=True)
class LabelledRows:
    """Examples with their gold labels, which are keyed by the head's name, the main head first."""

    examples: list[Example]
    gold: dict[str, Gold]

    def __len__(self) -> int:
        return len(self.examples)

    @property
    def sources(self) -> list[str]:
        """The files that the rows are from."""
        return list(dict.fromkeys(example.row.source for example in self.examples))

    @property
    def is_model_labelled(self) -> np.ndarray:
        """A mask of the rows whose label is a language model's."""
        return np.array([example.is_model_labelled for example in self.examples], dtype=bool)

    def take(self, indices: Sequence[int] | np.ndarray) -> Self:
        """Return the rows at these indices."""
        rows = np.asarray(indices, dtype=int)
        gold = {name: gold.take(rows) for name, gold in self.gold.items()}
        return type(self)([self.examples[row] for row in rows], gold)

    def followed_by(self, other: Self) -> Self:
        """Return these rows and then the other's. The result has no `voters` and no `spans`."""
        gold = {}
        for name, first in self.gold.items():
            second = other.gold[name]
            gold[name] = Gold(np.vstack([first.hard, second.hard]), np.vstack([first.soft, second.soft]))
        return type(self)(self.examples + other.examples, gold)

    def without(self, unwanted: np.ndarray, reason: str) -> Self:
        """Return the rows outside a boolean mask, and warn how many and which were left out."""
        if unwanted.any():
            logger.warning("Left out %s: %s.", reason, self.describe(unwanted))
        return self.take(np.flatnonzero(~unwanted))

    def describe(self, rows: np.ndarray) -> str:
        """Return words for a message that count the rows of a boolean mask and name the first few."""
        named = [self.examples[row].row for row in np.flatnonzero(rows)[:MAX_ROWS_NAMED]]
        has_one_source = len(self.sources) == 1
        places = [row.place if has_one_source else f"{row.place} of {row.source}" for row in named]
        if rows.sum() > MAX_ROWS_NAMED:
            places.append("...")
        return f"{rows.sum()} of {len(self)} rows in {' and '.join(self.sources)} ({', '.join(places)})"


def has_label(gold: np.ndarray) -> np.ndarray:
    """Return a boolean mask of the rows that have a label in a `Gold.hard` or `Gold.soft` array."""
    return ~np.isnan(gold[:, 0])


def count_votes(labels: Sequence[str], votes: Sequence[RowVotes]) -> tuple[np.ndarray, np.ndarray]:
    """Return the counts of votes, of shape (rows, labels), and the numbers of voters, of shape (rows, 1).

    A row that gives shares in place of votes counts as one voter, who divides their vote.
    """
    column_of = {label: column for column, label in enumerate(labels)}
    counts = np.zeros((len(votes), len(labels)))
    voters = []
    for row, row_votes in enumerate(votes):
        if isinstance(row_votes, dict):
            voters.append(1)
            for label, share in row_votes.items():
                counts[row, column_of[label]] += share
        else:
            voters.append(len(row_votes))
            for vote in row_votes:
                for label in vote:
                    counts[row, column_of[label]] += 1
    return counts, np.array(voters, dtype=float).reshape(-1, 1)


def shares(counts: np.ndarray, voters: np.ndarray) -> np.ndarray:
    """Return each label's share of the votes, with NaN in the rows that have no voter."""
    return counts / np.where(voters > 0, voters, np.nan)


def majority(head: Head | type[Head], counts: np.ndarray, voters: np.ndarray) -> np.ndarray:
    """Return the hard labels that the votes choose by this head's rule, with NaN in the rows that they leave open."""
    chosen, is_clear = head.majority(counts, voters)
    return np.where(is_clear, chosen, np.nan)


def gold_from_votes(
    heads: Sequence[Head], examples: Sequence[Example], votes: dict[str, list[RowVotes]]
) -> dict[str, Gold]:
    """Turn annotators' votes into the gold labels that `Task.gold` returns.

    A row's votes are a list with one tuple for each annotator, which holds the classes that they chose: one for a
    single-label head, and any number for a multi-label head. A plain label is one vote, and an empty list is a row
    without a label. In place of the list, a row may have a dict from class to its share of the votes.

    ```python
    heads = [SingleLabelHead("tone", ["ok", "rude"])]
    votes = [
        [("rude",)],  # a plain label
        [("ok",), ("ok",), ("rude",)],  # three annotators
        {"ok": 0.1, "rude": 0.9},  # shares
        [],  # no label
    ]
    gold = gold_from_votes(heads, examples, {"tone": votes})["tone"]
    gold.soft  # [[0, 1], [0.67, 0.33], [0.1, 0.9], [nan, nan]]
    gold.hard  # [[0, 1], [1, 0], [0, 1], [nan, nan]]
    ```

    Args:
        heads: The heads, with each parent before its children.
        examples: The rows that the votes are on. An error names the row's file and place.
        votes: For each head's name, the votes on each row, with classes spelt as in `head.labels`. An auxiliary head
            needs none, since its labels follow from those of its main head.

    Returns:
        For each head's name, a `Gold` with two arrays of shape (rows, labels). `soft` holds the shares of the votes,
        and `hard` the majority label as 0 or 1. A row without a label is NaN in both, and a tie is NaN in `hard`.

    Raises:
        InputError: A row has a class for a head whose parent says that the head does not apply.
    """
    golds: dict[str, Gold] = {}
    for head in heads:
        if head.detects is not None:
            detected = _gold_of_class(heads, golds, head.detects)
            golds[head.name] = Gold(_against_the_rest(detected.hard), _against_the_rest(detected.soft))
            continue
        counts, voters = count_votes(head.labels, votes[head.name])
        if head.parent is None:
            golds[head.name] = Gold(majority(head, counts, voters), shares(counts, voters), voters[:, 0])
            continue
        applies = _gold_of_class(heads, golds, head.parent)
        conflicts = np.flatnonzero((applies.soft == 0) & counts[:, 1:].any(-1))
        if len(conflicts):
            problem = f"{head.name!r} has a class, but applies only where {head.parent.head!r} is {head.parent.name!r}."
            raise examples[conflicts[0]].row.error(f"{problem} Mend one of the two.")
        golds[head.name] = _child_gold(head, counts, voters, applies)
    return golds


def _gold_of_class(heads: Sequence[Head], golds: dict[str, Gold], target: ClassOf) -> Gold:
    """Return one class's column of an earlier head's gold labels, as arrays of shape (rows,)."""
    gold = golds[target.head]
    index = label_index(heads, target)
    return Gold(gold.hard[:, index], gold.soft[:, index])


def _against_the_rest(column: np.ndarray) -> np.ndarray:
    """Return binary gold labels, of shape (rows, 2), whose second class is this one."""
    return np.stack([1 - column, column], -1)


def _child_gold(head: Head, counts: np.ndarray, voters: np.ndarray, applies: Gold) -> Gold:
    """Return the gold labels of a head that has a parent. Their first column is "does not apply".

    The parent's label decides whether the head applies; where the parent has none, the head's votes do. The votes
    for the head's classes then decide among these.
    """
    class_counts = counts[:, 1:]
    class_voters = voters - counts[:, :1]
    soft_by_votes = 1 - shares(counts, voters)[:, 0]
    hard_by_votes = np.where(soft_by_votes == 0.5, np.nan, soft_by_votes.round())
    is_parent_unlabelled = np.isnan(applies.soft)
    soft_applies = np.where(is_parent_unlabelled, soft_by_votes, applies.soft)
    hard_applies = np.where(is_parent_unlabelled, hard_by_votes, applies.hard)
    return Gold(
        hard=_joint_gold(hard_applies, majority(head, class_counts, class_voters)),
        soft=_joint_gold(soft_applies, shares(class_counts, class_voters)),
    )


def _joint_gold(applies: np.ndarray, conditional: np.ndarray) -> np.ndarray:
    """Return the columns `1 - P(applies)` and `P(applies) * P(class | applies)`. It inverts `conditional_gold`."""
    joint = np.where(applies[:, None] == 0, 0, applies[:, None] * conditional)
    gold = np.column_stack([1 - applies, joint])
    return np.where(np.isnan(gold).any(-1, keepdims=True), np.nan, gold)


def conditional_gold(head: Head, gold: np.ndarray) -> np.ndarray:
    """Return the gold labels over `head.classes`, given that the head applies. Rows where it does not are NaN."""
    if head.parent is None:
        return gold
    return np.minimum(shares(gold[:, 1:], 1 - gold[:, :1]), 1)


def training_targets(heads: Sequence[Head], golds: dict[str, Gold], soft: bool) -> np.ndarray:
    """Return a row of float targets for each text, laid out like the logits, with NaN where a head has no label."""
    columns = []
    for head in heads:
        gold = golds[head.name]
        targets = conditional_gold(head, gold.soft if soft else gold.hard)
        columns.append(targets[:, -head.width :])
    return np.concatenate(columns, axis=-1).astype(np.float32)


def fleiss_kappa(shares: np.ndarray, voters: np.ndarray) -> float | None:
    """Return Fleiss' kappa, which is 0 for agreement by chance and 1 for full agreement, or `None` if it is undefined.

    Args:
        shares: Each class's share of the votes, of shape (rows, classes). Tags are pooled into one kappa.
        voters: The number of each row's votes. Rows with fewer than two are left out.
    """
    rows = (voters > 1) & ~np.isnan(shares[:, 0])
    if not rows.any():
        return None
    shares = shares[rows]
    voters = voters[rows]
    mean = shares.mean(0)
    observed_disagreement = ((shares * (1 - shares)).sum(-1) * voters / (voters - 1)).mean()
    expected_disagreement = (mean * (1 - mean)).sum()
    return float(1 - observed_disagreement / expected_disagreement) if expected_disagreement else None
