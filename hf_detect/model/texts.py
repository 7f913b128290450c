"""Limits and measures of raw texts."""

import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import islice
from typing import TypeVar

Item = TypeVar("Item")

MAX_TEXT_LENGTH = 5_000_000
BUFFER_TEXTS = 512
BUFFER_CHARACTERS = 250_000
LONE_SURROGATE = re.compile(r"[\ud800-\udfff]")
# Thai, Japanese and Chinese put no spaces between words, so two of their characters count as one word.
UNSPACED = "\u0e00-\u0e7f\u3040-\u30ff\u4e00-\u9fff"
WORD = re.compile(f"[{UNSPACED}]{{1,2}}|[^\\s{UNSPACED}]+")
# Like `WORD`, but a long run without spaces counts as several words, so that joining words cannot hide their number.
SHORT_WORD = re.compile(f"[{UNSPACED}]{{1,2}}|[^\\s{UNSPACED}]{{1,24}}(?![^\\s{UNSPACED}])|[^\\s{UNSPACED}]{{1,6}}")
SENTENCE_ENDS = (".", "!", "?", "。", "！", "？")


def count_words(text: str, limit: int | None = None) -> int:
    """Return the number of words in a text. Counting stops at `limit`, which saves time on a long text."""
    if limit is not None and text.isascii():
        return min(limit, len(text.split(None, limit)))
    return sum(1 for _ in islice(WORD.finditer(text), limit))


def count_short_words(text: str, limit: int | None = None) -> int:
    """Return the number of words in a text, where a long run without spaces counts as several, up to `limit`."""
    return sum(1 for _ in islice(SHORT_WORD.finditer(text), limit))


def for_length(bands: Sequence[Sequence[float]], text: str, otherwise: float) -> float:
    """Return the value for a text's length: that of the first band that it fits in, or else `otherwise`.

    Args:
        bands: Pairs of `[words, value]` in ascending order, each for the texts with fewer than that many words.
    """
    count = count_words(text, int(bands[-1][0])) if bands else 0
    return next((value for words, value in bands if count < words), otherwise)


def passage_ranges(text: str, words: int) -> list[tuple[int, int]]:
    """Return ranges of characters that cover a text in passages of at most `words` words.

    A passage ends with a sentence or a line wherever it can.
    """
    matches = list(SHORT_WORD.finditer(text))
    starts = [0]
    first = 0
    while first + words < len(matches):
        candidates = range(first + words, first, -1)
        after_sentence = (index for index in candidates if _ends_sentence(text, matches[index - 1], matches[index]))
        first = next(after_sentence, first + words)
        starts.append(matches[first].start())
    return list(zip(starts, [*starts[1:], len(text)], strict=True))


def _ends_sentence(text: str, word: re.Match[str], next_word: re.Match[str]) -> bool:
    return word[0].rstrip("\"')]”’").endswith(SENTENCE_ENDS) or "\n" in text[word.end() : next_word.start()]


def encodable(text: str) -> str:
    """Replace lone surrogates, which a tokenizer refuses. They are left where UTF-16 was cut inside an emoji."""
    return LONE_SURROGATE.sub("\ufffd", text)


def buffers(items: Iterable[Item], text_of: Callable[[Item], str]) -> Iterator[list[Item]]:
    """Group a stream into lists of bounded size, whose boundaries depend on nothing but the texts."""
    buffer = []
    characters = 0
    for item in items:
        buffer.append(item)
        characters += len(text_of(item))
        if len(buffer) == BUFFER_TEXTS or characters >= BUFFER_CHARACTERS:
            yield buffer
            buffer = []
            characters = 0
    if buffer:
        yield buffer
