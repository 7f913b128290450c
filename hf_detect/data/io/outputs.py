"""Writing rows as JSON Lines, CSV or Parquet."""

import csv
import json
import math
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from datetime import date, datetime
from itertools import chain
from pathlib import Path
from typing import Any

from ...errors import InputError
from ...model.answers import Prediction
from ...output.atomic import atomic_file
from ...output.files import open_output_files
from .formula_guard import guard

FORMATS = (".jsonl", ".csv", ".parquet")

Rows = Sequence[Mapping[str, Any]]


def check_format(output: Path, *others: str) -> None:
    """Raise an `InputError` unless the file's suffix is that of a table format, or one of `others`."""
    formats = (*FORMATS, *others)
    if output.suffix.lower() not in formats:
        raise InputError(f"--output {output} must end in {', '.join(formats)}.")


class Serialised(dict):
    """A row that caches its JSON, since it is written twice. It must not be changed; a copy is a plain dict."""

    __slots__ = ("json",)

    def __init__(self, row: Mapping[str, object]) -> None:
        super().__init__(row)
        self.json = _to_json(self)


_to_json = json.JSONEncoder(ensure_ascii=False, default=str, check_circular=False).encode


def as_json(value: object) -> str:
    """Return a value as one line of JSON. What JSON has no type for, such as a date, becomes a string."""
    return value.json if isinstance(value, Serialised) else _to_json(value)


def finite_or_none(value: object) -> object:
    """Return `None` for NaN and a string for infinity, which neither JSON nor a workbook has, or else the value."""
    if isinstance(value, float) and not math.isfinite(value):
        return None if math.isnan(value) else str(value)
    return value


def flat_prediction(prediction: Prediction) -> dict[str, object]:
    """Return a prediction as a table's row, with the columns `HEAD.label` and `HEAD.scores.CLASS` for each head."""
    row = {key: value for key, value in prediction.items() if key != "heads"}
    for name, answer in prediction["heads"].items():
        row[f"{name}.label"] = answer["label"]
        row |= {f"{name}.scores.{label}": score for label, score in answer["scores"].items()}
    return row


def _csv_cell(value: object) -> object:
    if isinstance(value, list | dict):
        return as_json(value)
    return guard(value) if isinstance(value, str) else value


def write_rows(output: Path, batches: Iterable[Rows], column_types: dict[str, type]) -> None:
    """Stream batches of rows to a file, atomically, in the format that its suffix names.

    Args:
        column_types: The columns in order, each with its Python type. JSON Lines ignores them and writes every key.
    """
    suffix = output.suffix.lower()
    with atomic_file(output) as scratch:
        if suffix == ".parquet":
            _write_parquet(scratch, batches, column_types)
            return
        with scratch.open("w", encoding="utf-8", errors="backslashreplace", newline="") as file:
            rows = (row for batch in batches for row in batch)
            if suffix == ".jsonl":
                file.writelines(as_json(row) + "\n" for row in rows)
                return
            # Quotes keep a cell in one piece where the spreadsheet expects semicolons.
            writer = csv.writer(file, quoting=csv.QUOTE_NONNUMERIC)
            writer.writerow(map(_csv_cell, column_types))
            writer.writerows([_csv_cell(row.get(column)) for column in column_types] for row in rows)


def write_table(output: Path, rows: Rows, first_columns: Sequence[str] = ()) -> None:
    """Write rows that are all in memory, with `first_columns` and then every other column that any row has."""
    columns = dict.fromkeys(chain(first_columns, *rows))
    column_types = {column: column_type(row.get(column) for row in rows) for column in columns}
    write_rows(output, [rows], column_types)


def _parquet_cell(value: object, kind: type) -> object:
    """Return a value as its column takes it. Strings are encoded here, since Arrow refuses a lone surrogate."""
    if kind is not str or value is None:
        return value
    text = as_json(value) if isinstance(value, list | dict | bool) else str(value)
    return text.encode(errors="backslashreplace")


def _write_parquet(path: Path, batches: Iterable[Rows], column_types: dict[str, type]) -> None:
    import pyarrow
    from pyarrow import parquet

    types = {
        bool: pyarrow.bool_(),
        date: pyarrow.date32(),
        datetime: pyarrow.timestamp("us"),
        int: pyarrow.int64(),
        float: pyarrow.float64(),
        str: pyarrow.string(),
        list: pyarrow.list_(pyarrow.string()),
    }
    schema = pyarrow.schema({column: types[kind] for column, kind in column_types.items()})
    with parquet.ParquetWriter(path, schema) as writer:
        for batch in batches:
            columns = {
                name: [_parquet_cell(row.get(name), kind) for row in batch] for name, kind in column_types.items()
            }
            writer.write_table(pyarrow.table(columns, schema=schema))


def _type_of(value: object) -> type:
    """Return the type that a value is written as. A time with a zone, or an integer beyond 64 bits, is a string."""
    if getattr(value, "tzinfo", None) or (isinstance(value, int) and abs(value) >= 1 << 63):
        return str
    return type(value)


def column_type(values: Iterable[object]) -> type:
    """Return the type that holds all these values unchanged. Anything mixed or nested is written as a string."""
    kinds = set(map(_type_of, values)) - {type(None)}
    if len(kinds) == 1 and kinds <= {int, float, bool, date, datetime}:
        return kinds.pop()
    return str


@contextmanager
def table_output(
    output: str | Path | None, inputs: Sequence[object], overwrite: bool = False
) -> Iterator[Callable[..., None]]:
    """Lock an output file before the work starts, and yield a function that writes rows to it, as `write_table` does.

    If `output` is `None`, that function does nothing. `inputs` are the command's inputs, which it must not overwrite.
    """
    if output is None:
        yield lambda *_: None
        return
    path = Path(output).expanduser()
    check_format(path)
    with open_output_files([path], inputs, overwrite) as output_files:

        def write(rows: Rows, first_columns: Sequence[str] = ()) -> None:
            with output_files.writing() as scratch:
                write_table(scratch / path.name, rows, first_columns)

        yield write
