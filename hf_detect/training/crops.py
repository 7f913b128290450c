"""`--crops`: training texts cut at random, so that length, layout and position give nothing away."""

import re
from bisect import bisect_left
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import accumulate, pairwise
from random import Random
from typing import Any, Self

import numpy as np

from ..data.labels.spans import character_mask
from ..data.sentences import Range, sentence_ranges
from ..generation.attacks import typos
from ..model.texts import WORD

MIN_WORDS = 25
WORDS_PER_TOKEN = 0.7
MAX_EXTRA_CUTS = 2
MIXING_CHANCE = 0.25
WORD_AND_GAP = re.compile(rf"(?:{WORD.pattern})\s*")


@dataclass(frozen=True)
class Passage:
    """Words, each with the white space after it, and whether each lies in a span."""

    words: list[str]
    marks: list[bool]

    @classmethod
    def of(cls, text: str, spans: list[Range] | None = None) -> Self:
        inside, found = character_mask(spans or [], len(text) + 1), list(WORD_AND_GAP.finditer(text + " "))
        middles = (word.start() + len(word[0].rstrip()) // 2 for word in found)
        return cls([word[0] for word in found], [bool(inside[middle]) for middle in middles])

    @classmethod
    def joined(cls, parts: Sequence[Self]) -> Self:
        return cls([word for part in parts for word in part.words], [mark for part in parts for mark in part.marks])

    @property
    def text(self) -> str:
        return "".join(self.words)

    def cut(self, places: Sequence[int]) -> list[Self]:
        edges = sorted({0, *places, len(self.words)})
        return [type(self)(self.words[start:end], self.marks[start:end]) for start, end in pairwise(edges)]

    def marks_of_characters(self) -> np.ndarray:
        return np.repeat(self.marks, list(map(len, self.words)))


def _blocks(passage: Passage, language: str, random: Random) -> list[Passage]:
    """Cut between sentences: after each change of author, and at some other places, so that a seam means nothing."""
    word_starts = [0, *accumulate(map(len, passage.words))]
    starts = [bisect_left(word_starts, start) for start, _ in sentence_ranges(passage.text, language)]
    changes = (at for at, pair in enumerate(pairwise(passage.marks), 1) if pair[0] != pair[1])
    places = [starts[after] for at in changes if (after := bisect_left(starts, at)) < len(starts)]
    return passage.cut(places + random.sample(starts, min(len(starts), random.randint(0, MAX_EXTRA_CUTS))))


def spliced(passages: Sequence[Passage], language: str, random: Random) -> Passage:
    """Their blocks of sentences in a random order, in which any author may come first, and come back."""
    blocks = [block for passage in passages for block in _blocks(passage, language, random)]
    random.shuffle(blocks)
    return Passage.joined(blocks)


def random_crops(passage: Passage, window_length: int, random: Random) -> list[Passage]:
    """Crops that tile the passage."""
    longest = max(1, int(WORDS_PER_TOKEN * window_length))
    shortest, places = min(MIN_WORDS, (longest + 1) // 2), [0]
    while (place := places[-1] + random.randint(shortest, longest)) < len(passage.words):
        # A last crop that would be too short takes words from this one.
        if (place := min(place, len(passage.words) - shortest)) < places[-1] + shortest:
            break
        places.append(place)
    return passage.cut(places)


def _noisy(crop: Passage, args: Any, random: Random) -> Passage:
    """Every class gets the same noise, so that neither errors nor broken sentences count for one."""
    if (share := random.uniform(-args.typos, args.typos)) > 0:
        crop = Passage([typos(word, random, share) for word in crop.words], crop.marks)
    if not args.shuffled_words:
        return crop
    places = range(len(crop.words))
    moved = random.sample(places, int(random.uniform(0, args.shuffled_words) * len(places)))
    source = dict(zip(sorted(moved), moved, strict=True))
    order = [source.get(place, place) for place in places]
    return Passage([crop.words[place] for place in order], [crop.marks[place] for place in order])


def _spliced_turn(
    passages: Sequence[Passage], groups: np.ndarray, language: str, random: Random
) -> Iterator[tuple[int, Passage]]:
    """Each text once: alone, or mixed with another of its group, or where groups are single, with any other."""
    members = defaultdict(list)
    for row, group in enumerate(groups.tolist()):
        members[group].append(row)
    alone = [rows[0] for rows in members.values() if len(rows) == 1]
    for rows in (alone, *(rows for rows in members.values() if len(rows) > 1)):
        random.shuffle(rows)
        while rows:
            taken = [rows.pop() for _ in range(min(len(rows), 1 + (random.random() < MIXING_CHANCE)))]
            yield taken[0], spliced([passages[row] for row in taken], language, random)


def draw_crops(
    passages: Sequence[Passage], groups: np.ndarray | None, config: Any, args: Any
) -> Iterator[tuple[int, Passage]]:
    """Each crop, after the index of the passage that it comes from. Passages with `groups` are spliced first."""
    random = Random(args.seed if args.data_seed is None else args.data_seed)
    for _ in range(args.crops):
        turn = enumerate(passages) if groups is None else _spliced_turn(passages, groups, config.language, random)
        for origin, passage in turn:
            for crop in random_crops(passage, config.window_length, random):
                yield origin, _noisy(crop, args, random)
