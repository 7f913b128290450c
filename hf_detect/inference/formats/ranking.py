"""Which texts most likely need action."""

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
ABOVE_ANY_SCORE = 1000


def positive_score(main: Head, answer: HeadAnswer) -> float | None:
    """One less the innocent class's score; or with no such class, the highest score."""
    if not (scores := answer["scores"]):
        return None
    return max(scores.values()) if main.negative_label is None else 1 - scores[main.negative_label]


def is_flagged(main: Head, answer: HeadAnswer) -> bool:
    innocent = main.negative_label
    return innocent is not None and answer["label"] not in (None, [], innocent, [innocent])


def ranks_by_uncertainty(main: Head) -> bool:
    """Of classes that are all alike, none calls for action. A person is then most needed where the model is unsure."""
    return main.negative_label is None and not main.is_multi_label


def review_priority(main: Head, prediction: Prediction) -> float:
    """Accusations come first, since a short text can have a higher score than an accused one and still be uncertain."""
    if (score := positive_score(main, answer := prediction["heads"][main.name])) is None:
        return -1
    if main.negative_label is None:
        return 1 - score if ranks_by_uncertainty(main) else score
    # One less a tiny score is one, which would not tell the surest accusations apart.
    return -math.log(max(answer["scores"][main.negative_label], TINY)) + ABOVE_ANY_SCORE * is_flagged(main, answer)


def in_review_order(main: Head, answered: Iterable[Answered]) -> Iterator[Answered]:
    """Sorts in a temporary database on disk, so memory stays flat. Ties keep their order."""
    with closing(sqlite3.connect("")) as database:
        database.execute("CREATE TABLE queue (urgency, content)")
        rows = ((review_priority(main, pair[1]), pickle.dumps(pair)) for pair in answered)
        try:
            database.executemany("INSERT INTO queue VALUES (?, ?)", rows)
            in_order = database.execute("SELECT content FROM queue ORDER BY urgency DESC, rowid")
        except sqlite3.OperationalError as error:
            raise InputError(
                f"The rows cannot be sorted in a temporary file: {error}. Free some space, or set TMPDIR to another "
                "folder, and run the same command again."
            ) from error
        for (content,) in in_order:
            yield pickle.loads(content)
