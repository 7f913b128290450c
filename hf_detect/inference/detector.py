"""`Detector`: the public class for predicting with a finished model from Python."""

import sys
from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import chain, islice
from os import PathLike
from pathlib import Path
from typing import Self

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
from .model_folders import trust_remote_code_of
from .runtimes.base import Device
from .scorer import Scorer

# Stands for the row of a text that was given as a plain string.
NO_ROW = Row("the texts", "", {})


def _as_text(value: object) -> str:
    """Return a string as it is, and a missing value such as `None` or NaN as the empty text."""
    if isinstance(value, str):
        return value
    if is_blank(plain_cell(value)):
        return ""
    raise InputError(f"Each text must be a string, not {type(value).__name__}.")


class Detector:
    """A trained text detector, loaded for prediction. Get one from `Detector.from_pretrained` or `hf_detect.train`.

    It reads texts of any length, by splitting long ones into windows, and applies the model's calibration. Several
    threads may share one detector.

    ```python
    detector = Detector.from_pretrained("out/pan")
    predictions = detector.predict(["A first text.", "A second text."])
    print(predictions[0]["heads"]["authorship"]["label"])
    ```
    """

    def __init__(self, scorer: Scorer) -> None:
        self._scorer = scorer

    @classmethod
    def from_pretrained(
        cls,
        model: str | Path | Sequence[str | Path],
        *,
        device: Device = None,
        dtype: str = "auto",
        trust_remote_code: bool = False,
    ) -> Self:
        """Load a detector from a folder or from the Hugging Face Hub. Any sequence classifier loads as one too.

        Args:
            model: The output folder of `train`, `calibrate` or `export`, or a model's name on the Hub. A list of
                models, or the output folder of `train` with folds, loads an ensemble that averages their probabilities.
            device: A `torch.device` or its name, such as `"cpu"` or `"cuda:1"`. By default a GPU if there is one. An
                ONNX export always runs on the CPU.
            dtype: `"float32"`, `"bfloat16"`, or `"auto"`, which chooses bfloat16 where it is faster. It has no effect
                on an ONNX export.
            trust_remote_code: Run the code that a classifier brings, if it needs any. No other stored code is ever run.

        Raises:
            InputError: If a model cannot be found or loaded, the device is not available, or the models cannot be
                averaged.
        """
        names = [model] if isinstance(model, str | Path) else model
        if trust_remote_code:
            trust_remote_code_of(names)
        return cls(load_models(names, device, dtype))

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
        """Classify texts, and return one prediction for each, in order.

        Args:
            texts: One string or an iterable of strings; a table, which is a DataFrame, a Dataset or a list of dicts; a
                file or folder as a `Path`; or a list of `Path`s, each of which is one document. A string is always a
                text, never a file's name. `None` counts as an empty text.
            windows: Add `"windows"`: the character range and the answers of each window that the text was read in.
            spans: Add `"spans"`, each sentence's character range and score, and `"machine_share"`, the fraction of
                the text that is marked as machine-written. This needs a `machine` model that was trained on spans.
            explain: Add `"explanation"`: each word's character range and weight. A positive weight supports the main
                head's answer. This scores each text up to 24 more times.
            keep_columns: Add `"columns"`: the row's values in these columns. An empty list means all columns.
            text_column: The column of the texts. By default the one that the model was trained on, or `text`.
            id_column: The column of the ids. By default `id`, if there is one.

        Returns:
            A list of dicts, even for a single text. `"id"` is the row's id, or without an id column, its position from
            0. `"heads"` maps each head's name to its `"label"` and to `"scores"`, the probability of each class. The
            label is a class, a list of tags for a multi-label head, or `None` if the text is empty or the model
            abstains. `"flags"` lists notes such as `"short"` and `"uncertain"`.

        Raises:
            InputError: If the input cannot be read, a column is missing, or the model cannot give what is asked for.
        """
        if isinstance(keep_columns, str):
            keep_columns = [keep_columns]
        options = PredictOptions(
            text_column=text_column,
            id_column=id_column,
            windows=windows,
            spans=spans,
            explain=explain,
            keep_columns=None if keep_columns is None else list(keep_columns),
        )
        examples = self._read_examples(texts, options)
        kept = KeptColumns(options.keep_columns or ())
        predictions = []
        for rows, answers in answer_rows(self._scorer, examples, options, Processes(alone=True), Repeats()):
            for example, prediction in zip(rows, answers, strict=True):
                if options.keep_columns is not None:
                    prediction["columns"] = kept.observe(example)
                predictions.append(prediction)
        kept.check()
        return predictions

    def embed(self, texts: str | Iterable[str | None] | Data, *, text_column: str | None = None) -> np.ndarray:
        """Return each text's embedding, which is the vector that the model's classification heads read.

        A long text's embedding is the mean over its windows, and an empty text's is all zeros. An ensemble returns
        the embeddings of its first model.

        Args:
            texts: Anything that `predict` accepts.
            text_column: The column of the texts. By default the one that the model was trained on, or `text`.

        Returns:
            A float32 array of shape `(texts, embedding size)`.
        """
        examples = self._read_examples(texts, PredictOptions(text_column=text_column))
        strings = (example.text for example in examples)
        embeddings = (scored.embedding for buffer in buffers(strings, str) for scored in self._scorer.score(buffer))
        return np.fromiter(embeddings, (np.float32, self._scorer.config.embedding_size))

    def _read_examples(self, data: Data, options: PredictOptions) -> Iterator[Example]:
        """Stream the examples in anything that `predict` accepts."""
        if is_row_of_frame(data, [options.text_column or "text", *self._scorer.text_columns]):
            data = [data.to_dict()]
        if not isinstance(data, PathLike) and not is_table(data) and not are_paths(data):
            # This is an iterable of texts or of dicts, and its first value tells which.
            values = iter([data] if isinstance(data, str) else data)
            first = list(islice(values, 1))
            if not first:
                return
            data = chain(first, values)
            if not isinstance(first[0], Mapping):
                if options.text_column or options.id_column:
                    raise InputError("These are texts, which have no columns. To read a file, give it as a Path.")
                for number, text in enumerate(data):
                    yield Example(number, _as_text(text), NO_ROW)
                return
        if self._scorer.reads_documents and isinstance(data, Path):
            data = read_as(data, None, None, as_document=True)
        with open_source(data) as source:
            yield from self._scorer.read_examples(source, options.text_column, options.id_column)


def scorer_of(model: Detector | str | Path | Sequence[str | Path], dtype: str = "auto") -> Scorer:
    """Return the `Scorer` behind a `Detector`, or load one from whatever `Detector.from_pretrained` accepts."""
    torch = sys.modules.get("torch")
    if torch is not None and isinstance(model, torch.nn.Module):
        raise InputError("Give a Detector or a folder. To get one of this model, call its save_pretrained.")
    if not isinstance(model, Detector):
        return Detector.from_pretrained(model, dtype=dtype)._scorer
    if dtype not in ("auto", model._scorer.precision):
        raise InputError(f"This detector is loaded in {model._scorer.precision}. For {dtype}, give its folder.")
    return model._scorer
