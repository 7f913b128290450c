"""Turning a PDF's pages back into running text, without what the typesetting added."""

import re
from collections import Counter
from collections.abc import Sequence

PAGE_NUMBER = re.compile(r"(?:page|p\.)?[\s\-–—]*#[\s\-–—]*(?:(?:of|/)\s*#)?")
# PDFium joins the lines around a hyphen, and leaves one of these in its place.
JOINED_LINES = re.compile(r"[\x02\ufffe]|\xad(?=[\r\n])")
BROKEN_WORD = re.compile(r"\b(\w{1,60})-\n(\w+)")
LIGATURES = str.maketrans({"ﬀ": "ff", "ﬁ": "fi", "ﬂ": "fl", "ﬃ": "ffi", "ﬄ": "ffl"})
MARGIN_LINES = 2


def _pattern(line: str) -> str:
    """Return a line with `#` for each number, so that a header is the same on every page."""
    return re.sub(r"\d+", "#", line.casefold())


def _without_margins(pages: Sequence[list[str]]) -> list[str]:
    """Return all lines but headers and footers, which are page numbers or stand at the edge of most pages."""
    edges: Counter[str] = Counter()
    for page in pages:
        edges.update({_pattern(line) for line in page[:MARGIN_LINES] + page[-MARGIN_LINES:]})

    def is_margin(line: str) -> bool:
        return bool(PAGE_NUMBER.fullmatch(_pattern(line))) or edges[_pattern(line)] > max(1, len(pages) / 2)

    return [
        line
        for page in pages
        for index, line in enumerate(page)
        if MARGIN_LINES <= index < len(page) - MARGIN_LINES or not is_margin(line)
    ]


def _is_authors_hyphen(before: str, after: str, words: set[str]) -> bool:
    """Return whether a hyphen at a line's end belongs to the word, going by the `words` in the rest of the text."""
    first = before.casefold()
    second = after.casefold()
    if f"{first}-{second}" in words:
        return True
    if first + second not in words and first in words and second in words:
        return True
    # As in "COVID-19" and "anti-American".
    return not (first + second).isalpha() or (after.istitle() and not before.isupper())


def running_text(pages: Sequence[str]) -> str:
    """Return the pages' text on one line, without headers, footers, ligatures and the typesetter's hyphens."""
    lines = [[line.strip() for line in JOINED_LINES.sub("-\n", page).splitlines() if line.strip()] for page in pages]
    text = "\n".join(_without_margins(lines)).translate(LIGATURES)
    unbroken = BROKEN_WORD.sub(" ", text).casefold()
    words = set(re.findall(r"\w+", unbroken))
    words.update(re.findall(r"\b(?=(\w{1,60}-\w+))", unbroken))  # hyphenated pairs, which may overlap

    def rejoined(match: re.Match[str]) -> str:
        before, after = match.groups()
        return f"{before}-{after}" if _is_authors_hyphen(before, after, words) else before + after

    return BROKEN_WORD.sub(rejoined, text).replace("\n", " ")
