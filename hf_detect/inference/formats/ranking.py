"""`--sort`: ranking texts by how likely they are to need a reviewer's action."""

import math
import pickle
import sqlite3
from collections.abc import Iterable, Iterator
from contextlib import closing

from ...data.io.reader import Example
from ...errors import InputError
from ...model.answers import HeadAnswer, Prediction
from ...model.heads import Head
from ...model.sigmoids import TINY

Answered = tuple[Example, Prediction]
# This exceeds `-log(TINY)`, the highest priority that a score alone can give.
PRIORITY_STEP = 1000


def positive_score(main: Head, answer: HeadAnswer) -> float | None:
    """Return `1 - P(negative class)`, or the highest score if there is no such class, or `None` for an empty text."""
    scores = answer["scores"]
    if not scores:
        return None
    return max(scores.values()) if main.negative_label is None else 1 - scores[main.negative_label]


def is_flagged(main: Head, answer: HeadAnswer) -> bool:
    """Return whether the head can flag texts, and gives an answer other than its negative class or no tag."""
    label = answer["label"]
    names = [label] if isinstance(label, str) else label or []
    return main.can_flag and bool(names) and main.negative_label not in names


def ranks_by_uncertainty(main: Head) -> bool:
    """Return whether the least confident answers are ranked first.

    That is so for a single-label head without a negative class. None of its classes calls for action, so a reviewer is
    most needed where the model is unsure.
    """
    return main.negative_label is None and not main.is_multi_label


def review_priority(main: Head, prediction: Prediction) -> float:
    """Return a number that is higher for a text that should be reviewed sooner.

    Flagged texts come first, then those without a verdict, which only a person can judge, and then the cleared ones.
    """
    answer = prediction["heads"][main.name]
    score = positive_score(main, answer)
    if score is None:
        return -1
    if not main.can_flag:
        return 1 - score if ranks_by_uncertainty(main) else score
    # `1 - P(negative)` rounds to 1 for the most confident flags, whereas `-log P(negative)` tells them apart.
    negative_score = 1 - score if main.negative_label is None else answer["scores"][main.negative_label]
    priority = -math.log(max(negative_score, TINY))
    if is_flagged(main, answer):
        priority += 2 * PRIORITY_STEP
    elif answer["label"] is None:
        priority += PRIORITY_STEP
    return priority


def in_review_order(main: Head, answered: Iterable[Answered]) -> Iterator[Answered]:
    """Yield the rows from the highest `review_priority` down. Ties keep their order.

    They are sorted in a temporary database on disk, so that memory stays flat.
    """
    with closing(sqlite3.connect("")) as database:
        database.execute("CREATE TABLE queue (priority, content)")
        rows = (
            (review_priority(main, prediction), pickle.dumps((example, prediction))) for example, prediction in answered
        )
        try:
            database.executemany("INSERT INTO queue VALUES (?, ?)", rows)
            in_order = database.execute("SELECT content FROM queue ORDER BY priority DESC, rowid")
        except sqlite3.OperationalError as error:
            raise InputError(
                f"The rows cannot be sorted in a temporary file: {error}. Free some space, or set TMPDIR to another "
                "folder, and run the same command again."
            ) from error
        for (content,) in in_order:
            yield pickle.loads(content)
