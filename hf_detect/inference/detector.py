"""The way to use a finished model from Python."""

import sys
from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import chain, islice
from os import PathLike
from pathlib import Path
from typing import Any, Self

import numpy as np

from ..data.io.memory import is_row_of_frame, is_table, plain_cell
from ..data.io.reader import Data, Example, are_paths, open_source, read_as
from ..data.io.rows import Row, is_blank
from ..errors import InputError
from ..model.answers import Prediction
from ..model.texts import buffers
from ..settings.prediction import PredictOptions
from .batch.processes import Processes
from .batch.repeats import Repeats
from .batch.streaming import answer_rows
from .ensemble import load_models
from .formats.kept_columns import KeptColumns
from .runtimes.base import Device
from .scorer import Scorer

NO_ROW = Row("the texts", "", {})


def _as_text(value: object) -> str:
    if isinstance(value, str):
        return value
    if is_blank(plain_cell(value)):
        return ""
    raise InputError(f"Each text must be a string, not {type(value).__name__}.")


class Detector:
    """A trained detector. Make one with `from_pretrained`."""

    def __init__(self, scorer: Scorer) -> None:
        self._scorer = scorer

    @classmethod
    def from_pretrained(
        cls, model: str | Path | Sequence[str | Path], *, device: Device = None, dtype: str = "auto"
    ) -> Self:
        """Load a training run's output, an exported folder, or a model on the Hub. A list of them is averaged.

        Args:
            device: A `torch.device` or its name. By default the best at hand.
            dtype: `float32`, `bfloat16`, or `auto`, which takes bfloat16 where it is faster.
        """
        return cls(load_models([model] if isinstance(model, str | Path) else model, device, dtype))

    def predict(
        self,
        texts: str | Iterable[str | None] | Data,
        *,
        windows: bool = False,
        spans: bool = False,
        explain: bool = False,
        keep_columns: Sequence[str] | None = None,
        text_column: str | None = None,
        id_column: str | None = None,
    ) -> list[Prediction]:
        """One `{"id", "heads", "flags"}` for each text, in order. Without an id column, the id is its position, from 0.

        Args:
            texts: One text, several, a DataFrame, a Dataset, a list of dicts, a file or folder as a `Path`, or a list
                of documents as `Path`s.
            windows: Add each window's character range and scores, under `"windows"`.
            spans: Add each sentence's range and score under `"spans"`, and the marked ones' `"machine_share"`.
            explain: Add each word's range and weight under `"explanation"`. It is positive where it backs the answer.
            keep_columns: Add these of each row's cells under `"columns"`. An empty list is all of them.
            text_column: By default the column that the model was trained on, or `text`.
        """
        predictions, kept = list[Prediction](), KeptColumns(keep_columns or ())
        rows = self._texts(texts, text_column, id_column)
        options = PredictOptions(windows=windows, spans=spans, explain=explain)
        for items, answers in answer_rows(self._scorer, rows, options, Processes(alone=True), Repeats()):
            for item, own in zip(items, answers, strict=True):
                predictions.append(own if keep_columns is None else own | {"columns": kept.note(item)})
        kept.check()
        return predictions

    def embed(self, texts: str | Iterable[str | None] | Data, *, text_column: str | None = None) -> np.ndarray:
        """What the heads read: one float32 row for each text, which is all zeros for an empty one.

        Takes what `predict` does. A long text's row is its windows' mean, and an ensemble's are its first model's.
        """
        own = (item.text for item in self._texts(texts, text_column, None))
        embeddings = (item.embedding for buffer in buffers(own, str) for item in self._scorer.score(buffer))
        return np.fromiter(embeddings, (np.float32, self._scorer.config.embedding_size))

    def _texts(self, data: Any, text_column: str | None, id_column: str | None) -> Iterator[Example]:
        if is_row_of_frame(data, [text_column or "text", *self._scorer.text_columns]):
            data = [data.to_dict()]
        if not isinstance(data, PathLike) and not is_table(data) and not are_paths(data):
            items = iter([data] if isinstance(data, str) else data)
            first = list(islice(items, 1))
            data = chain(first, items)
            if not any(isinstance(item, Mapping) for item in first):
                if first and (text_column or id_column):
                    raise InputError("These are texts, which have no columns. To read a file, give it as a Path.")
                yield from (Example(number, _as_text(text), NO_ROW) for number, text in enumerate(data))
                return
        if self._scorer.reads_documents and isinstance(data, Path):
            data = read_as(data, None, None, as_document=True)
        with open_source(data) as source:
            yield from self._scorer.texts_of(source, text_column, id_column)


def scorer_of(model: Detector | str | Path | Sequence[str | Path], dtype: str = "auto") -> Scorer:
    if (torch := sys.modules.get("torch")) and isinstance(model, torch.nn.Module):
        raise InputError("Give a Detector or a folder. To get one of this model, call its save_pretrained.")
    if not isinstance(model, Detector):
        return Detector.from_pretrained(model, dtype=dtype)._scorer
    if dtype not in ("auto", model._scorer.precision):
        raise InputError(f"This detector is loaded in {model._scorer.precision}. For {dtype}, give its folder.")
    return model._scorer
