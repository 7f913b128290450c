"""Which texts most likely need action."""

import pickle
import sqlite3
from collections.abc import Iterable, Iterator
from contextlib import closing
from typing import Any

from ..data.io.reader import Text
from ..model.answers import Prediction
from ..model.heads import Head

Answered = tuple[Text, Prediction]


def suspicion(main: Head, answer: dict[str, Any]) -> float | None:
    """One less the innocent class's score; or with no such class, the highest score."""
    if not (scores := answer["scores"]):
        return None
    return max(scores.values()) if main.negative_label is None else 1 - scores[main.negative_label]


def accuses(main: Head, answer: dict[str, Any]) -> bool:
    innocent = main.negative_label
    return innocent is not None and answer["label"] not in (None, [], innocent, [innocent])


def ranks_by_doubt(main: Head) -> bool:
    """Of classes that are all alike, none calls for action. A person is then most needed where the model is unsure."""
    return main.negative_label is None and not main.takes(0)


def urgency(main: Head, prediction: Prediction) -> float:
    """Accusations come first, since a short text can have a higher score than an accused one and still be uncertain."""
    if (score := suspicion(main, answer := prediction["heads"][main.name])) is None:
        return -1
    return 1 - score if ranks_by_doubt(main) else score + accuses(main, answer)


def most_urgent_first(main: Head, answered: Iterable[Answered]) -> Iterator[Answered]:
    """Sorts in a temporary database on disk, so memory stays flat. Ties keep their order."""

    def innocence(prediction: Prediction) -> float:
        """One less a tiny score is one, so the urgency does not tell the surest accusations apart."""
        return prediction["heads"][main.name]["scores"].get(main.negative_label, 0)

    with closing(sqlite3.connect("")) as database:
        database.execute("CREATE TABLE queue (urgency, innocence, content)")
        rows = ((urgency(main, pair[1]), innocence(pair[1]), pickle.dumps(pair)) for pair in answered)
        database.executemany("INSERT INTO queue VALUES (?, ?, ?)", rows)
        for (content,) in database.execute("SELECT content FROM queue ORDER BY urgency DESC, innocence, rowid"):
            yield pickle.loads(content)
