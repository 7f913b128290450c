"""The kinds of mirror. Each puts a machine's passages in place of some of a human text's."""

import json
import math
from collections import Counter
from dataclasses import dataclass
from itertools import accumulate, pairwise
from random import Random

from ...data.io.rows import Row
from ...data.sentences import Range, sentence_ranges
from ...model.texts import WORD, count_words
from ..clients.base import Request
from ..clients.conversations import Conversation
from .layout import laid_out_like
from .passage import Wanted, language_of
from .prompts import Prompts, request_for

# Few generators write more in one piece.
MAX_WORDS = 1000
MIN_BLOCK_WORDS = 12


@dataclass(frozen=True)
class Original:
    text: str
    row: Row
    genre: str


@dataclass(frozen=True)
class Mirror:
    """`spans` is `None` where the machine reworded, since then no character is one author's alone."""

    text: str
    spans: list[Range] | None


def split_long_text(text: str) -> list[str]:
    """All of it, in as few parts as keep each near `MAX_WORDS` at most. They end at sentences, where it has any."""
    words = [word.start() for word in WORD.finditer(text)]
    if (count := math.ceil(len(words) / MAX_WORDS)) < 2:
        return [text]
    starts, step = {start for start, _ in sentence_ranges(text, language_of(text) or "en")}, len(words) // count
    near = (words[at : at + step // 10] for at in range(step, step * count, step))
    cuts = [next((start for start in own if start in starts), own[0]) for own in near]
    return [text[start:end].strip() for start, end in pairwise([0, *cuts, len(text)])]


def _blocks(sentences: list[Range], text: str, shares: list[float]) -> list[Range]:
    """Runs of sentences that end near these shares of the words. Fewer, where one would be too short."""
    words = [0, *accumulate(count_words(text[start:end]) for start, end in sentences)]
    edges = [0]
    for share in shares:
        edge = min(range(len(words)), key=lambda at: abs(words[at] - share * words[-1]))
        if min(words[edge] - words[edges[-1]], words[-1] - words[edge]) >= MIN_BLOCK_WORDS:
            edges.append(edge)
    return [(sentences[first][0], sentences[after - 1][1]) for first, after in pairwise([*edges, len(sentences)])]


def _replaced_ranges(kind: str, text: str, language: str, random: Random) -> list[Range]:
    sentences = sentence_ranges(text, language)
    if kind == "continued":
        return _blocks(sentences, text, [random.uniform(0.2, 0.6)])[1:]
    if kind == "mixed":
        count = random.randint(3, 5)
        blocks = _blocks(sentences, text, [(at + random.uniform(-0.3, 0.3)) / count for at in range(1, count)])
        return blocks[random.randrange(2) :: 2] if len(blocks) > 2 else []
    return [(len(text) - len(text.lstrip()), len(text.rstrip()))]


def mirror_of(
    original: Original, kind: str, prompts: Prompts, seed: int, dropped: Counter[str]
) -> Conversation[Mirror | None]:
    """Its requests depend on this text alone, so the cache holds whatever else is in the file."""
    text, language = original.text, language_of(original.text)
    random = Random(json.dumps([seed, kind, text]))

    def ask(prompt_kind: str, about: str, like: str) -> Request:
        return request_for(prompts, prompt_kind, about, like, original.row, original.genre, language, random)

    if not (ranges := _replaced_ranges(kind, text, language or "en", random)):
        dropped[f"human text too short to be {kind}"] += 1
        return None
    made, spans, done = "", [], 0
    for start, end in ranges:
        made, wanted = made + text[done:start], Wanted(text[start:end], text, language, ask, dropped)
        sentences = yield from wanted.rewritten(kind, text) if kind == "polished" else wanted.written(made.strip())
        if sentences and kind == "humanized":
            sentences = yield from wanted.rewritten(kind, " ".join(sentences))
        if not sentences:
            return None
        passage = laid_out_like(sentences, text[start:end], text, language or "en")
        spans.append((len(made), len(made) + len(passage)))
        made, done = made + passage, end
    return Mirror(made + text[done:], None if kind == "polished" else spans)
