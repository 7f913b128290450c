"""Reading rows from memory: a DataFrame, a Dataset, Arrow data, a list of dicts or a dict of columns."""

import sys
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from itertools import chain
from typing import TYPE_CHECKING, Any, TypeGuard

import numpy as np

from ...errors import InputError, quoted_list
from .arrow_files import BATCH_ROWS, stored_features
from .features import declared_classes, with_class_names
from .rows import NamedNumber, Row

if TYPE_CHECKING:
    from datasets import Dataset, IterableDataset


def _is_a(value: object, library: str, *class_names: str) -> TypeGuard[Any]:
    """Return whether `value` is an instance of one of a library's classes, without importing the library.

    If nobody has imported it, the value cannot be from it.
    """
    module = sys.modules.get(library)
    return module is not None and isinstance(value, tuple(getattr(module, name) for name in class_names))


def is_arrow(data: object) -> TypeGuard[Any]:
    """Return whether `data` is an Arrow table, a record batch or a reader of batches."""
    return _is_a(data, "pyarrow", "Table", "RecordBatch", "RecordBatchReader")


def is_table(data: object) -> bool:
    """Return whether `data` is a DataFrame, a Dataset, Arrow data or a dict of columns. Iterating gives no texts."""
    return (
        isinstance(data, Mapping)
        or is_arrow(data)
        or _is_a(data, "pandas", "DataFrame")
        or _is_a(data, "datasets", "Dataset", "IterableDataset")
    )


def is_row_of_frame(data: object, text_columns: Iterable[str]) -> bool:
    """Return whether `data` is a Series with a text column in its index. Any other Series is a column of texts."""
    return _is_a(data, "pandas", "Series") and any(name in data.index for name in text_columns)


def plain_cell(value: object) -> object:
    """Return a cell as a JSON file would give it: arrays, tensors, tuples and sets as lists, and `NA` as `None`."""
    if value is None or type(value) in (str, int, float, bool, NamedNumber):
        return value
    if isinstance(value, np.ndarray | np.generic) or _is_a(value, "torch", "Tensor"):
        return plain_cell(value.tolist())
    if _is_a(value, "pyarrow", "Scalar"):
        return plain_cell(value.as_py())
    if isinstance(value, list | tuple):
        return [plain_cell(entry) for entry in value]
    if isinstance(value, set | frozenset):
        return [plain_cell(entry) for entry in sorted(value, key=str)]
    if isinstance(value, Mapping):
        return {key: plain_cell(entry) for key, entry in value.items()}
    pandas = sys.modules.get("pandas")
    if pandas is not None and (value is pandas.NA or value is pandas.NaT):
        return None
    return value


def _features(data: object) -> dict[str, object]:
    """Return the features of a Dataset, or those in an Arrow schema, in their JSON form. Other tables have none."""
    if is_arrow(data):
        return stored_features(data.schema)
    if _is_a(data, "datasets", "Dataset", "IterableDataset") and data.features:
        return data.features.to_dict()
    return {}


def dataset_rows(dataset: "Dataset | IterableDataset") -> Iterator[dict[str, object]]:
    """Return the records of a Dataset, with each `ClassLabel` by its name."""
    features = _features(dataset)
    # A format only hides columns and changes their types, but a transform is part of what the caller sees.
    has_transform = getattr(dataset, "format", {}).get("type") == "custom"
    if not has_transform:
        dataset = dataset.with_format(None)
    return (with_class_names(record, features) for record in dataset)


def _check_unique(columns: Iterable[object], source: str) -> None:
    repeated = [name for name, count in Counter(map(str, columns)).items() if count > 1]
    if repeated:
        raise InputError(f"{source} has the column {quoted_list(repeated)} more than once. Rename the others.")


def _arrow_records(data: Any, source: str) -> Iterator[dict[str, object]]:
    """Yield the records of Arrow data as those of a Parquet file are read, with each `ClassLabel` by its name."""
    _check_unique(data.schema.names, source)
    features = _features(data)
    for batch in data if _is_a(data, "pyarrow", "RecordBatchReader") else [data]:
        for start in range(0, len(batch), BATCH_ROWS):
            for record in batch.slice(start, BATCH_ROWS).to_pylist(maps_as_pydicts="strict"):
                yield with_class_names(record, features) if features else record


def _records(data: object, source: str) -> Iterable[object]:
    """Return the records of any table in memory. The caller checks that each is a mapping."""
    if _is_a(data, "datasets", "DatasetDict", "IterableDatasetDict"):
        raise InputError(f"{source} is a DatasetDict. Give one of its splits: {quoted_list(data)}.")
    if _is_a(data, "datasets", "Dataset", "IterableDataset"):
        return dataset_rows(data)
    if is_arrow(data):
        return _arrow_records(data, source)
    if _is_a(data, "pandas", "DataFrame"):
        _check_unique(data.columns, source)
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
    return chain.from_iterable(_arrow_records(entry, source) if is_arrow(entry) else [entry] for entry in data)


def memory_rows(data: object, source: str) -> Iterator[Row]:
    """Yield the rows of a table in memory, which messages call `source`."""
    declared = declared_classes(_features(data))
    for position, record in enumerate(_records(data, source)):
        if not isinstance(record, Mapping):
            raise InputError(f"{source}, position {position}: expected a dict of columns, not {quoted_list([record])}.")
        yield Row(source, f"position {position}", {str(key): plain_cell(record[key]) for key in record}, declared)
