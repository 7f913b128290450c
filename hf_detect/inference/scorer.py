"""`Scorer`: a loaded PyTorch or ONNX model, as a function from texts to logits. An ONNX one does not import torch."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from copy import deepcopy
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Self, TypeVar

import numpy as np

from ..data.io.contexts import with_contexts
from ..data.io.reader import Example, Source
from ..errors import InputError, explain_light_install, quoted_list
from ..model.answers import Prediction, WordWeight, answer_texts, reasons_for_no_verdict
from ..model.context import key_of
from ..model.decisions import Decision, decide
from ..model.excerpts import Excerpt
from ..model.heads import Head
from ..model.prose import as_judged
from ..model.scoring import Batches, Outputs, Scored, Scoring
from ..model.settings import DetectorSettings
from ..model.texts import buffers
from ..output.model_files import ONNX_FILE
from ..settings.prediction import PredictOptions
from ..utils.progress import progress_bar
from .explanations import explain_by_gradients
from .model_folders import FileStamps, file_stamps, find_model
from .occlusion import explain_by_occlusion
from .runtimes.base import Device, Runtime
from .runtimes.onnx import load_export
from .runtimes.tokenizer import ScoringTokenizer
from .sentences import Sentences, score_sentences, with_spans

if TYPE_CHECKING:
    from torch import Tensor
    from transformers import PreTrainedTokenizerBase

    from ..model.modeling import DetectorModel

Result = TypeVar("Result")

DTYPES = ("auto", "float32", "bfloat16")


@contextmanager
def _as_input_error() -> Iterator[None]:
    """Turn the errors of `hf_detect.model`, which is saved with a model and cannot import ours, into `InputError`."""
    try:
        yield
    except (ValueError, FloatingPointError) as error:
        raise InputError(str(error)) from error


@dataclass(frozen=True)
class Logits:
    """A model's outputs for a list of texts.

    Attributes:
        texts: The texts, as they were judged.
        values: The raw logits of all heads side by side, of shape `(texts, logits)`.
        empty: Whether each text has no tokens.
        reasons: For each text, the flags that say why it gets no verdict, whatever its scores. Most texts have none.
        embeddings: One row for each text whose embedding was asked for.
    """

    texts: Sequence[str]
    values: "Tensor"
    empty: np.ndarray
    reasons: Sequence[Sequence[str]]
    embeddings: np.ndarray

    @property
    def out_of_scope(self) -> np.ndarray:
        """A mask of the texts that have a reason for no verdict."""
        return np.array([bool(reasons) for reasons in self.reasons], dtype=bool)

    def decide(self, heads: Sequence[Head]) -> dict[str, Decision]:
        """Return each head's decision on the texts, by the rule that `predict` applies."""
        return decide(heads, self.values, self.texts, self.values.new_tensor(self.out_of_scope).bool())

    def take(self, rows: Sequence[int] | np.ndarray) -> "Logits":
        """Return the rows with these indices. Every row must have an embedding."""
        texts = [self.texts[row] for row in rows]
        reasons = [self.reasons[row] for row in rows]
        return Logits(texts, self.values[list(rows)], self.empty[rows], reasons, self.embeddings[rows])

    def with_rows(self, rows: np.ndarray, other: "Logits") -> "Logits":
        """Return a copy in which the rows with these indices are those of `other`. It keeps no embeddings."""
        texts = list(self.texts)
        reasons = list(self.reasons)
        for position, row in enumerate(rows):
            texts[row] = other.texts[position]
            reasons[row] = other.reasons[position]
        values = self.values.clone()
        values[rows] = other.values
        empty = self.empty.copy()
        empty[rows] = other.empty
        return Logits(texts, values, empty, reasons, self.embeddings[:0])


@dataclass(frozen=True)
class Scorer:
    """A loaded model, which turns texts into logits and predictions. `Detector` is its public interface.

    A `buffer` is a list of texts of bounded size, as `model.texts.buffers` forms them.

    Attributes:
        folder: Where the model's files are.
        config: A `DetectorConfig`, or for an exported model, the same settings without transformers.
        stamp: The state of the model's files when it was loaded, or `None` if it was not loaded from them.
    """

    folder: Path
    config: DetectorSettings
    tokenizer: "ScoringTokenizer | PreTrainedTokenizerBase"
    runtime: Runtime
    stamp: FileStamps | None = None

    @classmethod
    def load(cls, name: str | Path, device: Device = None, dtype: str = "auto") -> Self:
        """Load one model from a folder or the Hub, with the installed classes. The code in its folder is never run."""
        if dtype not in DTYPES:
            raise InputError(f"dtype must be one of {quoted_list(DTYPES)}, not {dtype!r}.")
        folder = find_model(name)
        stamp = file_stamps(folder)
        if (folder / ONNX_FILE).exists():
            config, tokenizer, runtime = load_export(folder)
            return cls(folder, config, tokenizer, runtime, stamp)
        with explain_light_install():
            from .runtimes.pytorch import load_model

        model, tokenizer = load_model(folder, str(name))
        return replace(cls.of(model, tokenizer, device, dtype), folder=folder, stamp=stamp)

    @classmethod
    def of(cls, model: "DetectorModel", tokenizer: "PreTrainedTokenizerBase", device: Device, dtype: str) -> Self:
        """Return a scorer for a model in memory. It changes the model in place, which cannot be trained afterwards."""
        from .runtimes.pytorch import torch_runtime

        config = deepcopy(model.config)  # packing changes the original
        return cls(Path(), config, ScoringTokenizer.of(tokenizer), torch_runtime(model, device, dtype))

    def check_folder_is_as_loaded(self) -> None:
        """Raise an `InputError` if the model's files have changed since loading. Call it before working from them."""
        if file_stamps(self.folder) != self.stamp:
            raise InputError(f"{self.folder} has changed since this detector was loaded from it. Load it again.")

    @property
    def folders(self) -> list[Path]:
        """The folder of each model: one, or several for an ensemble."""
        return [self.folder]

    @property
    def precision(self) -> str:
        """The name of the dtype that the model computes in."""
        return self.runtime.precision

    @property
    def text_columns(self) -> list[str]:
        """The columns in which texts are looked for by default, in order of preference."""
        return [self.config.text_column, "text"]

    @property
    def reads_documents(self) -> bool:
        """Whether the model detects authorship, so that a lone .txt file is one document and not one text per line."""
        return self.config.reads_documents

    def read_examples(
        self, source: Source, text_column: str | None = None, id_column: str | None = None
    ) -> Iterator[Example]:
        """Stream a source's examples, with their texts and contexts read as the training rows were."""
        examples = source.examples([text_column] if text_column else self.text_columns, id_column)
        return with_contexts(examples, self.config.context_columns)

    # Scoring has three steps, so that the model can work on one buffer while others are tokenised and answered. The
    # lists that pass between the steps have one entry for each model: one here, and several in an `Ensemble`.

    @_as_input_error()
    def tokenise(self, buffer: Sequence[str]) -> list[Scoring]:
        """Tokenise texts into batches of windows. This is the first step of `score`."""
        return [Scoring(buffer, self.tokenizer, self.config, self.runtime.batching)]

    @_as_input_error()
    def run(self, tokenised: Sequence[Scoring]) -> list[Outputs]:
        """Run the model on the batches that `tokenised` returned. This is the second step of `score`."""
        return [tokenised[0].batches.run(self.config, self.runtime.forward)]

    def join_windows(self, tokenised: Sequence[Scoring], outputs: Sequence[Outputs]) -> list[Scored]:
        """Join the outputs of each text's windows. This is the last step of `score`."""
        return tokenised[0].join_windows(outputs[0])

    def score(self, buffer: Sequence[str]) -> list[Scored]:
        """Return each text's logits and embedding."""
        tokenised = self.tokenise(buffer)
        return self.join_windows(tokenised, self.run(tokenised))

    def sentences(self, buffer: Sequence[str], scored: Sequence[Scored]) -> list[Sentences]:
        """Return each text's sentences and their scores. `scored` is what `score` returned for these texts."""

        def run_windows(ids: list[list[int]]) -> list[np.ndarray]:
            batches = Batches(ids, self.tokenizer.pad_token_id, self.runtime.batching)
            _, _, token_logits = batches.run(self.config, self.runtime.forward)
            return token_logits

        return score_sentences(buffer, scored, self.tokenizer, self.config, run_windows)

    def check_options(self, options: PredictOptions) -> None:
        """Raise an `InputError` if the options ask for something that this model cannot give."""
        if options.spans and not self.config.reads_tokens:
            raise InputError("This model does not score sentences. For that, `train machine` on rows with `spans`.")

    def answer(self, buffer: Sequence[str], scored: Sequence[Scored], options: PredictOptions) -> list[Prediction]:
        """Turn what `score` returned into predictions. The options `spans` and `explain` run the model again."""
        buffer = as_judged(self.config, buffer)
        predictions = answer_texts(self.config, buffer, scored, options.windows)
        if options.spans:
            predictions = [
                with_spans(self.config, prediction, sentences)
                for prediction, sentences in zip(predictions, self.sentences(buffer, scored), strict=True)
            ]
        if options.explain:
            for prediction, words in zip(predictions, self._explain(buffer, scored, predictions), strict=True):
                prediction["explanation"] = words
        for text, prediction in zip(buffer, predictions, strict=True):
            if isinstance(text, Excerpt):
                for entries in (prediction.get("spans", ()), prediction.get("explanation", ())):
                    for entry in entries:
                        entry["start"], entry["end"] = text.original_range(entry["start"], entry["end"])
        return predictions

    def _explain(
        self, buffer: Sequence[str], scored: Sequence[Scored], predictions: Sequence[Prediction]
    ) -> list[list[WordWeight]]:
        """Return the weights of each text's words: by gradients where there is one model that has them."""
        attribute = self.runtime.attribute
        if attribute is None or len(self.folders) > 1:
            return explain_by_occlusion(self.config.heads, buffer, predictions, self._logits_of)
        return explain_by_gradients(self.config, self.tokenizer, attribute, buffer, scored, predictions)

    def _logits_of(self, buffer: Sequence[str]) -> np.ndarray:
        """Return the logits of parts of texts. Prose that lacks some words could pass for a heading, so it is kept."""
        if self.config.prose_only:
            buffer = [Excerpt.without(text, []) for text in buffer]
        return np.array([scored.logits for scored in self.score(buffer)])

    def with_stop_check(self, check: Callable[[], None]) -> Self:
        """Return a copy that calls `check` before each batch, so that `check` can stop long work by raising."""

        def checked(run: Callable[..., Result]) -> Callable[..., Result]:
            def check_and_run(*arrays: np.ndarray) -> Result:
                check()
                return run(*arrays)

            return check_and_run

        attribute = checked(self.runtime.attribute) if self.runtime.attribute else None
        return replace(self, runtime=replace(self.runtime, forward=checked(self.runtime.forward), attribute=attribute))

    def logits(self, texts: Sequence[str], embed: Sequence[int] = ()) -> Logits:
        """Return the logits of any number of texts as a torch tensor, for calibration and evaluation.

        A text that repeats is scored once.

        Args:
            embed: The indices of the texts whose embeddings are wanted too.
        """
        import torch

        texts = as_judged(self.config, texts)
        values = np.zeros((len(texts), sum(head.width for head in self.config.heads)))
        empty = np.zeros(len(texts), dtype=bool)
        reasons: list[Sequence[str]] = [()] * len(texts)
        can_flag = self.config.main_head.can_flag
        embeddings = np.zeros((len(embed), self.config.embedding_size), dtype=np.float32)
        embedding_index = {row: index for index, row in enumerate(embed)}
        rows_by_text: dict[tuple[str, str | None], list[int]] = {}
        for row, text in enumerate(texts):
            rows_by_text.setdefault(key_of(text), []).append(row)
        with progress_bar("Scoring", len(rows_by_text), "text") as progress:
            for groups in buffers(rows_by_text.values(), lambda rows: texts[rows[0]]):
                buffer = [texts[rows[0]] for rows in groups]
                results = self.score(buffer)
                of_buffer = reasons_for_no_verdict(self.config, buffer, results)
                for rows, scored, of_text in zip(groups, results, of_buffer, strict=True):
                    for row in rows:
                        reasons[row] = of_text if can_flag else ()
                    values[rows] = scored.logits
                    empty[rows] = not scored.spans
                    embeddings[[embedding_index[row] for row in rows if row in embedding_index]] = scored.embedding
                progress.update(len(buffer))
        return Logits(texts, torch.from_numpy(values), empty, reasons, embeddings)
