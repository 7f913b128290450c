"""Telling a quoted cell with line breaks from rows that lie between two stray quotes.

In a file that was written without quoting, one text may open with a quote and a later one end with it. That is valid
CSV, in which the rows between are one cell, so only the look of that cell's lines can give it away.
"""

import re
from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

from ...errors import InputError

NUMBER = re.compile(r"[-+]?\d+(\.\d+)?")
# The comma of "1,000" separates no cells, and nor does a comma or semicolon with a space after it.
SEPARATOR_IN_PROSE = re.compile(r"(?<=\d),(?=\d{3}\b(?!,))|[,;](?= )")
DIGITS = re.compile(r"\d+")
SENTENCE_ENDS = (".", "!", "?", ":")
ROWS_SAMPLED = 10_000
MAX_LABEL_LENGTH = 100
MAX_SUSPECTS = 1000


class AmbiguousQuotesError(InputError):
    """The lines between two quotes may be rows or one text, and neither their ids nor their labels say which."""


@dataclass(frozen=True)
class _Suspect:
    """A record whose lines look like rows, with the values that they would have in each column outside the quotes."""

    first_line: int
    last_line: int
    values: dict[int, list[str]]


class StrayQuotes:
    """Detects rows that stray quotes have swallowed. Call `note` with each record of a table, and then `check`.

    Args:
        is_spaced: Whether the file has a space after each separator.
    """

    def __init__(self, header: Sequence[str], separator: str, is_spaced: bool) -> None:
        self._header = header
        self._separator = separator
        self._is_spaced = is_spaced
        self._suspects: list[_Suspect] = []
        self._has_real_quoting = False
        self._sampled = 0
        self._values: dict[int, Counter[str]] = defaultdict(Counter)

    def note(self, first_line: int, cells: Sequence[str], lines: Sequence[str]) -> None:
        """Keep a record if it is suspect, and sample its values. `lines` are the record as the file has it."""
        values = self._values_if_rows(cells, lines) if len(lines) > 1 else None
        if values is not None:
            if len(self._suspects) < MAX_SUSPECTS:
                self._suspects.append(_Suspect(first_line, first_line + len(lines) - 1, values))
        elif not self._has_real_quoting and '"' in lines[0]:
            self._has_real_quoting = self._shows_quoting(cells, lines)
        if self._sampled < ROWS_SAMPLED:
            self._sampled += 1
            for column, cell in enumerate(cells):
                if 0 < len(cell) <= MAX_LABEL_LENGTH:
                    self._values[column][cell] += 1

    def check(self, source: str) -> None:
        """Raise an `InputError` if a suspect record holds swallowed rows, or may do so.

        It does if its lines have ids or labels. It may, unless its lines read as prose or the file has real quoting.
        """
        for suspect in self._suspects:
            is_proven = any(self._are_ids_or_labels(column, values) for column, values in suspect.values.items())
            is_prose = any(self._are_prose(column, values) for column, values in suspect.values.items())
            if is_proven or not (is_prose or self._has_real_quoting):
                error_type = InputError if is_proven else AmbiguousQuotesError
                raise error_type(
                    f"{source}, line {suspect.first_line}: a quote opens here and closes on line {suspect.last_line}, "
                    "around lines that look like rows. If they are, double each quote in those two texts and put the "
                    "whole text in quotes. If they are one text, save the file as .xlsx or JSON Lines."
                )

    def _shows_quoting(self, cells: Sequence[str], lines: Sequence[str]) -> bool:
        """Return whether a record's quotes are those of a CSV writer, which doubles every quote of a text."""
        if len(lines) > 1 or list(cells) == list(self._header):
            return True
        return any(self._separator in cell or ('"' in cell and cell.replace('"', '""') in lines[0]) for cell in cells)

    def _are_ids_or_labels(self, column: int, values: Sequence[str]) -> bool:
        """Return whether a suspect's values in a column are labels that other rows have, or ids that none has."""
        seen = self._values[column]
        known = sum(value in seen for value in values)
        if known == len(values) and any(seen[value] > 1 for value in values):
            return True
        # Only the id on the suspect's first line is known, and the others differ from it in their digits alone.
        shapes = {DIGITS.sub("0", value) for value in values}
        is_id = column < len(self._header) and self._header[column].strip().lower().endswith("id")
        return is_id and known <= 1 and len(set(values)) == len(values) and len(shapes) == 1

    def _are_prose(self, column: int, values: Sequence[str]) -> bool:
        """Return whether a suspect's values in a column are mostly longer than the other rows', or end sentences."""
        seen = self._values[column]
        most_words = max((len(value.split()) for value in seen), default=0)
        has_sentences = any(value.endswith(SENTENCE_ENDS) for value in seen)
        unlike = sum(
            len(value.split()) > most_words + 1 or (value.endswith(SENTENCE_ENDS) and not has_sentences)
            for value in values
        )
        return 2 * unlike >= len(values)

    def _values_if_rows(self, cells: Sequence[str], lines: Sequence[str]) -> dict[int, list[str]] | None:
        """Return what a record's lines hold in each column around the quoted cell, or `None` if few are like rows."""
        multiline = [column for column, cell in enumerate(cells) if "\n" in cell or "\r" in cell]
        if not multiline or len(self._header) < 2:
            return None
        # The columns after the cell count from the end, since a text may hold the separator.
        outside = [*range(multiline[0]), *range(multiline[-1] + 1 - len(cells), 0)]
        filled = [line.rstrip("\r\n") for line in lines if line.strip()]
        rows = [row for row in map(self._split, filled) if self._is_row(row, cells, outside)]
        if len(rows) <= len(filled) * 2 / 3:
            return None
        return {column % len(cells): [row[column] for row in rows] for column in outside}

    def _split(self, line: str) -> list[str]:
        """Return the cells that a line would have as a row without quoting."""
        if self._separator == "\t":
            # Texts hardly hold tabs, so a line with one is a row, though it may stop at its last filled cell.
            row = line.split("\t")
            return row + [""] * (len(self._header) - len(row)) if len(row) > 1 else row
        if self._is_spaced:
            return line.split(f"{self._separator} ")
        return SEPARATOR_IN_PROSE.sub(" ", line).split(self._separator)

    def _is_row(self, row: Sequence[str], cells: Sequence[str], outside: Sequence[int]) -> bool:
        """Return whether a line has a row's cells, each like the record's cell in that column."""
        if len(row) < max(len(cells), len(self._header)):
            return False
        if cells[0] and not row[0]:  # an indented paragraph
            return False
        if self._separator != "\t" and not any(row[column] for column in outside):  # "Dear all,"
            return False
        return all(self._is_alike(row[column].strip(), cells[column].strip(), column) for column in outside)

    def _is_alike(self, value: str, known: str, column: int) -> bool:
        """Return whether `value` is a number where `known` is one, and has a digit where `known` is an id with one."""
        if value and NUMBER.fullmatch(known):
            return bool(NUMBER.fullmatch(value))
        is_id = column == 0 and self._header[0].strip().lower() == "id"
        return _has_digit(value) or not (is_id and _has_digit(known))


def _has_digit(text: str) -> bool:
    return any(map(str.isdigit, text))
