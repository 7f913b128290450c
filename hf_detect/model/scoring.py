"""From windows of tokens to each text's logits. Windows run in batches, and all that surrounds the model is NumPy."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import chain
from typing import Any

import numpy as np

from .heads import logit_columns
from .settings import DetectorSettings
from .texts import MAX_TEXT_LENGTH
from .windows import is_mostly_unknown, split_windows

BATCH_TOKENS = {"cpu": 1024, "gpu": 16384}
# The fixed cost of one more pass, in tokens. The GPU's is an estimate, set high so that it seldom splits.
PASS_COST = {"cpu": 96, "gpu": 4096}

# From a right-padded batch's ids and mask to its logits and embeddings, and its tokens' logits if the model has any.
Forward = Callable[[np.ndarray, np.ndarray], Sequence[np.ndarray]]
Batching = Callable[[Sequence[int]], list[list[int]]]
# Each window's logits, its embedding, and its tokens' logits, which are empty unless the model has any.
Outputs = tuple[np.ndarray, np.ndarray, list[np.ndarray]]


@dataclass(slots=True)
class Scored:
    """A text's logits and embedding, joined from those of its windows. An empty text has no windows."""

    logits: np.ndarray
    embedding: np.ndarray
    spans: list[tuple[int, int]]
    window_logits: np.ndarray
    is_unknown: bool = False
    token_logits: Sequence[np.ndarray] = ()


def length_batches(lengths: Sequence[int], tokens: int, pass_cost: float = math.inf) -> list[list[int]]:
    """Indices in batches of like length, each within `tokens` once padded.

    A new batch also starts where that saves more than `pass_cost` tokens of padding.
    """
    batches: list[list[int]] = []
    longest = room = 0
    for position, index in enumerate(sorted(range(len(lengths)), key=lambda index: -lengths[index])):
        if room < 1 or (longest - lengths[index]) * min(room, len(lengths) - position) > pass_cost:
            longest = lengths[index]
            room = tokens // longest
            batches.append([])
        batches[-1].append(index)
        room -= 1
    return batches


def padded_batching(device_type: str) -> Batching:
    kind = "cpu" if device_type == "cpu" else "gpu"
    return partial(length_batches, tokens=BATCH_TOKENS[kind], pass_cost=PASS_COST[kind])


class Batches:
    """Windows of token ids, laid out for the model."""

    def __init__(self, windows: Sequence[list[int]], pad_id: int, batching: Batching) -> None:
        self.lengths = np.array(list(map(len, windows)), dtype=np.int64)
        self._batches = []
        for rows in batching(self.lengths.tolist()):
            mask = np.arange(self.lengths[rows].max()) < self.lengths[rows, None]
            ids = np.full(mask.shape, pad_id, dtype=np.int64)
            ids[mask] = np.fromiter(chain.from_iterable(windows[row] for row in rows), np.int64)
            self._batches.append((rows, ids, mask.astype(np.int64)))

    def run(self, config: DetectorSettings, forward: Forward) -> Outputs:
        count = len(self.lengths)
        logits = np.zeros((count, sum(head.width for head in config.heads)))
        embeddings, token_logits = np.zeros((count, config.embedding_size), np.float32), [np.zeros(0)] * count
        for rows, ids, mask in self._batches:
            logits[rows], embeddings[rows], *by_token = forward(ids, mask)
            for row, own in zip(rows, by_token[0] if by_token else (), strict=False):
                token_logits[row] = own[: self.lengths[row]]
        if not np.isfinite(logits).all():
            raise FloatingPointError(
                "The model's scores are not finite. Load it in float32; if that fails too, retrain."
            )
        return logits, embeddings, token_logits


class Scoring:
    """One buffer of texts. Making it tokenises them, `batches.run` is the model's work, and `joined` what follows."""

    def __init__(self, texts: Sequence[str], tokenizer: Any, config: DetectorSettings, batching: Batching) -> None:
        if (longest := max(map(len, texts))) > MAX_TEXT_LENGTH:
            raise ValueError(f"A text has {longest:,} characters, and the limit is {MAX_TEXT_LENGTH:,}. Split it.")
        self._heads, self._unknown_id = config.heads, tokenizer.unk_token_id
        self._by_text = split_windows(texts, tokenizer, config.window_length)
        ids = [window.token_ids for windows in self._by_text for window in windows]
        self.batches = Batches(ids, tokenizer.pad_token_id, batching)

    def joined(self, outputs: Outputs) -> list[Scored]:
        logits, embeddings, token_logits = outputs
        scored, end, columns = [], 0, list(zip(self._heads, logit_columns(self._heads).values(), strict=True))
        for windows in self._by_text:
            rows = slice(end, end := end + len(windows))
            own = logits[rows]
            if len(windows) == 1:
                joined, embedding = own[0], embeddings[rows.start]
            elif windows:
                weights = self.batches.lengths[rows] / self.batches.lengths[rows].sum()
                joined = np.concatenate([head.join_windows(own[:, part], weights) for head, part in columns])
                embedding = weights.astype(np.float32) @ embeddings[rows]
            else:
                joined, embedding = own.sum(0), embeddings[rows].sum(0)
            spans = [(window.start, window.end) for window in windows]
            is_unknown = is_mostly_unknown([window.encoding for window in windows], self._unknown_id)
            scored.append(Scored(joined, embedding, spans, own, is_unknown, token_logits[rows]))
        return scored
