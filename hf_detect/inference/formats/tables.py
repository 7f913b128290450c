"""What `predict` writes: the formats of its output, each from the same stream of rows and their predictions."""

from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any

from ...data.io.outputs import flat_prediction, write_rows
from ...model.answers import Prediction
from ...model.heads import Head
from ...model.texts import buffers
from ...settings.prediction import PredictOptions
from .kept_columns import free_name
from .ranking import Answered

# Streams each text with its prediction, as often as it is called.
Stream = Callable[[], Iterator[Answered]]


def flat_columns(heads: Sequence[Head], id_type: type, options: PredictOptions) -> dict[str, type]:
    columns = {"id": id_type}
    for head in heads:
        columns[f"{head.name}.label"] = head.answer_type
        columns |= {f"{head.name}.scores.{label}": float for label in head.labels}
    columns |= {"flags": list} | ({"windows": str} if options.windows else {})
    columns |= {"machine_share": float, "spans": str} if options.spans else {}
    return columns | ({"explanation": str} if options.explain else {})


def write_answers(output: Path, answered: Iterator[Answered], ours: dict[str, type], kept: dict[str, type]) -> None:
    """In a table, a column of the user's whose name is one of ours gets a number after it."""
    names = {name: free_name(name, [*ours, *kept]) if name in ours else name for name in kept}

    def flat(prediction: Prediction) -> dict[str, Any]:
        cells = prediction.get("columns", {})
        return flat_prediction(prediction) | {names[name]: cells.get(name) for name in names}

    is_flat = output.suffix.lower() != ".jsonl"
    pairs = buffers(answered, lambda pair: pair[0].text)
    batches = ([flat(own) if is_flat else own for _, own in buffer] for buffer in pairs)
    write_rows(output, batches, {"id": ours["id"]} | {names[name]: kept[name] for name in names} | ours)
