"""Grouping glyphs into fragments, which end at wide gaps, and fragments into lines."""

import re
import unicodedata
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from itertools import groupby

from ..content import COLLAPSED, NOTE_MARK, without_collapsed
from .artwork import Box
from .glyphs import UNKNOWN, Glyph

# These are in ems, the font's size. The gap between columns can be as narrow as one.
FRAGMENT_GAP = 0.7
MIN_SPACE = 0.1
MIN_RISE = 0.15
# Smaller text than this share of the line's size may be a superscript.
SUPERSCRIPT_SIZE = 0.87
DROP_CAP_SIZE = 1.8
MAX_DROP_CAPS = 10
# A superscript stands between these two until the notes are known.
RAISED = re.compile("\x01([^\x02]*)\x02")


@dataclass(slots=True)
class Fragment:
    """Text on one baseline without a wide gap. `first_word` is the width of that word."""

    text: str
    left: float
    right: float
    y: float
    size: float
    first_word: float
    is_bold: bool
    is_monospaced: bool
    is_artifact: bool
    paragraph: int


@dataclass(slots=True)
class Line:
    """The fragments on one baseline, from left to right."""

    fragments: list[Fragment]
    y: float
    size: float

    @property
    def left(self) -> float:
        return self.fragments[0].left

    @property
    def right(self) -> float:
        return max(fragment.right for fragment in self.fragments)

    @property
    def text(self) -> str:
        return text_of(self.fragments)


@dataclass
class Page:
    """The lines of a page, from the top, and its horizontal rules."""

    box: Box
    lines: list[Line]
    rules: list[Box] = field(default_factory=list)


def is_right_to_left(text: str) -> bool:
    """Return whether most letters are of a script such as Arabic or Hebrew."""
    if text.isascii():
        return False
    directions = Counter(map(unicodedata.bidirectional, text))
    return directions["R"] + directions["AL"] > directions["L"]


def text_of(fragments: Sequence[Fragment]) -> str:
    """Return the text of fragments that stand side by side, in reading order."""
    texts = [fragment.text for fragment in fragments]
    text = " ".join(texts)
    return " ".join(reversed(texts)) if len(texts) > 1 and is_right_to_left(text) else text


def _adjacent(glyphs: Iterable[Glyph]) -> Iterator[list[Glyph]]:
    """Yield the visible glyphs that stand together. Hidden ones between them count as a space if they leave a gap."""
    group: list[Glyph] = []
    left = right = 0.0
    follows_hidden = False
    for glyph in glyphs:
        is_near = False
        if group:
            size = max(glyph.run.size, group[-1].run.size)
            gap = max(glyph.box.left - right, left - glyph.box.right)
            is_near = gap < FRAGMENT_GAP * size and abs(glyph.y - group[-1].y) < size / 2
        if glyph.is_hidden:
            follows_hidden = True
            right = max(right, glyph.box.right) if is_near else right
            continue
        if is_near:
            if follows_hidden and glyph.box.left - group[-1].box.right > MIN_SPACE * glyph.run.size:
                glyph.follows_space = True
            elif follows_hidden:
                glyph.text = COLLAPSED + glyph.text
            left = min(left, glyph.box.left)
            right = max(right, glyph.box.right)
        else:
            if group:
                yield group
            group = []
            left, right = glyph.box.left, glyph.box.right
        group.append(glyph)
        follows_hidden = False
    if group:
        yield group


def _is_raised(y: float, size: float, main_y: float, main_size: float) -> bool:
    return size < SUPERSCRIPT_SIZE * main_size and y - main_y > MIN_RISE * main_size


def _fragment(glyphs: Sequence[Glyph]) -> Fragment:
    by_size = sorted(glyphs, key=lambda glyph: glyph.run.size)
    main = by_size[len(glyphs) * 2 // 3]
    pieces = []
    for is_raised, group in groupby(glyphs, lambda glyph: _is_raised(glyph.y, glyph.run.size, main.y, main.run.size)):
        text = "".join(f" {glyph.text}" if glyph.follows_space else glyph.text for glyph in group)
        pieces.append(f"\x01{text.strip()}\x02" if is_raised and NOTE_MARK.fullmatch(text.strip()) else text)
    # PDFium gives a character beyond the first 65,536 as two surrogates.
    text = "".join(pieces).encode("utf-16", "surrogatepass").decode("utf-16", "replace")
    word_length = next((index for index, glyph in enumerate(glyphs) if index and glyph.follows_space), len(glyphs))
    return Fragment(
        text=" ".join(without_collapsed(text.strip()).replace(UNKNOWN, "").split()),
        left=min(glyph.box.left for glyph in glyphs),
        right=max(glyph.box.right for glyph in glyphs),
        y=main.y,
        size=main.run.size,
        first_word=abs(glyphs[word_length - 1].box.right - glyphs[0].box.left),
        is_artifact=main.run.is_artifact,
        paragraph=main.run.paragraph,
        is_bold=all(glyph.run.is_bold for glyph in glyphs),
        is_monospaced=all(glyph.run.is_monospaced for glyph in glyphs),
    )


def _is_drop_cap(capital: Fragment, following: Fragment) -> bool:
    is_large = capital.size > DROP_CAP_SIZE * following.size
    is_beside = (
        abs(following.left - capital.right) < following.size and 0 < following.y - capital.y < 0.8 * capital.size
    )
    return is_large and is_beside


def fragments_of(glyphs: Iterable[Glyph]) -> list[Fragment]:
    """Return the visible text as fragments, with a drop cap joined to its word."""
    fragments = [fragment for fragment in map(_fragment, _adjacent(glyphs)) if fragment.text]
    capitals = [fragment for fragment in fragments if len(fragment.text) == 1 and fragment.text.isupper()]
    for capital in sorted(capitals, key=lambda capital: -capital.size)[:MAX_DROP_CAPS]:
        beside = [fragment for fragment in fragments if _is_drop_cap(capital, fragment)]
        if beside:
            first = max(beside, key=lambda fragment: fragment.y)
            first.text = capital.text + first.text
            first.left = capital.left
            capital.text = ""
    return [fragment for fragment in fragments if fragment.text]


def lines_of(fragments: Iterable[Fragment]) -> list[Line]:
    """Return the fragments as lines, from the top."""
    rows: list[list[Fragment]] = []
    for fragment in sorted(fragments, key=lambda fragment: -fragment.y):
        if rows and rows[-1][0].y - fragment.y < max(fragment.size, rows[-1][0].size) / 2:
            rows[-1].append(fragment)
        else:
            rows.append([fragment])
    lines = []
    for row in rows:
        main = max(row, key=lambda fragment: len(fragment.text))
        for fragment in row:
            if _is_raised(fragment.y, fragment.size, main.y, main.size) and NOTE_MARK.fullmatch(fragment.text):
                fragment.text = f"\x01{fragment.text}\x02"
        lines.append(Line(sorted(row, key=lambda fragment: fragment.left), main.y, main.size))
    return lines
