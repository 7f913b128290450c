"""Telling the labels that `hf-detect label` wrote from people's, by the column `label_source`."""

from collections.abc import Iterable

from ..io.cells import unpack
from ..io.rows import Row, normalize_column

LABEL_COLUMN = "label"
SOURCE_COLUMN = "label_source"
# How a cell of that column starts.
MODEL_LABELLED = "model-labelled"
PEOPLE = "people"
UNLABELLED = "no label"

HOW_TO_CLAIM = f"Where a person has given or checked a label, write `{PEOPLE}` in `{SOURCE_COLUMN}`."
TRAINED_ON_MODEL_LABELS = (
    "It learnt from model-labelled rows, and so shares the mistakes of the models that labelled them."
)
MEASURED_ON_MODEL_LABELS = (
    "The metrics are against model-labelled rows, so they show agreement with the labelling model, which is the "
    "teacher here, and not how often an answer is right."
)


def has_source(row: Row, *starts: str) -> bool:
    """Return whether a row's `label_source` starts with one of these."""
    source = row.get(SOURCE_COLUMN)
    return isinstance(source, str) and source.strip().casefold().startswith(starts)


def is_model_labelled(row: Row, column: str = LABEL_COLUMN) -> bool:
    """Return whether a row's cell in this column is a model's label.

    The source describes `label`, or that column under a new name, and not a further one with people's labels.
    """
    if not has_source(row, MODEL_LABELLED):
        return False
    is_further_column = normalize_column(column) != LABEL_COLUMN and row.column(LABEL_COLUMN) is not None
    return not is_further_column or isinstance(unpack(row.get(column)), dict)


def policy_classes(rows: Iterable[Row], column: str) -> list[str]:
    """Return the classes of the policy by which `hf-detect label` wrote this column, or none if it did not."""
    cells = (unpack(row.get(column)) for row in rows if has_source(row, MODEL_LABELLED, PEOPLE))
    return next((list(map(str, cell)) for cell in cells if isinstance(cell, dict)), [])
