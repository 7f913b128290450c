"""`Detector`: the public class for predicting with a finished model from Python."""

import sys
import tempfile
import threading
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from itertools import chain, islice
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Self

import numpy as np

from ..data.io.memory import is_arrow, is_row_of_frame, is_table, plain_cell
from ..data.io.reader import Data, Example, are_paths, open_source, read_as
from ..data.io.rows import Row, is_blank
from ..errors import InputError, check_format_version, explain_light_install
from ..model.answers import Prediction
from ..model.texts import buffers
from ..settings.prediction import PredictOptions
from .batch.processes import Processes
from .batch.repeats import Repeats
from .batch.streaming import answer_rows
from .ensemble import load_models
from .formats.kept_columns import KeptColumns
from .formats.ranking import Answered
from .model_folders import trust_remote_code_of
from .portable import FORMAT_VERSION, PortableModel, load_portable, to_portable, write_files
from .runtimes.base import Device
from .scorer import Scorer

if TYPE_CHECKING:
    from huggingface_hub import CommitInfo
    from pandas import DataFrame

# Stands for the row of a text that was given as a plain string.
NO_ROW = Row("the texts", "", {})


def _as_text(value: object) -> str:
    """Return a string as it is, and a missing value such as `None` or NaN as the empty text."""
    if isinstance(value, str):
        return value
    cell = plain_cell(value)
    if isinstance(cell, str):  # from an Arrow array
        return cell
    if is_blank(cell):
        return ""
    raise InputError(f"Each text must be a string, not {type(value).__name__}.")


def _column_names(names: Sequence[str] | None) -> list[str] | None:
    """Return the value of `keep_columns` as a list. One string is one name."""
    if names is None:
        return None
    return [names] if isinstance(names, str) else list(names)


class Detector:
    """A trained text detector, loaded for prediction. Get one from `Detector.from_pretrained` or `hf_detect.train`.

    It reads texts of any length, by splitting long ones into windows, and applies the model's calibration. Several
    threads may share one detector.

    It can be pickled. The pickle holds the model's files, so a worker needs neither the folder nor the Hub. The model
    is loaded there at its first use, in the same precision, and on the default device if the worker lacks the one that
    was named. Pickling raises an `InputError` if the model's folder has changed since it was loaded.

    ```python
    detector = Detector.from_pretrained("out/pan")
    predictions = detector.predict(["A first text.", "A second text."])
    print(predictions[0]["heads"]["authorship"]["label"])
    ```
    """

    def __init__(self, scorer: Scorer | None, device: Device = None) -> None:
        self._loaded = scorer
        self._device = device
        self._working_folder = Path()
        with suppress(FileNotFoundError):  # it may have been deleted under a server
            self._working_folder = Path.cwd()
        # The rest is for a detector that was unpickled.
        self._portable: PortableModel | None = None
        self._folder: tempfile.TemporaryDirectory[str] | None = None
        self._loading = threading.Lock()

    def __getstate__(self) -> PortableModel:
        return self._portable or to_portable(self._scorer, self._device, self._working_folder)

    def __setstate__(self, state: PortableModel) -> None:
        check_format_version("The pickled detector", state["format_version"], FORMAT_VERSION)
        Detector.__init__(self, None)
        self._portable = state

    @property
    def _scorer(self) -> Scorer:
        """The loaded model. An unpickled one is loaded only now, since clusters also unpickle where nothing runs."""
        with self._loading:
            if self._loaded is None:
                # Clusters kill their workers, so a folder that outlived the loading would never be deleted.
                with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as folder:
                    self._loaded = load_portable(self.__getstate__(), Path(folder))
            return self._loaded

    def _scorer_with_files(self) -> Scorer:
        """Return the loaded model with its folder in place, for work that reads that, such as calibration."""
        with self._loading:
            if self._portable is not None and self._folder is None:
                folder = tempfile.TemporaryDirectory(ignore_cleanup_errors=True)
                self._loaded = load_portable(self._portable, Path(folder.name))
                self._folder = folder
        return self._scorer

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
        return cls(load_models(names, device, dtype), device)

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
            texts: One string or an iterable of strings; a table, which is a DataFrame, a Dataset, an Arrow table,
                record batches or a list of dicts; a file or folder as a `Path`; or a list of `Path`s, each of which is
                one document. A string is always a text, never a file's name. `None` counts as an empty text.
            windows: Add `"windows"`: the character range and the answers of each window that the text was read in.
            spans: Add `"spans"`, each sentence's character range and score, and `"machine_share"`, the fraction of
                the text that is marked as machine-written. This needs a `machine` model that was trained on spans.
            explain: Add `"explanation"`: each word's character range and weight. A positive weight supports the main
                head's answer. This costs about 12 predictions, or up to 24 for an ONNX export or an ensemble.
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
        options = PredictOptions(text_column, id_column, windows, spans, explain, _column_names(keep_columns))
        return [prediction for _, prediction in self._answer(texts, options)]

    def predict_frame(
        self,
        data: str | Iterable[str | None] | Data,
        *,
        windows: bool = False,
        spans: bool = False,
        explain: bool = False,
        keep_columns: Sequence[str] | None = None,
        text_column: str | None = None,
        id_column: str | None = None,
    ) -> "DataFrame":
        """Classify texts, and return a DataFrame with the columns of the CSV file that `hf-detect predict` writes.

        Args:
            data: Anything that `predict` accepts. The other arguments are those of `predict` too.

        Returns:
            One row for each text, with the index of `data` if that is a DataFrame or a Series. The columns are `id`,
            the kept columns, `HEAD.label` and `HEAD.scores.CLASS` for each head and class, and `flags`. Tags and flags
            are lists, and windows, spans and explanations are JSON. Without a verdict the label is `None`, and an empty
            text's scores are NaN.
        """
        with explain_light_install():
            import pandas

            from .formats.frame import as_frame

        options = PredictOptions(text_column, id_column, windows, spans, explain, _column_names(keep_columns))
        frame = as_frame(list(self._answer(data, options)), self._scorer.config.heads, options)
        if isinstance(data, pandas.DataFrame | pandas.Series):
            frame.index = pandas.Index([data.name]) if self._is_one_row(data, options) else data.index
        return frame

    def _answer(self, data: Data, options: PredictOptions) -> Iterator[Answered]:
        """Yield each example in anything that `predict` accepts, with its prediction."""
        examples = self._read_examples(data, options)
        kept = KeptColumns(options.keep_columns or ())
        for rows, answers in answer_rows(self._scorer, examples, options, Processes(alone=True), Repeats()):
            for example, prediction in zip(rows, answers, strict=True):
                if options.keep_columns is not None:
                    prediction["columns"] = kept.observe(example)
                yield example, prediction
        kept.check()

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

    def push_to_hub(self, repo_id: str, private: bool | None = None) -> "CommitInfo":
        """Upload the model to the Hugging Face Hub, with the token of `hf auth login` or `HF_TOKEN`.

        Only the weights, the config, the tokenizer, the code and the model card go up. The report, the checkpoints and
        the hashes of your texts do not. The card is rewritten for the repository's name; your own copy stays as it is.

        Args:
            repo_id: The repository, such as `"my-name/my-detector"`. It is created if it does not exist.
            private: Whether a new repository is private. By default the Hub decides, which for most accounts means
                public. With `True`, a repository that exists and is public is refused.

        Returns:
            The commit.

        Raises:
            InputError: If the push fails, the detector is an ensemble, or its folder has changed since it was loaded.
        """
        with explain_light_install():
            from ..output.hub import push_copy

        files, *others = self.__getstate__()["members"]
        if others:
            raise InputError("This detector is an average of several models. Push each to a repository of its own.")
        with tempfile.TemporaryDirectory() as scratch:
            write_files(files, Path(scratch, "model"))
            return push_copy(Path(scratch, "model"), repo_id, private)

    def _is_one_row(self, data: Data, options: PredictOptions) -> bool:
        return is_row_of_frame(data, [options.text_column or "text", *self._scorer.text_columns])

    def _read_examples(self, data: Data, options: PredictOptions) -> Iterator[Example]:
        """Stream the examples in anything that `predict` accepts."""
        if self._is_one_row(data, options):
            data = [data.to_dict()]
        if not isinstance(data, PathLike) and not is_table(data) and not are_paths(data):
            # This is an iterable of texts, of dicts or of record batches, and its first value tells which.
            values = iter([data] if isinstance(data, str) else data)
            first = list(islice(values, 1))
            if not first:
                return
            data = chain(first, values)
            if not isinstance(first[0], Mapping) and not is_arrow(first[0]):
                if options.text_column or options.id_column:
                    raise InputError("These are texts, which have no columns. To read a file, give it as a Path.")
                for number, text in enumerate(data):
                    yield Example(number, _as_text(text), NO_ROW)
                return
        if self._scorer.reads_documents and isinstance(data, Path):
            data = read_as(data, None, None, as_document=True)
        with open_source(data) as source:
            yield from self._scorer.read_examples(source, options.text_column, options.id_column)


def scorer_of(
    model: Detector | str | Path | Sequence[str | Path], dtype: str = "auto", device: Device = None
) -> Scorer:
    """Return the `Scorer` behind a `Detector`, or load one from whatever `Detector.from_pretrained` accepts."""
    torch = sys.modules.get("torch")
    if torch is not None and isinstance(model, torch.nn.Module):
        raise InputError("Give a Detector or a folder. To get one of this model, call its save_pretrained.")
    if not isinstance(model, Detector):
        return Detector.from_pretrained(model, device=device, dtype=dtype)._scorer
    scorer = model._scorer_with_files()
    if dtype not in ("auto", scorer.precision):
        raise InputError(f"This detector is loaded in {scorer.precision}. For {dtype}, give its folder.")
    return scorer
