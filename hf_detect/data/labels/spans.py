"""Labelled ranges of characters: `[{"start": 0, "end": 12}]`, or `[[0, 12]]`, each with or without its class."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from ...errors import quoted_list
from ...model.heads import Head
from ..io.cells import unpack
from ..io.exports import PRODIGY
from ..io.reader import Example
from ..io.rows import is_blank, normalize_name
from ..sentences import Range

SPANS_COLUMN = "spans"
# Where doccano and Label Studio put spans. The first of these that a file has may hold classes instead.
EXPORTED_SPANS_COLUMNS = ("label", "labels", "entities")
SHAPE = 'Write them as [{"start": 0, "end": 12}], and as [] where there are none.'


def _is_offset(value: Any) -> bool:
    return type(value) in (int, float) and float(value).is_integer()


def _as_list(span: Any) -> Any:
    """Turn a span with named fields into `[start, end, label]`."""
    if not isinstance(span, dict):
        return span
    named = {normalize_name(key).removesuffix("_offset"): value for key, value in span.items()}
    return [named.get("start"), named.get("end"), named.get("label", named.get("labels"))]


def is_labelled_span(value: Any) -> bool:
    """Return whether a value is a range with its class, such as `[0, 4, "machine"]`."""
    span = _as_list(value)
    if not isinstance(span, list) or len(span) != 3:
        return False
    return all(map(_is_offset, span[:2])) and span[0] < span[1] and isinstance(span[2], str | list)


def spans_column(texts: Sequence[Example]) -> str | None:
    """Return the column in which these rows have their spans, if they have any."""
    for column in (SPANS_COLUMN, *EXPORTED_SPANS_COLUMNS):
        if any(item.row.column(column) for item in texts):
            cells = (unpack(item.row.get(column)) for item in texts)
            has_spans = any(isinstance(cell, list) and any(map(is_labelled_span, cell)) for cell in cells)
            return column if has_spans or column == SPANS_COLUMN else None
    return None


def is_unaccepted(item: Example) -> bool:
    """Return whether Prodigy's annotator rejected or skipped this task, whose spans then mean nothing."""
    return item.row.export == PRODIGY and item.row.get("answer") != "accept"


def read_spans(item: Example, head: Head, column: str) -> list[Range] | None:
    """The ranges of the head's second class. `None` where the cell is empty, which is no label."""
    if is_blank(cell := unpack(item.row.get(column))):
        return None
    if not isinstance(cell, list):
        raise item.row.error(f"`{column}` holds {quoted_list([cell])}, where ranges belong. {SHAPE}")
    ranges = []
    for written in cell:
        if isinstance(written, dict) and written.get("answer") in ("reject", "ignore"):  # Prodigy's, for one span
            continue
        span = _as_list(written)
        if not isinstance(span, list) or len(span) not in (2, 3) or not all(map(_is_offset, span[:2])):
            raise item.row.error(f"`{column}` holds {quoted_list([cell])}, where ranges belong. {SHAPE}")
        start, end, label = int(span[0]), int(span[1]), span[2] if span[2:] else None
        if not 0 <= start < end <= len(item.text):
            problem = f"the span from {start} to {end} is not within the text's {len(item.text)} characters."
            raise item.row.error(f"{problem} Count characters from 0, and end after the last one.")
        label = label[0] if isinstance(label, list) and len(label) == 1 else label
        if not is_blank(label) and normalize_name(str(label)) not in head.classes:
            raise item.row.error(
                f"a span has the label {quoted_list([label])}. Use one of {quoted_list(head.classes)}."
            )
        if is_blank(label) or normalize_name(str(label)) == head.classes[1]:
            ranges.append((start, end))
    return sorted(ranges)


def character_mask(ranges: list[Range], length: int) -> np.ndarray:
    """For each character, whether it lies in a range."""
    mask = np.zeros(length, dtype=bool)
    for start, end in ranges:
        mask[start:end] = True
    return mask
