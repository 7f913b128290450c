"""Finding the rows of tables, by the wide gaps between their cells."""

from bisect import bisect_right
from collections.abc import Sequence
from itertools import pairwise

from ..content import LIST_MARKER
from .lines import Fragment, Line, text_of

# In ems. A gap as wide as the first counts if the next line has one too, and the second counts by itself.
MIN_GAP = 0.9
WIDE_GAP = 3
# In ems: the distance between the lines within a cell is less than this.
MAX_CELL_PITCH = 1.45
# In points.
TOLERANCE = 2

# The fragments of each cell, which has several if its text wraps.
Cells = list[list[Fragment]]


def _gaps(line: Line, right_edge: float) -> list[tuple[float, float]]:
    """Return the ends of the gaps that may separate cells. The even gaps of a justified line do not."""
    fragments = line.fragments[1:] if LIST_MARKER.fullmatch(line.fragments[0].text) else line.fragments
    gaps = [(before.right, after.left) for before, after in pairwise(fragments)]
    widths = sorted(right - left for left, right in gaps)
    if gaps and abs(line.right - right_edge) < TOLERANCE + line.size / 4:
        is_even = widths[-1] < 1.25 * widths[0] and all(" " not in fragment.text for fragment in fragments)
        if (is_even and len(gaps) > 1) or widths[-1] < 1.6 * line.size:
            return []
    return [(left, right) for left, right in gaps if right - left > MIN_GAP * line.size]


def _overlap(gaps: Sequence[tuple[float, float]], others: Sequence[tuple[float, float]]) -> bool:
    """Return whether a gap of one line lies above or below a gap of another."""
    lefts = [left for left, _right in others]
    for left, right in gaps:
        index = bisect_right(lefts, right) - 1
        if index >= 0 and min(right, others[index][1]) - max(left, others[index][0]) > TOLERANCE:
            return True
    return False


def _cells(line: Line, gaps: Sequence[tuple[float, float]]) -> Cells:
    starts = {right for _left, right in gaps}
    cells: Cells = []
    for fragment in line.fragments:
        if not cells or fragment.left in starts:
            cells.append([])
        cells[-1].append(fragment)
    return cells


def _continue_row(row: Cells, line: Line, above: Line) -> bool:
    """Add a line to the cells above it if their text wraps onto it, and return whether it does."""
    if above.y - line.y > MAX_CELL_PITCH * line.size:
        return False
    lefts = [cell[0].left - TOLERANCE for cell in row] + [float("inf")]
    places = [max(bisect_right(lefts, fragment.left) - 1, 0) for fragment in line.fragments]
    fits = all(fragment.right < lefts[place + 1] for fragment, place in zip(line.fragments, places, strict=True))
    goes_on = line.text[0].islower() or 0 not in places
    if not fits or not goes_on or len(set(places)) == len(row):
        return False
    for fragment, place in zip(line.fragments, places, strict=True):
        row[place].append(fragment)
    return True


def table_rows(lines: Sequence[Line], right_edge: float) -> dict[int, str]:
    """Return the text of each row by the index of its line. A line that continues the row above it has no text."""
    gaps = [_gaps(line, right_edge) for line in lines]
    rows: dict[int, Cells] = {}
    row: Cells = []
    for index, line in enumerate(lines):
        neighbours = gaps[max(index - 1, 0) : index] + gaps[index + 1 : index + 2]
        is_wide = any(right - left > WIDE_GAP * line.size for left, right in gaps[index])
        if row and _continue_row(row, line, lines[index - 1]):
            rows[index] = []
        elif is_wide or any(_overlap(gaps[index], other) for other in neighbours):
            row = rows[index] = _cells(line, gaps[index])
        else:
            row = []
    return {index: "\t".join(map(text_of, cells)) for index, cells in rows.items()}
