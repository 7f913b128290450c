"""AEDA (Karimi, Rossi and Prati, 2021): punctuation marks put in at random."""

from collections.abc import Sequence
from random import Random

MARKS = ".;?:!,"


class Aeda:
    """Puts a mark after one word at least, and a third of them at most."""

    identity = MARKS

    def __call__(self, texts: Sequence[str], language: str, randoms: Sequence[Random]) -> list[str]:
        variants = []
        for text, random in zip(texts, randoms, strict=True):
            words = text.split()
            for position in random.sample(range(len(words)), random.randint(1, max(1, len(words) // 3))):
                words[position] += " " + random.choice(MARKS)
            variants.append(" ".join(words))
        return variants
