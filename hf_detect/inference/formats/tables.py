"""Writing predictions as JSON Lines, or as a flat CSV or Parquet table."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path

from ...data.io.outputs import flat_prediction, write_rows
from ...model.answers import Prediction
from ...model.heads import Head
from ...model.texts import buffers
from ...settings.prediction import PredictOptions
from .kept_columns import unused_column_name
from .ranking import Answered

# Each call returns a new iterator over all rows and their predictions.
Stream = Callable[[], Iterator[Answered]]


def flat_columns(heads: Sequence[Head], id_type: type, options: PredictOptions) -> dict[str, type]:
    """Return the name and type of each column that predictions have in a CSV or Parquet file, in order."""
    columns = {"id": id_type}
    for head in heads:
        columns[f"{head.name}.label"] = head.answer_type
        for label in head.labels:
            columns[f"{head.name}.scores.{label}"] = float
    columns["flags"] = list
    if options.windows:
        columns["windows"] = str
    if options.spans:
        columns["machine_share"] = float
        columns["spans"] = str
    if options.explain:
        columns["explanation"] = str
    return columns


def write_answers(output: Path, answered: Iterator[Answered], columns: dict[str, type], kept: dict[str, type]) -> None:
    """Write predictions in the format of `output`'s suffix.

    Args:
        columns: The predictions' columns, from `flat_columns`.
        kept: The input's columns to keep, with their types. In a flat table they follow the id, and one that has the
            name of a prediction's column gets a number after it.
    """
    output_names = {name: unused_column_name(name, [*columns, *kept]) if name in columns else name for name in kept}
    kept_types = {output_names[name]: kind for name, kind in kept.items()}
    is_flat = output.suffix.lower() != ".jsonl"

    def flatten(prediction: Prediction) -> Mapping[str, object]:
        cells = prediction.get("columns", {})
        return flat_prediction(prediction) | {output_names[name]: cells.get(name) for name in kept}

    batches = (
        [flatten(prediction) if is_flat else prediction for _, prediction in buffer]
        for buffer in buffers(answered, lambda pair: pair[0].text)
    )
    write_rows(output, batches, {"id": columns["id"]} | kept_types | columns)
