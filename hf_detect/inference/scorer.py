"""A loaded model, in PyTorch or ONNX, as a function from texts to logits."""

import json
import logging
from collections.abc import Callable, Iterator, Sequence
from copy import deepcopy
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Self

import numpy as np
import torch
from huggingface_hub import snapshot_download
from huggingface_hub.errors import HTTPError
from torch import Tensor, nn
from transformers import TokenizersBackend

from ..data.cleaning import has_cleaning
from ..data.io.contexts import with_contexts
from ..data.io.reader import Source, Text
from ..devices import best_device, prefers_bf16
from ..errors import InputError, first_line, listed
from ..model.answers import Prediction, answer_texts
from ..model.configuration import DetectorConfig
from ..model.modeling import DetectorModel
from ..model.scoring import Batching, Forward, Scored, run_windows, score_texts
from ..model.texts import buffers
from ..model_folder import ENSEMBLE_FILE, ONNX_FILE, WEIGHT_FILES
from ..pretrained import loading
from ..progress import progress_bar
from .explaining import with_explanations
from .onnx_runtime import onnx_forward
from .packing import can_pack, packed, split_packed
from .passages import Sentences, score_sentences, with_spans

logger = logging.getLogger(__name__)

DTYPES = ("auto", "float32", "bfloat16")


def find_model(name: str | Path) -> Path:
    """The folder of a finished detector, downloaded if `name` is on the Hub."""
    folder = Path(name).expanduser()
    if not folder.exists():
        try:
            folder = Path(snapshot_download(str(name), ignore_patterns=["*/*"]))
        except (OSError, ValueError, HTTPError) as error:
            raise InputError(
                f"The model {str(name)!r} is no folder here, and the Hub does not give it: {first_line(error)}\n"
                "Check the name. For a private model, run `hf auth login`."
            ) from error
    if (folder / ENSEMBLE_FILE).exists():
        raise InputError(f"{name} holds several models, and this needs one. Name a fold, such as {folder / 'fold-1'}.")
    try:
        is_detector = json.loads((folder / "config.json").read_bytes())["model_type"] == DetectorConfig.model_type
    except (OSError, ValueError, KeyError):
        is_detector = False
    if not is_detector:
        raise InputError(f"{name} is not a finished detector. Give the --output_dir of a run that has ended.")
    return folder


def stamp_of(folder: Path) -> set[tuple[str, int, int]]:
    paths = (path for pattern in ("config.json", *WEIGHT_FILES) for path in folder.glob(pattern))
    return {(path.name, path.stat().st_size, path.stat().st_mtime_ns) for path in paths}


def load_tokenizer(folder: Path) -> TokenizersBackend:
    if not (folder / "tokenizer.json").is_file():
        raise InputError(f"{folder} has no tokenizer.json. Save the detector's tokenizer there too.")
    tokenizer = TokenizersBackend.from_pretrained(folder)
    if not has_cleaning(tokenizer):
        logger.warning(
            "The tokenizer in %s is not a detector's own, so texts are not cleaned as it learnt them.", folder
        )
    return tokenizer


def load_weights(folder: Path, config: DetectorConfig, **options: Any) -> DetectorModel:
    options = {"dtype": torch.float32, "output_loading_info": True} | options
    with loading(str(folder), "model"):
        model, report = DetectorModel.from_pretrained(folder, config=config, **options)
    if report["missing_keys"]:
        raise InputError(f"{folder} lacks the weights {listed(sorted(report['missing_keys']), 3)}. Copy it again.")
    return model


def _torch_forward(model: DetectorModel, device: torch.device, in_bf16: bool) -> Forward:
    if in_bf16:
        # Only the products are rounded. Embeddings, norms, residual sums and the heads stay in float32.
        for layer in model.backbone.modules():
            if isinstance(layer, nn.Linear):
                layer.to(torch.bfloat16)
    model.to(device).eval()

    def forward(input_ids: Tensor, attention_mask: Tensor) -> tuple[Tensor, ...]:
        with torch.autocast(device.type, torch.bfloat16, enabled=in_bf16):
            return model.encode(input_ids, attention_mask)

    return forward


@dataclass(frozen=True)
class Logits:
    """Raw logits for all texts, which of them are empty, and the embeddings that were asked for."""

    values: Tensor
    empty: np.ndarray
    embeddings: np.ndarray


@dataclass(frozen=True)
class Scorer:
    folder: Path
    config: DetectorConfig
    tokenizer: TokenizersBackend
    forward: Forward
    device: torch.device
    precision: str
    batching: Batching | None
    stamp: Any = None

    @classmethod
    def load(cls, name: str | Path, device: str | torch.device | None = None, dtype: str = "auto") -> Self:
        """Uses the installed classes, and never runs the code in the model's folder."""
        if dtype not in DTYPES:
            raise InputError(f"dtype must be one of {listed(DTYPES)}, not {dtype!r}.")
        stamp = stamp_of(folder := find_model(name))
        with loading(str(name), "model"):
            config = DetectorConfig.from_pretrained(folder)
            tokenizer = load_tokenizer(folder)
        if (folder / ONNX_FILE).exists():
            forward = onnx_forward(folder / ONNX_FILE)
            return cls(folder, config, tokenizer, forward, torch.device("cpu"), "float32", None, stamp)
        return replace(cls.of(load_weights(folder, config), tokenizer, device, dtype), folder=folder, stamp=stamp)

    @classmethod
    def of(cls, model: DetectorModel, tokenizer: Any, device: str | torch.device | None, dtype: str) -> Self:
        """Takes the model over, which is then of no use for training."""
        device, batching = best_device() if device is None else torch.device(device), None
        config = deepcopy(model.config)  # packing changes the model's own
        if dtype == "auto":
            dtype = "bfloat16" if prefers_bf16(device.type, config.text_config.hidden_size) else "float32"
        if device.type == "cpu" and can_pack(model.backbone):
            # A server's batches are too small for sorting to save their padding.
            packed(model.backbone)
            batching = split_packed
        forward = _torch_forward(model, device, dtype == "bfloat16")
        return cls(Path(), config, tokenizer, forward, device, dtype, batching)

    def check_folder_is_as_loaded(self) -> None:
        """For work that takes the model's files, and not its weights in memory."""
        if stamp_of(self.folder) != self.stamp:
            raise InputError(f"{self.folder} has changed since this detector was loaded from it. Load it again.")

    @property
    def folders(self) -> list[Path]:
        return [self.folder]

    @property
    def text_columns(self) -> list[str]:
        return [self.config.text_column, "text"]

    def texts_of(self, source: Source, text_column: str | None = None, id_column: str | None = None) -> Iterator[Text]:
        """Read as the training rows were."""
        texts = source.texts([text_column] if text_column else self.text_columns, id_column)
        return with_contexts(texts, self.config.context_columns)

    def score(self, buffer: Sequence[str]) -> list[Scored]:
        try:
            return score_texts(buffer, self.tokenizer, self.config, self.forward, self.device, self.batching)
        except (ValueError, FloatingPointError) as error:
            raise InputError(str(error)) from error

    def sentences(self, buffer: Sequence[str], scored: Sequence[Scored]) -> list[Sentences]:
        def run(ids: list[list[int]]) -> list[Tensor]:
            pad_id = self.tokenizer.pad_token_id
            return run_windows(ids, pad_id, self.config, self.forward, self.device, self.batching)[2]

        return score_sentences(buffer, scored, self.tokenizer, self.config, run)

    def check_scores_sentences(self) -> None:
        if not self.config.reads_tokens:
            raise InputError("This model does not score sentences. For that, `train machine` on rows with `spans`.")

    def predict(
        self, buffer: Sequence[str], windows: bool = False, spans: bool = False, explain: bool = False
    ) -> list[Prediction]:
        if spans:
            self.check_scores_sentences()
        predictions = answer_texts(self.config, buffer, scored := self.score(buffer), windows)
        if spans:
            found = zip(predictions, self.sentences(buffer, scored), strict=True)
            predictions = [with_spans(self.config, prediction, sentences) for prediction, sentences in found]
        return with_explanations(self.config.heads, buffer, predictions, self._logits_of) if explain else predictions

    def _logits_of(self, buffer: Sequence[str]) -> Tensor:
        return torch.stack([item.logits for item in self.score(buffer)])

    def checking(self, check: Callable[[], None]) -> Self:
        """The same scorer, which calls `check` before each pass, so that an error there can stop long work."""

        def forward(input_ids: Tensor, attention_mask: Tensor) -> tuple[Tensor, ...]:
            check()
            return self.forward(input_ids, attention_mask)

        return replace(self, forward=forward)

    def _stream(self, texts: Sequence[str]) -> Iterator[Scored]:
        with progress_bar("Scoring", len(texts), "text") as progress:
            for buffer in buffers(texts, str):
                yield from self.score(buffer)
                progress.update(len(buffer))

    def logits(self, texts: Sequence[str], embed: Sequence[int] = ()) -> Logits:
        values = torch.zeros(len(texts), sum(head.width for head in self.config.heads), dtype=torch.float64)
        empty, slots = np.zeros(len(texts), dtype=bool), {row: slot for slot, row in enumerate(embed)}
        embeddings = torch.zeros(len(embed), self.config.embedding_size)
        for row, scored in enumerate(self._stream(texts)):
            values[row], empty[row] = scored.logits, not scored.spans
            if row in slots:
                embeddings[slots[row]] = scored.embedding
        return Logits(values, empty, embeddings.numpy())
