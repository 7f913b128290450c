"""Gold labels from a column with another name, format or vocabulary than the model's training file had."""

import shlex
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from ..data.io.reader import Example
from ..data.io.rows import Row, normalize_name
from ..data.labels.gold import Gold, count_votes, gold_from_votes, majority, shares
from ..data.labels.label_formats import infer_label_format
from ..data.labels.negative_class import guess_negative_class
from ..data.labels.specs import plain_spec
from ..data.labels.votes import LabelColumn, RowVotes, spellings_of
from ..errors import InputError, quoted_list
from ..model.answers import NO_TAG
from ..model.heads import Head
from ..model.multi_label import MultiLabelHead
from ..model.single_label import SingleLabelHead

# Our name for each of theirs. `None` is the negative class, or no tag.
LabelMap = Mapping[str, str | None]

MAX_NAMES_SHOWN = 12


@dataclass(frozen=True)
class PartialGold(Gold):
    """The gold labels of a file that speaks of only some of a head's tags.

    Attributes:
        stated: A mask of those tags. The columns of the others hold 0, which must not be read as their absence.
    """

    stated: np.ndarray = field(kw_only=True)

    def take(self, rows: np.ndarray) -> "PartialGold":
        return PartialGold(**vars(super().take(rows)), stated=self.stated)


def class_named(head: Head, name: str) -> str | None:
    """Return the head's spelling of a class, or `None` if it has no such class."""
    return spellings_of(head.classes).get(normalize_name(name))


def map_advice(head: Head, column: str, unknown: Iterable[str], label_map: LabelMap) -> str:
    """Return the sentences that show the `--label_map` for these unknown labels. Only what is certain is filled in."""
    names = list(unknown)
    placeholder = "TAG" if head.is_multi_label else "CLASS"
    negative = guess_negative_class(column, [*label_map, *names]) if head.can_flag else None
    positives = [name for name in head.classes if name != head.negative_label]
    is_binary = negative is not None and len(positives) == 1 and len(label_map) + len(names) == 2
    suggested = dict.fromkeys(names[:MAX_NAMES_SHOWN], positives[0] if is_binary else placeholder)
    if negative in suggested:
        suggested[negative] = ""
    entries = [shlex.quote(f"{theirs}={ours or ''}") for theirs, ours in {**label_map, **suggested}.items()]
    if len(names) > MAX_NAMES_SHOWN:
        entries.append("...")
    advice = f"Say what the file's labels mean, as in: --label_map {' '.join(entries)}"
    if placeholder in suggested.values():
        advice += f"\nFor {placeholder}, put one of {quoted_list(head.classes, 30)}."
        advice += f" Nothing after = means {'no tag' if head.is_multi_label else 'the negative class'}."
    return advice


def check_targets(label_map: LabelMap, *heads: Head) -> None:
    """Raise an `InputError` if the map leads to a name that is a class of none of the heads."""
    for theirs, ours in label_map.items():
        if ours is not None and not any(class_named(head, ours) for head in heads):
            classes = quoted_list(dict.fromkeys(name for head in heads for name in head.classes), 30)
            raise InputError(f"--label_map has {theirs}={ours}, but after = belongs one of {classes}, or nothing.")


def map_for(head: Head, other: Head, label_map: LabelMap) -> dict[str, str | None]:
    """Return the map to one of two models' classes, from the file's labels and from the other model's classes.

    An entry may lead to either model. So a name is followed from entry to entry until it reaches a class of this
    head, and failing that, an entry that starts at one of its classes is read backwards. The other model's negative
    class needs no entry.
    """
    steps: dict[str | None, str | None] = {
        normalize_name(theirs): ours and normalize_name(ours) for theirs, ours in label_map.items()
    }

    def meanings(name: str) -> list[str | None]:
        """Return what the name may mean to this head, the most direct meaning first."""
        chain: list[str | None] = [name]
        while chain[-1] in steps and steps[chain[-1]] not in chain:
            chain.append(steps[chain[-1]])
        backwards = [label for label in head.classes if steps.get(normalize_name(label), "") in chain]
        candidates = [steps.get(name, name), *chain, *backwards]
        if other.negative_label is not None and normalize_name(other.negative_label) in chain:
            candidates.append(None)
        return [label and class_named(head, label) for label in candidates if not label or class_named(head, label)]

    names = {normalize_name(name): name for name in (*other.classes, *label_map)}
    return {name: meanings(key)[0] for key, name in names.items() if meanings(key)}


def implied_negative_class(head: Head, label_map: LabelMap) -> str | None:
    """Return the class that an entry such as `NO=` must mean, for a head that has no negative class yet.

    That is the class before `=`, or else the only class that the map does not name.
    """
    negatives = [theirs for theirs, ours in label_map.items() if ours is None]
    if not negatives or head.can_flag:
        return None
    named = {class_named(head, name) for name in (*label_map, *label_map.values()) if name}
    candidates = [label for name in negatives for label in head.classes if label == class_named(head, name)]
    candidates = candidates or [label for label in head.classes if label not in named]
    if len(candidates) != 1:
        raise InputError(
            f"--label_map has {negatives[0]}=, but the model has no negative class. "
            f"Give --negative_label, one of {quoted_list(head.classes, 30)}."
        )
    return candidates[0]


def mapped_gold(
    heads: Sequence[Head], stored: LabelColumn, examples: Sequence[Example], label_map: LabelMap
) -> dict[str, Gold]:
    """Return the gold labels of a main head, and of its auxiliary heads, from one column.

    Args:
        stored: The label format of the model's training file, under the name of the column to read.
    """
    main = heads[0]
    rows = [example.row for example in examples]
    negative = main.negative_label or NO_TAG
    spellings = spellings_of(main.classes)
    for theirs, ours in label_map.items():
        spellings[normalize_name(theirs)] = (ours and class_named(main, ours)) or negative
    column, has_tags = _label_format(main, stored, rows, spellings)
    class_of = _classes_of_names(main, column, rows, spellings, label_map)

    as_written = spellings_of(class_of)
    takes = MultiLabelHead.takes if has_tags else SingleLabelHead.takes
    votes = [_mapped_votes(main, row, column.read(row, as_written, takes), class_of, has_tags) for row in rows]
    if len(heads) > 1:
        return gold_from_votes(heads, examples, {main.name: votes})
    gold = _main_gold(main, votes, has_tags)
    # The file speaks of the tags that it has, or if it has none, of those that the map names.
    named = set(class_of.values()) - {negative} or {spellings[normalize_name(theirs)] for theirs in label_map}
    stated = np.array([name in named or name == negative for name in main.classes])
    if main.is_multi_label and stated.any() and not stated.all():
        gold = PartialGold(**vars(gold), stated=stated)
    return {main.name: gold}


def _label_format(
    main: Head, stored: LabelColumn, rows: Sequence[Row], spellings: dict[str, str]
) -> tuple[LabelColumn, bool]:
    """Return the format that the column's cells show, and whether they hold tags."""
    ignore = [name for name in stored.ignore if normalize_name(name) not in spellings]
    spec = plain_spec(stored.name).model_copy(update={"ignore": ignore})
    try:
        column, has_tags = infer_label_format(spec, rows, list(spellings))
    except InputError:  # the cells can be read in two ways, and the training file may have settled which
        if not stored.votes and not stored.shares:
            raise
        return stored, main.is_multi_label
    negative = main.negative_label or NO_TAG
    votes = [vote for row in rows for vote in column.classes_in(row)]
    with_negative = [vote for vote in votes if negative in (column.spelling(name, spellings) for name in vote)]
    if has_tags and not column.shares and not column.votes and any(len(vote) > 1 for vote in with_negative):
        return replace(column, votes=True, separator=None, vote_separator=column.separator), False
    if main.is_multi_label and not has_tags and not column.shares and not with_negative:
        # Tags of which no row has two. Without a word for "no tag", an empty cell means what it did in training.
        return replace(column, separator=stored.separator, empty_is_unlabelled=stored.empty_is_unlabelled), True
    return column, has_tags


def _classes_of_names(
    main: Head, column: LabelColumn, rows: Sequence[Row], spellings: dict[str, str], label_map: LabelMap
) -> dict[str, str]:
    """Return the class of each name in the column. A name that has none raises an `InputError`."""
    first_rows: dict[str, tuple[str, Row]] = {}
    for row in rows:
        for vote in column.classes_in(row):
            for name in vote:
                first_rows.setdefault(normalize_name(name), (name, row))
    class_of = {}
    unknown = {}
    for name, row in first_rows.values():
        label = column.spelling(name, spellings)
        if label is None:
            unknown[name] = row
        else:
            class_of[name] = label
    for name, row in unknown.items():
        advice = map_advice(main, column.name, unknown, label_map)
        raise row.error(f"unknown label {name!r} in {column.name!r}. {advice}")
    return class_of


def _mapped_votes(main: Head, row: Row, votes: RowVotes, class_of: dict[str, str], has_tags: bool) -> RowVotes:
    """Return a row's votes or shares in the head's classes. Where none applies, they are for the negative one."""
    negative = main.negative_label or NO_TAG
    if isinstance(votes, dict):
        by_class: dict[str, float] = {}
        for name, share in votes.items():
            earlier = by_class.get(class_of[name], 0)
            by_class[class_of[name]] = max(earlier, share) if has_tags else earlier + share
        if has_tags and not main.is_multi_label and not main.can_flag:
            raise row.error(f"it has tags, and the model has classes. Give --negative_label, one of {main.classes}.")
        if has_tags and negative not in by_class:
            by_class[negative] = 1 - max(by_class.values(), default=0)
        total = 1 if main.is_multi_label else sum(by_class.values())
        return {label: share / total for label, share in by_class.items()}

    mapped = []
    for vote in votes:
        labels = tuple(dict.fromkeys(class_of[name] for name in vote if class_of[name] != negative))
        if not main.is_multi_label and len(labels) > 1:
            raise row.error(f"its tags mean {quoted_list(labels)}, but the model gives one class. Map them to one.")
        if not main.is_multi_label and not labels and not main.can_flag:
            raise row.error(f"it has no tag. Give --negative_label, the class for that among {main.classes}.")
        mapped.append(labels or (negative,))
    return mapped


def _main_gold(main: Head, votes: Sequence[RowVotes], has_tags: bool) -> Gold:
    """Return the main head's gold labels. A tie between a file's classes is no label, even for a head of tags."""
    counts, voters = count_votes([*main.classes, NO_TAG], votes)
    rule = main if has_tags else SingleLabelHead
    return Gold(majority(rule, counts, voters)[:, :-1], shares(counts, voters)[:, :-1], voters[:, 0])
