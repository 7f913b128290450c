"""Splitting labelled rows without leaking a text from one side to the other."""

import logging
from collections import defaultdict
from collections.abc import Iterable, Sequence
from hashlib import blake2b

import numpy as np

from ..errors import InputError
from ..model.context import context_of
from .io.reader import Example
from .io.rows import is_blank, missing_column
from .labels.gold import LabelledRows

logger = logging.getLogger(__name__)

GROUP_COLUMN = "group"
NO_GROUPS = "none"


def named_group_column(stated: str | None) -> str | None:
    """Return the column that this value of `--group_column` names: `group` by default, and `None` for "none"."""
    if not stated:
        return GROUP_COLUMN
    return None if stated.lower() == NO_GROUPS else stated


def group_column_of(data: LabelledRows, stated: str | None) -> str | None:
    """Return `named_group_column`, after checking it against the rows.

    Raise an `InputError` if a stated column is missing, and warn if the default column will shape the split.
    """
    column = named_group_column(stated)
    if column is None:
        return None
    row = data.examples[0].row
    cells = (example.row.get(column) for example in data.examples)
    groups = [str(cell) for cell in cells if not is_blank(cell)]
    if stated is not None and not groups:
        raise InputError(f"{row.source}: {missing_column([stated], row.values, 'Mend --group_column.')}")
    if stated is None and len(set(groups)) < len(groups):
        message = (
            "Rows with one value of %r (%d values) stay on one side of a split. If it is only a category, give %s."
        )
        logger.warning(message, column, len(set(groups)), f"--group_column {NO_GROUPS}")
    return column


def text_hashes(examples: Iterable[Example]) -> np.ndarray:
    """Return a 64-bit hash of each text with its context. Letter case and spacing do not affect it."""
    hashes = []
    for example in examples:
        context = context_of(example.text)
        text = f"{example.text} \0 {context}" if context else example.text
        normalized = " ".join(text.casefold().split()).encode(errors="replace")
        hashes.append(int.from_bytes(blake2b(normalized, digest_size=8).digest()))
    return np.array(hashes, dtype=np.uint64)


def warn_of_leakage(rows: LabelledRows, seen: np.ndarray | None, seen_by: str) -> None:
    """Warn if a model is evaluated on texts that it has seen.

    Args:
        seen: The `text_hashes` of the texts that it has seen, if they are known.
        seen_by: Who saw them, such as "the teacher".
    """
    if seen is None:
        return
    is_seen = np.isin(text_hashes(rows.examples), seen)
    if is_seen.any():
        logger.warning("Already seen by %s, so the results are too optimistic: %s.", seen_by, rows.describe(is_seen))


def related_rows(examples: Sequence[Example], group_column: str | None = GROUP_COLUMN) -> np.ndarray:
    """Return a group number for each row. Rows with the same text, or value in `group_column`, are in one group."""
    from scipy.sparse import coo_array
    from scipy.sparse.csgraph import connected_components

    # Each row is linked to the first row with its text's hash, and to the first with its value in the column.
    first_row_with: dict[int | str, int] = {}
    links = []
    for row, (example, text_hash) in enumerate(zip(examples, text_hashes(examples).tolist(), strict=True)):
        links.append((row, first_row_with.setdefault(text_hash, row)))
        group = example.row.get(group_column) if group_column else None
        if not is_blank(group):
            links.append((row, first_row_with.setdefault(str(group), row)))
    graph = coo_array((np.ones(len(links)), tuple(np.array(links).T)), shape=(len(examples), len(examples)))
    return connected_components(graph, directed=False)[1]


def _strata(data: LabelledRows, group_column: str | None) -> list[list[list[int]]]:
    """Return, for each class of the main head, the groups of related rows in which it is the commonest."""
    members = defaultdict(list)
    for row, group in enumerate(related_rows(data.examples, group_column).tolist()):
        members[group].append(row)
    main_gold = next(iter(data.gold.values()))
    classes = np.nan_to_num(main_gold.soft).argmax(-1)
    strata = defaultdict(list)
    for rows in members.values():
        commonest = np.bincount(classes[rows]).argmax() if len(rows) > 1 else classes[rows[0]]
        strata[commonest].append(rows)
    return [groups for _, groups in sorted(strata.items())]


def assign_folds(data: LabelledRows, count: int, seed: int, group_column: str | None = GROUP_COLUMN) -> np.ndarray:
    """Return each row's fold. Related rows stay together, and each class is spread as evenly as that allows."""
    random = np.random.default_rng(seed)
    folds = np.zeros(len(data), dtype=int)
    totals = np.zeros(count, dtype=int)
    for groups in _strata(data, group_column):
        class_sizes = np.zeros(count, dtype=int)
        shuffled = [groups[index] for index in random.permutation(len(groups))]
        for rows in sorted(shuffled, key=len, reverse=True):
            # The fold with the fewest rows of this class, and among those the smallest.
            fold = np.lexsort((totals, class_sizes))[0]
            folds[rows] = fold
            class_sizes[fold] += len(rows)
            totals[fold] += len(rows)
    if not totals.all():
        raise InputError(f"--folds is {count}, but the rows make only {np.count_nonzero(totals)} unrelated groups.")
    return folds


def split_off(
    data: LabelledRows, fraction: float, seed: int, group_column: str | None = GROUP_COLUMN
) -> tuple[LabelledRows, LabelledRows]:
    """Return the remaining rows and the held-out rows: about `fraction` of each main class, related rows together."""
    random = np.random.default_rng(seed)
    held_out = np.zeros(len(data), dtype=bool)
    for groups in _strata(data, group_column):
        missing = max(1, round(fraction * sum(map(len, groups))))
        # One group always stays, so that a rare class is not lost to training.
        for index in random.permutation(len(groups))[1:]:
            if missing > 0:
                held_out[groups[index]] = True
                missing -= len(groups[index])
    return data.take(np.flatnonzero(~held_out)), data.take(np.flatnonzero(held_out))
