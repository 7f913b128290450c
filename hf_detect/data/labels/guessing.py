"""Working out a head from its column: classes or tags, one label or votes."""

import re
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import Any

from ...errors import InputError, listed
from ...model.heads import ClassOf, Head
from ...model.multi_label import MultiLabelHead
from ...model.single_label import SingleLabelHead
from ...model.stored_heads import head_to_dict
from ..io.rows import Row, fold, fold_column
from .specs import HeadSpec
from .votes import DOES_NOT_APPLY, LabelColumn, class_name, unpack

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


def _entries(cells: Sequence[Any], votes: bool) -> list[Any]:
    return [entry for cell in cells for entry in (cell if votes and isinstance(cell, list) else [cell])]


def _written(column: LabelColumn, rows: Sequence[Row]) -> list[list[tuple[str, ...]]]:
    return [[vote for vote in column.written(row) if vote is not None] for row in rows]


def _classes(head: Head, column: LabelColumn, rows: Sequence[Row], written: Sequence[Sequence[Any]]) -> list[str]:
    """The head's own classes, then those that a Dataset declares, in its order, and then any others that occur."""
    declared = (rows[0].declared_classes or {}).get(str(rows[0].column(column.name)), [])
    found = _spellings(name for row_votes in written for vote in row_votes for name in vote)
    classes: dict[str, str] = {}
    for name in (*head.classes, *map(class_name, declared), *sorted(found.values(), key=_natural)):
        classes.setdefault(fold(name), name)
    for name in (*column.ignore, *((head.outside, DOES_NOT_APPLY) if head.outside else ())):
        classes.pop(fold(name), None)
    added = len(classes) - len(head.classes)
    if len(classes) > MAX_CLASSES or (added > max(20, len(rows) / 2) and not head.takes(2)):
        where = f"{rows[0].source}: the column {column.name!r}"
        raise InputError(f"{where} has {len(classes):,} different values, too many to be classes. Name another.")
    return list(classes.values())


def understand_column(
    spec: HeadSpec, earlier: Sequence[Head], layout: dict[str, LabelColumn], rows: Sequence[Row]
) -> tuple[Head, LabelColumn]:
    cells = [unpack(row.get(spec.column)) for row in rows]
    votes = _look_like_votes(cells) if spec.votes is None else spec.votes
    entries = _entries(cells, votes)
    separator = spec.separator or (None if spec.kind == "single" else _tag_separator(entries))
    several = spec.kind == "multi" if spec.kind else bool(separator) or any(isinstance(e, list) for e in entries)
    column = LabelColumn(spec.column, votes, separator, spec.ignore)
    written = _written(column, rows)

    at_least_one = spec.parent is not None and all(vote for row_votes in written for vote in row_votes)
    head: Head = MultiLabelHead(spec.name, [], at_least_one=at_least_one) if several else SingleLabelHead(spec.name, [])
    if spec.parent is not None:
        head = _place_under_parent(head, spec, earlier, layout, zip(rows, written, strict=True))
    head = replace(head, classes=_classes(head, column, rows, written))
    if len(head.classes) < (1 if several or head.parent else 2):
        where = f"{rows[0].source}: the column {spec.column!r}"
        raise InputError(f"{where} has the classes [{listed(head.classes)}]. A detector needs at least two.")
    return replace(head, negative_label=_negative_label(head, spec, is_main=not earlier)), column


def extend_head(
    head: Head, column: LabelColumn, spec: HeadSpec | None, rows: Sequence[Row], is_main: bool
) -> tuple[Head, LabelColumn]:
    """A finished detector's head, with any further classes that these rows have after its own."""
    if spec is not None:
        _check_same_head(head, spec)
        stated = spec.model_dump(include={"votes", "separator", "ignore"}, exclude_unset=True)
        column = replace(column, name=spec.column, **stated)
    if set(map(fold, column.ignore)) & set(map(fold, head.classes)):
        raise InputError(f"{head.name!r} keeps its classes, so ignore cannot name one of them.")
    cells = [unpack(row.get(column.name)) for row in rows]
    if spec is None or spec.votes is None:
        # The new rows may state votes where the old ones stated tags, or the other way round.
        flat = [cell for cell in cells if isinstance(cell, list) and not any(isinstance(e, list) for e in cell)]
        keeps_votes = column.votes and not (flat and head.takes(2))
        column = replace(column, votes=keeps_votes or _look_like_votes(cells))
    if spec is None or (spec.separator is None and spec.kind != "single"):
        known = set(map(fold, head.labels))
        entries = [e for e in _entries(cells, column.votes) if isinstance(e, str) and fold(e) not in known]
        found = _tag_separator([*entries, *(name for name in head.labels if not set(name) & set(TAG_SEPARATORS))])
        column = replace(column, separator=found or column.separator)
    head = replace(head, classes=_classes(head, column, rows, _written(column, rows)))
    if spec is not None and spec.negative_label is not None:
        head = replace(head, negative_label=_negative_label(head, spec, is_main))
    return head, column


def _check_same_head(head: Head, spec: HeadSpec) -> None:
    own = head_to_dict(head)
    stated = spec.model_dump(include={"kind", "parent", "parent_class", "outside"}, exclude_none=True)
    for key in (key for key, value in stated.items() if fold_column(value) != fold_column(own.get(key, ""))):
        raise InputError(f"The head {head.name!r} keeps its {key}, {own.get(key)!r}. Leave that key out of heads.")


def _negative_label(head: Head, spec: HeadSpec, is_main: bool) -> str | None:
    if spec.negative_label is not None:
        if not is_main:
            raise InputError(f"{spec.name!r} cannot have a negative_label. Only the first head has one.")
        return find_class(head, spec.negative_label, "negative_label")
    innocent = [name for name in head.classes if INNOCENT.fullmatch(fold(name))]
    # Of three or more numbered classes, 0 is no likelier than any other to be the innocent one.
    numbered = len(head.classes) > 2 and innocent == ["0"]
    return innocent[0] if is_main and not head.takes(2) and len(innocent) == 1 and not numbered else None


def _place_under_parent(
    head: Head,
    spec: HeadSpec,
    earlier: Sequence[Head],
    layout: dict[str, LabelColumn],
    written: Iterable[tuple[Row, list[tuple[str, ...]]]],
) -> Head:
    parent = next((other for other in earlier if fold_column(other.name) == fold_column(str(spec.parent))), None)
    if parent is None or parent.detects:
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
    return replace(head, parent=ClassOf(parent.name, parent_class), outside=outside)
