"""Joining wrapped lines, without the hyphens that the typesetter added."""

import re
from collections.abc import Iterable, Sequence
from itertools import pairwise

BROKEN_WORD = re.compile(r"\b(\w{1,60})[-\xad]\n(\w+)")
WORD_START = re.compile(r"(\w+)[-‐]$")
WORD_END = re.compile(r"\w+")
# A line may break after these without a space: a dash or slash that touches a word, and Chinese or Japanese.
NO_SPACE_AFTER = re.compile(r"(?:\S[-–—/]|[\u3000-\u30ff\u4e00-\u9fff\uff00-\uffef])$")
MAX_WORD_LENGTH = 60


def vocabulary(lines: Iterable[str]) -> set[str]:
    """Return the words and hyphenated pairs that occur unbroken in the lines, case-folded."""
    unbroken = BROKEN_WORD.sub(" ", "\n".join(lines)).casefold()
    return {*re.findall(r"\w+", unbroken), *re.findall(r"\b(?=(\w{1,60}-\w+))", unbroken)}  # pairs may overlap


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


def joined(lines: Sequence[str], words: set[str]) -> str:
    """Return a paragraph's lines as one. `words` is the document's `vocabulary`."""
    pieces = []
    for line, following in pairwise(lines):
        start = WORD_START.search(line[-MAX_WORD_LENGTH:])
        end = WORD_END.match(following)
        if start and end and not _is_authors_hyphen(start[1], end[0], words):
            pieces.append(line[:-1])
        elif line.endswith("\xad") or NO_SPACE_AFTER.search(line[-2:]):
            pieces.append(line)
        else:
            pieces.append(line + " ")
    return "".join([*pieces, *lines[-1:]])
