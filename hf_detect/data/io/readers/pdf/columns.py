"""Splitting a page into its columns, in reading order."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import groupby
from statistics import median

from .lines import Line, Page, is_right_to_left, lines_of

MAX_COLUMNS = 4
MAX_CANDIDATES = 4
MIN_LINE_LENGTH = 18
# In points: how far a glyph may stick out of its column.
OVERHANG = 3


@dataclass
class Block:
    """Lines that follow each other. `edges` are a column's left and right, and `None` for the page's whole width."""

    lines: list[Line]
    edges: tuple[float, float] | None = None


def _column_starts(lines: Sequence[Line]) -> list[int]:
    """Return the positions at which a second column may start, from the left."""
    left = min(line.left for line in lines)
    width = max(line.right for line in lines) - left
    fragments = (fragment for line in lines for fragment in line.fragments if len(fragment.text) >= MIN_LINE_LENGTH)
    starts = Counter(round(fragment.left) for fragment in fragments if fragment.left > left + width / 5)
    return sorted(start for start, _count in starts.most_common(MAX_CANDIDATES))


def _is_running_text(lines: Sequence[Line]) -> bool:
    """Return whether lines are wrapped prose. A table's cells are short, or each starts anew with a capital."""
    if median(len(line.text) for line in lines) < MIN_LINE_LENGTH:
        return False
    return sum(line.text[0].isalpha() and not line.text[0].isupper() for line in lines) >= len(lines) / 4


def _side_by_side(lines: Sequence[Line], gutter: float) -> list[list[Line]]:
    """Return the lines on either side of the gutter if they are two columns, or else nothing."""
    fragments = [fragment for line in lines for fragment in line.fragments]
    left = lines_of(fragment for fragment in fragments if fragment.left < gutter)
    right = lines_of(fragment for fragment in fragments if fragment.left >= gutter)
    if len(left) < 2 or not right or len(left) + len(right) < 4 or right[0].y < left[-1].y or left[0].y < right[-1].y:
        return []
    start = min(line.left for line in left)
    is_filled = median(line.right for line in left) - start > (gutter - start) / 2
    if not (is_filled and _is_running_text(left) and max(len(line.text) for line in right) >= MIN_LINE_LENGTH):
        return []
    return [right, left] if is_right_to_left(" ".join(line.text for line in left)) else [left, right]


def _blocks_of(lines: list[Line], edges: tuple[float, float] | None = None, depth: int = 1) -> list[Block]:
    """Return a page's lines as blocks. Lines that cross a gutter, such as a title, end the columns above them."""
    if not lines:
        return []
    for start in _column_starts(lines) if depth < MAX_COLUMNS else ():
        gutter = start - OVERHANG
        crossings = [any(each.left < gutter < each.right for each in line.fragments) for line in lines]
        blocks: list[Block] = []
        spanning: list[Line] = []
        for crosses, group in groupby(zip(crossings, lines, strict=True), lambda pair: pair[0]):
            band = [line for _crosses, line in group]
            columns = [] if crosses else _side_by_side(band, gutter)
            if not columns:
                spanning += band
                continue
            blocks += _blocks_of(spanning, edges, depth + 1)
            spanning = []
            for column in columns:
                column_edges = (min(line.left for line in column), max(line.right for line in column))
                blocks += _blocks_of(column, column_edges, depth + 1)
        if blocks:
            return blocks + _blocks_of(spanning, edges, depth + 1)
    return [Block(lines, edges)]


def with_blocks(pages: Sequence[Page]) -> list[tuple[Page, list[Block]]]:
    """Return each page with its blocks. A last page may fill only the first of the columns that the others have."""
    found = []
    columns: list[tuple[float, float]] = []
    for page in pages:
        blocks = _blocks_of(page.lines)
        if len(blocks) == 1:
            left = min(line.left for line in page.lines) + OVERHANG
            right = max(line.right for line in page.lines) - OVERHANG
            blocks[0].edges = next((edges for edges in columns if edges[0] < left and right < edges[1]), None)
        columns = [block.edges for block in blocks if block.edges]
        found.append((page, blocks))
    return found
