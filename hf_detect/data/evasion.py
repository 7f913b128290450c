"""Tokenizer steps that undo evasion by invisible characters, styled letters and look-alikes (homoglyphs).

They leave real Cyrillic, Greek and Spanish alone.
"""

import re
import unicodedata
from collections import defaultdict
from functools import cache
from itertools import chain

from tokenizers import Regex, normalizers

INVISIBLE = r"\p{Default_Ignorable_Code_Point}"
# Full-width forms and the mathematical alphabets. NFKC as a whole would also rewrite º, ª and ….
STYLED_RANGES = (range(0xFF01, 0xFF5F), range(0x1D400, 0x1D800))
# For each script, its look-alikes and the Latin letters that they stand for.
LOOK_ALIKES = {
    "Cyrillic": ("асԁеһіјӏорԛѕѵԝхуАВСЕНІЈКМОРԚЅТԜХУҮ", "acdehijlopqsvwxyABCEHIJKMOPQSTWXYY"),
    "Greek": ("αϲιϳκορυνΑΒΕΗΙΚΜΝΟΡΤΧΥΖ", "acijkopuvABEHIKMNOPTXYZ"),
}
LATIN_LOOK_ALIKES = {"ɑ": "a", "ɡ": "g"}
NEARBY_CHARACTERS = 80
# All of the above, and the block of Greek from which NFC makes a look-alike.
POSSIBLE_EVASION = re.compile("[\u0251\u0261\u0370-\u052f\u1f00-\u1fff\uff01-\uff5e\U0001d400-\U0001d7ff]")


def _beside(letter: str, gap: str) -> str:
    """Return a pattern that matches just after a character that has `letter` on either side, across `gap`."""
    return f"(?:(?={gap}?{letter})|(?<={letter}{gap}.))"


def _stands_for_latin(script: str) -> str:
    """Return a pattern that matches just after a look-alike that stands in for a Latin letter.

    It does so in a word that has Latin letters and none found only in its own script. A word made of look-alikes
    alone, such as the Russian "а", does so where Latin letters are near and no letter found only in its script is.
    """
    look_alikes, _ = LOOK_ALIKES[script]
    latin = r"\p{Latin}"
    native = rf"[\p{{{script}}}&&[^{look_alikes}]]"
    in_word = r"\p{L}{0,20}"
    nearby = f".{{0,{NEARBY_CHARACTERS}}}"
    in_latin_text = f"(?!{_beside(native, nearby)}){_beside(latin, nearby)}"
    return f"(?m:(?!{_beside(native, in_word)})(?:{_beside(latin, in_word)}|{in_latin_text}))"


@cache
def letter_replacements() -> tuple[list[tuple[str, str]], list[tuple[str, str]]]:
    """Return two lists of (pattern, ASCII replacement): one for styled letters, and one for other scripts' letters."""
    styled: dict[str, str] = defaultdict(str)
    for letter, plain in LATIN_LOOK_ALIKES.items():
        styled[plain] += letter
    for code in chain(*STYLED_RANGES):
        plain = unicodedata.normalize("NFKC", chr(code))
        if plain.isascii():
            styled[plain] += chr(code)
    foreign: dict[str, list[str]] = defaultdict(list)
    for script, (letters, plains) in LOOK_ALIKES.items():
        for letter, plain in zip(letters, plains, strict=True):
            foreign[plain].append(letter + _stands_for_latin(script))
    return (
        [(f"[{letters}]", plain) for plain, letters in styled.items()],
        [("|".join(patterns), plain) for plain, patterns in foreign.items()],
    )


def evasion_steps() -> list[normalizers.Normalizer]:
    """Return the normalisers that `--undo_evasion` puts before the cleaning."""
    styled, foreign = letter_replacements()
    return [
        normalizers.Replace(Regex(INVISIBLE), ""),
        *(normalizers.Replace(Regex(pattern), plain) for pattern, plain in styled),
        normalizers.NFC(),
        *(normalizers.Replace(Regex(pattern), plain) for pattern, plain in foreign),
    ]
