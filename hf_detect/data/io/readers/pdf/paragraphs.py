"""Joining a PDF's lines into paragraphs, by their spacing, their indents and where they end."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import pairwise

from ..content import LIST_MARKER, MIN_INDENT, Kind, Paragraph, leftmost_common
from .columns import Block
from .hyphens import joined, vocabulary
from .lines import Line, Page, is_right_to_left
from .tables import table_rows

BULLET = re.compile(r"[•◦▪■●○‣⁃·]\s*")
SENTENCE_END = re.compile(r"[.!?:。！？؟][\"'”’»)\]]*$")
MIN_LONG_LINE = 30
# With fewer lines than this, a measure of the whole document is not trusted.
MIN_SAMPLE = 20
# Lines that are further apart than this many times the usual distance are in different paragraphs.
PARAGRAPH_GAP = 1.17
# In ems: double spacing is a little less.
MAX_PITCH = 2.9
# In points.
TOLERANCE = 3


@dataclass(frozen=True, slots=True)
class _Placed:
    """A line in its column. `indent` is the room before it and `room` that after it, in the direction of reading."""

    text: str
    indent: float
    room: float
    width: float
    size: float
    first_word: float
    gap: float | None  # from the line above, unless this one starts a page or a column
    is_bold: bool
    kind: Kind
    is_tagged_start: bool  # whether the file's tags start a paragraph here

    @property
    def ends_sentence(self) -> bool:
        return bool(SENTENCE_END.search(self.text[-5:]))

    @property
    def is_centred(self) -> bool:
        return self.indent > MIN_INDENT and abs(self.indent - self.room) < 2 * TOLERANCE


def _edges(lines: Sequence[Line], page_width: float) -> tuple[float, float]:
    """Return the left and right edges of the body text."""
    long_lines = [line for line in lines if len(line.text) >= MIN_LONG_LINE] or lines
    left = leftmost_common(Counter(round(line.left) for line in long_lines))
    rights = sorted(line.right for line in long_lines)
    right = rights[len(rights) * 9 // 10]
    # If no line is long, none shows where the margin is.
    return left, right if right - left > page_width / 3 else max(right, page_width - left)


def _body_edges(pages: Sequence[tuple[Page, list[Block]]]) -> list[tuple[float, float]]:
    """Return the edges of each page's body. Those of facing pages may differ, and so may those of wider pages."""
    samples: defaultdict[tuple[int, int | None], list[Line]] = defaultdict(list)
    for index, (page, blocks) in enumerate(pages):
        for side in (index % 2, None):
            samples[round(page.box.right), side] += [line for block in blocks for line in block.lines]
    edges = {key: _edges(lines, key[0]) for key, lines in samples.items() if lines}
    found = []
    for index, (page, _blocks) in enumerate(pages):
        width = round(page.box.right)
        odd, even, both = (edges.get((width, side), (0, width)) for side in (0, 1, None))
        are_shifted = abs((odd[0] - even[0]) - (odd[1] - even[1])) < 2 * TOLERANCE
        found.append((odd, even)[index % 2] if are_shifted else both)
    return found


def _placed_lines(block: Block, edges: tuple[float, float], has_code_font: bool) -> Iterator[_Placed]:
    left, right = edges
    rows = table_rows(block.lines, right)
    for index, line in enumerate(block.lines):
        text = line.text
        kind = Kind.PLAIN
        if has_code_font and all(fragment.is_monospaced for fragment in line.fragments):
            kind = Kind.CODE
        elif index in rows:
            kind, text = Kind.TABLE, rows[index]
        rooms = (line.left - left, right - line.right)
        indent, room = reversed(rooms) if is_right_to_left(text) else rooms
        tags = (block.lines[max(index - 1, 0)].fragments[-1].paragraph, line.fragments[-1].paragraph)
        if text:
            yield _Placed(
                text=text,
                indent=indent,
                room=room,
                width=max(right - left, 1),
                size=line.size,
                first_word=line.fragments[0].first_word,
                gap=block.lines[index - 1].y - line.y if index else None,
                is_bold=all(fragment.is_bold for fragment in line.fragments),
                kind=kind,
                is_tagged_start=all(tags) and tags[0] != tags[1],
            )


def _is_mid_sentence(line: _Placed, following: _Placed) -> bool:
    return not line.ends_sentence and following.text[0].islower() and not LIST_MARKER.match(following.text)


def _spare_room(line: _Placed, following: _Placed) -> float:
    """Return the room that would be left on a line with the next word added, as a share of the column's width."""
    return (line.room - following.first_word - line.size / 2) / line.width


class _Breaks:
    """Decides where paragraphs end, after measuring how the document wraps its lines within sentences."""

    def __init__(self, lines: Sequence[_Placed]) -> None:
        wrapped = [
            (line, following)
            for line, following in pairwise(lines)
            if line.kind is following.kind is Kind.PLAIN and _is_mid_sentence(line, following)
        ]
        pitches = Counter(round(following.gap / following.size, 1) for _line, following in wrapped if following.gap)
        self._pitch = min(max(pitches, key=pitches.__getitem__, default=MAX_PITCH), MAX_PITCH)
        # Some programs wrap by counting characters, and leave more room than the next word needs.
        spare = sorted(_spare_room(line, following) for line, following in wrapped if line.indent < MIN_INDENT)
        self._slack = max(spare[len(spare) * 19 // 20], 0) if spare else 0
        if len(spare) < MIN_SAMPLE or self._slack > 0:
            self._slack = min(self._slack + 0.05, 0.25)

    def _is_short(self, line: _Placed, following: _Placed) -> bool:
        """Return whether a line ends though the next word would have fitted."""
        spare = _spare_room(line, following)
        if line.is_centred and abs(line.indent - following.indent) > TOLERANCE:
            spare += line.indent / line.width
        else:
            # A quotation may be indented on the right too.
            spare -= min(max(min(line.indent, following.indent), 0) / line.width, 0.15)
        return spare > self._slack + (0 if line.ends_sentence else 0.05)

    def _is_spaced(self, paragraph: Sequence[_Placed], line: _Placed, following: _Placed | None) -> bool:
        """Return whether there is more space above a line than between the lines of a paragraph."""
        if line.gap is None:
            return False
        last = paragraph[-1]
        pitch = last.gap if len(paragraph) > 1 and last.gap else self._pitch * line.size
        if last.ends_sentence and following and following.gap and _is_mid_sentence(line, following):
            pitch = min(pitch, following.gap)
        return line.gap > PARAGRAPH_GAP * pitch

    def starts_paragraph(self, paragraph: Sequence[_Placed], line: _Placed, following: _Placed | None) -> bool:
        """Return whether a line starts a new paragraph, or else belongs to the lines before it."""
        last = paragraph[-1]
        if BULLET.match(line.text):
            return True
        # OCR guesses a size for each line, so within a sentence only a large change counts.
        is_mid_sentence = _is_mid_sentence(last, line)
        if abs(line.size - last.size) > (0.3 if is_mid_sentence else 0.12) * last.size:
            return True
        if is_mid_sentence:
            return line.gap is not None and line.gap > max(2 * self._pitch, MAX_PITCH) * line.size
        if line.is_tagged_start or line.is_bold != last.is_bold:
            return True
        if self._is_spaced(paragraph, line, following) or self._is_short(last, line):
            return True
        if LIST_MARKER.match(line.text) and (LIST_MARKER.match(paragraph[0].text) or last.text.endswith(":")):
            return line.indent < paragraph[0].indent + TOLERANCE or last.text.endswith(":")
        # A quotation may be indented just as far as the line that introduces it.
        if len(paragraph) == 1 and last.text.endswith(":") and min(last.indent, line.indent) > MIN_INDENT:
            return True
        is_moved = abs(line.indent - last.indent) > max(TOLERANCE, line.size / 2)
        if is_moved and last.is_centred and line.is_centred:
            return False
        if is_moved and len(paragraph) > 1:
            return True
        if following is None or not last.ends_sentence or following.kind is not Kind.PLAIN:
            return False
        # Only the first line of a paragraph is indented differently from the next.
        goes_on = not line.ends_sentence and not self._is_short(line, following)
        return goes_on and abs(following.indent - line.indent) > max(TOLERANCE, line.size / 2)


def _grouped(lines: Sequence[_Placed]) -> list[list[_Placed]]:
    breaks = _Breaks(lines)
    groups: list[list[_Placed]] = []
    for index, line in enumerate(lines):
        following = lines[index + 1] if index + 1 < len(lines) else None
        is_same_kind = bool(groups) and groups[-1][-1].kind is line.kind
        if is_same_kind and not (line.kind is Kind.PLAIN and breaks.starts_paragraph(groups[-1], line, following)):
            groups[-1].append(line)
        else:
            groups.append([line])
    return groups


def _is_quotation(lines: Sequence[_Placed], before: Paragraph | None, first_line_indents: set[int]) -> bool:
    """Return whether a paragraph is indented as a whole."""
    first = lines[0]
    indents = [line.indent for line in lines]
    if min(indents) < MIN_INDENT or min(indents) > first.width / 3 or first.is_bold:
        return False
    if LIST_MARKER.match(first.text) or BULLET.match(first.text):
        return False
    if len(lines) > 1:
        is_hanging = first.indent < indents[1] - TOLERANCE
        is_centred = all(line.is_centred for line in lines) and max(indents) - min(indents) > TOLERANCE
        return not is_hanging and not is_centred and max(indents[1:]) - min(indents[1:]) < TOLERANCE
    # By itself, one indented line looks like any paragraph of one line.
    is_introduced = before is not None and (before.text.endswith(":") or before.kind is Kind.QUOTATION)
    return is_introduced and not first.is_centred and round(first.indent) not in first_line_indents


def _code(lines: Sequence[_Placed]) -> str:
    """Return lines of code with their indents. A character of a monospaced font is about 0.6 em wide."""
    margin = min(line.indent for line in lines)
    return "\n".join(" " * min(round((line.indent - margin) / (0.6 * line.size)), 80) + line.text for line in lines)


def paragraphs_of(pages: Sequence[tuple[Page, list[Block]]]) -> list[Paragraph]:
    """Return the paragraphs of the pages, each given with its blocks."""
    fonts: Counter[bool] = Counter()
    for _page, blocks in pages:
        fonts.update(line.fragments[0].is_monospaced for block in blocks for line in block.lines)
    has_code_font = fonts[True] < fonts[False]
    lines = [
        line
        for (_page, blocks), edges in zip(pages, _body_edges(pages), strict=True)
        for block in blocks
        for line in _placed_lines(block, block.edges or edges, has_code_font)
    ]
    words = vocabulary(line.text for line in lines)
    groups = _grouped(lines)
    first_line_indents = {round(group[0].indent) for group in groups if len(group) > 1 and group[1].indent < TOLERANCE}
    paragraphs: list[Paragraph] = []
    for group in groups:
        kind = group[0].kind
        if kind is Kind.CODE:
            text = _code(group)
        elif kind is Kind.TABLE:
            text = "\n".join(line.text for line in group)
        else:
            text = joined([line.text for line in group], words)
            text = text[bullet.end() :] if (bullet := BULLET.match(text)) else text
            is_quotation = _is_quotation(group, paragraphs[-1] if paragraphs else None, first_line_indents)
            kind = Kind.QUOTATION if is_quotation else Kind.OTHER
        if text:
            paragraphs.append(Paragraph(text.replace("\xad", ""), kind))
    return paragraphs
