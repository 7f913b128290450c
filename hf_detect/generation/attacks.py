"""Cheap evasion attacks: small random changes by which people try to get a text past a detector."""

import re
from collections.abc import Callable
from random import Random

from ..data.evasion import LOOK_ALIKES

# The probability that an attack changes each word, letter or gap.
TYPO_RATE = 0.05
CHANGE_RATE = 0.2
KEYBOARD = ("qwertyuiop", "asdfghjkl", "zxcvbnm")
NEIGHBOURS = {key: row[max(at - 1, 0) : at] + row[at + 1 : at + 2] for row in KEYBOARD for at, key in enumerate(row)}
CYRILLIC_LOOK_ALIKE = {latin: cyrillic for cyrillic, latin in zip(*LOOK_ALIKES["Cyrillic"], strict=True)}
ZERO_WIDTH_CHARACTERS = "\u200b\u200c\u200d\u2060"
GAPS = (" ", "  ", "\t", "\n", "\n\n", "\xa0")
LETTERS = re.compile(r"[^\W\d_]{2,}")


def _change(pattern: str | re.Pattern, rate: float, change: Callable[[str], str], text: str, random: Random) -> str:
    """Return the text with `change` applied to each match of `pattern`, with probability `rate`."""
    return re.sub(pattern, lambda match: change(match[0]) if random.random() < rate else match[0], text)


def _mistyped(word: str, random: Random) -> str:
    """Return the word with one letter left out, doubled, swapped with the one before, or replaced by a nearby key."""
    at = random.randrange(len(word) - 1)
    first = word[at]
    second = word[at + 1]
    nearby_key = random.choice(NEIGHBOURS.get(second, first))
    typo = random.choice([first, first + second + second, second + first, first + nearby_key])
    return word[:at] + typo + word[at + 2 :]


def typos(text: str, random: Random, rate: float = TYPO_RATE) -> str:
    """Return the text with a typo in about `rate` of its words."""
    return _change(LETTERS, rate, lambda word: _mistyped(word, random), text, random)


def look_alikes(text: str, random: Random) -> str:
    """Return the text with some Latin letters replaced by Cyrillic ones that look the same."""
    return _change("[A-Za-z]", CHANGE_RATE, lambda letter: CYRILLIC_LOOK_ALIKE.get(letter, letter), text, random)


def zero_width(text: str, random: Random) -> str:
    """Return the text with a zero-width character after some of its letters."""
    return _change(r"\w", CHANGE_RATE, lambda letter: letter + random.choice(ZERO_WIDTH_CHARACTERS), text, random)


def whitespace(text: str, random: Random) -> str:
    """Return the text with some gaps between words replaced by other white space."""
    return _change(r"\s+", CHANGE_RATE, lambda _gap: random.choice(GAPS), text, random)


def case(text: str, random: Random) -> str:
    """Return the text with the case of some words' first letters swapped."""
    return _change(LETTERS, CHANGE_RATE, lambda word: word[0].swapcase() + word[1:], text, random)


ATTACKS: dict[str, Callable[[str, Random], str]] = {
    attack.__name__: attack for attack in (look_alikes, zero_width, whitespace, case, typos)
}
