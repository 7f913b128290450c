"""Which columns of Label Studio's JSON-MIN, CSV or TSV hold labels.

These put a task's data, its choices and its free-text answers side by side, and say nowhere which is which. JSON-MIN
has the data first, then `id`, the answers, and `annotator`; but where the data has an `id` too, that keeps its place.
"""

import logging
import re
from collections import defaultdict
from collections.abc import Sequence

from ...errors import InputError, quoted_list
from ..io.cells import unpack
from ..io.exports import LABEL_STUDIO_METADATA
from ..io.rows import Row, is_blank, normalize_column, normalize_name

logger = logging.getLogger(__name__)

NAMED_AS_FREE_TEXT = re.compile(r"(.*_)?(comment|note|remark|explanation|rationale|feedback)s?")
NAMED_AS_DATA = re.compile(
    r"(.*_)?(id|source|origin|author|user|username|url|date|time|timestamp|year|lang|language|meta|info|split|title"
    r"|channel|platform|site|forum|subreddit|domain|file|filename|dataset|batch|group)"
)
ROWS_TO_TELL_FREE_TEXT = 10


def _filled(rows: Sequence[Row], name: str) -> list[object]:
    """Return a column's cells that are not blank."""
    return [row.values[name] for row in rows if not is_blank(row.values.get(name))]


def _holds_no_classes(rows: Sequence[Row], name: str) -> bool:
    """Return whether a column is empty, holds spans or the like, or is filled where nobody has answered."""
    cells = [unpack(cell) for cell in _filled(rows, name)]
    if not cells:
        return True
    for cell in cells:
        entries = cell if isinstance(cell, list) else [cell]
        if any(isinstance(entry, dict) for entry in entries):
            return True
    return bool(_filled([row for row in rows if not row.voters], name))


def _is_free_text(rows: Sequence[Row], name: str) -> bool:
    """Return whether a column is named as a remark, or its values hardly repeat. In a few rows, classes may not."""
    cells = [normalize_name(str(cell)) for cell in _filled(rows, name) if not isinstance(cell, list)]
    is_wordy = sum(len(cell.split()) for cell in cells) >= 3 * len(cells)
    hardly_repeats = len(set(cells)) > 0.75 * len(cells) and (is_wordy or len(cells) >= ROWS_TO_TELL_FREE_TEXT)
    return hardly_repeats or bool(NAMED_AS_FREE_TEXT.fullmatch(normalize_column(name)))


def _is_surely_answer(rows: Sequence[Row], name: str) -> bool:
    """Return whether a column is empty where nobody has answered, or differs between the annotators of one task."""
    by_task = defaultdict(set)
    for row in rows:
        by_task[str(row.values.get("id"))].add(str(row.values.get(name)))
    differs = "id" in rows[0].values and any(len(values) > 1 for values in by_task.values())
    return differs or (not all(row.voters for row in rows) and not NAMED_AS_DATA.fullmatch(normalize_column(name)))


def _has_json_min_order(columns: Sequence[str]) -> bool:
    """Return whether the columns are in JSON-MIN's order.

    Those of a CSV or TSV file are sorted by name, which says nothing, not even which question is first.
    """
    return "id" in columns and "annotator" in columns and columns.index("id") < columns.index("annotator")


def _candidate_columns(rows: Sequence[Row], text_column: str) -> tuple[list[str], bool]:
    """Return the columns that stand where an answer may, and whether the task's data is known to end before them."""
    names: dict[str, None] = {}
    ends_before = True
    for columns in dict.fromkeys(tuple(row.values) for row in rows):
        is_text_first = _has_json_min_order(columns) and text_column in columns[: columns.index("id")]
        ends_before &= is_text_first
        start = columns.index("id") if is_text_first else 0
        names.update(dict.fromkeys(columns[start:]))
    return [name for name in names if name not in (*LABEL_STUDIO_METADATA, text_column)], ends_before


def question_columns(rows: Sequence[Row], text_column: str) -> list[str]:
    """Return the columns of the annotators' choices, and warn where that takes a guess."""
    source = rows[0].source
    candidates, data_ends_before = _candidate_columns(rows, rows[0].column(text_column) or text_column)
    candidates = [name for name in candidates if not _holds_no_classes(rows, name)]
    # Each filter holds only if it leaves a column.
    choices = [name for name in candidates if not _is_free_text(rows, name)] or candidates
    certain = [name for name in choices if _is_surely_answer(rows, name)]
    likely = [name for name in choices if name in certain or not NAMED_AS_DATA.fullmatch(normalize_column(name))]
    questions = likely or choices
    is_clear = data_ends_before or (questions == certain and _has_json_min_order(list(rows[0].values)))
    if len(questions) > 1 and not is_clear:
        if "label" not in questions:
            raise InputError(
                f"{source} does not tell answers from a task's own data, and any of {quoted_list(questions)} may hold "
                "labels. Name those that do with --label_columns, or export the project as JSON."
            )
        questions = ["label"]
    if questions != candidates or (len(questions) > 1 and questions != certain):
        message = (
            "%s does not tell answers from a task's own data. Labels are taken from %s; else give --label_columns."
        )
        logger.warning(message, source, quoted_list(questions))
    return questions
