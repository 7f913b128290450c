"""Removing what stands in the margins of pages: line numbers, page numbers, headers and footers."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from itertools import pairwise
from statistics import median

from .lines import Fragment, Line, Page, lines_of

PAGE_NUMBER = re.compile(r"(?:page|p\.)?[\s\-–—\[]*(?:#|[ivx]{1,5})[\s\-–—\]]*(?:(?:of|/)\s*#)?")
NUMBER_AT_EDGE = re.compile(r"^\d{1,4}\b|\b\d{1,4}$")
MAX_MARGIN_LINES = 3
# The shares of a page's height, at either end, in which body text hardly ever lies, and in which a header may.
OUTER_MARGIN = 0.065
MARGIN = 0.2
MAX_HEADER_LENGTH = 60
MIN_LINE_NUMBERS = 3
MIN_NUMBERED_LINE_LENGTH = 25
# In points. Numbers this close are aligned, though they differ in their number of digits.
NUMBER_WIDTH = 12


def _are_line_numbers(numbers: Sequence[Fragment], page: Page) -> bool:
    """Return whether aligned numbers count the lines of running text, in a strip that holds nothing else."""
    steps = [int(second.text) - int(first.text) for first, second in pairwise(numbers)]
    step, count = Counter(steps).most_common(1)[0]
    if step not in (1, 2, 5, 10) or count < 0.7 * len(steps):
        return False
    lines = [line for line in page.lines if numbers[-1].y - 1 <= line.y <= numbers[0].y + 1]
    # The numbers of sections or of list items are further apart. Two columns may have twice the lines.
    if len(numbers) * step < 0.45 * len(lines):
        return False
    others = [fragment for line in lines for fragment in line.fragments if not fragment.text.isdecimal()]
    middle = median((number.left + number.right) / 2 for number in numbers)
    if not others or sum(fragment.left < middle < fragment.right for fragment in others) > len(others) / 10:
        return False
    in_long_fragments = sum(len(other.text) for other in others if len(other.text) >= MIN_NUMBERED_LINE_LENGTH)
    return in_long_fragments > sum(len(other.text) for other in others) / 2


def _aligned_numbers(page: Page) -> Iterator[list[Fragment]]:
    """Yield each group of numbers that stand below one another, from the top."""
    numbers = [each for line in page.lines for each in line.fragments if each.text.isdecimal() and len(each.text) < 6]
    groups: list[list[Fragment]] = []
    for number in sorted(numbers, key=lambda number: number.right):
        if groups and number.right - groups[-1][0].right < NUMBER_WIDTH:
            groups[-1].append(number)
        else:
            groups.append([number])
    return (sorted(group, key=lambda number: -number.y) for group in groups)


def remove_line_numbers(pages: Sequence[Page]) -> None:
    """Remove the numbers beside the lines."""
    places: set[int] = set()
    for page in pages:
        dropped = []
        for numbers in _aligned_numbers(page):
            if len(numbers) >= MIN_LINE_NUMBERS:
                is_dropped = _are_line_numbers(numbers, page)
            else:  # the last page may have only a line or two
                is_dropped = any(abs(numbers[0].right - place) < NUMBER_WIDTH for place in places)
            if is_dropped:
                dropped.append(numbers)
        places.update(round(numbers[0].right) for numbers in dropped)
        ids = {id(number) for numbers in dropped for number in numbers}
        if ids:
            page.lines = lines_of(each for line in page.lines for each in line.fragments if id(each) not in ids)


def _pattern(line: Line) -> str:
    """Return a line with `#` for each number, so that a header is the same on every page."""
    return re.sub(r"\d+", "#", line.text.casefold())


def _signatures(line: Line, page_index: int) -> set[tuple[int, str | int]]:
    """Return what a header shares with those of other pages: its height, and its words or its page numbering."""
    marks: list[str | int] = [int(number) - page_index for number in NUMBER_AT_EDGE.findall(line.text)]
    marks.append(_pattern(line))
    return {(round(line.y / 4), mark) for mark in marks}


def _margin_length(page: Page, is_top: bool, repeats: dict[int, int], page_count: int, pitch: float) -> int:
    """Return how many lines at a page's top or bottom are its header or footer."""
    lines = page.lines if is_top else page.lines[::-1]
    counts = [repeats.get(id(line), 0) for line in lines[:MAX_MARGIN_LINES]]
    length = 0
    for index, line in enumerate(lines[:MAX_MARGIN_LINES]):
        inner = lines[index + 1] if index + 1 < len(lines) else None
        is_detached = inner is None or abs(inner.y - line.y) > 1.15 * pitch
        distance = (page.box.top - line.y if is_top else line.y) / max(page.box.top, 1)
        is_short = len(line.text) <= MAX_HEADER_LENGTH
        count = counts[index]
        # As in "Smith 1", on the right.
        is_name_and_number = is_short and line.left > page.box.right / 2 and _pattern(line).endswith(" #")
        is_page_number = PAGE_NUMBER.fullmatch(_pattern(line)) and (is_detached or distance < MARGIN)
        # Where all the lines repeat, only a gap tells a header from a body that is repeated.
        is_on_most_pages = count > max(1, page_count / 2) and is_short and min(counts) <= 1
        is_outside = is_detached and inner is not None and distance < (OUTER_MARGIN if is_short else OUTER_MARGIN / 2)
        is_next = index == length or distance < OUTER_MARGIN or (is_short and min(counts[:index]) > 1)
        is_running = is_detached and distance < MARGIN and (count > 1 or is_name_and_number)
        is_tagged = distance < MARGIN and all(fragment.is_artifact for fragment in line.fragments)
        if is_next and (is_tagged or is_page_number or is_on_most_pages or is_outside or is_running):
            length = index + 1
    return length


def remove_headers_and_footers(pages: Sequence[Page], body_size: float) -> None:
    """Remove page numbers, and the lines at the top and bottom that repeat or lie outside the body."""
    gaps = [upper.y - lower.y for page in pages for upper, lower in pairwise(page.lines)]
    pitch = min(median(gaps), 2.4 * body_size) if gaps else body_size
    alike: defaultdict[tuple[int, str | int], set[int]] = defaultdict(set)
    for page_index, page in enumerate(pages):
        for line in page.lines[:MAX_MARGIN_LINES] + page.lines[-MAX_MARGIN_LINES:]:
            # The headings of chapters repeat too, but are larger.
            if line.size < 1.25 * body_size:
                for signature in _signatures(line, page_index):
                    alike[signature].add(id(line))
    repeats: dict[int, int] = {}
    for ids in alike.values():
        repeats.update({line: max(repeats.get(line, 0), len(ids)) for line in ids})
    for page in pages:
        del page.lines[: _margin_length(page, True, repeats, len(pages), pitch)]
        del page.lines[len(page.lines) - _margin_length(page, False, repeats, len(pages), pitch) :]
