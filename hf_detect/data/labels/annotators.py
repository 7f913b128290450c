"""Files with a row for each annotator's answer, gathered into one row for each text."""

import logging
from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from ...model.context import context_of
from ..io.exports import LABEL_STUDIO, PRODIGY
from ..io.reader import Example
from ..io.rows import Row, Votes, is_blank, normalize_column
from .label_studio import question_columns

logger = logging.getLogger(__name__)

# Not `user` or `author`, who more often wrote the text than judged it.
ROLES = ("annotator", "_annotator", "worker", "_worker", "assignment:worker", "rater", "coder", "labeler", "labeller")
ANNOTATORS = {role + ending for role in ROLES for ending in ("", "id", "_id")} | {"_session_id"}
ITEMS = ("HITId", "_unit_id", "item_id", "task_id", "ASSIGNMENT:task_id")


def label_columns_of(rows: Sequence[Row], text_column: str) -> list[str]:
    """Those that an export names itself, or else `label`."""
    if rows[0].export == LABEL_STUDIO and not _is_task(rows[0]):
        return question_columns(rows, text_column) or ["label"]
    spellings = Counter(name for row in rows for name in row.questions)
    alike = defaultdict(list)
    for name in spellings:
        alike[normalize_column(name)].append(name)
    questions = [max(names, key=spellings.__getitem__) for names in alike.values()]
    if rows[0].export == PRODIGY:
        # Each question is a head of its own, unless there is one alone, or no answer was a no.
        has_no = any(row.values.get("answer") == "reject" and row.questions for row in rows)
        return questions if len(questions) > 1 and has_no else ["label"]
    return questions or ["label"]


def _annotator_column(row: Row) -> str | None:
    names = [name for name in row.values if normalize_column(name) in ANNOTATORS]
    return min(names, key=lambda name: name == "_session_id", default=None)


def _answers(row: Row, column: str) -> list[Any]:
    """Who leaves a question of Label Studio's open has chosen nothing, which for tags is an answer."""
    if not row.voters:
        return []
    if isinstance(cell := row.get(column), Votes):
        return cell
    if row.export == LABEL_STUDIO and (is_blank(cell) or (_is_task(row) and column not in row.questions)):
        return [[]] * row.voters
    return [] if cell is None else [cell]


def _is_task(row: Row) -> bool:
    return isinstance(row.values.get("data"), dict)


def gather_votes(texts: Sequence[Example], columns: Sequence[str], tell: bool = True) -> list[Example]:
    """Rows of other files come back as they are, and so do rows that have been gathered."""
    first = texts[0].row
    annotator = _annotator_column(first)
    if annotator is None and first.export not in (LABEL_STUDIO, PRODIGY) and all(item.row.voters for item in texts):
        return list(texts)
    asked = {name for item in texts for name in item.row.questions}
    # A task's own data is no annotator's answer.
    columns = [
        name
        for name in columns
        if any(item.row.column(name) for item in texts) and (not _is_task(first) or name in asked)
    ]
    ids_repeat = len({str(item.id) for item in texts}) < len(texts)
    by_item = defaultdict(list)
    for number, item in enumerate(texts):
        is_alone = _is_task(first) or (annotator is None and first.export != PRODIGY)
        name = str(item.id if ids_repeat else item.row.get(*ITEMS))
        by_item[number if is_alone else (" ".join(item.text.split()), context_of(item.text), name)].append(item)
    if tell and len(by_item) < len(texts):
        message = "%s: its %d rows are annotators' answers%s, and are read as votes on %d texts."
        logger.warning(message, first.source, len(texts), f" (see {annotator!r})" * bool(annotator), len(by_item))
    is_marked = any(name.startswith("_") or isinstance(cell, Votes) for name, cell in first.values.items())
    if tell and first.export == PRODIGY and not is_marked:
        logger.warning("%s is read as Prodigy's. If it is not, rename its column 'answer'.", first.source)
    if tell and annotator and (twice := sum(_has_two_answers(own, annotator, columns) for own in by_item.values())):
        message = "%s: on %d texts one annotator has several answers, read as votes. If they are tags, join them by |."
        logger.warning(message, first.source, twice)
    return [_gathered(items, columns) for items in by_item.values()]


def _has_two_answers(items: Sequence[Example], annotator: str, columns: Sequence[str]) -> bool:
    answers = {
        (name, str(item.row.get(annotator)), str(cell))
        for item in items
        for name in columns
        if not is_blank(cell := item.row.get(name))
    }
    return len({answer[:2] for answer in answers}) < len(answers)


def _gathered(items: Sequence[Example], columns: Sequence[str]) -> Example:
    row = items[0].row
    cells = {row.column(name) or name: Votes(a for item in items for a in _answers(item.row, name)) for name in columns}
    questions = tuple(dict.fromkeys(name for item in items for name in item.row.questions))
    voters = sum(item.row.voters for item in items)
    return replace(items[0], row=replace(row, values=row.values | cells, questions=questions, voters=voters))
