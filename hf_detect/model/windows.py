"""From texts to windows of tokens. A window is as much of a text as the model reads in one pass."""

from __future__ import annotations

import threading
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import TYPE_CHECKING, Any, Protocol

from .context import context_of, in_context
from .texts import encodable, passage_ranges

if TYPE_CHECKING:
    from transformers.tokenization_utils_base import EncodingFast  # `tokenizers.Encoding`

# How to truncate is a state of the tokenizer, which several threads may share.
_TOKENIZING = threading.Lock()
# Far more characters than a token has on average.
MAX_TOKEN_CHARACTERS = 16


class FastTokenizer(Protocol):
    """The little that scoring needs of a transformers tokenizer, so that an export can do without transformers."""

    backend_tokenizer: Any  # a `tokenizers.Tokenizer`
    split_special_tokens: bool
    pad_token_id: int
    unk_token_id: int | None


@dataclass(slots=True)
class Window:
    """The window of a text that covers the characters from `start` to `end`.

    Attributes:
        encoding: The tokens of this part of the text alone.
        token_ids: The model's input, which also has the text's context if there is room for it.
        offset: The position in the text from which the encoding's offsets count.
    """

    start: int
    end: int
    encoding: EncodingFast
    token_ids: list[int]
    offset: int = 0


def encode(
    tokenizer: FastTokenizer,
    inputs: Sequence[str | tuple[str, str]],
    length: int | None = None,
    strategy: str = "longest_first",
    direction: str = "right",
) -> list[EncodingFast]:
    """Return the encoding of each text or pair of texts. The tokens past `length` are in its `overflowing`.

    Args:
        strategy, direction: Which text of a pair is truncated, and at which end.
    """
    backend = tokenizer.backend_tokenizer
    with _TOKENIZING:
        backend.encode_special_tokens = tokenizer.split_special_tokens
        backend.no_padding()
        if length is None:
            backend.no_truncation()
        else:
            backend.enable_truncation(length, strategy=strategy, direction=direction)
        try:
            if hasattr(tokenizer, "encode_batch"):  # hf_detect's `ScoringTokenizer` has a faster one
                return tokenizer.encode_batch(inputs)
            return backend.encode_batch(inputs)
        finally:
            backend.no_truncation()  # or a tokenizer that is saved later would keep the direction


def is_mostly_unknown(encodings: Sequence[EncodingFast], unknown_id: int | None) -> bool:
    """Return whether over half of a text's tokens are the unknown token, as when BERT is given emoji."""
    unknown = sum(encoding.ids.count(unknown_id) for encoding in encodings)
    if not unknown:
        return False
    return 2 * unknown > sum(encoding.special_tokens_mask.count(0) for encoding in encodings)


def paired_ids(
    texts: Sequence[str], lengths: Sequence[int], tokenizer: FastTokenizer, limit: int
) -> dict[int, list[int]]:
    """Return the token ids of each text paired with as much of its context as fits in `limit`, by the text's index.

    A context that is too long loses its start, since its latest turn is what the text answers. A text that has
    no context, or no room for it, is left out.

    Args:
        lengths: The number of tokens of each text alone, special ones included. A length of 0 leaves the text out.
    """
    count_special = tokenizer.backend_tokenizer.num_special_tokens_to_add
    separators = count_special(is_pair=True) - count_special(is_pair=False)
    pairs = {}
    for index, (text, length) in enumerate(zip(texts, lengths, strict=True)):
        context = context_of(text)
        if context and 0 < length < limit - separators:
            pairs[index] = (encodable(text), encodable(context))
    if not pairs:
        return {}
    encodings = encode(tokenizer, list(pairs.values()), limit, "only_second", "left")
    # Cleaning may leave nothing of a context.
    return {index: pair.ids for index, pair in zip(pairs, encodings, strict=True) if 1 in pair.sequence_ids}


def split_windows(texts: Sequence[str], tokenizer: FastTokenizer, length: int) -> list[list[Window]]:
    """Split each text into windows of at most `length` tokens, whose ranges of characters cover it without overlap.

    A text without tokens has no windows. Only a text that fits in one window is given its context.
    """
    encodings = encode(tokenizer, list(map(encodable, texts)), length)
    by_text = [_windows_of(text, encoding) for text, encoding in zip(texts, encodings, strict=True)]
    lengths = [len(windows[0].token_ids) if len(windows) == 1 else 0 for windows in by_text]
    for index, ids in paired_ids(texts, lengths, tokenizer, length).items():
        by_text[index][0].token_ids = ids
    return by_text


def split_passages(text: str, tokenizer: FastTokenizer, length: int, words: int) -> list[Window]:
    """Split a long text into windows of at most `words` words and `length` tokens, which cover it without overlap.

    Each is given the text's context.
    """
    ranges = passage_ranges(text, words)
    context = context_of(text)
    if context:
        context = context[-length * MAX_TOKEN_CHARACTERS :]  # it is tokenised again for each passage
    passages = [in_context(text[start:end], context) for start, end in ranges]
    windows = []
    for (offset, _), of_passage in zip(ranges, split_windows(passages, tokenizer, length), strict=True):
        for window in of_passage:
            windows.append(Window(offset + window.start, len(text), window.encoding, window.token_ids, offset))
    # Cleaning may leave nothing of a passage, whose characters then go to a neighbour.
    for window, following in pairwise(windows):
        window.end = following.start
    if windows:
        windows[0].start = 0
    return windows


def cleaned(tokenizer: FastTokenizer, text: str) -> str:
    """Return a text as the tokenizer's normaliser leaves it."""
    with _TOKENIZING:
        normalizer = tokenizer.backend_tokenizer.normalizer
        normalized = normalizer.normalize_str(encodable(text)) if normalizer else text
    return normalized.replace("▁", " ")  # SentencePiece's sign for a space


def _windows_of(text: str, truncated: EncodingFast) -> list[Window]:
    """Return a window for a truncated encoding and for each of its overflows, unless that has only special tokens."""
    windows: list[Window] = []
    for encoding in (truncated, *truncated.overflowing):
        is_special = encoding.special_tokens_mask
        if 0 not in is_special:
            continue
        start = 0
        if windows:
            first_token = is_special.index(0)
            start = encoding.offsets[first_token][0]
            windows[-1].end = start
        windows.append(Window(start, len(text), encoding, encoding.ids))
    return windows
