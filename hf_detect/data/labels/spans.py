"""Labelled ranges of characters: `[{"start": 0, "end": 12}]`, or `[[0, 12]]`, each with or without its class."""

from collections.abc import Sequence
from typing import TypeGuard

import numpy as np

from ...errors import InputError, quoted_list
from ...model.excerpts import Range
from ...model.heads import Head
from ..io.cells import unpack
from ..io.exports import PRODIGY
from ..io.reader import Example
from ..io.rows import is_blank, normalize_name

SPANS_COLUMN = "spans"
# Where doccano and Label Studio put spans. The first of these that a file has may hold classes instead.
EXPORTED_SPANS_COLUMNS = ("label", "labels", "entities")
HOW_TO_WRITE_SPANS = 'Write them as [{"start": 0, "end": 12}], and as [] where there are none.'


def _is_offset(value: object) -> TypeGuard[float]:
    return isinstance(value, int | float) and type(value) in (int, float) and float(value).is_integer()


def _parse_span(span: object) -> tuple[int, int, object] | None:
    """Return the start, end and label of a span written as a list or with named fields, or `None` if it is no span."""
    if isinstance(span, dict):
        fields = {normalize_name(key).removesuffix("_offset"): value for key, value in span.items()}
        span = [fields.get("start"), fields.get("end"), fields.get("label", fields.get("labels"))]
    if not isinstance(span, list) or len(span) not in (2, 3):
        return None
    start, end = span[:2]
    if not _is_offset(start) or not _is_offset(end):
        return None
    label = span[2] if len(span) == 3 else None
    return int(start), int(end), label


def is_labelled_span(value: object) -> bool:
    """Return whether a value is a range with its class, such as `[0, 4, "machine"]`."""
    span = _parse_span(value)
    if span is None:
        return False
    start, end, label = span
    return start < end and isinstance(label, str | list)


def spans_column(examples: Sequence[Example]) -> str | None:
    """Return the column in which these rows have their spans, if they have any."""
    for column in (SPANS_COLUMN, *EXPORTED_SPANS_COLUMNS):
        if any(example.row.column(column) for example in examples):
            cells = (unpack(example.row.get(column)) for example in examples)
            has_spans = any(isinstance(cell, list) and any(map(is_labelled_span, cell)) for cell in cells)
            return column if has_spans or column == SPANS_COLUMN else None
    return None


def is_unaccepted(example: Example) -> bool:
    """Return whether Prodigy's annotator rejected or skipped this task, whose spans then mean nothing."""
    return example.row.export == PRODIGY and example.row.get("answer") != "accept"


def read_spans(example: Example, head: Head, column: str) -> list[Range] | None:
    """Return the sorted ranges of a binary head's second class, or `None` if the cell is empty, which is no label.

    A span without a label counts as the second class.
    """
    cell = unpack(example.row.get(column))
    if is_blank(cell):
        return None

    def malformed() -> InputError:
        return example.row.error(f"`{column}` holds {quoted_list([cell])}, where ranges belong. {HOW_TO_WRITE_SPANS}")

    if not isinstance(cell, list):
        raise malformed()
    ranges = []
    for entry in cell:
        if isinstance(entry, dict) and entry.get("answer") in ("reject", "ignore"):  # Prodigy's, for one span
            continue
        span = _parse_span(entry)
        if span is None:
            raise malformed()
        start, end, label = span
        if not 0 <= start < end <= len(example.text):
            problem = f"the span from {start} to {end} is not within the text's {len(example.text)} characters."
            raise example.row.error(f"{problem} Count characters from 0, and end after the last one.")
        if _class_of_span(example, head, label) == head.classes[1]:
            ranges.append((start, end))
    return sorted(ranges)


def _class_of_span(example: Example, head: Head, label: object) -> str:
    if isinstance(label, list) and len(label) == 1:
        label = label[0]
    if is_blank(label):
        return head.classes[1]
    name = normalize_name(str(label))
    if name not in head.classes:
        raise example.row.error(f"a span has the label {quoted_list([label])}. Use one of {quoted_list(head.classes)}.")
    return name


def character_mask(ranges: list[Range], length: int) -> np.ndarray:
    """Return a boolean mask over a text's characters that is true inside the ranges."""
    mask = np.zeros(length, dtype=bool)
    for start, end in ranges:
        mask[start:end] = True
    return mask
