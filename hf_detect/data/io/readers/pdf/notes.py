"""Removing footnotes and endnotes, and their marks in the text."""

import re
from collections.abc import Sequence

from ..content import Omissions, is_note_mark
from .artwork import Box
from .columns import Block
from .lines import RAISED, Line, Page

OPENING_MARK = re.compile(r"\x01?(\d{1,3}(?!\d)|[ivx]{1,5}(?![a-z])|[*∗†‡§]{1,3})")
UNSPACED_MARK = re.compile(r"\x01|(?:\d+|[ivx]+)[A-Z][a-z]")
# In points: the rule above footnotes is shorter than the lines.
RULE_WIDTHS = (25, 220)
MAX_RULES = 500
# Notes are smaller than this share of the body's size, unless a rule sets them apart.
NOTE_SIZE = 0.94


def _has_rule_above(lines: Sequence[Line], index: int, rules: Sequence[Box]) -> bool:
    """Return whether the short rule that separates footnotes from the body lies just above a line."""
    line = lines[index]
    ceiling = min(lines[index - 1].y - lines[index - 1].size / 3 if index else line.y, line.y + 3 * line.size)
    floor = line.y + line.size / 2
    return any(
        floor < rule.bottom < ceiling and -3 * line.size < rule.left - line.left < line.size / 2 for rule in rules
    )


class NoteRemover:
    """Removes the notes from one page after another."""

    def __init__(self, body_size: float, omissions: Omissions) -> None:
        self._body_size = body_size
        self._omissions = omissions
        # The marks in the text whose notes have not come yet.
        self._open_marks: set[str] = set()
        self._had_notes = False

    def _is_small(self, line: Line) -> bool:
        return line.size < NOTE_SIZE * self._body_size

    def _first_note(self, lines: Sequence[Line], rules: Sequence[Box]) -> int:
        """Return the index of the line at which the notes at the end of a block start."""
        first_small = len(lines)
        while first_small and self._is_small(lines[first_small - 1]):
            first_small -= 1
        for index, line in enumerate(lines):
            mark = OPENING_MARK.match(line.text)
            is_awaited = mark is not None and mark[1] in self._open_marks
            if index >= first_small and mark and (is_awaited or line.text.startswith("\x01")):
                return index
            # Endnotes start a page, and may be as large as the body.
            if index == 0 and is_awaited and UNSPACED_MARK.match(line.text):
                return index
            # A note may run on from the page before, and then has no mark.
            is_likely = is_awaited or (index == first_small and (mark is not None or self._had_notes))
            if is_likely and _has_rule_above(lines, index, rules):
                return index
        return len(lines)

    def remove(self, page: Page, blocks: Sequence[Block]) -> None:
        """Remove the notes at the end of a page and of its columns, and the marks of all notes."""
        shortest, longest = RULE_WIDTHS
        rules = [rule for rule in page.rules if shortest < rule.right - rule.left < longest][-MAX_RULES:]
        noted = set()
        has_notes = False
        for block in blocks:
            self._open_marks.update(mark for line in block.lines for mark in RAISED.findall(line.text[1:]))
            if block.edges is None and block is not blocks[-1]:
                continue
            start = self._first_note(block.lines, rules)
            for line in block.lines[start:]:
                has_notes = True
                self._omissions.drop_note(line.text)
                if mark := OPENING_MARK.match(line.text):
                    noted.add(mark[1])
            del block.lines[start:]
        self._open_marks -= noted
        self._had_notes = has_notes
        for block in blocks:
            for line in block.lines:
                _remove_marks(line, noted)
            block.lines = [line for line in block.lines if line.fragments]


def _remove_marks(line: Line, noted: set[str]) -> None:
    """Remove the superscripts that refer to notes. Others, such as exponents, become plain text."""

    def replacement(raised: re.Match[str]) -> str:
        before = raised.string[max(raised.start() - 5, 0) : raised.start()]
        return "" if raised[1] in noted or is_note_mark(raised[1], before) else raised[1]

    for fragment in line.fragments:
        fragment.text = RAISED.sub(replacement, fragment.text).strip()
    line.fragments = [fragment for fragment in line.fragments if fragment.text]
