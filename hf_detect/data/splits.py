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
    return None if (stated or "").lower() == NO_GROUPS else stated or GROUP_COLUMN


def group_column_of(data: LabelledRows, stated: str | None) -> str | None:
    """The column that `--group_column` comes to. A column that decides a split unasked is announced."""
    if (column := named_group_column(stated)) is None:
        return None
    row = data.examples[0].row
    groups = [str(group) for item in data.examples if not is_blank(group := item.row.get(column))]
    if stated is not None and not groups:
        raise InputError(f"{row.source}: {missing_column([stated], row.values, 'Mend --group_column.')}")
    if stated is None and len(set(groups)) < len(groups):
        message = (
            "Rows with one value of %r (%d values) stay on one side of a split. If it is only a category, give %s."
        )
        logger.warning(message, column, len(set(groups)), f"--group_column {NO_GROUPS}")
    return column


def text_hashes(texts: Iterable[Example]) -> np.ndarray:
    """A number for each text, equal for texts that differ only in letter case or spacing. A context is part of it."""
    whole = (f"{item.text} \0 {context}" if (context := context_of(item.text)) else item.text for item in texts)
    folded = (" ".join(text.casefold().split()).encode(errors="replace") for text in whole)
    return np.array([int.from_bytes(blake2b(text, digest_size=8).digest()) for text in folded], dtype=np.uint64)


def warn_of_leakage(rows: LabelledRows, seen: np.ndarray | None, seen_by: str) -> None:
    """Warn if a model is judged on texts that it has seen.

    Args:
        seen: The `text_hashes` of those that it has seen, if they are known.
        seen_by: Who saw them, such as "the teacher".
    """
    if seen is None:
        return
    is_seen = np.isin(text_hashes(rows.examples), seen)
    if is_seen.any():
        logger.warning("Already seen by %s, so the results are too optimistic: %s.", seen_by, rows.describe(is_seen))


def related_rows(texts: Sequence[Example], group_column: str | None = GROUP_COLUMN) -> np.ndarray:
    """A group number for each row. Rows are related by a repeated text, or by a value in the column."""
    from scipy.sparse import coo_array
    from scipy.sparse.csgraph import connected_components

    first_with: dict[object, int] = {}
    links = []
    for row, (item, text_hash) in enumerate(zip(texts, text_hashes(texts).tolist(), strict=True)):
        links.append((row, first_with.setdefault(text_hash, row)))
        if group_column and not is_blank(group := item.row.get(group_column)):
            links.append((row, first_with.setdefault(str(group), row)))
    graph = coo_array((np.ones(len(links)), tuple(np.array(links).T)), shape=(len(texts), len(texts)))
    return connected_components(graph, directed=False)[1]


def _strata(data: LabelledRows, group_column: str | None) -> list[list[list[int]]]:
    """For each main class, the groups of related rows in which it is the commonest."""
    members = defaultdict(list)
    for row, group in enumerate(related_rows(data.examples, group_column).tolist()):
        members[group].append(row)
    main = np.nan_to_num(next(iter(data.gold.values())).soft).argmax(-1)
    strata = defaultdict(list)
    for rows in members.values():
        strata[np.bincount(main[rows]).argmax() if len(rows) > 1 else main[rows[0]]].append(rows)
    return [groups for _, groups in sorted(strata.items())]


def assign_folds(data: LabelledRows, count: int, seed: int, group_column: str | None = GROUP_COLUMN) -> np.ndarray:
    """Each row's fold. Related rows stay together, and each class is spread as evenly as that allows."""
    random, folds, totals = np.random.default_rng(seed), np.zeros(len(data), dtype=int), np.zeros(count, dtype=int)
    for groups in _strata(data, group_column):
        sizes = np.zeros(count, dtype=int)
        for rows in sorted((groups[index] for index in random.permutation(len(groups))), key=len, reverse=True):
            folds[rows] = fold = np.lexsort((totals, sizes))[0]
            sizes[fold] += len(rows)
            totals[fold] += len(rows)
    if not totals.all():
        raise InputError(f"--folds is {count}, but the rows make only {np.count_nonzero(totals)} unrelated groups.")
    return folds


def split_off(
    data: LabelledRows, fraction: float, seed: int, group_column: str | None = GROUP_COLUMN
) -> tuple[LabelledRows, LabelledRows]:
    """Set about `fraction` of each main class aside, keeping related rows together. Returns the rest first."""
    random = np.random.default_rng(seed)
    aside = np.zeros(len(data), dtype=bool)
    for groups in _strata(data, group_column):
        wanted = max(1, round(fraction * sum(map(len, groups))))
        # One group always stays, so that a rare class is not lost to training.
        for index in random.permutation(len(groups))[1:]:
            if wanted > 0:
                aside[groups[index]] = True
                wanted -= len(groups[index])
    return data.take(np.flatnonzero(~aside)), data.take(np.flatnonzero(aside))
