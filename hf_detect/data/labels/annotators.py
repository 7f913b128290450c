"""Merging the rows of a file that has one row for each annotator's answer into one row for each text."""

import logging
from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import replace
from itertools import groupby

from ...model.context import context_of
from ..io.exports import LABEL_STUDIO, PRODIGY
from ..io.reader import Example
from ..io.rows import Row, Votes, is_blank, normalize_column
from .label_studio import question_columns

logger = logging.getLogger(__name__)

# Not `user` or `author`, who more often wrote the text than labelled it.
ROLES = ("annotator", "_annotator", "worker", "_worker", "assignment:worker", "rater", "coder", "labeler", "labeller")
ANNOTATOR_COLUMNS = {role + ending for role in ROLES for ending in ("", "id", "_id")} | {"_session_id"}
# The columns in which crowdsourcing platforms identify the text that was annotated.
TASK_ID_COLUMNS = ("HITId", "_unit_id", "item_id", "task_id", "ASSIGNMENT:task_id")


def label_columns_of(rows: Sequence[Row], text_column: str) -> list[str]:
    """Return the default label columns: the questions in an annotation tool's export, or else `label`."""
    if rows[0].export == LABEL_STUDIO and not _is_task(rows[0]):
        return question_columns(rows, text_column) or ["label"]
    counts = Counter(name for row in rows for name in row.questions)
    spellings = defaultdict(list)
    for name in counts:
        spellings[normalize_column(name)].append(name)
    questions = [max(names, key=lambda name: counts[name]) for names in spellings.values()]
    if rows[0].export == PRODIGY:
        # Each question becomes a head, unless there is only one, or no answer was a no.
        has_no = any(row.values.get("answer") == "reject" and row.questions for row in rows)
        return questions if len(questions) > 1 and has_no else ["label"]
    return questions or ["label"]


def gather_votes(examples: Sequence[Example], columns: Sequence[str], warn: bool = True) -> list[Example]:
    """Return one example for each text, whose label cells hold all annotators' answers as `Votes`.

    Rows of a file that has no annotators are returned as they are, and so are rows that were merged before.

    Args:
        columns: The label columns.
        warn: Whether to log warnings about how the file is read.
    """
    by_file = groupby(examples, lambda example: example.row.source)
    return [merged for _, of_file in by_file for merged in _gather_in_file(list(of_file), columns, warn)]


def _gather_in_file(examples: Sequence[Example], columns: Sequence[str], warn: bool) -> list[Example]:
    first = examples[0].row
    annotator_column = _annotator_column(first)
    is_export = first.export in (LABEL_STUDIO, PRODIGY)
    if annotator_column is None and not is_export and all(example.row.voters for example in examples):
        return list(examples)
    columns = [name for name in columns if any(example.row.column(name) for example in examples)]
    if _is_task(first):  # a task's data is no annotator's answer
        questions = {name for example in examples for name in example.row.questions}
        columns = [name for name in columns if name in questions]

    if _is_task(first) or (annotator_column is None and first.export != PRODIGY):
        groups = [[example] for example in examples]
    else:
        groups = _group_by_text(examples)
    if warn:
        _warn_of_merging(examples, groups, annotator_column, columns)
    return [_merge(group, columns) for group in groups]


def _annotator_column(row: Row) -> str | None:
    """Return the column that names the annotator, if there is one. Prodigy's session is the last resort."""
    names = [name for name in row.values if normalize_column(name) in ANNOTATOR_COLUMNS]
    return min(names, key=lambda name: name == "_session_id", default=None)


def _is_task(row: Row) -> bool:
    """Return whether the row is a task of Label Studio's full JSON, which already holds all of a text's answers."""
    return isinstance(row.values.get("data"), dict)


def _group_by_text(examples: Sequence[Example]) -> list[list[Example]]:
    """Group the rows that have the same text, context and task id. If ids repeat, they serve as task ids."""
    ids_repeat = len({str(example.id) for example in examples}) < len(examples)
    groups = defaultdict(list)
    for example in examples:
        task_id = example.id if ids_repeat else example.row.get(*TASK_ID_COLUMNS)
        text = " ".join(example.text.split())
        groups[text, context_of(example.text), str(task_id)].append(example)
    return list(groups.values())


def _warn_of_merging(
    examples: Sequence[Example], groups: Sequence[list[Example]], annotator_column: str | None, columns: Sequence[str]
) -> None:
    first = examples[0].row
    if len(groups) < len(examples):
        evidence = f" (see {annotator_column!r})" if annotator_column else ""
        message = "%s: its %d rows are annotators' answers%s, and are read as votes on %d texts."
        logger.warning(message, first.source, len(examples), evidence, len(groups))
    has_prodigy_fields = any(name.startswith("_") or isinstance(cell, Votes) for name, cell in first.values.items())
    if first.export == PRODIGY and not has_prodigy_fields:
        logger.warning("%s is read as Prodigy's. If it is not, rename its column 'answer'.", first.source)
    if not annotator_column:
        return
    count = sum(_has_two_answers(group, annotator_column, columns) for group in groups)
    if count:
        message = "%s: on %d texts one annotator has several answers, read as votes. If they are tags, join them by |."
        logger.warning(message, first.source, count)


def _has_two_answers(group: Sequence[Example], annotator_column: str, columns: Sequence[str]) -> bool:
    """Return whether an annotator gave different answers to one question in these rows about one text."""
    answers = defaultdict(set)
    for example in group:
        for column in columns:
            cell = example.row.get(column)
            if not is_blank(cell):
                answers[column, str(example.row.get(annotator_column))].add(str(cell))
    return any(len(different) > 1 for different in answers.values())


def _answers(row: Row, column: str) -> Sequence[object]:
    """Return the answers to one question in this row, one for each annotator."""
    if not row.voters:
        return []
    cell = row.get(column)
    if isinstance(cell, Votes):
        return cell
    # An annotator who leaves a question open in Label Studio has chosen nothing, which for tags is an answer.
    if row.export == LABEL_STUDIO and (is_blank(cell) or (_is_task(row) and column not in row.questions)):
        return [[]] * row.voters
    return [] if cell is None else [cell]


def _merge(group: Sequence[Example], columns: Sequence[str]) -> Example:
    """Return the first of these rows about one text, with the answers of them all in its label cells."""
    rows = [example.row for example in group]
    values = dict(rows[0].values)
    for column in columns:
        values[rows[0].column(column) or column] = Votes(answer for row in rows for answer in _answers(row, column))
    questions = tuple(dict.fromkeys(name for row in rows for name in row.questions))
    voters = sum(row.voters for row in rows)
    return replace(group[0], row=replace(rows[0], values=values, questions=questions, voters=voters))
