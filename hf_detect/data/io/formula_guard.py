"""Guarding our CSV files against formula injection with an apostrophe, and removing it when they are read back."""

import re
from collections.abc import Sequence

from .rows import normalize_column

# A spreadsheet runs a cell that starts like this, unless it is a plain number.
FORMULA = re.compile(r"(?!-\d+(\.\d+)?\Z)(\s*[=+\-@＝＋－＠]|[\t\r])")
# A CSV file has no place for a mark that outlives a spreadsheet, so ours are known by their columns.
COLUMNS_OF_OUR_TABLES = {
    "audit": {"suggested", "doubt"},
    "augment": {"augmentation", "group"},
    "compare": {"id", "label", "a", "b", "text"},
    "label": {"label", "label_source"},
    "mirror": {"text", "label", "model", "group", "kind"},
}


def guard(text: str) -> str:
    """Put an apostrophe before a formula. Apostrophes already before it are doubled, so that `unguard` is exact."""
    rest = text.lstrip("'")
    if not FORMULA.match(rest):
        return text
    apostrophes = len(text) - len(rest)
    return "'" * (2 * apostrophes + 1) + rest


def unguard(text: str) -> str:
    """Undo `guard`, even if a spreadsheet has dropped the first apostrophe, as Gnumeric does."""
    if not text.startswith("'"):
        return text
    rest = text.lstrip("'")
    if not FORMULA.match(rest):
        return text
    apostrophes = len(text) - len(rest)
    return "'" * (apostrophes // 2) + rest


def is_our_table(header: Sequence[str]) -> bool:
    """Return whether these columns include those of a table that we write, in any order."""
    names = set(map(normalize_column, header))
    if any(columns <= names for columns in COLUMNS_OF_OUR_TABLES.values()):
        return True
    # Predictions have `HEAD.label`, `HEAD.scores.CLASS` and `flags`. A reviewer may delete one of the three.
    has_label = any(name.endswith(".label") for name in names)
    has_scores = any(".scores." in name for name in names)
    return sum([has_label, has_scores, "flags" in names]) >= 2
