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
from ..model_folders import check_cleaning
from .base import MIN_THREADED_WIDTH, Runtime
from .tokenizer import ScoringTokenizer

INPUTS = ("input_ids", "attention_mask")
OUTPUTS = ("head_logits", "embeddings", "token_logits")
# An ONNX file begins with the name of what produced it.
QUANTISER, PRODUCER_WITHIN = b"onnx.quantize", 64


class ExportedConfig(DetectorSettings):
    """A config.json, whose backbone's part stays unread."""

    def __init__(self, stored: dict[str, Any], embedding_size: int) -> None:
        super().__init__(**self.known_fields(stored))
        self.upgrade()
        self._stored, self._embedding_size = stored, embedding_size

    @property
    def embedding_size(self) -> int:
        return self._embedding_size

    def save_pretrained(self, folder: Path) -> None:
        from ...model.configuration import DetectorConfig

        DetectorConfig.from_dict(deepcopy(self._stored | asdict(self))).save_pretrained(folder)


def _threads() -> int:
    if torch := sys.modules.get("torch"):
        return torch.get_num_threads()
    if (asked := os.environ.get("OMP_NUM_THREADS", "")).isdecimal() and int(asked):
        return int(asked)
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def _each_alone(forward: Forward, at_a_time: int) -> Forward:
    """In 8 bits, a batch shares one scale for its activations, so a text's scores would depend on its neighbours."""

    def alone(ids: np.ndarray, length: int) -> Sequence[np.ndarray]:
        return forward(ids[None, :length], np.ones((1, length), dtype=ids.dtype))

    def forward_each(ids: np.ndarray, mask: np.ndarray) -> Sequence[Any]:
        with ThreadPoolExecutor(at_a_time) as threads:
            by_text = (threads.map if min(at_a_time, len(ids)) > 1 else map)(alone, ids, mask.sum(-1))
            return [[own[0] for own in output] for output in zip(*by_text, strict=True)]

    return forward_each


def _forward(path: Path, threads: int) -> Forward:
    try:
        import onnxruntime
    except ImportError:
        raise missing_extra("An exported model", "onnx") from None
    onnxruntime.disable_telemetry_events()  # the caller may have imported it before hf_detect could switch that off

    with path.open("rb") as file:
        is_quantised = QUANTISER in file.read(PRODUCER_WITHIN)
    # One short text cannot keep several cores busy, so two run at a time. Each brings a thread of its own.
    at_a_time = min(2, threads) if is_quantised else 1
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = threads - at_a_time + 1
    # The kernel of that fusion is slower than the two that it replaces.
    session = onnxruntime.InferenceSession(
        str(path), options, providers=["CPUExecutionProvider"], disabled_optimizers=["SkipLayerNormFusion"]
    )

    def forward(ids: np.ndarray, mask: np.ndarray) -> Sequence[np.ndarray]:
        return session.run(None, dict(zip(INPUTS, (ids, mask), strict=True)))

    return _each_alone(forward, at_a_time) if is_quantised else forward


def load_export(folder: Path) -> tuple[ExportedConfig, ScoringTokenizer, Runtime]:
    try:
        stored, tokenizer = json.loads((folder / "config.json").read_bytes()), ScoringTokenizer.from_folder(folder)
        is_narrow = stored["text_config"].get("hidden_size", MIN_THREADED_WIDTH) < MIN_THREADED_WIDTH
        forward = _forward(folder / ONNX_FILE, 1 if is_narrow else _threads())
        embedding = forward(np.full((1, 7), 5, dtype=np.int64), np.ones((1, 7), dtype=np.int64))[1][0]
        config = ExportedConfig(stored, len(embedding))
    except InputError:
        raise
    except Exception as error:  # their errors share no narrower base class
        raise InputError(f"{folder} cannot be loaded: {first_line(error)}\nExport or copy it again.") from error
    check_cleaning(tokenizer, folder)
    return config, tokenizer, Runtime(forward, padded_batching("cpu"), "float32")
