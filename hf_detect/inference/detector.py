"""The way to use a finished model from Python."""

from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Self

import torch

from ..data.rows import is_blank
from ..errors import InputError
from ..model.answers import Prediction
from ..model.texts import buffers
from .ensemble import load_models
from .scorer import Scorer


def _as_text(value: object) -> str:
    if isinstance(value, str):
        return value
    if value is None or (isinstance(value, float) and is_blank(value)):
        return ""
    raise InputError(f"Each text must be a string, not {type(value).__name__}.")


class Detector:
    """A trained detector. Make one with `from_pretrained`."""

    def __init__(self, scorer: Scorer) -> None:
        self._scorer = scorer

    @classmethod
    def from_pretrained(
        cls, model: str | Path | Sequence[str | Path], *, device: str | torch.device | None = None, dtype: str = "auto"
    ) -> Self:
        """Load a training run's output, an exported folder, or a model on the Hub. A list of them is averaged.

        Args:
            device: By default the best at hand.
            dtype: `float32`, `bfloat16`, or `auto`, which takes bfloat16 where it is faster.
        """
        return cls(load_models([model] if isinstance(model, str | Path) else model, device, dtype))

    def predict(self, texts: str | Iterable[str | None], *, windows: bool = False) -> list[Prediction]:
        """One `{"id", "heads", "flags"}` for each text, in order. The id is its position, from 0.

        Args:
            windows: Add each window's character range and scores, under `"windows"`.
        """
        predictions: list[Prediction] = []
        for buffer in buffers(map(_as_text, [texts] if isinstance(texts, str) else texts), str):
            for prediction in self._scorer.predict(buffer, windows):
                predictions.append({"id": len(predictions), **prediction})
        return predictions
