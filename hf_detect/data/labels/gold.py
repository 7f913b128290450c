"""From votes to hard and soft golds, and from golds to training targets."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from ...model.heads import Head, label_index
from ..io.reader import Example
from .votes import RowVotes

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class Gold:
    """One head's right answers, a row for each text and a column for each of `head.labels`.

    `hard` holds 0 or 1 and `soft` the share of votes. A row without an answer is NaN. `voters` is the
    number of each row's votes, and `spans` the ranges of characters that its label is for, where that is known.
    """

    hard: np.ndarray
    soft: np.ndarray
    voters: np.ndarray | None = None
    spans: list[list[tuple[int, int]] | None] | None = None

    def take(self, rows: np.ndarray) -> "Gold":
        voters = None if self.voters is None else self.voters[rows]
        return Gold(self.hard[rows], self.soft[rows], voters, self.spans and [self.spans[row] for row in rows])

    @property
    def has_disagreement(self) -> bool:
        return bool(((self.soft > 0) & (self.soft < 1)).any())


@dataclass(frozen=True)
class LabelledRows:
    examples: list[Example]
    gold: dict[str, Gold]

    def __len__(self) -> int:
        return len(self.examples)

    @property
    def sources(self) -> list[str]:
        """One file, but for a student's rows, which may come from two."""
        return list(dict.fromkeys(item.row.source for item in self.examples))

    def take(self, indices: Sequence[int] | np.ndarray) -> Self:
        rows = np.asarray(indices, dtype=int)
        gold = {name: gold.take(rows) for name, gold in self.gold.items()}
        return type(self)([self.examples[row] for row in rows], gold)

    def followed_by(self, other: Self) -> Self:
        """Without voters and spans."""
        pairs = {name: (gold, other.gold[name]) for name, gold in self.gold.items()}
        gold = {name: Gold(np.vstack([a.hard, b.hard]), np.vstack([a.soft, b.soft])) for name, (a, b) in pairs.items()}
        return type(self)(self.examples + other.examples, gold)

    def without(self, unwanted: np.ndarray, reason: str) -> Self:
        """Leave rows out, and say how many and which."""
        if unwanted.any():
            logger.warning("Left out %s: %s.", reason, self.describe(unwanted))
        return self.take(np.flatnonzero(~unwanted))

    def describe(self, rows: np.ndarray) -> str:
        """Name the rows of a boolean mask, for a message."""
        places = [self.examples[row].row.place for row in np.flatnonzero(rows)[:10]] + ["..."] * int(rows.sum() > 10)
        return f"{rows.sum()} of {len(self)} rows in {' and '.join(self.sources)} ({', '.join(places)})"


def has_label(gold: np.ndarray) -> np.ndarray:
    """Which rows have an answer."""
    return ~np.isnan(gold[:, 0])


def count_votes(labels: Sequence[str], votes: Sequence[RowVotes]) -> tuple[np.ndarray, np.ndarray]:
    """Each row's votes for each label, and its number of voters as a column. Shares count as one voter's."""
    index = {label: column for column, label in enumerate(labels)}
    counts = np.zeros((len(votes), len(labels)))
    for row, row_votes in enumerate(votes):
        each = row_votes.items() if isinstance(row_votes, dict) else ((own, 1) for vote in row_votes for own in vote)
        for label, count in each:
            counts[row, index[label]] += count
    voters = [1 if isinstance(row_votes, dict) else len(row_votes) for row_votes in votes]
    return counts, np.array(voters, dtype=float).reshape(-1, 1)


def shares(counts: np.ndarray, voters: np.ndarray) -> np.ndarray:
    return counts / np.where(voters > 0, voters, np.nan)


def majority(head: Head | type[Head], counts: np.ndarray, voters: np.ndarray) -> np.ndarray:
    """The classes that the votes choose, by this head's rule, and no answer where they are not clear."""
    chosen, clear = head.majority(counts, voters)
    return np.where(clear, chosen, np.nan)


def gold_from_votes(
    heads: Sequence[Head], texts: Sequence[Example], votes: dict[str, list[RowVotes]]
) -> dict[str, Gold]:
    """Golds for all heads, from the votes on those that are not auxiliary."""
    golds: dict[str, Gold] = {}
    for head in heads:
        if head.detects is not None:
            main, index = golds[head.detects.head], label_index(heads, head.detects)
            hard, soft = (np.stack([1 - own[:, index], own[:, index]], -1) for own in (main.hard, main.soft))
            golds[head.name] = Gold(hard, soft)
            continue
        counts, voters = count_votes(head.labels, votes[head.name])
        if (above := head.parent) is not None:
            parent, index = golds[above.head], label_index(heads, above)
            applies = Gold(parent.hard[:, index], parent.soft[:, index])
            for row in np.flatnonzero((applies.soft == 0) & counts[:, 1:].any(-1))[:1]:
                problem = f"{head.name!r} has a class, but applies only where {above.head!r} is {above.name!r}."
                raise texts[row].row.error(f"{problem} Mend one of the two.")
            golds[head.name] = _child_gold(head, counts, voters, applies)
        else:
            golds[head.name] = Gold(majority(head, counts, voters), shares(counts, voters), voters[:, 0])
    return golds


def _child_gold(head: Head, counts: np.ndarray, voters: np.ndarray, applies: Gold) -> Gold:
    """The parent decides whether the head applies, and the votes for its own classes decide among them."""
    inside, inside_voters = counts[:, 1:], voters - counts[:, :1]
    own_share = 1 - shares(counts, voters)[:, 0]
    unlabelled = np.isnan(applies.soft)
    soft_share = np.where(unlabelled, own_share, applies.soft)
    hard_share = np.where(unlabelled, np.where(own_share == 0.5, np.nan, own_share.round()), applies.hard)

    def joined(share: np.ndarray, own: np.ndarray) -> np.ndarray:
        gold = np.column_stack([1 - share, np.where(share[:, None] == 0, 0, share[:, None] * own)])
        return np.where(np.isnan(gold).any(-1, keepdims=True), np.nan, gold)

    hard = joined(hard_share, majority(head, inside, inside_voters))
    return Gold(hard, joined(soft_share, shares(inside, inside_voters)))


def conditional_gold(head: Head, gold: np.ndarray) -> np.ndarray:
    """The gold over `head.classes`, given that the head applies. NaN where it does not."""
    if head.parent is None:
        return gold
    return np.minimum(shares(gold[:, 1:], 1 - gold[:, :1]), 1)


def training_targets(heads: Sequence[Head], golds: dict[str, Gold], soft: bool) -> np.ndarray:
    """One row of floats for each text, laid out like the logits, with NaN where a head has no target."""
    parts = [conditional_gold(head, golds[head.name].soft if soft else golds[head.name].hard) for head in heads]
    columns = [part[:, -head.width :] for head, part in zip(heads, parts, strict=True)]
    return np.concatenate(columns, axis=-1).astype(np.float32)


def fleiss_kappa(shares: np.ndarray, voters: np.ndarray) -> float | None:
    """From each row's share of the votes for each class; for tags, over all of them. 0 is chance, and 1 is full."""
    rows = (voters > 1) & ~np.isnan(shares[:, 0])
    if not rows.any():
        return None
    shares, voters = shares[rows], voters[rows]
    mean = shares.mean(0)
    observed, expected = ((shares * (1 - shares)).sum(-1) * voters / (voters - 1)).mean(), (mean * (1 - mean)).sum()
    return float(1 - observed / expected) if expected else None
