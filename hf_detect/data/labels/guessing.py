"""Working out a head from its column: its classes, its place under a parent, and its innocent class."""

import logging
import re
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import Any

from ...errors import InputError, quoted_list
from ...model.heads import ClassOf, Head
from ...model.multi_label import MultiLabelHead
from ...model.single_label import SingleLabelHead
from ...model.stored_heads import head_to_dict
from ..io.exports import DOCCANO, PRODIGY
from ..io.rows import Row, normalize_column, normalize_name
from .label_formats import read_column, setting
from .shares import number_in
from .specs import HeadSpec, plain_spec
from .votes import DOES_NOT_APPLY, LabelColumn, class_name, spellings_of
from .warnings import warn_of_doubtful_classes, warn_of_like_spellings

logger = logging.getLogger(__name__)

MAX_CLASSES = 1000
INNOCENT = re.compile(r"no|0|false|none|ok|ham|human|(not|non)[ _-].+")


def find_class(head: Head, name: str, key: str) -> str:
    for label in head.classes:
        if normalize_name(label) == normalize_name(class_name(name)):
            return label
    raise InputError(f"{key} is {name!r}, but the classes of {head.name!r} are {quoted_list(head.classes, 30)}.")


def _natural(name: str) -> str:
    """Sorts 2 before 10."""
    return re.sub(r"\d+", lambda digits: digits[0].zfill(30), normalize_name(name))


def _spellings(names: Iterable[str]) -> dict[str, str]:
    """Each class's commonest spelling, by its folded name."""
    return {normalize_name(name): name for name, _ in reversed(Counter(names).most_common())}


def _classes(head: Head, column: LabelColumn, rows: Sequence[Row], written: Sequence[Sequence[Any]]) -> list[str]:
    """The head's own classes, or else those that a data set declares, and then any others that occur."""
    declared = (rows[0].declared_classes or {}).get(str(rows[0].column(column.name)), [])
    if not head.classes and any(row.export == PRODIGY and column.name in row.questions for row in rows):
        declared = [f"not {column.name}", column.name]  # though every answer may have been the same
    found = _spellings(name for row_votes in written for vote in row_votes for name in vote)
    classes: dict[str, str] = {}
    for name in (*(head.classes or map(class_name, declared)), *sorted(found.values(), key=_natural)):
        classes.setdefault(normalize_name(name), name)
    for name in (*column.ignore, *((head.outside, DOES_NOT_APPLY) if head.outside else ())):
        classes.pop(normalize_name(name), None)
    added = len(classes) - len(head.classes)
    if len(classes) > MAX_CLASSES or (added > max(20, len(rows) / 2) and not head.is_multi_label):
        where = f"{rows[0].source}: the column {column.name!r}"
        raise InputError(f"{where} has {len(classes):,} different values, too many to be classes. Name another.")
    return list(classes.values())


def infer_head(
    spec: HeadSpec, earlier: Sequence[Head], layout: dict[str, LabelColumn], rows: Sequence[Row]
) -> tuple[Head, LabelColumn]:
    column, several = read_column(spec, rows)
    written = list(map(column.classes_in, rows))

    at_least_one = spec.parent is not None and all(vote for row_votes in written for vote in row_votes)
    head: Head = MultiLabelHead(spec.name, [], at_least_one=at_least_one) if several else SingleLabelHead(spec.name, [])
    if spec.parent is not None:
        head = _place_under_parent(head, spec, earlier, layout, zip(rows, written, strict=True))
    head = replace(head, classes=_classes(head, column, rows, written))
    if len(head.classes) < (1 if several or head.parent else 2):
        where = f"{rows[0].source}: the column {spec.column!r}"
        raise InputError(f"{where} has the classes [{quoted_list(head.classes)}]. A detector needs at least two.")
    if several and rows[0].export == DOCCANO and spec.empty is None and (empty := sum(not any(own) for own in written)):
        message = "%d rows have no tag in %r, and are learnt so. If nobody has labelled them yet, set %s."
        logger.warning(message, empty, spec.column, setting(spec, "empty: unlabelled"))
    warn_of_like_spellings(spec, head.classes)
    if not several and not column.shares:
        warn_of_doubtful_classes(spec, head.classes)
    return replace(head, negative_label=_negative_label(head, spec, is_main=not earlier)), column


def extend_head(
    head: Head, column: LabelColumn, spec: HeadSpec | None, rows: Sequence[Row], is_main: bool
) -> tuple[Head, LabelColumn]:
    """A finished detector's head, with any further classes that these rows have after its own."""
    if spec is not None:
        _check_same_head(head, spec)
    spec = spec or plain_spec(column.name)
    ignore = spec.ignore or column.ignore
    if set(map(normalize_name, ignore)) & set(map(normalize_name, head.classes)):
        raise InputError(f"{head.name!r} keeps its classes, so ignore cannot name one of them.")
    # The new rows may be laid out otherwise than the old ones, whose reading holds where they show nothing else.
    kept: dict[str, Any] = {"ignore": ignore} | (
        {"kind": "multi"} if head.is_multi_label else {"votes": spec.votes or column.votes or None}
    )
    are_numbered = all(number_in(name) is not None for name in head.classes) and len(head.classes) > 2
    kept |= {"shares": False} if are_numbered and not column.shares and spec.shares is None else {}
    found, _ = read_column(spec.model_copy(update=kept), rows, head.labels)
    fallbacks = ("separator", "vote_separator", "shares", "empty_is_unlabelled")
    column = replace(found, **{key: getattr(found, key) or getattr(column, key) for key in fallbacks})
    written = list(map(column.classes_in, rows))
    spellings = spellings_of(head.labels)
    new = [[[name for name in vote if column.spelling(name, spellings) is None] for vote in own] for own in written]
    head = replace(head, classes=_classes(head, column, rows, new))
    if spec.negative_label is not None:
        head = replace(head, negative_label=_negative_label(head, spec, is_main))
    return head, column


def _check_same_head(head: Head, spec: HeadSpec) -> None:
    own = head_to_dict(head)
    stated = spec.model_dump(include={"kind", "parent", "parent_class", "outside"}, exclude_none=True)
    for key in (key for key, value in stated.items() if normalize_column(value) != normalize_column(own.get(key, ""))):
        raise InputError(f"The head {head.name!r} keeps its {key}, {own.get(key)!r}. Leave that key out of heads.")


def _negative_label(head: Head, spec: HeadSpec, is_main: bool) -> str | None:
    if spec.negative_label is not None:
        if not is_main:
            raise InputError(f"{spec.name!r} cannot have a negative_label. Only the first head has one.")
        return find_class(head, spec.negative_label, "negative_label")
    innocent = [name for name in head.classes if INNOCENT.fullmatch(normalize_name(name))]
    # Of three or more numbered classes, 0 is no likelier than any other to be the innocent one.
    numbered = len(head.classes) > 2 and innocent == ["0"]
    return innocent[0] if is_main and not head.is_multi_label and len(innocent) == 1 and not numbered else None


def _place_under_parent(
    head: Head,
    spec: HeadSpec,
    earlier: Sequence[Head],
    layout: dict[str, LabelColumn],
    written: Iterable[tuple[Row, list[tuple[str, ...]]]],
) -> Head:
    parent = next(
        (other for other in earlier if normalize_column(other.name) == normalize_column(str(spec.parent))), None
    )
    if parent is None or parent.detects:
        raise InputError(f"The parent of {spec.name!r} is {spec.parent!r}, which is not a head listed before it.")
    parent_class = find_class(parent, str(spec.parent_class), "parent_class")
    # Unless it is stated, the class for "does not apply" is what the file has where the head does not.
    elsewhere: list[str] = []
    for row, row_votes in written:
        above = {normalize_name(name) for vote in layout[parent.name].classes_in(row) for name in vote}
        if above and normalize_name(parent_class) not in above:
            elsewhere += (name for vote in row_votes for name in vote)
    common = Counter(map(normalize_name, elsewhere)).most_common(1)
    outside = spec.outside or (_spellings(elsewhere)[common[0][0]] if common else "none")
    return replace(head, parent=ClassOf(parent.name, parent_class), outside=outside)
