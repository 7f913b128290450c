"""From a PDF's pages back to running text, without what the typesetting added."""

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
    return re.sub(r"\d+", "#", line.casefold())


def _without_margins(pages: Sequence[list[str]]) -> list[str]:
    """A header or footer is a page number, or a line that stands at the edge of most pages."""
    edges = Counter(own for page in pages for own in set(map(_pattern, page[:MARGIN_LINES] + page[-MARGIN_LINES:])))

    def is_margin(line: str) -> bool:
        return bool(PAGE_NUMBER.fullmatch(_pattern(line))) or edges[_pattern(line)] > max(1, len(pages) / 2)

    return [
        line
        for page in pages
        for index, line in enumerate(page)
        if MARGIN_LINES <= index < len(page) - MARGIN_LINES or not is_margin(line)
    ]


def running_text(pages: Sequence[str]) -> str:
    """A hyphen at a line's end stays where the rest of the text shows it to be the author's."""
    lines = [[line.strip() for line in JOINED_LINES.sub("-\n", page).splitlines() if line.strip()] for page in pages]
    text = "\n".join(_without_margins(lines)).translate(LIGATURES)
    unbroken = BROKEN_WORD.sub(" ", text).casefold()
    words = {*re.findall(r"\w+", unbroken), *re.findall(r"\b(?=(\w{1,60}-\w+))", unbroken)}

    def mended(match: re.Match[str]) -> str:
        first, rest = match[1].casefold(), match[2].casefold()
        is_own = f"{first}-{rest}" in words or (first + rest not in words and {first, rest} <= words)
        is_own |= not (first + rest).isalpha() or (match[2].istitle() and not match[1].isupper())
        return match[1] + "-" * is_own + match[2]

    return BROKEN_WORD.sub(mended, text).replace("\n", " ")
