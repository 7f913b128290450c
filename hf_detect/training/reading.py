"""Labelled rows for any task: which of them can be used. Needs no torch, so that `inspect` can share it."""

import logging
from collections import Counter
from collections.abc import Sequence
from typing import Any, Protocol

import numpy as np

from ..data.cleaning import are_empty, build_cleaner
from ..data.io.contexts import with_contexts
from ..data.io.reader import Text
from ..data.io.rows import fold_column, missing_column
from ..data.labels.gold import Labelled, known
from ..errors import InputError, listed
from ..model.heads import Head, labelled_heads
from .plan import Plan
from .task import Task

logger = logging.getLogger(__name__)


class Reading(Protocol):
    """How a model reads rows. A `DetectorConfig` says so."""

    @property
    def heads(self) -> list[Head]: ...

    label_layout: Any
    context_columns: Any
    cleaning: Any
    undo_evasion: Any


def context_columns(task: Task, settings: Any, earlier: Sequence[str] | None, plan: Plan) -> list[str] | None:
    """Those that are given, or else those of the detector that training goes on from."""
    if settings.context_column and not task.takes_label_columns:
        raise InputError(f"The task {task.name!r} takes no context_column. Leave it out, or use `train custom`.")
    columns = list(dict.fromkeys(settings.context_column or earlier or ()))
    labels = [column["name"] for column in plan.label_layout.values()] if columns else []
    taken = set(map(fold_column, [settings.text_column or "text", *labels]))
    if clashing := [name for name in columns if fold_column(name) in taken]:
        raise InputError(f"{listed(clashing)} holds the texts or their labels, so it cannot be a --context_column.")
    return columns or None


def usable_rows(task: Task, reading: Reading, texts: list[Text], unknown: Counter[str] | None = None) -> Labelled:
    """The rows that have a text and a label. Those that do not are reported.

    Args:
        unknown: Counts the labels that the model has no class for, which are otherwise an error.
    """
    heads, layout, source = reading.heads, reading.label_layout or {}, texts[0].row.source
    texts = task.one_row_for_each_text(layout, list(with_contexts(texts, reading.context_columns)))
    data = Labelled(texts, task.gold(heads, layout, texts, unknown))
    empty = are_empty(texts, build_cleaner(reading.cleaning, reading.undo_evasion))
    data = data.without(np.array(empty), "for a text that is empty once cleaned")
    labelled = {name: known(gold.soft) for name, gold in data.gold.items()}
    anything = np.any(list(labelled.values()), axis=0)
    for name in (head.name for head in labelled_heads(heads)):
        if (gaps := anything & ~labelled[name]).any():
            logger.warning("No label for %r, but used for other heads: %s.", name, data.describe(gaps))
    data = data.without(~anything, "for having no label")
    if not len(data):
        raise InputError(f"{source} has no row with both a text and a label.")
    return data


def check_judgeable(heads: Sequence[Head], data: Labelled, advice: str) -> None:
    if not known(data.gold[heads[0].name].hard).any():
        raise InputError(f"No row to evaluate on has a clear label for {heads[0].name!r}. {advice}")


def check_columns(data: Labelled, columns: Sequence[str], flag: str) -> None:
    for column in columns:
        if not any(item.row.column(column) for item in data.texts):
            row = data.texts[0].row
            raise InputError(f"{row.source}: {missing_column([column], row.values, f'Mend {flag}.')}")
