"""Inferring a column's label format from all of its cells: classes or tags, and plain labels, votes or shares."""

import logging
import re
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import replace

import numpy as np

from ...errors import InputError, quoted_list
from ...model.heads import NO_LABEL
from ..io.cells import unpack
from ..io.exports import DOCCANO, LABEL_STUDIO
from ..io.rows import Row, Votes, is_blank, normalize_name
from .gold import fleiss_kappa
from .provenance import policy_classes
from .shares import ROUNDING_TOLERANCE, infer_voters, is_numeric, number_in, stated_shares
from .specs import HeadSpec, config_hint
from .votes import NOT_REVIEWED, LabelColumn

logger = logging.getLogger(__name__)

SEPARATORS = "|;,#"
NAMED_AS_VOTES = re.compile(r"vot|annotat|rater|rating|judg", re.IGNORECASE)
MIN_KAPPA = 0.2
# Fractions of the lists that repeat a value. Above the first they are likely votes, and above the second surely.
LIKELY_VOTES = 0.1
SURELY_VOTES = 0.5


def infer_label_format(spec: HeadSpec, rows: Sequence[Row], known: Sequence[str] = ()) -> tuple[LabelColumn, bool]:
    """Return a column's label format, and whether it is multi-label. What `spec` states is not inferred.

    Args:
        known: The classes that the head has already, in a warm start.
    """
    cells = _labelled_cells(spec, rows)
    ignore = list(spec.ignore)
    if spec.kind is None and str(NO_LABEL) not in known and any(str(cell) == str(NO_LABEL) for cell in cells):
        ignore.append(str(NO_LABEL))  # how transformers marks a row without a label
    column = LabelColumn(
        spec.column,
        separator=spec.separator,
        vote_separator=spec.vote_separator,
        ignore=ignore,
        empty_is_unlabelled=spec.empty == "unlabelled",
    )
    by_policy = policy_classes(rows, spec.column)
    if by_policy:
        return _format_of_policy(spec, column, cells, by_policy)
    if _holds_shares(spec, cells, rows[0].source):
        return _format_of_shares(spec, column, cells)

    column = _with_vote_format(spec, column, cells)
    entries = [entry for cell in cells for entry in column.entries(cell)]
    if column.separator is None and spec.kind != "single":
        column = replace(column, separator=_tag_separator(entries, known, rows[0].export))
    if spec.kind is not None or column.separator is not None:
        return column, spec.kind != "single"
    if not any(isinstance(entry, list) for entry in entries):
        return column, False
    lists = [entry if isinstance(entry, list) else [entry] for entry in entries if not is_blank(entry)]
    return column, _lists_are_tags(spec, lists, column, rows[0].export)


def _labelled_cells(spec: HeadSpec, rows: Sequence[Row]) -> list[object]:
    """Return the column's cells that are neither blank nor ignored, with lists that are written as text parsed."""
    ignored = {NOT_REVIEWED, *map(normalize_name, spec.ignore)}
    cells = (unpack(row.get(spec.column)) for row in rows)
    return [cell for cell in cells if not is_blank(cell) and normalize_name(str(cell)) not in ignored]


def _holds_shares(spec: HeadSpec, cells: Sequence[object], source: str) -> bool:
    """Return whether the cells give a number for each class, as a mapping, a vector or the share of yes."""
    if spec.shares is not None:
        return spec.shares
    if spec.votes or spec.vote_separator or spec.separator:
        return False
    merged = [cell for cell in cells if isinstance(cell, Votes)]
    if len(merged) == len(cells):  # each annotator may have given a share
        cells = [entry for cell in merged for entry in cell if not is_blank(entry) and not isinstance(entry, list)]
    if not cells:
        return False
    mappings = [cell for cell in cells if isinstance(cell, dict)]
    if len(mappings) == len(cells):
        return all(is_numeric(mapping.values()) for mapping in mappings) and _keys_are_classes(spec, mappings)
    number_lists = [cell for cell in cells if isinstance(cell, list) and None not in cell and is_numeric(cell)]
    if len(number_lists) == len(cells):
        return _lists_are_vectors(spec, number_lists, source)
    return _numbers_are_shares(spec, cells)


def _numbers_are_shares(spec: HeadSpec, cells: Sequence[object]) -> bool:
    """Return whether every cell is a number from 0 to 1, and some lie in between."""
    fractions = set()
    for cell in cells:
        number = number_in(cell)
        if number is None or not 0 <= number <= 1:
            return False
        if 0 < number < 1:
            fractions.add(str(cell).strip())
    fractions.discard("0,1")  # two votes, and not a tenth
    if not fractions:
        return False
    if all(re.fullmatch(r"0,\d", cell) for cell in fractions):
        message = "Cells such as %s in %r are read as shares. If they are numbered tags, set %s."
        logger.warning(message, quoted_list([min(fractions)]), spec.column, config_hint(spec, 'separator: ","'))
    return True


def _keys_are_classes(spec: HeadSpec, cells: Sequence[dict[object, float]]) -> bool:
    """Return whether mappings to numbers are keyed by class, and not by annotators who vote with integers."""
    if spec.kind or spec.votes is False:
        return True
    values: set[float] = set()
    totals = set()
    for cell in cells:
        numbers = [value for value in cell.values() if not is_blank(value)]
        if numbers:
            values.update(numbers)
            totals.add(sum(numbers))
    if any(value % 1 for value in values) or len(totals) < 2:
        return True
    if NAMED_AS_VOTES.search(spec.column) and values <= {0, 1}:
        return False
    message = "The keys in %r (%s) are read as classes. If that is right, set %s; if they are annotators, %s."
    logger.warning(message, spec.column, quoted_list(cells[0], 3), config_hint(spec, "shares: true"), "`votes: true`")
    return True


def _lists_are_vectors(spec: HeadSpec, cells: Sequence[list[float]], source: str) -> bool:
    """Return whether lists of numbers have one number for each class, and do not list numbered classes.

    Raises:
        InputError: They could as well be either.
    """

    def ambiguous(as_vector: str, *keys: str) -> InputError:
        return InputError(
            f"{source}: the column {spec.column!r} has lists such as {quoted_list(cells[:1])}, which can be read in "
            f"two ways. For {as_vector}, put {config_hint(spec, *keys)} in a --config. For one vote from each "
            f"annotator, put {config_hint(spec, 'votes: true')}."
        )

    if len({len(cell) for cell in cells}) > 1 or len(cells[0]) < 2:
        return False
    values = np.array(cells, dtype=float)
    totals = values.sum(-1)
    are_integers = (values == values.round()).all()
    if not are_integers or (spec.votes is False and (values <= 1).all()):
        return bool(((values >= 0) & (values <= 1)).all())
    if NAMED_AS_VOTES.search(spec.column) or (values < 0).any():
        return False
    if (values > 1).any():
        # Counts of votes have the same total in every row, however they are divided.
        divisions = np.unique(np.sort(values), axis=0)
        if len(divisions) > 2 and np.ptp(totals) == 0:
            raise ambiguous("each class's count of votes", "shares: true")
        return False

    # All values are 0 or 1 from here on.
    if spec.kind == "multi" or (totals == 1).all():
        return True
    if _look_like_binary_votes(values):
        message = "The lists of 0 and 1 in %r are read as annotators' votes. If each place is a tag, set %s."
        logger.warning(message, spec.column, config_hint(spec, "shares: true", "kind: multi"))
        return False
    if any(isinstance(value, float) for value in cells[0]):  # transformers wants multi-label targets as floats
        return True
    raise ambiguous("a 0 or 1 for each tag", "shares: true", "kind: multi")


def _look_like_binary_votes(values: np.ndarray) -> bool:
    """Return whether columns of 0 and 1 behave like annotators, who agree and say yes about equally often."""
    yes_by_row = values.mean(-1)
    yes_by_column = values.mean(0)
    voters = np.full(len(values), values.shape[1])
    kappa = fleiss_kappa(np.column_stack([yes_by_row, 1 - yes_by_row]), voters)
    return kappa is not None and kappa >= MIN_KAPPA and yes_by_column.max() <= 4 * yes_by_column.min()


def _format_of_shares(spec: HeadSpec, column: LabelColumn, cells: Sequence[object]) -> tuple[LabelColumn, bool]:
    """Return the label format of a column of shares, and whether it is multi-label.

    The shares of a single-label head sum to one, or are counts of votes. Those of tags are independent.
    """
    by_class = (stated_shares(cell, numbers_are_shares=True) for cell in cells)
    by_row = [list(shares.values()) for shares in by_class if shares]
    values = {share for shares in by_row for share in shares}
    are_counts = max(values, default=0) > 1 + ROUNDING_TOLERANCE
    if spec.kind:
        is_multi_label = spec.kind == "multi"
    else:
        sum_to_one = all(abs(sum(shares) - 1) <= ROUNDING_TOLERANCE * len(shares) for shares in by_row)
        is_multi_label = not are_counts and not sum_to_one
    return replace(column, shares=True, voters=None if are_counts else infer_voters(values)), is_multi_label


def _format_of_policy(
    spec: HeadSpec, column: LabelColumn, cells: Sequence[object], classes: Sequence[str]
) -> tuple[LabelColumn, bool]:
    """Return the format of what `hf-detect label` wrote, beside which people may have typed the names of classes."""
    _, is_multi_label = _format_of_shares(spec, column, [cell for cell in cells if isinstance(cell, dict)])
    if is_multi_label and column.separator is None:
        column = replace(column, separator=_tag_separator(cells, classes, export=None) or ",")
    return column, is_multi_label


def _with_vote_format(spec: HeadSpec, column: LabelColumn, cells: Sequence[object]) -> LabelColumn:
    """Return `column` with whether a cell holds several annotators' votes, and what separates them in a string."""
    if spec.votes is False or spec.vote_separator:
        return replace(column, votes=bool(spec.vote_separator))
    merged = [cell for cell in cells if isinstance(cell, Votes)]
    if merged:
        return replace(column, votes=any(len(cell) > 1 for cell in merged))
    if any(isinstance(cell, dict) for cell in cells):  # keyed by annotator
        return replace(column, votes=True)
    lists = [cell for cell in cells if isinstance(cell, list)]
    if lists:
        has_tag_lists = any(isinstance(entry, list) for cell in lists for entry in cell)
        return replace(column, votes=spec.votes or has_tag_lists or _repeat_like_votes(spec, lists, LIKELY_VOTES))
    if spec.votes and spec.separator and spec.kind != "multi":
        return replace(column, votes=True, separator=None, vote_separator=spec.separator)
    separator = _vote_separator(spec, [cell.strip() for cell in cells if isinstance(cell, str)])
    if separator is not None:
        return replace(column, votes=True, vote_separator=separator)
    return replace(column, votes=bool(spec.votes))


def _vote_separator(spec: HeadSpec, cells: Sequence[str]) -> str | None:
    """Return the character that separates votes in these strings, if any does."""
    for mark in SEPARATORS + "\n ":
        split_cells = [cell.split(mark) for cell in cells if mark in cell]
        if mark == spec.separator or not split_cells:
            continue
        is_common = len(split_cells) > len(cells) / 2
        if mark == " ":
            # A class's name may repeat a word, but it is not one word throughout.
            has_unanimous_cell = any(len(set(parts)) == 1 for parts in split_cells)
            has_double_space = any("" in parts for parts in split_cells)
            if not is_common or not has_unanimous_cell or has_double_space:
                continue
        if spec.votes or _repeat_like_votes(spec, split_cells, LIKELY_VOTES if is_common else SURELY_VOTES):
            return mark
    return None


def _repeat_like_votes(spec: HeadSpec, lists: Sequence[Sequence[object]], min_fraction: float) -> bool:
    """Return whether more than `min_fraction` of the lists with several entries have a value twice.

    Votes often repeat a value, and tags only by mistake.
    """
    longer = [cell for cell in lists if len(cell) > 1]
    repeating = sum(len({normalize_name(str(entry)) for entry in cell}) < len(cell) for cell in longer)
    fraction = repeating / max(1, len(longer))
    if min_fraction < fraction < SURELY_VOTES:
        message = "The cells of %r are read as votes, since some repeat a value. If they are tags, set %s."
        logger.warning(message, spec.column, config_hint(spec, "votes: false"))
    return fraction > min_fraction


def _tag_separator(entries: Iterable[object], known: Sequence[str], export: str | None) -> str | None:
    """Return the character that joins tags in the strings among `entries`, if any does.

    A character joins tags if most of the parts also occur alone, unlike the comma in "written, then polished", or
    if the same parts occur in two orders. The name of a `known` class is never taken apart.
    """
    known_names = set(map(normalize_name, known))
    values = {normalize_name(entry) for entry in entries if isinstance(entry, str)} - known_names
    if export == DOCCANO and any(re.search(r"[^#\s]#[^#\s]", value) for value in values):
        return "#"
    alone = values | known_names
    for mark in SEPARATORS:
        split_values = [tuple(map(normalize_name, value.split(mark))) for value in values if mark in value]
        counts = Counter(part for parts in split_values for part in parts)
        mostly_alone = sum(count for part, count in counts.items() if part in alone) > counts.total() / 2
        in_two_orders = len(set(map(frozenset, split_values))) < len(set(split_values))
        if mostly_alone or in_two_orders:
            return mark
    return None


def _lists_are_tags(spec: HeadSpec, lists: Sequence[list[object]], column: LabelColumn, export: str | None) -> bool:
    """Return whether lists of classes are multi-label.

    Some tools write even a single class as a list, which is empty where nobody gave a label.
    """
    if any(len(entry) > 1 for entry in lists) or (column.votes and export is None):
        return True
    has_empty_list = not all(lists)
    classes = {normalize_name(str(entry[0])) for entry in lists if entry}
    if len(classes) < 2:
        return export != LABEL_STUDIO or has_empty_list
    if not has_empty_list:
        return False
    if export in (DOCCANO, LABEL_STUDIO):
        message = "No row of %r has two classes, so an empty answer is read as no label. For tags, set %s."
        logger.warning(message, spec.column, config_hint(spec, "kind: multi"))
        return False
    message = "No row of %r has two tags. If it holds one class, and an empty list is no label, set %s."
    logger.warning(message, spec.column, config_hint(spec, "kind: single"))
    return True
