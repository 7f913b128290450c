"""`--crops`: training texts cut at random, so that length, layout and position give nothing away."""

import re
from bisect import bisect_left
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import accumulate, pairwise
from random import Random
from typing import Self

import numpy as np

from ..data.labels.spans import character_mask
from ..data.sentences import sentence_ranges
from ..generation.attacks import typos
from ..model.excerpts import Range
from ..model.settings import DetectorSettings
from ..model.texts import WORD
from .arguments import DetectorArguments

MIN_WORDS = 25
WORDS_PER_TOKEN = 0.7
MAX_EXTRA_CUTS = 2
MIXING_PROBABILITY = 0.25
WORD_AND_GAP = re.compile(rf"(?:{WORD.pattern})\s*")


@dataclass(frozen=True)
class Passage:
    """A text as a list of words, which can be cut and reordered without losing track of its labelled spans.

    Attributes:
        words: Each word, with the white space after it.
        in_span: For each word, whether it lies in a span.
    """

    words: list[str]
    in_span: list[bool]

    @classmethod
    def from_text(cls, text: str, spans: list[Range] | None = None) -> Self:
        """Split a text into words. A word lies in a span if its middle character does."""
        is_inside = character_mask(spans or [], len(text) + 1)
        matches = list(WORD_AND_GAP.finditer(text + " "))
        middles = [match.start() + len(match[0].rstrip()) // 2 for match in matches]
        return cls([match[0] for match in matches], [bool(is_inside[middle]) for middle in middles])

    @classmethod
    def joined(cls, parts: Sequence[Self]) -> Self:
        """Return the passages as one, in their order."""
        words = [word for part in parts for word in part.words]
        in_span = [is_inside for part in parts for is_inside in part.in_span]
        return cls(words, in_span)

    @property
    def text(self) -> str:
        """The words as one string, which ends in white space."""
        return "".join(self.words)

    def cut(self, positions: Sequence[int]) -> list[Self]:
        """Return the parts that result from cutting before the words at these indices."""
        edges = sorted({0, *positions, len(self.words)})
        return [type(self)(self.words[start:end], self.in_span[start:end]) for start, end in pairwise(edges)]

    def characters_in_span(self) -> np.ndarray:
        """Return whether each character of `text` lies in a span."""
        return np.repeat(self.in_span, list(map(len, self.words)))


def _sentence_blocks(passage: Passage, language: str, random: Random) -> list[Passage]:
    """Cut a passage between sentences: after each change of author, and at random so that a seam means nothing."""
    word_starts = [0, *accumulate(map(len, passage.words))]
    sentence_starts = [bisect_left(word_starts, start) for start, _ in sentence_ranges(passage.text, language)]
    positions = []
    for word, (before, after) in enumerate(pairwise(passage.in_span), 1):
        if before != after:
            next_sentence = bisect_left(sentence_starts, word)
            if next_sentence < len(sentence_starts):
                positions.append(sentence_starts[next_sentence])
    extra_cuts = min(len(sentence_starts), random.randint(0, MAX_EXTRA_CUTS))
    return passage.cut(positions + random.sample(sentence_starts, extra_cuts))


def _splice(passages: Sequence[Passage], language: str, random: Random) -> Passage:
    """Return the passages' blocks of sentences in a random order, so that any author may come first, and come back."""
    blocks = [block for passage in passages for block in _sentence_blocks(passage, language, random)]
    random.shuffle(blocks)
    return Passage.joined(blocks)


def _random_crops(passage: Passage, window_length: int, random: Random) -> list[Passage]:
    """Cut a passage into consecutive crops of random lengths, which together cover all of it."""
    longest = max(1, int(WORDS_PER_TOKEN * window_length))
    shortest = min(MIN_WORDS, (longest + 1) // 2)
    starts = [0]
    while True:
        end = starts[-1] + random.randint(shortest, longest)
        if end >= len(passage.words):
            break
        # A last crop that would be too short takes words from this one.
        end = min(end, len(passage.words) - shortest)
        if end < starts[-1] + shortest:
            break
        starts.append(end)
    return passage.cut(starts)


def _with_noise(crop: Passage, args: DetectorArguments, random: Random) -> Passage:
    """Return a crop with random typos and shuffled words.

    Every class gets the same noise, so that neither errors nor broken sentences become evidence for one.
    """
    typo_rate = random.uniform(-args.typos, args.typos)  # half of the crops get no typos
    if typo_rate > 0:
        crop = Passage([typos(word, random, typo_rate) for word in crop.words], crop.in_span)
    if not args.shuffled_words:
        return crop
    positions = range(len(crop.words))
    moved = random.sample(positions, int(random.uniform(0, args.shuffled_words) * len(positions)))
    moved_from = dict(zip(sorted(moved), moved, strict=True))
    order = [moved_from.get(position, position) for position in positions]
    return Passage([crop.words[position] for position in order], [crop.in_span[position] for position in order])


def _spliced_passages(
    passages: Sequence[Passage], groups: np.ndarray, language: str, random: Random
) -> Iterator[tuple[int, Passage]]:
    """Yield spliced passages that use each text once, each with the index of its first text.

    A text is spliced alone or with another of its group. One that is alone in its group may be mixed with any other
    such text.
    """
    rows_by_group = defaultdict(list)
    for row, group in enumerate(groups.tolist()):
        rows_by_group[group].append(row)
    singletons = [rows[0] for rows in rows_by_group.values() if len(rows) == 1]
    larger_groups = [rows for rows in rows_by_group.values() if len(rows) > 1]
    for rows in [singletons, *larger_groups]:
        random.shuffle(rows)
        while rows:
            taken = [rows.pop()]
            is_mixed = random.random() < MIXING_PROBABILITY
            if is_mixed and rows:
                taken.append(rows.pop())
            yield taken[0], _splice([passages[row] for row in taken], language, random)


def draw_crops(
    passages: Sequence[Passage], groups: np.ndarray | None, config: DetectorSettings, args: DetectorArguments
) -> Iterator[tuple[int, Passage]]:
    """Yield random crops, each with the index of the passage that it comes from, in `args.crops` passes over all.

    Args:
        groups: The id of each passage's group of related rows. If it is given, passages are spliced before cropping.
    """
    random = Random(args.seed if args.data_seed is None else args.data_seed)
    for _ in range(args.crops):
        indexed = (
            enumerate(passages) if groups is None else _spliced_passages(passages, groups, config.language, random)
        )
        for index, passage in indexed:
            for crop in _random_crops(passage, config.window_length, random):
                yield index, _with_noise(crop, args, random)
