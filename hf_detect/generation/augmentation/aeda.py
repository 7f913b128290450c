"""AEDA (Karimi, Rossi and Prati, 2021): punctuation marks inserted at random."""

from collections.abc import Sequence
from random import Random

MARKS = ".;?:!,"


class Aeda:
    """An augmenter that puts a punctuation mark after at least one word, and at most a third of them."""

    fingerprint = MARKS

    def __call__(self, texts: Sequence[str], language: str, randoms: Sequence[Random]) -> list[str]:
        variants = []
        for text, random in zip(texts, randoms, strict=True):
            words = text.split()
            count = random.randint(1, max(1, len(words) // 3))
            for position in random.sample(range(len(words)), count):
                words[position] += " " + random.choice(MARKS)
            variants.append(" ".join(words))
        return variants
