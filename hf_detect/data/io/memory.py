"""Rows of a table that is already in memory: a DataFrame, a Dataset, a list of dicts or a dict of columns."""

import sys
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

import numpy as np

from ...errors import InputError, quoted_list
from .features import declared_classes, with_class_names
from .rows import NamedNumber, Row


def _is_a(value: Any, library: str, *names: str) -> bool:
    """Never imports the library: if nobody has, the value cannot be its."""
    module = sys.modules.get(library)
    return module is not None and isinstance(value, tuple(getattr(module, name) for name in names))


def is_table(data: Any) -> bool:
    """Iterating over most of these gives the names of their columns."""
    return (
        isinstance(data, Mapping)
        or _is_a(data, "pandas", "DataFrame")
        or _is_a(data, "datasets", "Dataset", "IterableDataset")
    )


def is_row_of_frame(data: Any, text_columns: Iterable[str]) -> bool:
    """A Series is otherwise a column of texts."""
    return _is_a(data, "pandas", "Series") and any(name in data.index for name in text_columns)


def plain_cell(value: Any) -> Any:
    """The value as a JSON file would give it."""
    if value is None or type(value) in (str, int, float, bool, NamedNumber):
        return value
    if isinstance(value, np.ndarray | np.generic) or _is_a(value, "torch", "Tensor"):
        return plain_cell(value.tolist())
    if isinstance(value, list | tuple | set | frozenset):
        return list(map(plain_cell, sorted(value, key=str) if isinstance(value, set | frozenset) else value))
    if isinstance(value, Mapping):
        return {key: plain_cell(item) for key, item in value.items()}
    pandas = sys.modules.get("pandas")
    return None if pandas and (value is pandas.NA or value is pandas.NaT) else value


def _features(data: Any) -> dict[str, Any]:
    return data.features.to_dict() if _is_a(data, "datasets", "Dataset", "IterableDataset") and data.features else {}


def dataset_rows(dataset: Any) -> Iterator[dict[str, Any]]:
    """With each `ClassLabel` by its name."""
    features = _features(dataset)
    # A format only hides columns and changes their types, but a transform is part of what the caller sees.
    transforms = getattr(dataset, "format", {}).get("type") == "custom"
    return (with_class_names(row, features) for row in (dataset if transforms else dataset.with_format(None)))


def _records(data: Any, source: str) -> Iterable[Any]:
    if _is_a(data, "datasets", "DatasetDict", "IterableDatasetDict"):
        raise InputError(f"{source} is a DatasetDict. Give one of its splits: {quoted_list(data)}.")
    if _is_a(data, "datasets", "Dataset", "IterableDataset"):
        return dataset_rows(data)
    if _is_a(data, "pandas", "DataFrame"):
        if repeated := [name for name, count in Counter(map(str, data.columns)).items() if count > 1]:
            raise InputError(f"{source} has the column {quoted_list(repeated)} more than once. Rename the others.")
        return (dict(zip(data.columns, cells, strict=True)) for cells in data.itertuples(index=False, name=None))
    if isinstance(data, Mapping):
        columns = [data[name] for name in data]
        sizes = {len(cells) if hasattr(cells, "__len__") and not isinstance(cells, str) else None for cells in columns}
        if len(sizes) > 1 or None in sizes or any(map(is_table, columns)):
            raise InputError(f"{source} is a dict, but not of equally long columns. Give one table, or a list of rows.")
        return (dict(zip(data, cells, strict=True)) for cells in zip(*columns, strict=True))
    if not isinstance(data, Iterable):
        raise InputError(
            f"{source} is a {type(data).__name__}. Give a path, a DataFrame, a Dataset or a list of dicts."
        )
    return data


def memory_rows(data: Any, source: str) -> Iterator[Row]:
    declared = declared_classes(_features(data))
    for position, record in enumerate(_records(data, source)):
        if not isinstance(record, Mapping):
            raise InputError(f"{source}, position {position}: expected a dict of columns, not {quoted_list([record])}.")
        yield Row(source, f"position {position}", {str(key): plain_cell(record[key]) for key in record}, declared)
