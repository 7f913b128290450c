"""Rows of Parquet, Arrow, Feather and ORC files, and of the folders that `save_to_disk` writes."""

import json
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from ...errors import InputError, first_line, quoted_list
from .features import declared_classes, with_class_names
from .rows import Row

BATCH_ROWS = 256


def _batches(path: Path, kind: str) -> Iterator[tuple[Any, Any]]:
    """Each with the file's schema, which holds the features."""
    import pyarrow

    if kind == "Parquet":
        from pyarrow import parquet

        with parquet.ParquetFile(path, pre_buffer=False, buffer_size=1 << 20) as file:
            schema = file.schema_arrow
            yield from ((schema, batch) for batch in file.iter_batches(BATCH_ROWS, use_threads=False))
    elif kind == "ORC":
        from pyarrow import orc

        file = orc.ORCFile(path)
        yield from ((file.schema, file.read_stripe(index)) for index in range(file.nstripes))
    else:
        with pyarrow.memory_map(str(path)) as file:
            is_stream = file.read_at(6, 0) != b"ARROW1"
            reader = (pyarrow.ipc.open_stream if is_stream else pyarrow.ipc.open_file)(file)
            batches = reader if is_stream else map(reader.get_batch, range(reader.num_record_batches))
            yield from ((reader.schema, batch) for batch in batches)


def read_arrow(paths: list[Path], source: str, kind: str) -> Iterator[Row]:
    from pyarrow import ArrowException

    number = 0
    try:
        for schema, batch in (pair for path in paths for pair in _batches(path, kind)):
            stored = json.loads((schema.metadata or {}).get(b"huggingface", b"{}"))
            declared = declared_classes(features := stored.get("info", {}).get("features") or {})
            for start in range(0, len(batch), BATCH_ROWS):
                for record in batch.slice(start, BATCH_ROWS).to_pylist(maps_as_pydicts="strict"):
                    values = with_class_names(record, features) if declared else record
                    yield Row(source, f"row {(number := number + 1)}", values, declared)
    except (ArrowException, OSError, KeyError) as error:
        raise InputError(f"{source} is not a readable {kind} file ({first_line(error)}). Save it again.") from error


def saved_dataset_files(folder: Path, source: str) -> list[Path]:
    try:
        if (folder / "dataset_dict.json").is_file():
            splits = json.loads((folder / "dataset_dict.json").read_bytes())["splits"]
            if len(splits) != 1:
                raise InputError(
                    f"{source} holds the splits {quoted_list(splits)}. Name one, as in {folder / splits[0]}."
                )
            folder /= splits[0]
        return [folder / file["filename"] for file in json.loads((folder / "state.json").read_bytes())["_data_files"]]
    except InputError:
        raise
    except (OSError, ValueError, LookupError, TypeError):
        raise InputError(
            f"{source} is a folder, but neither of documents nor a saved Dataset. Give the path of a file."
        ) from None
