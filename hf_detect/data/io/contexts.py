"""Attaching to each text the context that other columns of its row hold, such as the post that it replies to."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from itertools import chain, islice

from ...model.context import PAIR_KEY, in_context, joined_context
from ...model.texts import MAX_TEXT_LENGTH
from .reader import Example

# A sparse file leaves out what a row lacks, so a context column need only be in one of this many first rows.
COLUMNS_WITHIN = 1000


def with_contexts(examples: Iterable[Example], columns: Sequence[str] | None) -> Iterator[Example]:
    """Yield the examples with texts that carry their context: the cells of `columns` joined, or else `text_pair`.

    Without `columns`, the examples are yielded as they are.
    """
    if not columns:
        yield from examples
        return
    remaining = iter(examples)
    checked = _check_context_columns(remaining, columns)
    for example in chain(checked, remaining):
        row = example.row
        context = joined_context(map(row.get, columns)) or joined_context([row.get(PAIR_KEY)])
        if len(context) > MAX_TEXT_LENGTH:
            raise row.error(f"the context has over {MAX_TEXT_LENGTH:,} characters. Cut it.")
        yield replace(example, text=in_context(example.text, context))


def _check_context_columns(examples: Iterator[Example], columns: Sequence[str]) -> list[Example]:
    """Consume examples until each of `columns` has been seen, and return them.

    Raises:
        MissingColumnError: If the first rows lack one of the columns, and have no `text_pair` either.
    """
    consumed = []
    missing = list(columns)
    for example in islice(examples, COLUMNS_WITHIN):
        consumed.append(example)
        missing = [name for name in missing if not example.row.column(name)]
        if not missing:
            return consumed
    if consumed and not any(example.row.column(PAIR_KEY) for example in consumed):
        fix = "The model reads each text with this context. Add the column, and leave it empty where there is none."
        consumed[0].row.require(missing[0], fix=fix)
    return consumed
