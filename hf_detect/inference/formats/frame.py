"""Predictions as a pandas DataFrame, with the columns of a CSV or Parquet output."""

from collections.abc import Sequence

import pandas

from ...data.io.outputs import as_json, flat_prediction
from ...model.heads import Head
from ...settings.prediction import PredictOptions
from .kept_columns import unused_column_name
from .ranking import Answered
from .tables import flat_columns


def _input_column(cells: list[object]) -> pandas.Series:
    """Return ids or kept cells as a column. Beside a missing value, pandas would round large integers to floats."""
    has_missing = any(cell is None for cell in cells)
    has_integers = any(isinstance(cell, int) for cell in cells)
    return pandas.Series(cells, dtype=object if has_missing and has_integers else None)


def _answer_column(cells: list[object], kind: type) -> pandas.Series:
    """Return a column of answers, whose dtype does not depend on the rows. What is nested becomes JSON."""
    if kind is str:
        cells = [as_json(cell) if isinstance(cell, list | dict) else cell for cell in cells]
    return pandas.Series(cells, dtype=float if kind is float else object)


def as_frame(answered: Sequence[Answered], heads: Sequence[Head], options: PredictOptions) -> pandas.DataFrame:
    """Return a row for each prediction: its id, the input's kept columns, and then the answers."""
    rows = [flat_prediction(prediction) for _, prediction in answered]
    kept_cells = [prediction.get("columns", {}) for _, prediction in answered]
    kept = dict.fromkeys([*(options.keep_columns or ()), *(name for cells in kept_cells for name in cells)])
    if all(example.row.values.get("id") == example.id for example, _ in answered):
        kept.pop("id", None)  # it would repeat the first column
    kinds = flat_columns(heads, object, options)

    columns = {"id": _input_column([row["id"] for row in rows])}
    for name in kept:
        output_name = unused_column_name(name, [*kinds, *kept]) if name in kinds else name
        columns[output_name] = _input_column([cells.get(name) for cells in kept_cells])
    for name, kind in kinds.items():
        if name != "id":
            columns[name] = _answer_column([row.get(name) for row in rows], kind)
    return pandas.DataFrame(columns)
