"""From a label cell to votes. A plain label is one vote."""

import re
from collections import Counter
from collections.abc import Callable, Iterable
from dataclasses import asdict, dataclass, field
from functools import cached_property
from typing import Any

from ...errors import quoted_list
from ..io.cells import unpack
from ..io.rows import NamedNumber, Row, Votes, is_blank, normalize_name
from .shares import YES_NO, settled, stated_shares
from .spans import is_labelled_span

# The classes that one annotator chose. `None` where the annotator gave no usable answer.
Vote = tuple[str, ...] | None
# Each annotator's classes, or else each class's share.
RowVotes = list[tuple[str, ...]] | dict[str, float]

DOES_NOT_APPLY = "-"
# In a sheet from `predict`, where an empty cell would say that the text has no tag.
NOT_REVIEWED = "(not reviewed)"


def class_name(value: Any) -> str:
    """A label as written, except that 1.0 is 1: a gap in a column of integers makes many programs write that."""
    if isinstance(value, bool):
        return str(value).lower()
    value = value.decode(errors="replace") if isinstance(value, bytes) else value
    name = re.sub(r"^(-?\d+)\.0$", r"\1", " ".join(str(value).split()))
    return NamedNumber(name, value.number) if isinstance(value, NamedNumber) else name


@dataclass(frozen=True)
class LabelColumn:
    """How a file states one head's labels.

    Attributes:
        name: The column.
        votes: A list in a cell has one entry for each annotator.
        separator: What stands between several classes written in one string.
        ignore: Values that are no vote.
        vote_separator: What stands between several votes written in one string.
        shares: A number is the share of yes, and a list of numbers the shares of the classes 0, 1 and so on.
        voters: The number of voters whose shares were rounded.
        empty_is_unlabelled: A cell without tags was not labelled, where otherwise it has no tag.
    """

    name: str
    votes: bool = False
    separator: str | None = None
    ignore: list[str] = field(default_factory=list)
    vote_separator: str | None = None
    shares: bool = False
    voters: int | None = None
    empty_is_unlabelled: bool = False

    def to_dict(self) -> dict[str, Any]:
        return {key: value for key, value in asdict(self).items() if value or key in ("votes", "separator", "ignore")}

    def entries(self, cell: Any) -> list[Any]:
        """One for each annotator."""
        if isinstance(cell, dict):
            return list(map(unpack, cell.values()))
        if isinstance(cell, Votes) or (self.votes and isinstance(cell, list)):
            return list(map(unpack, cell))
        return cell.split(self.vote_separator) if self.vote_separator and isinstance(cell, str) else [cell]

    def written(self, row: Row) -> list[Vote] | dict[str, float]:
        """The row's votes or shares, with classes as the file spells them."""
        if type(cell := row.get(self.name)) is not str:
            return self._read_cell(row, unpack(cell))
        if cell not in self._seen:
            self._seen[cell] = self._read_cell(row, unpack(cell))
        return self._seen[cell]

    @cached_property
    def _seen(self) -> dict[str, list[Vote] | dict[str, float]]:
        """Most columns repeat a few strings."""
        return {}

    def _read_cell(self, row: Row, cell: Any) -> list[Vote] | dict[str, float]:
        if not (self.votes and isinstance(cell, dict)) and (found := stated_shares(cell, self.shares)) is not None:
            ignored = set(map(normalize_name, self.ignore))
            return {
                class_name(name): share
                for name, share in found.items()
                if normalize_name(class_name(name)) not in ignored
            }
        return [self._vote(row, entry) for entry in self.entries(cell)]

    def classes_in(self, row: Row) -> list[tuple[str, ...]]:
        """The classes of each usable vote. Shares count as one vote for all that they name."""
        written = self.written(row)
        return [tuple(written)] if isinstance(written, dict) else [vote for vote in written if vote is not None]

    def _vote(self, row: Row, entry: Any) -> Vote:
        if self.separator is not None and isinstance(entry, str):
            entry = entry.split(self.separator)
        elif is_blank(entry):
            return None
        values = entry if isinstance(entry, list) else [entry]
        if any(isinstance(value, list) and is_labelled_span(value) for value in (values, *values)):
            raise row.error(f"{self.name!r} holds spans, where classes belong. `train machine` learns from spans.")
        if any(isinstance(value, list | dict) for value in values):
            raise row.error(
                f"{self.name!r} holds {quoted_list([entry])} where a class or a list of classes belongs. "
                f"Name a field inside it, as in --label_columns {self.name}.FIELD."
            )
        names = [class_name(value) for value in values if not is_blank(value)]
        ignored = {NOT_REVIEWED, *map(normalize_name, self.ignore)}
        kept = tuple(name for name in names if normalize_name(name) not in ignored)
        return None if not kept and (names or None in values or self.empty_is_unlabelled) else kept

    def spelling(self, name: str, spellings: dict[str, str]) -> str | None:
        other = str(name.number) if isinstance(name, NamedNumber) else YES_NO.get(name) if self.shares else None
        return spellings.get(normalize_name(name)) or spellings.get(other or "")

    def read(
        self, row: Row, spellings: dict[str, str], takes: Callable[[int], bool], unknown: Counter[str] | None = None
    ) -> RowVotes:
        """The row's usable votes. `spellings` maps each folded name that may occur to its class.

        Args:
            takes: Whether a vote can name so many classes.
            unknown: Counts the classes that `spellings` lacks, which are otherwise an error.
        """

        def spelled(name: str) -> str | None:
            if (found := self.spelling(name, spellings)) is not None:
                return found
            if unknown is None:
                classes = quoted_list(dict.fromkeys(spellings.values()), 30)
                raise row.error(f"unknown label {name!r} in {self.name!r}. Use one of {classes}.")
            unknown[name] += 1
            return None

        if isinstance(written := self.written(row), dict):
            shares: Counter[Any] = Counter()
            for name, share in self._settled(row, written, takes).items():
                shares[spelled(name) if share else None] += share  # type: ignore[assignment]
            # What is left of one class's share, without an unknown rival's, is no label.
            is_partial = shares.pop(None, 0) > 0 and not takes(0)
            return dict(shares) if written and not is_partial and (shares or takes(0)) else []
        votes = []
        for vote in (vote for vote in written if vote is not None):
            if len({normalize_name(name) for name in vote}) > 1 and not takes(len(vote)):
                raise row.error(f"{self.name!r} has {quoted_list(vote)} where one class belongs. Keep one.")
            if takes(len(known := tuple(filter(None, dict.fromkeys(map(spelled, vote)))))):
                votes.append(known)
        return votes

    def read_votes(self, row: Row, spellings: dict[str, str], takes: Callable[[int], bool]) -> list[tuple[str, ...]]:
        """For a layout that has no shares."""
        if isinstance(votes := self.read(row, spellings, takes), dict):
            raise row.error(f"{self.name!r} holds shares, where a label or votes belong.")
        return votes

    def _settled(self, row: Row, written: dict[str, float], takes: Callable[[int], bool]) -> dict[str, float]:
        if (shares := settled(written, self.voters, sum_to_one=not takes(0))) is None:
            raise row.error(
                f"{self.name!r} holds {quoted_list([row.get(self.name)])}, where shares from 0 to 1 belong."
            )
        return shares


def spellings_of(labels: Iterable[str], outside: str | None = None) -> dict[str, str]:
    dash = {} if outside is None else {DOES_NOT_APPLY: outside}
    return dash | {normalize_name(label): label for label in labels}
