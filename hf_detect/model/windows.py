"""From texts to windows of tokens. Of a tokenizer it needs little, so that an export can do without transformers."""

import threading
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from .context import context_of
from .texts import encodable

# How to truncate is a state of the tokenizer, which several threads may share.
_TOKENIZING = threading.Lock()


@dataclass(slots=True)
class Window:
    start: int
    end: int
    encoding: Any
    token_ids: list[int]


def encode(tokenizer: Any, inputs: list[Any], length: int | None = None, strategy: str = "longest_first") -> list[Any]:
    """The `tokenizers.Encoding` of each text or pair. What lies past `length` is in its `overflowing`."""
    backend = tokenizer.backend_tokenizer
    with _TOKENIZING:
        backend.encode_special_tokens = tokenizer.split_special_tokens
        backend.no_padding()
        if length is None:
            backend.no_truncation()
        else:
            backend.enable_truncation(length, strategy=strategy)
        return (tokenizer if hasattr(tokenizer, "encode_batch") else backend).encode_batch(inputs)


def is_mostly_unknown(encodings: Sequence[Any], unknown_id: int | None) -> bool:
    """Whether the model sees next to nothing of a text, as when BERT is given emoji."""
    if not (unknown := sum(encoding.ids.count(unknown_id) for encoding in encodings)):
        return False
    return 2 * unknown > sum(encoding.special_tokens_mask.count(0) for encoding in encodings)


def paired_ids(texts: Sequence[str], lengths: Sequence[int], tokenizer: Any, limit: int) -> dict[int, list[int]]:
    """By their indices, the texts that leave room for context, with as much of it as fits. `lengths` are in tokens."""
    count_marks = tokenizer.backend_tokenizer.num_special_tokens_to_add
    marks = count_marks(is_pair=True) - count_marks(is_pair=False)
    pairs = {
        index: (encodable(text), encodable(context))
        for index, (text, length) in enumerate(zip(texts, lengths, strict=True))
        if (context := context_of(text)) and 0 < length < limit - marks
    }
    encodings = encode(tokenizer, list(pairs.values()), limit, "only_second") if pairs else []
    # Cleaning may leave nothing of a context.
    return {index: pair.ids for index, pair in zip(pairs, encodings, strict=True) if 1 in pair.sequence_ids}


def split_windows(texts: Sequence[str], tokenizer: Any, length: int) -> list[list[Window]]:
    """Cut each text into windows of at most `length` tokens, whose character ranges tile it."""
    by_text = []
    for text, first in zip(texts, encode(tokenizer, list(map(encodable, texts)), length), strict=True):
        windows: list[Window] = []
        for encoding in (first, *first.overflowing):
            if 0 not in (special := encoding.special_tokens_mask):
                continue
            start = 0
            if windows:
                start = windows[-1].end = encoding.offsets[special.index(0)][0]
            windows.append(Window(start, len(text), encoding, encoding.ids))
        by_text.append(windows)
    lengths = [len(own[0].token_ids) if len(own) == 1 else 0 for own in by_text]
    for index, ids in paired_ids(texts, lengths, tokenizer, length).items():
        by_text[index][0].token_ids = ids
    return by_text
