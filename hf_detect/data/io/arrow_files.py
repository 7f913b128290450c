"""Reading rows from Parquet, Arrow, Feather and ORC files, and from the folders that `save_to_disk` writes."""

import json
from collections.abc import Iterator
from itertools import chain
from pathlib import Path
from typing import TYPE_CHECKING

from ...errors import InputError, first_line, quoted_list
from .features import declared_classes, with_class_names
from .rows import Row

if TYPE_CHECKING:
    from pyarrow import RecordBatch, Schema

BATCH_ROWS = 256


def _batches(path: Path, kind: str) -> Iterator[tuple["Schema", "RecordBatch"]]:
    """Yield each record batch of a file together with the file's schema, whose metadata holds the features."""
    import pyarrow

    if kind == "Parquet":
        from pyarrow import parquet

        with parquet.ParquetFile(path, pre_buffer=False, buffer_size=1 << 20) as file:
            schema = file.schema_arrow
            for batch in file.iter_batches(BATCH_ROWS, use_threads=False):
                yield schema, batch
    elif kind == "ORC":
        from pyarrow import orc

        file = orc.ORCFile(path)
        for index in range(file.nstripes):
            yield file.schema, file.read_stripe(index)
    else:
        with pyarrow.memory_map(str(path)) as file:
            if file.read_at(6, 0) == b"ARROW1":
                reader = pyarrow.ipc.open_file(file)
                for index in range(reader.num_record_batches):
                    yield reader.schema, reader.get_batch(index)
            else:
                reader = pyarrow.ipc.open_stream(file)
                for batch in reader:
                    yield reader.schema, batch


def stored_features(schema: "Schema") -> dict[str, object]:
    """Return the features that `datasets` stored in a schema, in their JSON form. Other writers store none."""
    stored = json.loads((schema.metadata or {}).get(b"huggingface", b"{}"))
    return stored.get("info", {}).get("features") or {}


def read_arrow(paths: list[Path], source: str, kind: str) -> Iterator[Row]:
    """Yield the rows of these files as one table, with `ClassLabel`s by name. `kind` is "Parquet", "ORC" or "Arrow"."""
    from pyarrow import ArrowException

    batches = chain.from_iterable(_batches(path, kind) for path in paths)
    number = 0
    try:
        for schema, batch in batches:
            features = stored_features(schema)
            declared = declared_classes(features)
            for start in range(0, len(batch), BATCH_ROWS):
                for record in batch.slice(start, BATCH_ROWS).to_pylist(maps_as_pydicts="strict"):
                    number += 1
                    values = with_class_names(record, features) if declared else record
                    yield Row(source, f"row {number}", values, declared)
    except (ArrowException, OSError, KeyError) as error:
        raise InputError(f"{source} is not a readable {kind} file ({first_line(error)}). Save it again.") from error


def saved_dataset_files(folder: Path, source: str) -> list[Path]:
    """Return the Arrow files of a saved `Dataset`, or of a saved `DatasetDict` that has only one split."""
    try:
        if (folder / "dataset_dict.json").is_file():
            splits = json.loads((folder / "dataset_dict.json").read_bytes())["splits"]
            if len(splits) != 1:
                raise InputError(
                    f"{source} holds the splits {quoted_list(splits)}. Name one, as in {folder / splits[0]}."
                )
            folder /= splits[0]
        state = json.loads((folder / "state.json").read_bytes())
        return [folder / file["filename"] for file in state["_data_files"]]
    except InputError:
        raise
    except (OSError, ValueError, LookupError, TypeError):
        raise InputError(
            f"{source} is a folder, but neither of documents nor a saved Dataset. Give the path of a file."
        ) from None
