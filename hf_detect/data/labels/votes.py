"""Reading a label cell as votes. A plain label is one vote."""

import re
from collections import Counter
from collections.abc import Callable, Iterable
from dataclasses import asdict, dataclass, field
from functools import cached_property
from typing import Any

from ...errors import quoted_list
from ..io.cells import unpack
from ..io.rows import NamedNumber, Row, Votes, is_blank, normalize_name
from .provenance import UNLABELLED, has_source
from .shares import YES_NO, normalize_shares, stated_shares
from .spans import is_labelled_span

# The classes that one annotator chose.
Vote = tuple[str, ...]
# Each annotator's vote, or else each class's share of the votes.
RowVotes = list[Vote] | dict[str, float]

DOES_NOT_APPLY = "-"
# In a sheet from `predict`, where an empty cell would say that the text has no tag.
NOT_REVIEWED = "(not reviewed)"


def class_name(value: object) -> str:
    """Return a label as a string. 1.0 becomes "1", as many programs write floats in a column of integers with gaps."""
    if isinstance(value, bool):
        return str(value).lower()
    if isinstance(value, bytes):
        value = value.decode(errors="replace")
    name = re.sub(r"^(-?\d+)\.0$", r"\1", " ".join(str(value).split()))
    return NamedNumber(name, value.number) if isinstance(value, NamedNumber) else name


def spellings_of(labels: Iterable[str], outside: str | None = None) -> dict[str, str]:
    """Return each label by its normalised name. If a head has a label for "does not apply", a dash means it too."""
    spellings = {} if outside is None else {DOES_NOT_APPLY: outside}
    for label in labels:
        spellings[normalize_name(label)] = label
    return spellings


@dataclass(frozen=True)
class LabelColumn:
    """A column's label format: how a file states one head's labels. A model stores it, to read later files alike.

    Attributes:
        name: The column.
        votes: A list in a cell has one entry for each annotator.
        separator: What stands between several classes written in one string.
        ignore: Values that are no vote.
        vote_separator: What stands between several votes written in one string.
        shares: A number is the share of yes, and a list of numbers the shares of the classes 0, 1 and so on.
        voters: The number of voters whose shares were rounded.
        empty_is_unlabelled: A cell without tags was not labelled. Otherwise it says that no tag applies.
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
        """Return the fields as a model stores them: the first four always, and the others where they are set."""
        return {key: value for key, value in asdict(self).items() if value or key in ("votes", "separator", "ignore")}

    def read(
        self, row: Row, spellings: dict[str, str], takes: Callable[[int], bool], unknown: Counter[str] | None = None
    ) -> RowVotes:
        """Return the row's usable votes or shares, with classes as the head spells them. No label is an empty list.

        Args:
            spellings: The class that each normalised name stands for, as from `spellings_of`.
            takes: Whether one vote can name so many classes, as `Head.takes` tells.
            unknown: If it is given, names that `spellings` lacks are counted in it, and are no error.
        """
        parsed = self._parse(row)
        if isinstance(parsed, dict):
            is_multi_label = takes(0)  # only a multi-label vote can name no class
            return self._read_shares(row, parsed, spellings, is_multi_label, unknown)
        votes = []
        for vote in parsed:
            if len({normalize_name(name) for name in vote}) > 1 and not takes(len(vote)):
                raise row.error(f"{self.name!r} has {quoted_list(vote)} where one class belongs. Keep one.")
            labels = [self._label(row, name, spellings, unknown) for name in vote]
            known = tuple(label for label in dict.fromkeys(labels) if label)
            if takes(len(known)):
                votes.append(known)
        return votes

    def read_votes(self, row: Row, spellings: dict[str, str], takes: Callable[[int], bool]) -> list[Vote]:
        """Return the row's usable votes as `read` does, but raise an `InputError` if it holds shares."""
        votes = self.read(row, spellings, takes)
        if isinstance(votes, dict):
            raise row.error(f"{self.name!r} holds shares, where a label or votes belong.")
        return votes

    def classes_in(self, row: Row) -> list[Vote]:
        """Return the row's usable votes as the file spells them. Shares count as one vote for all that they name."""
        parsed = self._parse(row)
        return [tuple(parsed)] if isinstance(parsed, dict) else list(parsed)

    def entries(self, cell: object) -> list[object]:
        """Split a cell into one entry for each annotator."""
        if isinstance(cell, dict):
            return [unpack(entry) for entry in cell.values()]
        if isinstance(cell, list) and (self.votes or isinstance(cell, Votes)):
            return [unpack(entry) for entry in cell]
        if isinstance(cell, str) and self.vote_separator:
            return list(cell.split(self.vote_separator))
        return [cell]

    def spelling(self, name: str, spellings: dict[str, str]) -> str | None:
        """Return the class that a name in the file stands for, or `None` if it stands for none.

        A `ClassLabel`'s name also matches by its number, and the no and yes of a lone share match 0 and 1.
        """
        label = spellings.get(normalize_name(name))
        if label is not None:
            return label
        if isinstance(name, NamedNumber):
            return spellings.get(str(name.number))
        if self.shares and name in YES_NO:
            return spellings.get(YES_NO[name])
        return None

    def _label(self, row: Row, name: str, spellings: dict[str, str], unknown: Counter[str] | None) -> str | None:
        """Return the class that a name stands for. If there is none, count it in `unknown`, or raise without one."""
        label = self.spelling(name, spellings)
        if label is None:
            if unknown is None:
                classes = quoted_list(dict.fromkeys(spellings.values()), 30)
                raise row.error(f"unknown label {name!r} in {self.name!r}. Use one of {classes}.")
            unknown[name] += 1
        return label

    def _read_shares(
        self,
        row: Row,
        stated: dict[str, float],
        spellings: dict[str, str],
        is_multi_label: bool,
        unknown: Counter[str] | None,
    ) -> RowVotes:
        """Return the normalised shares by the head's classes, or an empty list if they are no label."""
        normalized = normalize_shares(stated, self.voters, sum_to_one=not is_multi_label)
        if normalized is None:
            cell = quoted_list([row.get(self.name)])
            raise row.error(f"{self.name!r} holds {cell}, where shares from 0 to 1 belong.")
        shares: dict[str, float] = {}
        has_unknown_class = False
        for name, share in normalized.items():
            if not share:
                continue
            label = self._label(row, name, spellings, unknown)
            if label is None:
                has_unknown_class = True
            else:
                shares[label] = shares.get(label, 0) + share
        if is_multi_label:
            return shares if stated else []
        # Without an unknown class's share, those of its rivals do not sum to one, and are no label.
        return shares if shares and not has_unknown_class else []

    def _parse(self, row: Row) -> RowVotes:
        """Return the row's usable votes or its shares, with classes as the file spells them."""
        cell = row.get(self.name)
        if is_blank(cell) and has_source(row, UNLABELLED):  # a refusal does not say that the text has no tag
            return []
        if type(cell) is not str:  # a `NamedNumber` equals its name, so it cannot be a key of the cache
            return self._parse_cell(row, unpack(cell))
        if cell not in self._parsed_strings:
            self._parsed_strings[cell] = self._parse_cell(row, unpack(cell))
        return self._parsed_strings[cell]

    @cached_property
    def _parsed_strings(self) -> dict[str, RowVotes]:
        """A cache for `_parse`, since most columns repeat a few strings."""
        return {}

    def _parse_cell(self, row: Row, cell: object) -> RowVotes:
        is_by_annotator = self.votes and isinstance(cell, dict)
        shares = None if is_by_annotator or cell == [] else stated_shares(cell, self.shares)
        if shares is None:
            votes = [self._parse_vote(row, entry) for entry in self.entries(cell)]
            return [vote for vote in votes if vote is not None]
        ignored = set(map(normalize_name, self.ignore))
        by_name = {class_name(name): share for name, share in shares.items()}
        return {name: share for name, share in by_name.items() if normalize_name(name) not in ignored}

    def _parse_vote(self, row: Row, entry: object) -> Vote | None:
        """Return the classes in one annotator's entry, or `None` if it is no usable answer."""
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
        if kept:
            return kept
        says_no_tag = not names and None not in values and not self.empty_is_unlabelled
        return () if says_no_tag else None
