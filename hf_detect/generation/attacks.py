"""The cheap ways in which people disguise a text."""

import re
from collections.abc import Callable
from random import Random

from ..data.evasion import LOOK_ALIKES

TYPO_SHARE = 0.05
CHANGED_SHARE = 0.2
KEYBOARD = ("qwertyuiop", "asdfghjkl", "zxcvbnm")
NEIGHBOURS = {key: row[max(at - 1, 0) : at] + row[at + 1 : at + 2] for row in KEYBOARD for at, key in enumerate(row)}
DISGUISES = dict(zip(*reversed(LOOK_ALIKES["Cyrillic"]), strict=True))
LETTERS = re.compile(r"[^\W\d_]{2,}")


def _change(pattern: str | re.Pattern, share: float, changed: Callable[[str], str], text: str, random: Random) -> str:
    return re.sub(pattern, lambda found: changed(found[0]) if random.random() < share else found[0], text)


def _mistyped(word: str, random: Random) -> str:
    """One letter is left out, doubled, swapped with the next, or replaced by the key beside it."""
    at = random.randrange(len(word) - 1)
    letter, following = word[at], word[at + 1]
    beside = random.choice(NEIGHBOURS.get(following, letter))
    return (
        word[:at]
        + random.choice([letter, letter + 2 * following, following + letter, letter + beside])
        + word[at + 2 :]
    )


def typos(text: str, random: Random, share: float = TYPO_SHARE) -> str:
    return _change(LETTERS, share, lambda word: _mistyped(word, random), text, random)


def look_alikes(text: str, random: Random) -> str:
    return _change("[A-Za-z]", CHANGED_SHARE, lambda letter: DISGUISES.get(letter, letter), text, random)


def zero_width(text: str, random: Random) -> str:
    return _change(
        r"\w", CHANGED_SHARE, lambda letter: letter + random.choice("\u200b\u200c\u200d\u2060"), text, random
    )


def whitespace(text: str, random: Random) -> str:
    return _change(
        r"\s+", CHANGED_SHARE, lambda _gap: random.choice([" ", "  ", "\t", "\n", "\n\n", "\xa0"]), text, random
    )


def case(text: str, random: Random) -> str:
    return _change(LETTERS, CHANGED_SHARE, lambda word: word[0].swapcase() + word[1:], text, random)


ATTACKS: dict[str, Callable[[str, Random], str]] = {
    attack.__name__: attack for attack in (look_alikes, zero_width, whitespace, case, typos)
}
