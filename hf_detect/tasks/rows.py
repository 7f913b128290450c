"""Reading the labels of rows as a model's config says, for training, evaluation and calibration alike."""

import logging
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from ..data.cleaning import are_empty, build_cleaner
from ..data.io.contexts import with_contexts
from ..data.io.reader import Example
from ..data.io.rows import missing_column
from ..data.labels.gold import LabelledRows, has_label
from ..data.labels.provenance import MODEL_LABELLED, has_source, is_model_labelled
from ..errors import InputError
from ..model.excerpts import Excerpt, Range
from ..model.heads import Head, labelled_heads
from ..model.prose import running_prose
from ..model.settings import DetectorSettings
from .base import Task

logger = logging.getLogger(__name__)


def as_model_reads(task: Task, config: DetectorSettings, examples: list[Example]) -> list[Example]:
    """Return one row for each text, with its context and with its annotators' votes gathered."""
    return task.one_row_for_each_text(config.label_layout or {}, list(with_contexts(examples, config.context_columns)))


def usable_rows(
    task: Task, config: DetectorSettings, examples: list[Example], unknown: Counter[str] | None = None
) -> LabelledRows:
    """Return those of the rows, as they were read from a file, that have both a text and a label."""
    return labelled_rows(task, config, as_model_reads(task, config, examples), unknown)


def labelled_rows(
    task: Task, config: DetectorSettings, examples: list[Example], unknown: Counter[str] | None = None
) -> LabelledRows:
    """Return those of the rows from `as_model_reads` that have both a text and a label, and warn of the others.

    Args:
        unknown: If it is given, labels that the model has no class for are counted in it, and are no error.
    """
    heads = config.heads
    source = examples[0].row.source
    layout = config.label_layout or {}
    gold = task.gold(heads, layout, examples, unknown)
    columns = task.label_columns(heads, layout)
    rows = LabelledRows([_with_provenance(example, columns) for example in examples], gold)
    is_empty = are_empty(examples, build_cleaner(config.cleaning, config.undo_evasion))
    rows = rows.without(np.array(is_empty), "for a text that is empty once cleaned")
    is_labelled = {name: has_label(of_head.soft) for name, of_head in rows.gold.items()}
    has_any_label = np.any(list(is_labelled.values()), axis=0)
    for head in labelled_heads(heads):
        gaps = has_any_label & ~is_labelled[head.name]
        if gaps.any():
            logger.warning("No label for %r, but used for other heads: %s.", head.name, rows.describe(gaps))
    rows = rows.without(~has_any_label, "for having no label")
    if not len(rows):
        raise InputError(f"{source} has no row with both a text and a label.")
    return rows


def _with_provenance(example: Example, label_columns: Sequence[str]) -> Example:
    """Return an example that says whether its label, in the first of these columns that it has, is a model's."""
    column = example.row.column(*label_columns) if has_source(example.row, MODEL_LABELLED) else None
    if column is None or not is_model_labelled(example.row, column):
        return example
    return replace(example, is_model_labelled=True)


def judged_rows(config: DetectorSettings, rows: LabelledRows) -> LabelledRows:
    """Return the rows with only the part of each text that the model judges, and with their spans moved to match."""
    if not config.prose_only:
        return rows
    texts = [running_prose(example.text) for example in rows.examples]
    gold = dict(rows.gold)
    for name, labels in rows.gold.items():
        if labels.spans is not None:
            gold[name] = replace(labels, spans=list(map(_within, texts, labels.spans)))
    examples = [replace(example, text=text) for example, text in zip(rows.examples, texts, strict=True)]
    return LabelledRows(examples, gold)


def _within(prose: Excerpt, spans: list[Range] | None) -> list[Range] | None:
    if spans is None:
        return None
    moved = ((prose.position_of(start), prose.position_of(end)) for start, end in spans)
    return [(start, end) for start, end in moved if start < end]


def check_has_labels(heads: Sequence[Head], rows: LabelledRows, advice: str) -> None:
    """Raise an `InputError` unless some row has a clear label for the main head."""
    if not has_label(rows.gold[heads[0].name].hard).any():
        raise InputError(f"No row to evaluate on has a clear label for {heads[0].name!r}. {advice}")


def check_columns(rows: LabelledRows, columns: Sequence[str], flag: str) -> None:
    """Raise an `InputError` if no row has one of the columns that `flag` names."""
    for column in columns:
        if not any(example.row.column(column) for example in rows.examples):
            row = rows.examples[0].row
            raise InputError(f"{row.source}: {missing_column([column], row.values, f'Mend {flag}.')}")
