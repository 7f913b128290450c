"""Choosing the words that an augmenter replaces."""

import re
from random import Random

RATE = 0.15
# Letters alone: mentions, hashtags, links, numbers and contractions are left as they are.
PLAIN_WORD = re.compile(r"(?<!\S)[¿¡\"“(]*([^\W\d_]{1,40})(?=[.,;:!?\"”)]*(?!\S))")

Span = tuple[int, int]


def pick_words(text: str, random: Random) -> list[Span]:
    """Return the spans of a random `RATE` of the text's plain words, in order. It is at least one, if there is any."""
    spans = [match.span(1) for match in PLAIN_WORD.finditer(text)]
    if not spans:
        return []
    count = max(1, round(RATE * len(spans)))
    return sorted(random.sample(spans, count))


def replace_spans(text: str, spans: list[Span], words: list[str]) -> str:
    """Return the text with each of the sorted spans replaced by the word at the same index."""
    parts = []
    position = 0
    for (start, end), word in zip(spans, words, strict=True):
        parts += [text[position:start], word]
        position = end
    return "".join([*parts, text[position:]])
