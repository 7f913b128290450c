"""Soft labels: the share of the votes for yes, or each class's share in a vector or a mapping."""

import math
import re
from collections.abc import Iterable

from ..io.rows import NamedNumber, Votes, is_blank

NO = "no"
YES = "yes"
# A model may know the two classes of a lone share by these names.
YES_NO = {NO: "0", YES: "1"}
NUMBER = re.compile(r"([-+]?(?:\d+[.,]?\d*|\.\d+)(?:[eE][-+]?\d+)?) ?(%?)")
# Shares are often rounded to two places.
ROUNDING_TOLERANCE = 0.00501
MAX_VOTERS = 12


def number_in(value: object) -> float | None:
    """Return the number in a cell, or `None` if it has none. Text may have a decimal comma or a percent sign."""
    if isinstance(value, int | float):
        return float(value) if abs(value) < 1e300 else None
    if isinstance(value, NamedNumber):
        return None
    match = NUMBER.fullmatch(str(value).strip())
    if match is None:
        return None
    number = float(match[1].replace(",", "."))
    return number / 100 if match[2] else number


def is_numeric(values: Iterable[object]) -> bool:
    """Return whether every value is a number or `None`. Text is not: "0" in a list or a mapping names a class."""
    return all(value is None or isinstance(value, int | float) for value in values)


def stated_shares(cell: object, numbers_are_shares: bool) -> dict[object, float] | None:
    """Return each class's share as the cell states it, or `None` if it states none.

    Args:
        numbers_are_shares: Read a number as the share of yes, and a list as the shares of the classes 0, 1 and so
            on. A mapping from class to number is read as shares either way.
    """
    if isinstance(cell, dict):
        if not is_numeric(cell.values()):
            return None
        return {name: float(share) for name, share in cell.items() if not is_blank(share)}
    if not numbers_are_shares or is_blank(cell):
        return None
    if isinstance(cell, Votes):
        return _mean_shares(cell)
    if isinstance(cell, list):
        return stated_shares(dict(enumerate(cell)), numbers_are_shares=True)
    share = number_in(cell)
    return None if share is None else {NO: 1 - share, YES: share}


def _mean_shares(cell: Votes) -> dict[object, float] | None:
    """Return the mean of the shares that each annotator gave, or `None` if none gave any."""
    stated = (stated_shares(entry, numbers_are_shares=True) for entry in cell)
    by_annotator = [shares for shares in stated if shares]
    if not by_annotator:
        return None
    names = dict.fromkeys(name for shares in by_annotator for name in shares)
    return {name: sum(shares.get(name, 0) for shares in by_annotator) / len(by_annotator) for name in names}


def normalize_shares(shares: dict[str, float], voters: int | None, sum_to_one: bool) -> dict[str, float] | None:
    """Return the shares with their rounding undone, or `None` if these numbers cannot be shares.

    Args:
        voters: The number of voters whose shares were rounded, if it is known.
        sum_to_one: Divide by the total, which also turns counts into shares. If the total is 0, the result is empty.
    """
    limit = math.inf if sum_to_one else 1 + ROUNDING_TOLERANCE
    if not all(0 <= share < limit for share in shares.values()):
        return None
    if voters and _could_come_from(shares.values(), voters):
        shares = {name: round(share * voters) / voters for name, share in shares.items()}
    total = sum(shares.values()) if sum_to_one else 1
    if not total:
        return {}
    return {name: min(1.0, share / total) for name, share in shares.items()}


def _could_come_from(shares: Iterable[float], voters: int) -> bool:
    """Return whether each share is a multiple of `1 / voters`, give or take rounding."""
    return all(abs(share - round(share * voters) / voters) <= ROUNDING_TOLERANCE for share in shares)


def infer_voters(shares: set[float]) -> int | None:
    """Return the fewest voters whose shares round to these at two places, or `None` if there is no rounding to undo."""
    if not all(math.isclose(share, round(share, 2), abs_tol=1e-7) for share in shares):
        return None
    for voters in range(1, MAX_VOTERS + 1):
        if _could_come_from(shares, voters):
            is_exact = 100 % voters == 0
            return None if is_exact else voters
    return None
