"""Telling the labels that `hf-detect label` wrote from people's."""

from collections.abc import Iterable

from ..io.cells import unpack
from ..io.reader import Example
from ..io.rows import Row

SOURCE_COLUMN = "label_source"
MODEL_LABELLED = "model-labelled"
TRAINED_ON_MODEL_LABELS = (
    "It learnt from model-labelled rows, and so shares the mistakes of the models that labelled them."
)
MEASURED_ON_MODEL_LABELS = (
    "The metrics are against model-labelled rows, so they show agreement with the labelling model, which is the "
    "teacher here, and not how often an answer is right."
)


def is_model_labelled(row: Row) -> bool:
    """Return whether a row's label is a model's. One that a person has typed over the shares is not."""
    source = row.get(SOURCE_COLUMN)
    return isinstance(source, str) and source.startswith(MODEL_LABELLED) and isinstance(unpack(row.get("label")), dict)


def has_model_labels(examples: Iterable[Example]) -> bool:
    """Return whether any of these rows is model-labelled."""
    return any(is_model_labelled(example.row) for example in examples)
