"""From windows of tokens to each text's logits. Windows run in batches, and all that surrounds the model is NumPy."""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import chain

import numpy as np

from .decisions import decide
from .heads import Head, logit_columns
from .prose import as_judged
from .scope import is_longer, reasons_outside
from .settings import DetectorSettings
from .texts import MAX_TEXT_LENGTH
from .windows import FastTokenizer, Window, cleaned, is_mostly_unknown, split_passages, split_windows

BATCH_TOKENS = {"cpu": 1024, "gpu": 16384}
# The fixed cost of one more forward pass, in tokens. The GPU's is an estimate, set high so that it seldom splits.
PASS_COST = {"cpu": 96, "gpu": 4096}

# From a right-padded batch's ids and mask to its logits and embeddings, and its tokens' logits if the model has any.
Forward = Callable[[np.ndarray, np.ndarray], Sequence[np.ndarray]]
# From the windows' lengths in tokens to batches of their indices.
Batching = Callable[[Sequence[int]], list[list[int]]]
# Each window's logits, its embedding, and its tokens' logits, which are empty unless the model has any.
Outputs = tuple[np.ndarray, np.ndarray, list[np.ndarray]]


@dataclass(slots=True)
class Scored:
    """The model's outputs for one text.

    Attributes:
        logits: The logits of all heads side by side, joined from those of the windows.
        embedding: The weighted mean of the windows' embeddings.
        spans: The range of characters of each window, within the text as it is judged. An empty text has no windows.
        window_logits: A row of logits for each window.
        is_unknown: Most of the text's tokens are the tokenizer's unknown token.
        token_logits: For each window, a logit for each token if the model scores tokens.
        outside_scope: The flags that say how the text's language or length is outside the model's scope.
    """

    logits: np.ndarray
    embedding: np.ndarray
    spans: list[tuple[int, int]]
    window_logits: np.ndarray
    is_unknown: bool = False
    token_logits: Sequence[np.ndarray] = ()
    outside_scope: Sequence[str] = ()


def length_batches(lengths: Sequence[int], tokens: int, pass_cost: float = math.inf) -> list[list[int]]:
    """Group the indices of `lengths` into batches of similar length, each within `tokens` once it is padded.

    A new batch also starts where that saves more than `pass_cost` tokens of padding.
    """
    batches: list[list[int]] = []
    padded_length = 0
    free_rows = 0
    longest_first = sorted(range(len(lengths)), key=lambda index: -lengths[index])
    for position, index in enumerate(longest_first):
        padding_saved = (padded_length - lengths[index]) * min(free_rows, len(lengths) - position)
        if free_rows < 1 or padding_saved > pass_cost:
            padded_length = lengths[index]
            free_rows = tokens // padded_length
            batches.append([])
        batches[-1].append(index)
        free_rows -= 1
    return batches


def padded_batching(device_type: str) -> Batching:
    """Return `length_batches` with the limits that suit a CPU or a GPU."""
    kind = "cpu" if device_type == "cpu" else "gpu"
    return partial(length_batches, tokens=BATCH_TOKENS[kind], pass_cost=PASS_COST[kind])


class Batches:
    """Windows of token ids, in right-padded batches that are ready for the model."""

    def __init__(self, windows: Sequence[list[int]], pad_id: int, batching: Batching) -> None:
        self.lengths = np.array(list(map(len, windows)), dtype=np.int64)
        self._batches = []
        for rows in batching(self.lengths.tolist()):
            mask = np.arange(self.lengths[rows].max()) < self.lengths[rows, None]
            ids = np.full(mask.shape, pad_id, dtype=np.int64)
            ids[mask] = np.fromiter(chain.from_iterable(windows[row] for row in rows), np.int64)
            self._batches.append((rows, ids, mask.astype(np.int64)))

    def __iter__(self) -> Iterator[tuple[list[int], np.ndarray, np.ndarray]]:
        """Yield each batch as the indices of its windows, its token ids and its attention mask."""
        return iter(self._batches)

    def run(self, config: DetectorSettings, forward: Forward) -> Outputs:
        """Run the model on every batch, and return its outputs in the order in which the windows were given."""
        count = len(self.lengths)
        logits = np.zeros((count, sum(head.width for head in config.heads)))
        embeddings = np.zeros((count, config.embedding_size), np.float32)
        token_logits = [np.zeros(0)] * count
        for rows, ids, mask in self._batches:
            outputs = forward(ids, mask)
            logits[rows] = outputs[0]
            embeddings[rows] = outputs[1]
            if len(outputs) > 2:
                for row, padded in zip(rows, outputs[2], strict=True):
                    token_logits[row] = padded[: self.lengths[row]]
        if not np.isfinite(logits).all():
            raise FloatingPointError(
                "The model's scores are not finite. Load it in float32; if that fails too, retrain."
            )
        return logits, embeddings, token_logits


def windows_to_score(
    texts: Sequence[str], tokenizer: FastTokenizer, config: DetectorSettings
) -> tuple[list[list[Window]], list[bool]]:
    """Return the windows of each text, and whether each text is so long that they are passages."""
    clean = partial(cleaned, tokenizer)
    reads_passages = config.reads_passages
    is_in_passages = [reads_passages and is_longer(text, config.long_words, clean) for text in texts]
    others = [text for text, in_passages in zip(texts, is_in_passages, strict=True) if not in_passages]
    whole = iter(split_windows(others, tokenizer, config.window_length))
    windows_by_text = [
        split_passages(text, tokenizer, config.window_length, config.passage_words) if in_passages else next(whole)
        for text, in_passages in zip(texts, is_in_passages, strict=True)
    ]
    return windows_by_text, is_in_passages


def join_logits(
    heads: Sequence[Head], window_logits: np.ndarray, lengths: np.ndarray, is_in_passages: bool
) -> tuple[np.ndarray, np.ndarray]:
    """Return a text's logits from those of its windows, which have `lengths` tokens, and the weight of each window.

    Of passages, the one with the lowest `P(negative)` has all the weight. A mean would let padding hide it.
    """
    if is_in_passages:
        main = heads[0]
        worst = main.negative_score(decide(heads, window_logits)[main.name].scores).argmin()
        return window_logits[worst], np.arange(len(lengths)) == worst
    weights = lengths / lengths.sum()
    columns = logit_columns(heads)
    return np.concatenate([head.join_windows(window_logits[:, columns[head.name]], weights) for head in heads]), weights


class Scoring:
    """The three steps of scoring one buffer of texts, which may run in different threads.

    The constructor tokenises the texts, `batches.run` runs the model, and `join_windows` gathers its outputs by text.
    """

    def __init__(
        self, texts: Sequence[str], tokenizer: FastTokenizer, config: DetectorSettings, batching: Batching
    ) -> None:
        longest = max(map(len, texts))
        if longest > MAX_TEXT_LENGTH:
            raise ValueError(f"A text has {longest:,} characters, and the limit is {MAX_TEXT_LENGTH:,}. Split it.")
        texts = as_judged(config, texts)
        self._heads = config.heads
        self._unknown_id = tokenizer.unk_token_id
        clean = partial(cleaned, tokenizer)
        self._windows_by_text, self._is_in_passages = windows_to_score(texts, tokenizer, config)
        scope = config.scope if self._heads[0].can_flag else None
        self._outside_scope = [reasons_outside(scope, text, clean) if scope else [] for text in texts]
        ids = [window.token_ids for windows in self._windows_by_text for window in windows]
        self.batches = Batches(ids, tokenizer.pad_token_id, batching)

    def join_windows(self, outputs: Outputs) -> list[Scored]:
        """Return each text's outputs, from those that `batches.run` gave for its windows."""
        logits, embeddings, token_logits = outputs
        scored = []
        start = 0
        for index, windows in enumerate(self._windows_by_text):
            rows = slice(start, start + len(windows))
            window_logits = logits[rows]
            if len(windows) == 1:
                text_logits = window_logits[0]
                embedding = embeddings[start]
            elif windows:
                lengths = self.batches.lengths[rows]
                text_logits, weights = join_logits(self._heads, window_logits, lengths, self._is_in_passages[index])
                embedding = weights.astype(np.float32) @ embeddings[rows]
            else:
                text_logits = np.zeros(logits.shape[1], logits.dtype)
                embedding = np.zeros(embeddings.shape[1], embeddings.dtype)
            spans = [(window.start, window.end) for window in windows]
            is_unknown = is_mostly_unknown([window.encoding for window in windows], self._unknown_id)
            outside = self._outside_scope[index]
            scored.append(Scored(text_logits, embedding, spans, window_logits, is_unknown, token_logits[rows], outside))
            start = rows.stop
        return scored
