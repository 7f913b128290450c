"""The one reading that a label column's values are given: classes or tags; a label, votes or shares."""

import logging
import re
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import Any, NoReturn

import numpy as np

from ...errors import InputError, quoted_list
from ...model.heads import NO_LABEL
from ..io.cells import unpack
from ..io.exports import DOCCANO, LABEL_STUDIO
from ..io.rows import Row, Votes, is_blank, normalize_name
from .gold import fleiss_kappa
from .shares import ROUNDING, is_numeric, number_in, rounded_from, stated_shares
from .specs import HeadSpec
from .votes import NOT_REVIEWED, LabelColumn

logger = logging.getLogger(__name__)

SEPARATORS = "|;,#"
NAMED_AS_VOTES = re.compile(r"vot|annotat|rater|rating|judg", re.IGNORECASE)
MIN_KAPPA = 0.2


def setting(spec: HeadSpec, *keys: str) -> str:
    return f"`heads: [{{name: {spec.name}, {', '.join(keys)}}}]`"


def read_column(spec: HeadSpec, rows: Sequence[Row], known: Sequence[str] = ()) -> tuple[LabelColumn, bool]:
    """The column's reading, and whether its classes are tags. `known` are the classes that a model has already."""
    ignored = {NOT_REVIEWED, *map(normalize_name, spec.ignore)}
    cells = [
        cell
        for row in rows
        if not is_blank(cell := unpack(row.get(spec.column))) and normalize_name(str(cell)) not in ignored
    ]
    stated = spec.model_dump(include={"separator", "vote_separator", "ignore"}, exclude_none=True)
    if any(str(cell) == str(NO_LABEL) for cell in cells) and spec.kind is None and str(NO_LABEL) not in known:
        stated["ignore"] = [*spec.ignore, str(NO_LABEL)]  # transformers' own mark for no label
    column = LabelColumn(spec.column, **stated, empty_is_unlabelled=spec.empty == "unlabelled")
    if _holds_shares(spec, cells, rows[0].source):
        return _read_shares(spec, replace(column, shares=True), cells)

    column = _with_votes(spec, column, cells)
    entries = [entry for cell in cells for entry in column.entries(cell)]
    if column.separator is None and spec.kind != "single":
        new = [
            entry
            for entry in entries
            if isinstance(entry, str) and normalize_name(entry) not in map(normalize_name, known)
        ]
        column = replace(column, separator=_tag_separator(new, known, rows[0].export))
    if spec.kind is not None or column.separator is not None:
        return column, spec.kind != "single"
    has_lists = any(isinstance(entry, list) for entry in entries)
    lists = [entry if isinstance(entry, list) else [entry] for entry in entries if not is_blank(entry)]
    return column, has_lists and _are_tags(spec, lists, column, rows[0])


def _holds_shares(spec: HeadSpec, cells: Sequence[Any], source: str) -> bool:
    if spec.shares is not None or spec.votes or spec.vote_separator or spec.separator or not cells:
        return bool(spec.shares)
    if all(isinstance(cell, Votes) for cell in cells):
        cells = [entry for cell in cells for entry in cell if not is_blank(entry) and not isinstance(entry, list)]
    if cells and all(isinstance(cell, dict) for cell in cells):
        return all(is_numeric(cell.values()) for cell in cells) and _are_by_class(spec, cells)
    if cells and all(isinstance(cell, list) and None not in cell and is_numeric(cell) for cell in cells):
        return _are_vectors(spec, cells, source)
    numbers = list(map(number_in, cells))
    # "0,1" is two votes, and not a tenth.
    fractions = {str(cell).strip() for n, cell in zip(numbers, cells, strict=True) if n and n < 1} - {"0,1"}
    if not fractions or not all(number is not None and 0 <= number <= 1 for number in numbers):
        return False
    if all(re.fullmatch(r"0,\d", cell) for cell in fractions):
        message = "Cells such as %s in %r are read as shares. If they are numbered tags, set %s."
        logger.warning(message, quoted_list([min(fractions)]), spec.column, setting(spec, 'separator: ","'))
    return True


def _are_by_class(spec: HeadSpec, cells: Sequence[dict[Any, Any]]) -> bool:
    """The keys of whole numbers are either classes, or annotators whose votes are numbers."""
    stated = [own for cell in cells if (own := [value for value in cell.values() if not is_blank(value)])]
    values = {value for own in stated for value in own}
    if spec.kind or spec.votes is False or any(value % 1 for value in values) or len(set(map(sum, stated))) < 2:
        return True
    if NAMED_AS_VOTES.search(spec.column) and values <= {0, 1}:
        return False
    message = "The keys in %r (%s) are read as classes. If that is right, set %s; if they are annotators, %s."
    logger.warning(message, spec.column, quoted_list(cells[0], 3), setting(spec, "shares: true"), "`votes: true`")
    return True


def _are_vectors(spec: HeadSpec, cells: Sequence[list[Any]], source: str) -> bool:
    """Lists of numbers are either one number for each class, or classes that go by numbers."""

    def refuse(as_vector: str, *keys: str) -> NoReturn:
        raise InputError(
            f"{source}: the column {spec.column!r} has lists such as {quoted_list(cells[:1])}, which can be read in "
            "two "
            f"ways. For {as_vector}, put {setting(spec, *keys)} in a --config. For one vote from each annotator, "
            f"put {setting(spec, 'votes: true')}."
        )

    if len({len(cell) for cell in cells}) > 1 or len(cells[0]) < 2:
        return False
    values = np.array(cells, dtype=float)
    sums, are_whole = values.sum(-1), (values == values.round()).all()
    if not are_whole or spec.votes is False and (values <= 1).all():
        return bool(((values >= 0) & (values <= 1)).all())
    if NAMED_AS_VOTES.search(spec.column) or (values < 0).any():
        return False
    if (values > 1).any():
        if len(np.unique(np.sort(values), axis=0)) > 2 and not np.ptp(sums):
            refuse("each class's count of votes", "shares: true")
        return False
    if spec.kind == "multi" or (sums == 1).all():
        return True
    # Annotators agree with each other, and say yes about equally often.
    shares, rates = values.mean(-1), values.mean(0)
    kappa = fleiss_kappa(np.column_stack([shares, 1 - shares]), np.full(len(cells), values.shape[1]))
    if (kappa or 0) < MIN_KAPPA or rates.max() > 4 * rates.min():
        if any(isinstance(value, float) for value in cells[0]):  # as transformers wants tags
            return True
        refuse("a 0 or 1 for each tag", "shares: true", "kind: multi")
    message = "The lists of 0 and 1 in %r are read as annotators' votes. If each place is a tag, set %s."
    logger.warning(message, spec.column, setting(spec, "shares: true", "kind: multi"))
    return False


def _read_shares(spec: HeadSpec, column: LabelColumn, cells: Sequence[Any]) -> tuple[LabelColumn, bool]:
    """Classes share one vote, or a count of votes. Tags each have their own."""
    stated = [list(own.values()) for cell in cells if (own := stated_shares(cell, True))]
    values = {share for own in stated for share in own}
    are_counts = max(values, default=0) > 1 + ROUNDING
    sum_to_one = all(abs(sum(own) - 1) <= ROUNDING * len(own) for own in stated)
    are_tags = spec.kind == "multi" if spec.kind else not are_counts and not sum_to_one
    return replace(column, voters=None if are_counts else rounded_from(values)), are_tags


def _repeating_share(lists: Iterable[Sequence[Any]]) -> float:
    """Of the lists that could, the share that has a value twice. Votes often do, and tags only by a slip."""
    longer = [cell for cell in lists if len(cell) > 1]
    return sum(len({normalize_name(str(entry)) for entry in cell}) < len(cell) for cell in longer) / max(1, len(longer))


def _are_votes(spec: HeadSpec, lists: Sequence[Sequence[Any]], least_share: float) -> bool:
    if least_share < (share := _repeating_share(lists)) < 0.5:
        message = "The cells of %r are read as votes, since some repeat a value. If they are tags, set %s."
        logger.warning(message, spec.column, setting(spec, "votes: false"))
    return share > least_share


def _with_votes(spec: HeadSpec, column: LabelColumn, cells: Sequence[Any]) -> LabelColumn:
    if spec.votes is False or spec.vote_separator:
        return replace(column, votes=bool(spec.vote_separator))
    if any(isinstance(cell, Votes) for cell in cells):
        return replace(column, votes=any(len(cell) > 1 for cell in cells if isinstance(cell, Votes)))
    if lists := [
        list(cell.values()) if isinstance(cell, dict) else cell for cell in cells if isinstance(cell, list | dict)
    ]:
        by_annotator = any(isinstance(cell, dict) for cell in cells)
        of_tags = any(isinstance(entry, list) for cell in lists for entry in cell)
        return replace(column, votes=bool(spec.votes or by_annotator or of_tags or _are_votes(spec, lists, 0.1)))
    texts = [cell.strip() for cell in cells if isinstance(cell, str)]
    if spec.votes and spec.separator and spec.kind != "multi":
        return replace(column, votes=True, separator=None, vote_separator=spec.separator)
    for mark in (mark for mark in SEPARATORS + "\n " if mark != spec.separator):
        parts = [text.split(mark) for text in texts if mark in text]
        is_common = len(parts) > len(texts) / 2
        # A class's own name may repeat a word, but it is not one word throughout.
        if mark == " " and not (is_common and any(len(set(own)) == 1 for own in parts) and all(map(all, parts))):
            continue
        if parts and (spec.votes or _are_votes(spec, parts, 0.1 if is_common else 0.5)):
            return replace(column, votes=True, vote_separator=mark)
    return replace(column, votes=bool(spec.votes))


def _tag_separator(entries: Iterable[str], known: Sequence[str], export: str | None) -> str | None:
    """A mark joins tags if most of what it joins also stands alone, unlike the comma in "written, then polished".

    So it does if the same parts come in two orders.
    """
    values = set(map(normalize_name, entries))
    if export == DOCCANO and any(re.search(r"[^#\s]#[^#\s]", value) for value in values):
        return "#"
    alone = values | set(map(normalize_name, known))
    for mark in SEPARATORS:
        joined = [tuple(map(normalize_name, value.split(mark))) for value in values if mark in value]
        parts = Counter(part for own in joined for part in own)
        mostly_alone = sum(count for part, count in parts.items() if part in alone) > parts.total() / 2
        if mostly_alone or len(set(map(frozenset, joined))) < len(set(joined)):
            return mark
    return None


def _are_tags(spec: HeadSpec, lists: Sequence[list[Any]], column: LabelColumn, row: Row) -> bool:
    """Some tools write even one class as a list, which is empty where nobody gave a label."""
    if not lists or any(len(entry) > 1 for entry in lists) or (column.votes and row.export is None):
        are_tags = bool(lists)
    elif len({normalize_name(str(entry[0])) for entry in lists if entry}) < 2:
        return row.export != LABEL_STUDIO or not all(lists)
    elif are_tags := not all(lists) and row.export not in (DOCCANO, LABEL_STUDIO):
        message = "No row of %r has two tags. If it holds one class, and an empty list is no label, set %s."
        logger.warning(message, spec.column, setting(spec, "kind: single"))
    elif not all(lists):
        message = "No row of %r has two classes, so an empty answer is read as no label. For tags, set %s."
        logger.warning(message, spec.column, setting(spec, "kind: multi"))
    return are_tags
