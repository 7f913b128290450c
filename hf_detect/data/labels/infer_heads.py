"""Inferring a head from its label column: its classes, its place under a parent, and its negative class."""

import logging
import re
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import replace

from ...errors import InputError, quoted_list
from ...model.heads import ClassOf, Head
from ...model.multi_label import MultiLabelHead
from ...model.single_label import SingleLabelHead
from ...model.stored_heads import head_to_dict
from ..io.exports import DOCCANO, PRODIGY
from ..io.rows import Row, normalize_column, normalize_name
from .label_formats import infer_label_format
from .negative_class import guess_negative_class, is_harmful
from .provenance import policy_classes
from .shares import number_in
from .specs import HeadSpec, config_hint, plain_spec
from .votes import DOES_NOT_APPLY, LabelColumn, Vote, class_name, spellings_of
from .warnings import warn_of_similar_spellings, warn_of_suspicious_classes

logger = logging.getLogger(__name__)

MAX_CLASSES = 1000


def find_class(head: Head, name: str, key: str) -> str:
    """Return the head's spelling of the class `name`, or raise an `InputError` that blames the setting `key`."""
    for label in head.classes:
        if normalize_name(label) == normalize_name(class_name(name)):
            return label
    raise InputError(f"{key} is {name!r}, but the classes of {head.name!r} are {quoted_list(head.classes, 30)}.")


def infer_head(
    spec: HeadSpec, earlier: Sequence[Head], layout: dict[str, LabelColumn], rows: Sequence[Row]
) -> tuple[Head, LabelColumn]:
    """Return a new head for a label column, and the column's label format.

    Args:
        earlier: The heads that come before this one. If there are none, it is the main head.
        layout: The label format of each of them, by its name.
    """
    column, is_multi_label = infer_label_format(spec, rows)
    votes = [column.classes_in(row) for row in rows]

    head: Head
    if is_multi_label:
        at_least_one = spec.parent is not None and all(vote for row_votes in votes for vote in row_votes)
        head = MultiLabelHead(spec.name, [], at_least_one=at_least_one)
    else:
        head = SingleLabelHead(spec.name, [])
    if spec.parent is not None:
        parent = _find_parent(spec, earlier)
        outside = spec.outside or _infer_outside(parent, layout[parent.head], rows, votes)
        head = replace(head, parent=parent, outside=outside)

    names = [name for row_votes in votes for vote in row_votes for name in vote]
    # Beside a policy's classes, any other name is a person's slip, which reading the labels will point out.
    head = replace(head, classes=_classes(head, column, rows, policy_classes(rows, spec.column) or names))
    min_classes = 1 if is_multi_label or head.parent else 2
    if len(head.classes) < min_classes:
        where = f"{rows[0].source}: the column {spec.column!r}"
        raise InputError(f"{where} has the classes [{quoted_list(head.classes)}]. A detector needs at least two.")

    if is_multi_label and rows[0].export == DOCCANO and spec.empty is None:
        _warn_of_rows_without_tags(spec, votes)
    warn_of_similar_spellings(spec, head.classes)
    if not is_multi_label and not column.shares:
        warn_of_suspicious_classes(spec, head.classes)
    return replace(head, negative_label=_negative_label(head, spec, rows, is_main=not earlier)), column


def extend_head(
    head: Head, column: LabelColumn, spec: HeadSpec | None, rows: Sequence[Row], is_main: bool
) -> tuple[Head, LabelColumn]:
    """Return a finished detector's head with the rows' new classes appended, and the rows' label format.

    Args:
        column: The label format of the rows that the detector was trained on.
        spec: What the config of the warm start says about this head, if anything.
    """
    if spec is None:
        spec = plain_spec(column.name)
    else:
        _check_same_head(head, spec)
    column = _warm_start_format(head, column, spec, rows)
    spellings = spellings_of(head.labels)
    names = (name for row in rows for vote in column.classes_in(row) for name in vote)
    new_names = [name for name in names if column.spelling(name, spellings) is None]
    head = replace(head, classes=_classes(head, column, rows, new_names))
    if spec.negative_label is not None:
        head = replace(head, negative_label=_negative_label(head, spec, rows, is_main))
    return head, column


def _warm_start_format(head: Head, old: LabelColumn, spec: HeadSpec, rows: Sequence[Row]) -> LabelColumn:
    """Return the label format of new rows for a trained head. The old format holds where they show no other."""
    ignore = spec.ignore or old.ignore
    if set(map(normalize_name, ignore)) & set(map(normalize_name, head.classes)):
        raise InputError(f"{head.name!r} keeps its classes, so ignore cannot name one of them.")
    inherited: dict[str, object] = {"ignore": ignore}
    if head.is_multi_label:
        inherited["kind"] = "multi"
    else:
        inherited["votes"] = spec.votes or old.votes or None
    are_numbered = len(head.classes) > 2 and all(number_in(name) is not None for name in head.classes)
    if are_numbered and not old.shares and spec.shares is None:
        inherited["shares"] = False
    new, _ = infer_label_format(spec.model_copy(update=inherited), rows, head.labels)
    return replace(
        new,
        separator=new.separator or old.separator,
        vote_separator=new.vote_separator or old.vote_separator,
        shares=new.shares or old.shares,
        empty_is_unlabelled=new.empty_is_unlabelled or old.empty_is_unlabelled,
    )


def _check_same_head(head: Head, spec: HeadSpec) -> None:
    """Raise an `InputError` if the config would change the kind of a trained head, or its place under a parent."""
    stored = head_to_dict(head)
    stated = spec.model_dump(include={"kind", "parent", "parent_class", "outside"}, exclude_none=True)
    for key, value in stated.items():
        if normalize_column(value) != normalize_column(stored.get(key, "")):
            raise InputError(
                f"The head {head.name!r} keeps its {key}, {stored.get(key)!r}. Leave that key out of heads."
            )


def _natural_sort_key(name: str) -> str:
    """Return a key that sorts 2 before 10."""
    return re.sub(r"\d+", lambda digits: digits[0].zfill(30), normalize_name(name))


def _commonest_spellings(names: Iterable[str]) -> dict[str, str]:
    """Return each class's commonest spelling, by its normalised name."""
    return {normalize_name(name): name for name, _ in reversed(Counter(names).most_common())}


def _declared_classes(column: LabelColumn, rows: Sequence[Row]) -> list[str]:
    """Return the classes that the file itself lists for a column, as a `ClassLabel` does, in the file's order."""
    if any(row.export == PRODIGY and column.name in row.questions for row in rows):
        declared = [f"not {column.name}", column.name]  # both, though every answer may have been the same
    else:
        by_column = rows[0].declared_classes or {}
        declared = by_column.get(str(rows[0].column(column.name)), [])
    return [class_name(name) for name in declared]


def _classes(head: Head, column: LabelColumn, rows: Sequence[Row], names: Iterable[str]) -> list[str]:
    """Return the head's classes, or else those that the file declares, and then any others among `names`, sorted."""
    first = head.classes or _declared_classes(column, rows)
    others = sorted(_commonest_spellings(names).values(), key=_natural_sort_key)
    classes: dict[str, str] = {}
    for name in (*first, *others):
        classes.setdefault(normalize_name(name), name)
    not_classes = list(column.ignore)
    if head.outside:
        not_classes += [head.outside, DOES_NOT_APPLY]
    for name in not_classes:
        classes.pop(normalize_name(name), None)
    added = len(classes) - len(head.classes)
    hardly_repeat = added > max(20, len(rows) / 2) and not head.is_multi_label
    if len(classes) > MAX_CLASSES or hardly_repeat:
        where = f"{rows[0].source}: the column {column.name!r}"
        raise InputError(f"{where} has {len(classes):,} different values, too many to be classes. Name another.")
    return list(classes.values())


def _warn_of_rows_without_tags(spec: HeadSpec, votes: Sequence[list[Vote]]) -> None:
    """Warn of rows without a tag, since doccano exports a row that nobody has labelled in the same way."""
    count = sum(not any(row_votes) for row_votes in votes)
    if count:
        message = "%d rows have no tag in %r, and are learnt so. If nobody has labelled them yet, set %s."
        logger.warning(message, count, spec.column, config_hint(spec, "empty: unlabelled"))


def _negative_label(head: Head, spec: HeadSpec, rows: Sequence[Row], is_main: bool) -> str | None:
    """Return the negative class: the config's, one whose name leaves no doubt, or else the first of a policy."""
    if spec.negative_label is not None:
        if not is_main:
            raise InputError(f"{spec.name!r} cannot have a negative_label. Only the first head has one.")
        return find_class(head, spec.negative_label, "negative_label")
    if not is_main or head.is_multi_label:
        return None
    by_name = guess_negative_class(spec.column, head.classes)
    by_policy = policy_classes(rows, spec.column)
    if by_name is None and by_policy and not is_harmful(by_policy[0]):
        return find_class(head, by_policy[0], "negative_label")
    return by_name


def _find_parent(spec: HeadSpec, earlier: Sequence[Head]) -> ClassOf:
    """Return the class of an earlier head that the config names as `parent` and `parent_class`."""
    name = normalize_column(str(spec.parent))
    parent = next((head for head in earlier if normalize_column(head.name) == name), None)
    if parent is None or parent.detects:
        raise InputError(f"The parent of {spec.name!r} is {spec.parent!r}, which is not a head listed before it.")
    return ClassOf(parent.name, find_class(parent, str(spec.parent_class), "parent_class"))


def _infer_outside(
    parent: ClassOf, parent_column: LabelColumn, rows: Sequence[Row], votes: Sequence[list[Vote]]
) -> str:
    """Return the label for "does not apply": the commonest one in the rows where the parent has another class."""
    names: list[str] = []
    for row, row_votes in zip(rows, votes, strict=True):
        parent_classes = {normalize_name(name) for vote in parent_column.classes_in(row) for name in vote}
        if parent_classes and normalize_name(parent.name) not in parent_classes:
            names.extend(name for vote in row_votes for name in vote)
    if not names:
        return "none"
    commonest, _ = Counter(map(normalize_name, names)).most_common(1)[0]
    return _commonest_spellings(names)[commonest]
