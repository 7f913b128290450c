"""Loading and running an exported model, with neither torch nor transformers."""

import json
import os
import sys
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from copy import deepcopy
from dataclasses import asdict
from pathlib import Path
from typing import Any

import numpy as np

from ...errors import InputError, first_line, missing_extra
from ...model.scoring import Forward, padded_batching
from ...model.settings import DetectorSettings
from ...output.model_files import ONNX_FILE
from .base import MIN_THREADED_WIDTH, Runtime
from .tokenizer import ScoringTokenizer, check_cleaning

INPUTS = ("input_ids", "attention_mask")
OUTPUTS = ("head_logits", "embeddings", "token_logits")
# An ONNX file names its producer within its first bytes, and a quantised one names the quantiser.
QUANTISER = b"onnx.quantize"
HEADER_BYTES = 64


class ExportedConfig(DetectorSettings):
    """An exported model's `config.json`. The backbone's config is not parsed, since that would need transformers."""

    def __init__(self, stored: dict[str, Any], embedding_size: int) -> None:
        super().__init__(**self.known_fields(stored))
        self.upgrade()
        self._stored = stored
        self._embedding_size = embedding_size

    @property
    def embedding_size(self) -> int:
        return self._embedding_size

    def save_pretrained(self, folder: Path) -> None:
        """Write `config.json` with the present settings. This does need transformers."""
        from ...model.configuration import DetectorConfig

        DetectorConfig.from_dict(deepcopy(self._stored | asdict(self))).save_pretrained(folder)


def _thread_count() -> int:
    """Return torch's number of threads if it is imported, else `OMP_NUM_THREADS`, else the number of usable cores."""
    if torch := sys.modules.get("torch"):
        return torch.get_num_threads()
    requested = os.environ.get("OMP_NUM_THREADS", "")
    if requested.isdecimal() and int(requested) > 0:
        return int(requested)
    if hasattr(os, "sched_getaffinity"):
        return len(os.sched_getaffinity(0))
    return os.cpu_count() or 1


def _unbatched(forward: Forward, workers: int) -> Forward:
    """Return a forward pass that runs each window of a batch on its own, `workers` of them at a time.

    In 8 bits, a batch shares one scale for its activations, so a text's scores would depend on its neighbours.
    """

    def forward_one(ids: np.ndarray, length: int) -> Sequence[np.ndarray]:
        return forward(ids[None, :length], np.ones((1, length), dtype=ids.dtype))

    def forward_each(ids: np.ndarray, mask: np.ndarray) -> Sequence[Any]:
        lengths = mask.sum(-1)
        if workers > 1 and len(ids) > 1:
            with ThreadPoolExecutor(workers) as pool:
                by_window = list(pool.map(forward_one, ids, lengths))
        else:
            by_window = list(map(forward_one, ids, lengths))
        # Each output is a list of rows and not an array, since the tokens' logits differ in length.
        return [[batch_of_one[0] for batch_of_one in output] for output in zip(*by_window, strict=True)]

    return forward_each


def _load_forward(path: Path, threads: int) -> Forward:
    """Open an ONNX file on the CPU, and return its forward pass."""
    try:
        import onnxruntime
    except ImportError:
        raise missing_extra("An exported model", "onnx") from None
    onnxruntime.disable_telemetry_events()  # the caller may have imported it before hf_detect could switch that off

    with path.open("rb") as file:
        is_quantised = QUANTISER in file.read(HEADER_BYTES)
    # One short text cannot keep several cores busy, so two run at a time. Each worker counts as one of the threads.
    workers = min(2, threads) if is_quantised else 1
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = threads - workers + 1
    # The kernel of that fusion is slower than the two that it replaces.
    session = onnxruntime.InferenceSession(
        str(path), options, providers=["CPUExecutionProvider"], disabled_optimizers=["SkipLayerNormFusion"]
    )

    names = [output.name for output in session.get_outputs() if output.name in OUTPUTS]

    def forward(ids: np.ndarray, mask: np.ndarray) -> Sequence[np.ndarray]:
        return session.run(names, dict(zip(INPUTS, (ids, mask), strict=True)))

    return _unbatched(forward, workers) if is_quantised else forward


def _embedding_size(forward: Forward) -> int:
    """Return the length of the model's embeddings, measured on a dummy window."""
    ids = np.full((1, 7), 5, dtype=np.int64)
    embeddings = forward(ids, np.ones_like(ids))[1]
    return len(embeddings[0])


def load_export(folder: Path) -> tuple[ExportedConfig, ScoringTokenizer, Runtime]:
    """Load the config, the tokenizer and the runtime of a folder that `export` wrote."""
    try:
        stored = json.loads((folder / "config.json").read_bytes())
        tokenizer = ScoringTokenizer.from_folder(folder)
        is_narrow = stored["text_config"].get("hidden_size", MIN_THREADED_WIDTH) < MIN_THREADED_WIDTH
        forward = _load_forward(folder / ONNX_FILE, 1 if is_narrow else _thread_count())
        config = ExportedConfig(stored, _embedding_size(forward))
    except InputError:
        raise
    except Exception as error:  # the errors of tokenizers and ONNX Runtime share no narrower base class
        raise InputError(f"{folder} cannot be loaded: {first_line(error)}\nExport or copy it again.") from error
    check_cleaning(tokenizer, folder)
    return config, tokenizer, Runtime(forward, padded_batching("cpu"), "float32")
