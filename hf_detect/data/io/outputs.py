"""Writing rows as JSON Lines, CSV or Parquet."""

import csv
import json
import math
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from datetime import date, datetime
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
    if output.suffix.lower() not in (formats := (*FORMATS, *others)):
        raise InputError(f"--output {output} must end in {', '.join(formats)}.")


class Serialised(dict):
    """A row that keeps its JSON, for writing it twice. It must not be changed; a copy is a plain dict."""

    __slots__ = ("json",)

    def __init__(self, row: Mapping[str, object]) -> None:
        super().__init__(row)
        self.json = _to_json(self)


_to_json = json.JSONEncoder(ensure_ascii=False, default=str, check_circular=False).encode


def as_json(value: Any) -> str:
    return value.json if isinstance(value, Serialised) else _to_json(value)


def finite_or_none(value: Any) -> Any:
    """Neither JSON nor a workbook has NaN, which becomes `None`, or infinity, which becomes text."""
    if isinstance(value, float) and not math.isfinite(value):
        return None if math.isnan(value) else str(value)
    return value


def flat_prediction(prediction: Prediction) -> dict[str, object]:
    row = {key: value for key, value in prediction.items() if key != "heads"}
    for name, answer in prediction["heads"].items():
        row[f"{name}.label"] = answer["label"]
        row |= {f"{name}.scores.{label}": score for label, score in answer["scores"].items()}
    return row


def _csv_cell(value: Any) -> Any:
    if isinstance(value, list | dict):
        return as_json(value)
    return guard(value) if isinstance(value, str) else value


def write_rows(output: Path, batches: Iterable[Rows], column_types: dict[str, type]) -> None:
    """Stream batches of rows to a file that appears only when it is whole. JSON Lines has no use for the columns."""
    with atomic_file(output) as scratch:
        if output.suffix.lower() == ".parquet":
            _write_parquet(scratch, batches, column_types)
            return
        with scratch.open("w", encoding="utf-8", errors="backslashreplace", newline="") as file:
            rows = (row for batch in batches for row in batch)
            if output.suffix.lower() == ".jsonl":
                file.writelines(as_json(row) + "\n" for row in rows)
                return
            # Quotes keep a cell in one piece where the spreadsheet expects semicolons.
            writer = csv.writer(file, quoting=csv.QUOTE_NONNUMERIC)
            writer.writerow(map(_csv_cell, column_types))
            writer.writerows([_csv_cell(row.get(column)) for column in column_types] for row in rows)


def write_table(output: Path, rows: Rows, first_columns: Sequence[str] = ()) -> None:
    """Rows that are all in memory, with every column that any of them has."""
    columns = dict.fromkeys(column for row in (first_columns, *rows) for column in row)
    write_rows(output, [rows], {column: column_type(row.get(column) for row in rows) for column in columns})


def _write_parquet(path: Path, batches: Iterable[Rows], column_types: dict[str, type]) -> None:
    import pyarrow
    from pyarrow import parquet

    def cell(value: Any, kind: type) -> Any:
        if kind is not str or value is None:
            return value
        return (as_json(value) if isinstance(value, list | dict | bool) else str(value)).encode(
            errors="backslashreplace"
        )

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
            columns = {name: [cell(row.get(name), kind) for row in batch] for name, kind in column_types.items()}
            writer.write_table(pyarrow.table(columns, schema=schema))


def _type_of(value: Any) -> type:
    is_beyond_arrow = getattr(value, "tzinfo", None) or (isinstance(value, int) and abs(value) >= 1 << 63)
    return str if is_beyond_arrow else type(value)


def column_type(values: Iterable[Any]) -> type:
    """The type that holds all these values unchanged. Anything mixed or nested is written as text."""
    kinds = set(map(_type_of, values)) - {type(None)}
    return next((kind for kind in (int, float, bool, date, datetime) if kinds == {kind}), str)


@contextmanager
def table_output(
    output: str | Path | None, inputs: Sequence[object], overwrite: bool = False
) -> Iterator[Callable[..., None]]:
    """Claim the file before the work, and yield a function that writes rows to it. Without a file, it does nothing."""
    if output is None:
        yield lambda *_: None
        return
    path = Path(output).expanduser()
    check_format(path)
    with open_output_files([path], inputs, overwrite) as claimed:

        def write(rows: Rows, first_columns: Sequence[str] = ()) -> None:
            with claimed.writing() as scratch:
                write_table(scratch / path.name, rows, first_columns)

        yield write
