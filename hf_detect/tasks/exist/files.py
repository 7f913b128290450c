"""EXIST's subtasks, how its data files hold votes, and the organisers' golds."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np

from ...data.io.rows import Row
from ...data.labels.gold import Gold, count_votes, has_label, majority, shares
from ...data.labels.votes import LabelColumn, spellings_of
from ...model.multi_label import MultiLabelHead
from ...model.single_label import SingleLabelHead

NO = "NO"
YES = "YES"
TEST_CASE = "EXIST2025"
DEFAULT_TEAM = "hfdetect"


@dataclass(frozen=True)
class Subtask:
    """One of the three subtasks of EXIST's task 1.

    Attributes:
        labels: Its classes, with NO first.
        columns: The name of the column of votes in the 2025 edition, and in those of 2023 and 2024.
        min_votes: The votes that a class below YES needs to be in the hard gold.
    """

    number: Literal["1.1", "1.2", "1.3"]
    labels: list[str]
    columns: tuple[str, str]
    min_votes: int = 0
    is_multi_label: bool = False

    @property
    def head(self) -> str:
        """The name of its head, with which the names of its submission files also start."""
        return "task" + self.number.replace(".", "_")

    @property
    def children(self) -> np.ndarray:
        """The mask of the labels that are below YES in the hierarchy."""
        return np.array([label not in (NO, YES) for label in self.labels])

    def votes(self, rows: Sequence[Row]) -> list[list[tuple[str, ...]]]:
        """Return each row's votes, each as the classes that one annotator chose. UNKNOWN is no vote."""
        spellings = spellings_of(self.labels, outside=NO)
        takes = (MultiLabelHead if self.is_multi_label else SingleLabelHead).takes
        votes: list[list[tuple[str, ...]]] = []
        for row in rows:
            row.require(*self.columns, fix="Give a file with the annotators' votes; test files have none.")
            column = LabelColumn(str(row.column(*self.columns)), votes=True, ignore=["UNKNOWN"])
            votes.append([vote for vote in column.read_votes(row, spellings, takes) if vote])
        return votes


SEXIST = Subtask("1.1", [NO, YES], ("labels_task1_1", "labels_task1"))
INTENTION = Subtask("1.2", [NO, "DIRECT", "REPORTED", "JUDGEMENTAL"], ("labels_task1_2", "labels_task2"), min_votes=3)
CATEGORIES = Subtask(
    "1.3",
    [
        NO,
        "IDEOLOGICAL-INEQUALITY",
        "STEREOTYPING-DOMINANCE",
        "OBJECTIFICATION",
        "SEXUAL-VIOLENCE",
        "MISOGYNY-NON-SEXUAL-VIOLENCE",
    ],
    ("labels_task1_3", "labels_task3"),
    min_votes=2,
    is_multi_label=True,
)
SUBTASKS: dict[str, Subtask] = {subtask.number: subtask for subtask in (SEXIST, INTENTION, CATEGORIES)}


def official_gold(subtask: Subtask, rows: Sequence[Row]) -> Gold:
    """Return the hard and soft golds as the organisers build them from the votes. NaN marks a row without one."""
    votes = subtask.votes(rows)
    counts, voters = count_votes(subtask.labels, votes)
    if subtask is SEXIST:
        return Gold(majority(SingleLabelHead, counts, voters), shares(counts, voters))

    chosen = (counts >= subtask.min_votes) & subtask.children
    if not subtask.is_multi_label:
        # Where two classes have enough votes, the one that was voted for first wins.
        for row in np.flatnonzero(chosen.sum(-1) > 1):
            earliest = next(label for (label,) in votes[row] if chosen[row, subtask.labels.index(label)])
            chosen[row] = np.array(subtask.labels) == earliest
    sexist = official_gold(SEXIST, rows).hard
    majority_says_no = sexist[:, :1] == 1
    hard = np.where(majority_says_no, ~subtask.children, chosen)
    has_gold = has_label(sexist) & hard.any(-1)
    return Gold(np.where(has_gold[:, None], hard, np.nan), shares(counts, voters))
