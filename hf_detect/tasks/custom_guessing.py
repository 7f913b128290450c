"""Working out a head from its column: classes or tags, one label or votes."""

import re
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import Any

from ..data.rows import Row, fold, fold_column
from ..data.votes import DOES_NOT_APPLY, LabelColumn, class_name, unpack
from ..errors import InputError, listed
from ..model.heads import Head
from .custom_spec import HeadSpec

MAX_CLASSES = 1000
TAG_SEPARATORS = "|;,"
INNOCENT = re.compile(r"no|0|false|none|ok|ham|human|(not|non)[ _-].+")


def find_class(head: Head, name: str, setting: str) -> str:
    for label in head.classes:
        if fold(label) == fold(class_name(name)):
            return label
    raise InputError(f"{setting} is {name!r}, but the classes of {head.name!r} are {listed(head.classes, 30)}.")


def _look_like_votes(cells: Sequence[Any]) -> bool:
    """Lists of lists are votes on tags. Flat lists are votes if they repeat themselves, as tags do not."""
    lists = [cell for cell in cells if isinstance(cell, list)]
    if any(isinstance(entry, list) for cell in lists for entry in cell):
        return True
    longer = [cell for cell in lists if len(cell) > 1]
    return sum(len({fold(str(entry)) for entry in cell}) < len(cell) for cell in longer) > len(longer) / 10


def _tag_separator(entries: Iterable[Any]) -> str | None:
    """A mark joins tags if most of what it joins also stands alone, unlike the comma in "written, then polished"."""
    values = {fold(entry) for entry in entries if isinstance(entry, str)}
    for separator in TAG_SEPARATORS:
        parts = Counter(fold(part) for value in values if separator in value for part in value.split(separator))
        if sum(count for part, count in parts.items() if part in values) > parts.total() / 2:
            return separator
    return None


def _natural(name: str) -> str:
    """Sorts 2 before 10."""
    return re.sub(r"\d+", lambda digits: digits[0].zfill(30), fold(name))


def _spellings(names: Iterable[str]) -> dict[str, str]:
    """Each class's commonest spelling, by its folded name."""
    return {fold(name): name for name, _ in reversed(Counter(names).most_common())}


def understand_column(
    spec: HeadSpec, earlier: Sequence[Head], layout: dict[str, LabelColumn], rows: Sequence[Row]
) -> tuple[Head, LabelColumn]:
    cells = [unpack(row.get(spec.column)) for row in rows]
    votes = _look_like_votes(cells) if spec.votes is None else spec.votes
    entries = [entry for cell in cells for entry in (cell if votes and isinstance(cell, list) else [cell])]
    separator = spec.separator or (None if spec.kind == "single" else _tag_separator(entries))
    several = spec.kind == "multi" if spec.kind else bool(separator) or any(isinstance(e, list) for e in entries)
    column = LabelColumn(spec.column, votes, separator, spec.ignore)
    written = [[vote for vote in column.written(row) if vote is not None] for row in rows]
    spellings = _spellings(name for row_votes in written for vote in row_votes for name in vote)

    head = Head(spec.name, [], "multi" if several else "single")
    if spec.parent is not None:
        head = _place_under_parent(head, spec, earlier, layout, zip(rows, written, strict=True))
        spellings = {
            key: name for key, name in spellings.items() if key not in (fold(str(head.outside)), DOES_NOT_APPLY)
        }
    classes = sorted(spellings.values(), key=_natural)
    where = f"{rows[0].source}: the column {spec.column!r}"
    if len(classes) < (1 if several or head.parent else 2):
        raise InputError(f"{where} has the classes [{listed(classes)}]. A detector needs at least two.")
    if len(classes) > MAX_CLASSES or (len(classes) > max(20, len(rows) / 2) and not several):
        raise InputError(f"{where} has {len(classes):,} different values, too many to be classes. Name another.")
    at_least_one = several and head.parent is not None and all(vote for row_votes in written for vote in row_votes)
    head = replace(head, classes=classes, at_least_one=at_least_one)
    if spec.auxiliary and (several or head.parent):
        raise InputError(f"{spec.name!r} cannot have auxiliary heads. They need a single-label head with no parent.")
    return replace(head, negative_label=_negative_label(head, spec, is_main=not earlier)), column


def _negative_label(head: Head, spec: HeadSpec, is_main: bool) -> str | None:
    if spec.negative_label is not None:
        if not is_main:
            raise InputError(f"{spec.name!r} cannot have a negative_label. Only the first head has one.")
        return find_class(head, spec.negative_label, "negative_label")
    innocent = [name for name in head.classes if INNOCENT.fullmatch(fold(name))]
    # Of three or more numbered classes, 0 is no likelier than any other to be the innocent one.
    numbered = len(head.classes) > 2 and innocent == ["0"]
    return innocent[0] if is_main and head.kind == "single" and len(innocent) == 1 and not numbered else None


def _place_under_parent(
    head: Head,
    spec: HeadSpec,
    earlier: Sequence[Head],
    layout: dict[str, LabelColumn],
    written: Iterable[tuple[Row, list[tuple[str, ...]]]],
) -> Head:
    parent = next((other for other in earlier if fold_column(other.name) == fold_column(str(spec.parent))), None)
    if parent is None or parent.auxiliary_to:
        raise InputError(f"The parent of {spec.name!r} is {spec.parent!r}, which is not a head listed before it.")
    parent_class = find_class(parent, str(spec.parent_class), "parent_class")
    # Unless it is stated, the class for "does not apply" is what the file has where the head does not.
    elsewhere: list[str] = []
    for row, row_votes in written:
        above = {fold(name) for vote in layout[parent.name].written(row) for name in vote or ()}
        if above and fold(parent_class) not in above:
            elsewhere += (name for vote in row_votes for name in vote)
    common = Counter(map(fold, elsewhere)).most_common(1)
    outside = spec.outside or (_spellings(elsewhere)[common[0][0]] if common else "none")
    return replace(head, parent=parent.name, parent_class=parent_class, outside=outside)
