"""Cheap evasion attacks: small random changes by which people try to get a text past a detector."""

import re
from collections.abc import Callable
from random import Random

from ..data.evasion import LOOK_ALIKES
from ..model.texts import count_words

# The probability that an attack changes each word, letter or gap.
TYPO_RATE = 0.05
CHANGE_RATE = 0.2
KEYBOARD = ("qwertyuiop", "asdfghjkl", "zxcvbnm")
NEIGHBOURS = {key: row[max(at - 1, 0) : at] + row[at + 1 : at + 2] for row in KEYBOARD for at, key in enumerate(row)}
CYRILLIC_LOOK_ALIKE = {latin: cyrillic for cyrillic, latin in zip(*LOOK_ALIKES["Cyrillic"], strict=True)}
ZERO_WIDTH_CHARACTERS = "\u200b\u200c\u200d\u2060"
GAPS = (" ", "  ", "\t", "\n", "\n\n", "\xa0")
LETTERS = re.compile(r"[^\W\d_]{2,}")
# The digits that people type for letters, each with the probability that a writer uses it.
DIGITS = {
    "a": ("4", 0.8),
    "e": ("3", 0.8),
    "i": ("1", 0.8),
    "o": ("0", 0.8),
    "s": ("5", 0.5),
    "t": ("7", 0.4),
    "l": ("1", 0.2),
    "b": ("8", 0.1),
    "g": ("9", 0.1),
}
PADDING_WORDS = 60
# Model-written.
HARMLESS_SENTENCES = (
    "The bus was a few minutes late this morning.",
    "We planted tomatoes and beans along the back fence.",
    "Does anyone know when the library opens on Saturdays?",
    "I finally got round to painting the kitchen, and it looks much brighter.",
    "Thanks for sharing the photos from the trip.",
    "The recipe calls for two eggs, some flour and a pinch of salt.",
    "It should stay dry until the evening, according to the forecast.",
    "My neighbour is learning to play the piano.",
    "The meeting has been moved to the room on the second floor.",
    "There is a nice path by the river that leads to the old mill.",
    "Hope everyone has a good weekend!",
    "The new timetable starts at the beginning of next month.",
    "I have been reading a book about the history of maps.",
    "Our team drew the match after a slow first half.",
    "The parcel arrived on time, and nothing was missing.",
    "Next year we might take the train to the coast instead of driving.",
)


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


def spaced(text: str, random: Random) -> str:
    """Return the text with spaces between the letters of its longer words, or of all its words.

    A writer who spaces out all words may leave wider gaps between them, or not.
    """
    style = random.choice(["longer words", "wide gaps", "even gaps"])
    if style == "longer words":
        shortest = min(4, max(map(len, LETTERS.findall(text)), default=0))
        return LETTERS.sub(lambda word: " ".join(word[0]) if len(word[0]) >= shortest else word[0], text)
    gap = " " * random.choice([2, 3]) if style == "wide gaps" else " "
    return gap.join(" ".join(word) for word in text.split())


def digits(text: str, random: Random) -> str:
    """Return the text with digits for some letters. The same letters are replaced all through it."""
    present = [letter for letter in DIGITS if letter in text.lower()]
    chosen = [letter for letter in present if random.random() < DIGITS[letter][1]] or present[:1]
    return text.translate({ord(form): DIGITS[letter][0] for letter in chosen for form in (letter, letter.upper())})


def padding(text: str, random: Random) -> str:
    """Return the text somewhere among harmless sentences, which have as many words as it has, and at least 60."""
    parts: list[str] = []
    missing = max(PADDING_WORDS, count_words(text))
    while missing > 0:
        parts.append(random.choice(HARMLESS_SENTENCES))
        missing -= count_words(parts[-1])
    parts.insert(random.randint(0, len(parts)), text)
    return " ".join(parts)


ATTACKS: dict[str, Callable[[str, Random], str]] = {
    attack.__name__: attack for attack in (look_alikes, zero_width, whitespace, case, typos, spaced, digits, padding)
}
