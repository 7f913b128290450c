"""From labelled rows to the token ids and targets that the trainer reads."""

import logging
from collections.abc import Sequence
from typing import Any

import numpy as np
from datasets import Dataset

from ..data.reader import Text
from ..model.texts import buffers, encodable

logger = logging.getLogger(__name__)


def clean_texts(texts: Sequence[Text], cleaner: Any) -> list[str]:
    return [cleaner.normalize_str(encodable(item.text)) for item in texts]


def tokenize(texts: Sequence[str], targets: np.ndarray, tokenizer: Any, role: str) -> Dataset:
    """Training sees the first window of each text."""
    ids, cut = [], 0
    for buffer in buffers(texts, str):
        for encoding in tokenizer(buffer, truncation=True, return_overflowing_tokens=False).encodings:
            ids.append(np.array(encoding.ids, dtype=np.int32))
            cut += bool(encoding.overflowing)
    if cut:
        message = "%d of %d %s texts are over %d tokens. Training sees their start; prediction scores all windows."
        logger.warning(message, cut, len(texts), role, tokenizer.model_max_length)
    return Dataset.from_dict({"input_ids": ids, "labels": targets})
