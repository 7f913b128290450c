"""Labelled ranges of characters: `[{"start": 0, "end": 12}]`, or `[[0, 12]]`, each with or without its class."""

from typing import Any

import numpy as np

from ...errors import listed
from ...model.heads import Head
from ..io.cells import unpack
from ..io.reader import Text
from ..io.rows import fold, is_blank
from ..sentences import Range

SPANS_COLUMN = "spans"
SHAPE = 'Write them as [{"start": 0, "end": 12}], and as [] where there are none.'


def _is_offset(value: Any) -> bool:
    return type(value) in (int, float) and float(value).is_integer()


def read_spans(item: Text, head: Head) -> list[Range] | None:
    """The ranges of the head's second class. `None` where the cell is empty, which is no label."""
    if is_blank(cell := unpack(item.row.get(SPANS_COLUMN))):
        return None
    if not isinstance(cell, list):
        raise item.row.error(f"`{SPANS_COLUMN}` holds {listed([cell])}, where ranges belong. {SHAPE}")
    ranges = []
    for span in cell:
        if isinstance(span, dict):
            named = {fold(key): value for key, value in span.items()}
            span = [named.get("start"), named.get("end"), named.get("label", named.get("labels"))]
        if not isinstance(span, list) or len(span) not in (2, 3) or not all(map(_is_offset, span[:2])):
            raise item.row.error(f"`{SPANS_COLUMN}` holds {listed([cell])}, where ranges belong. {SHAPE}")
        start, end, label = int(span[0]), int(span[1]), span[2] if span[2:] else None
        if not 0 <= start < end <= len(item.text):
            problem = f"the span from {start} to {end} is not within the text's {len(item.text)} characters."
            raise item.row.error(f"{problem} Count characters from 0, and end after the last one.")
        label = label[0] if isinstance(label, list) and len(label) == 1 else label
        if not is_blank(label) and fold(str(label)) not in head.classes:
            raise item.row.error(f"a span has the label {listed([label])}. Use one of {listed(head.classes)}.")
        if is_blank(label) or fold(str(label)) == head.classes[1]:
            ranges.append((start, end))
    return sorted(ranges)


def covered(ranges: list[Range], length: int) -> np.ndarray:
    """For each character, whether it lies in a range."""
    mask = np.zeros(length, dtype=bool)
    for start, end in ranges:
        mask[start:end] = True
    return mask
