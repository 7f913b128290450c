"""The kinds of mirror. Each replaces all or part of a human text with a machine's passages.

- `anew`: all of it, by a new text on the same topic.
- `humanized`: the same, and the model then rewrites its text to sound human.
- `polished`: all of it, by the model's rewording.
- `continued`: its end.
- `mixed`: every other one of three to five blocks.
"""

import json
import math
from collections import Counter
from dataclasses import dataclass
from itertools import accumulate, pairwise
from random import Random

from ...data.io.rows import Row
from ...data.sentences import sentence_ranges
from ...model.excerpts import Range
from ...model.texts import WORD, count_words
from ..clients.base import Request
from ..clients.conversations import Conversation
from .layout import laid_out_like
from .passage import PassageWriter, language_of
from .prompts import Prompts, request_for

# Few generators write more in one piece.
MAX_WORDS = 1000
MIN_BLOCK_WORDS = 12


@dataclass(frozen=True)
class Original:
    """A human text to mirror, with its row, whose columns a prompt may name."""

    text: str
    row: Row
    genre: str


@dataclass(frozen=True)
class Mirror:
    """A generated counterpart of a human text.

    Attributes:
        spans: The ranges of characters that the machine wrote. It is `None` if the machine reworded the human text,
            since then no character is one author's alone.
    """

    text: str
    spans: list[Range] | None


def split_long_text(text: str) -> list[str]:
    """Split a text into the fewest parts of at most about `MAX_WORDS` words, at a sentence's start if one is near."""
    word_starts = [word.start() for word in WORD.finditer(text)]
    count = math.ceil(len(word_starts) / MAX_WORDS)
    if count < 2:
        return [text]
    sentence_starts = {start for start, _ in sentence_ranges(text, language_of(text) or "en")}
    part_words = len(word_starts) // count
    edges = [0]
    for word in range(part_words, part_words * count, part_words):
        nearby = word_starts[word : word + part_words // 10]
        edges.append(next((start for start in nearby if start in sentence_starts), nearby[0]))
    edges.append(len(text))
    return [text[start:end].strip() for start, end in pairwise(edges)]


def _blocks(sentences: list[Range], text: str, fractions: list[float]) -> list[Range]:
    """Return blocks of sentences that end near these fractions of the words, or fewer if one would be too short."""
    words_before = [0, *accumulate(count_words(text[start:end]) for start, end in sentences)]
    total = words_before[-1]
    edges = [0]
    for fraction in fractions:
        distances = [abs(words - fraction * total) for words in words_before]
        edge = distances.index(min(distances))
        block_words = words_before[edge] - words_before[edges[-1]]
        remaining_words = total - words_before[edge]
        if min(block_words, remaining_words) >= MIN_BLOCK_WORDS:
            edges.append(edge)
    edges.append(len(sentences))
    return [(sentences[first][0], sentences[after - 1][1]) for first, after in pairwise(edges)]


def _replaced_ranges(kind: str, text: str, language: str, random: Random) -> list[Range]:
    """Return the ranges of characters that this kind of mirror replaces. There are none if the text is too short."""
    sentences = sentence_ranges(text, language)
    if kind == "continued":
        return _blocks(sentences, text, [random.uniform(0.2, 0.6)])[1:]
    if kind == "mixed":
        count = random.randint(3, 5)
        blocks = _blocks(sentences, text, [(at + random.uniform(-0.3, 0.3)) / count for at in range(1, count)])
        if len(blocks) < 3:
            return []
        first = random.randrange(2)
        return blocks[first::2]
    return [(len(text) - len(text.lstrip()), len(text.rstrip()))]


def mirror_of(
    original: Original, kind: str, prompts: Prompts, seed: int, dropped: Counter[str]
) -> Conversation[Mirror | None]:
    """Return a conversation whose result is a mirror of this kind, or `None` if no usable one could be made.

    Its requests depend on this text alone, so cached answers still match when the rest of the file changes.

    Args:
        dropped: Counts the answers that were unusable, and the texts that were too short, by reason.
    """
    text = original.text
    language = language_of(text)
    random = Random(json.dumps([seed, kind, text]))

    def ask(prompt_kind: str, about: str, like: str) -> Request:
        return request_for(prompts, prompt_kind, about, like, original.row, original.genre, language, random)

    ranges = _replaced_ranges(kind, text, language or "en", random)
    if not ranges:
        dropped[f"human text too short to be {kind}"] += 1
        return None
    mirrored = ""
    spans = []
    position = 0
    for start, end in ranges:
        mirrored += text[position:start]
        writer = PassageWriter(text[start:end], text, language, ask, dropped)
        if kind == "polished":
            sentences = yield from writer.rewrite(kind, text)
        else:
            sentences = yield from writer.write(mirrored.strip())
        if sentences and kind == "humanized":
            sentences = yield from writer.rewrite(kind, " ".join(sentences))
        if not sentences:
            return None
        passage = laid_out_like(sentences, text[start:end], text, language or "en")
        spans.append((len(mirrored), len(mirrored) + len(passage)))
        mirrored += passage
        position = end
    return Mirror(mirrored + text[position:], None if kind == "polished" else spans)
