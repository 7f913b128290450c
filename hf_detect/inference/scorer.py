"""A loaded model, in PyTorch or ONNX, as a function from texts to logits. Only the first of these imports torch."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from copy import deepcopy
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

import numpy as np

from ..data.io.contexts import with_contexts
from ..data.io.reader import Example, Source
from ..errors import InputError, explain_light_install, quoted_list
from ..model.answers import Prediction, answer_texts
from ..model.context import key_of
from ..model.scoring import Batches, Scored, Scoring
from ..model.settings import DetectorSettings
from ..model.texts import buffers
from ..output.model_files import ONNX_FILE
from ..settings.prediction import PredictOptions
from ..utils.progress import progress_bar
from .explanations import with_explanations
from .model_folders import file_stamps, find_model
from .runtimes.base import Device, Runtime
from .runtimes.onnx import load_export
from .runtimes.tokenizer import ScoringTokenizer
from .sentences import Sentences, score_sentences, with_spans

if TYPE_CHECKING:
    from torch import Tensor

DTYPES = ("auto", "float32", "bfloat16")


@contextmanager
def _as_input_error() -> Iterator[None]:
    try:
        yield
    except (ValueError, FloatingPointError) as error:
        raise InputError(str(error)) from error


@dataclass(frozen=True)
class Logits:
    """Raw logits for all texts, which of them are empty, and the embeddings that were asked for."""

    values: "Tensor"
    empty: np.ndarray
    embeddings: np.ndarray


@dataclass(frozen=True)
class Scorer:
    """`config` is a `DetectorConfig`, or for an export, the same settings without transformers."""

    folder: Path
    config: DetectorSettings
    tokenizer: Any
    runtime: Runtime
    stamp: Any = None

    @classmethod
    def load(cls, name: str | Path, device: Device = None, dtype: str = "auto") -> Self:
        """Uses the installed classes, and never runs the code in the model's folder."""
        if dtype not in DTYPES:
            raise InputError(f"dtype must be one of {quoted_list(DTYPES)}, not {dtype!r}.")
        stamp = file_stamps(folder := find_model(name))
        if (folder / ONNX_FILE).exists():
            return cls(folder, *load_export(folder), stamp)
        with explain_light_install():
            from .runtimes.pytorch import load_model

        return replace(cls.of(*load_model(folder, str(name)), device, dtype), folder=folder, stamp=stamp)

    @classmethod
    def of(cls, model: Any, tokenizer: Any, device: Device, dtype: str) -> Self:
        """Takes the `DetectorModel` over, which is then of no use for training."""
        from .runtimes.pytorch import torch_runtime

        config = deepcopy(model.config)  # packing changes the model's own
        return cls(Path(), config, ScoringTokenizer.of(tokenizer), torch_runtime(model, device, dtype))

    def check_folder_is_as_loaded(self) -> None:
        """For work that takes the model's files, and not its weights in memory."""
        if file_stamps(self.folder) != self.stamp:
            raise InputError(f"{self.folder} has changed since this detector was loaded from it. Load it again.")

    @property
    def folders(self) -> list[Path]:
        return [self.folder]

    @property
    def precision(self) -> str:
        return self.runtime.precision

    @property
    def text_columns(self) -> list[str]:
        return [self.config.text_column, "text"]

    @property
    def reads_documents(self) -> bool:
        """Whether it judges authorship, so that a lone .txt file is one essay and not a text to a line."""
        return self.config.task in ("pan", "machine")

    def texts_of(
        self, source: Source, text_column: str | None = None, id_column: str | None = None
    ) -> Iterator[Example]:
        """Read as the training rows were."""
        texts = source.texts([text_column] if text_column else self.text_columns, id_column)
        return with_contexts(texts, self.config.context_columns)

    # Scoring has three steps, so that the model can work on one buffer while others are tokenised and answered.

    @_as_input_error()
    def tokenised(self, buffer: Sequence[str]) -> Any:
        return Scoring(buffer, self.tokenizer, self.config, self.runtime.batching)

    @_as_input_error()
    def run(self, tokenised: Any) -> Any:
        return tokenised.batches.run(self.config, self.runtime.forward)

    def joined(self, tokenised: Any, outputs: Any) -> list[Scored]:
        return tokenised.joined(outputs)

    def score(self, buffer: Sequence[str]) -> list[Scored]:
        return self.joined(tokenised := self.tokenised(buffer), self.run(tokenised))

    def sentences(self, buffer: Sequence[str], scored: Sequence[Scored]) -> list[Sentences]:
        def run(ids: list[list[int]]) -> list[np.ndarray]:
            batches = Batches(ids, self.tokenizer.pad_token_id, self.runtime.batching)
            return batches.run(self.config, self.runtime.forward)[2]

        return score_sentences(buffer, scored, self.tokenizer, self.config, run)

    def check_options(self, options: PredictOptions) -> None:
        if options.spans and not self.config.reads_tokens:
            raise InputError("This model does not score sentences. For that, `train machine` on rows with `spans`.")

    def answer(self, buffer: Sequence[str], scored: Sequence[Scored], options: PredictOptions) -> list[Prediction]:
        """`spans` and `explain` run the model again."""
        predictions = answer_texts(self.config, buffer, scored, options.windows)
        if options.spans:
            found = zip(predictions, self.sentences(buffer, scored), strict=True)
            predictions = [with_spans(self.config, prediction, sentences) for prediction, sentences in found]
        if options.explain:
            predictions = with_explanations(self.config.heads, buffer, predictions, self._logits_of)
        return predictions

    def _logits_of(self, buffer: Sequence[str]) -> np.ndarray:
        return np.array([item.logits for item in self.score(buffer)])

    def checking(self, check: Callable[[], None]) -> Self:
        """The same scorer, which calls `check` before each pass, so that an error there can stop long work."""

        def forward(ids: np.ndarray, mask: np.ndarray) -> Sequence[np.ndarray]:
            check()
            return self.runtime.forward(ids, mask)

        return replace(self, runtime=replace(self.runtime, forward=forward))

    def logits(self, texts: Sequence[str], embed: Sequence[int] = ()) -> Logits:
        """For fitting and judging, which are done in torch."""
        import torch

        values = np.zeros((len(texts), sum(head.width for head in self.config.heads)))
        empty, slots = np.zeros(len(texts), dtype=bool), {row: slot for slot, row in enumerate(embed)}
        embeddings = np.zeros((len(embed), self.config.embedding_size), dtype=np.float32)
        rows_by_text: dict[tuple[str, str | None], list[int]] = {}
        for row, text in enumerate(texts):
            rows_by_text.setdefault(key_of(text), []).append(row)
        with progress_bar("Scoring", len(rows_by_text), "text") as progress:
            for buffer in buffers(rows_by_text.values(), lambda rows: texts[rows[0]]):
                for rows, scored in zip(buffer, self.score([texts[rows[0]] for rows in buffer]), strict=True):
                    values[rows], empty[rows] = scored.logits, not scored.spans
                    embeddings[[slots[row] for row in rows if row in slots]] = scored.embedding
                progress.update(len(buffer))
        return Logits(torch.from_numpy(values), empty, embeddings)
