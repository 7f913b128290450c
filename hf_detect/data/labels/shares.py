"""Labels that are numbers: the share of yes, or each class's share in a vector or a mapping."""

import math
import re
from collections.abc import Iterable
from typing import Any

from ..io.rows import NamedNumber, Votes, is_blank

NO, YES = "no", "yes"
# A model may know a share's two classes by these names.
YES_NO = {NO: "0", YES: "1"}
NUMBER = re.compile(r"([-+]?(?:\d+[.,]?\d*|\.\d+)(?:[eE][-+]?\d+)?) ?(%?)")
# Shares are often rounded to two places.
ROUNDING = 0.00501
MAX_VOTERS = 12


def number_in(value: Any) -> float | None:
    """Also from a table's text, with a decimal comma or a percent sign."""
    if isinstance(value, int | float):
        return float(value) if abs(value) < 1e300 else None
    if isinstance(value, NamedNumber) or (match := NUMBER.fullmatch(str(value).strip())) is None:
        return None
    return float(match[1].replace(",", ".")) / (100 if match[2] else 1)


def is_numeric(values: Iterable[Any]) -> bool:
    """Text is left out: "0" in a list or a mapping is the name of a class."""
    return all(value is None or isinstance(value, int | float) for value in values)


def stated_shares(cell: Any, numbers_are_shares: bool) -> dict[Any, float] | None:
    """`None` if the cell holds none. A mapping from class to number always does."""
    if isinstance(cell, Votes) and numbers_are_shares:  # each annotator's own share
        stated = [own for entry in cell if (own := stated_shares(entry, True))]
        names = dict.fromkeys(name for own in stated for name in own)
        return {name: sum(own.get(name, 0) for own in stated) / len(stated) for name in names} if stated else None
    if isinstance(cell, dict):
        return (
            {name: float(share) for name, share in cell.items() if not is_blank(share)}
            if is_numeric(cell.values())
            else None
        )
    if not numbers_are_shares or is_blank(cell):
        return None
    if isinstance(cell, list):
        return stated_shares(dict(enumerate(cell)), True)
    share = number_in(cell)
    return None if share is None else {NO: 1 - share, YES: share}


def settled(shares: dict[str, float], voters: int | None, sum_to_one: bool) -> dict[str, float] | None:
    """Undo rounding, and turn counts into shares. `None` if these numbers cannot be shares."""
    if not all(0 <= share < (math.inf if sum_to_one else 1 + ROUNDING) for share in shares.values()):
        return None
    if voters and on_grid(shares.values(), voters):
        shares = {name: round(share * voters) / voters for name, share in shares.items()}
    total = sum(shares.values()) if sum_to_one else 1
    return {name: min(1.0, share / total) for name, share in shares.items()} if total else {}


def on_grid(shares: Iterable[float], voters: int) -> bool:
    return all(abs(share - round(share * voters) / voters) <= ROUNDING for share in shares)


def rounded_from(shares: set[float]) -> int | None:
    """The number of voters, if all these shares are its fractions, rounded to two places."""
    if not all(math.isclose(share, round(share, 2), abs_tol=1e-7) for share in shares):
        return None
    voters = next((count for count in range(1, MAX_VOTERS + 1) if on_grid(shares, count)), None)
    return voters if voters and 100 % voters else None
