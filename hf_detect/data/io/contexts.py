"""Giving rows' texts the context that their other columns hold."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from itertools import chain

from ...model.context import PAIR_KEY, in_context, joined_context
from ...model.texts import MAX_TEXT_LENGTH
from .reader import Example

NAMING_ROWS = 1000


def with_contexts(texts: Iterable[Example], columns: Sequence[str] | None) -> Iterator[Example]:
    """A sparse file leaves out what a row lacks, so a column need only be in one of the first rows."""
    if not columns:
        yield from texts
        return
    rest, first, missing = iter(texts), list[Example](), list(columns)
    while missing and len(first) < NAMING_ROWS and (item := next(rest, None)) is not None:
        first.append(item)
        missing = [name for name in missing if not item.row.column(name)]
    if missing and first and not any(item.row.column(PAIR_KEY) for item in first):
        fix = "The model reads each text with this context. Add the column, and leave it empty where there is none."
        first[0].row.require(missing[0], fix=fix)
    for item in chain(first, rest):
        context = joined_context(map(item.row.get, columns)) or joined_context([item.row.get(PAIR_KEY)])
        if len(context) > MAX_TEXT_LENGTH:
            raise item.row.error(f"the context has over {MAX_TEXT_LENGTH:,} characters. Cut it.")
        yield replace(item, text=in_context(item.text, context))
