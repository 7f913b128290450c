"""Tokenizer steps that undo disguised letters and leave real Cyrillic, Greek and Spanish alone."""

import re
import unicodedata
from collections import defaultdict
from functools import cache

from tokenizers import Regex, normalizers

INVISIBLE = r"\p{Default_Ignorable_Code_Point}"
# Full-width forms and the mathematical alphabets. NFKC as a whole would also rewrite º, ª and ….
STYLED_RANGES = (range(0xFF01, 0xFF5F), range(0x1D400, 0x1D800))
LOOK_ALIKES = {
    "Cyrillic": ("асԁеһіјӏорԛѕѵԝхуАВСЕНІЈКМОРԚЅТԜХУҮ", "acdehijlopqsvwxyABCEHIJKMOPQSTWXYY"),
    "Greek": ("αϲιϳκορυνΑΒΕΗΙΚΜΝΟΡΤΧΥΖ", "acijkopuvABEHIKMNOPTXYZ"),
}
LATIN_LOOK_ALIKES = {"ɑ": "a", "ɡ": "g"}
NEARBY = 80
# All of the above, and the block of Greek from which NFC makes a look-alike.
SUSPECT = re.compile("[\u0251\u0261\u0370-\u052f\u1f00-\u1fff\uff01-\uff5e\U0001d400-\U0001d7ff]")


def _beside(letter: str, gap: str) -> str:
    """Matches just after a character that has `letter` on either side, across `gap`."""
    return f"(?:(?={gap}?{letter})|(?<={letter}{gap}.))"


def _disguised(script: str) -> str:
    """Matches just after a look-alike that stands in for a Latin letter.

    It does so in a word that has Latin letters and none found only in its own script. A word made of look-alikes
    alone, such as the Russian "а", does so where Latin letters are near and no letter found only in its script is.
    """
    latin, native = r"\p{Latin}", rf"[\p{{{script}}}&&[^{LOOK_ALIKES[script][0]}]]"
    word, near = r"\p{L}{0,20}", f".{{0,{NEARBY}}}"
    return (
        f"(?m:(?!{_beside(native, word)})(?:{_beside(latin, word)}|(?!{_beside(native, near)}){_beside(latin, near)}))"
    )


@cache
def letter_replacements() -> tuple[list[tuple[str, str]], list[tuple[str, str]]]:
    """Patterns with the letter that each stands for: of styled letters, and of look-alikes."""
    styled: dict[str, str] = defaultdict(str, {plain: letter for letter, plain in LATIN_LOOK_ALIKES.items()})
    for letter in (chr(code) for codes in STYLED_RANGES for code in codes):
        if (plain := unicodedata.normalize("NFKC", letter)).isascii():
            styled[plain] += letter
    foreign: dict[str, list[str]] = defaultdict(list)
    for script, (letters, plains) in LOOK_ALIKES.items():
        for letter, plain in zip(letters, plains, strict=True):
            foreign[plain].append(letter + _disguised(script))
    return (
        [(f"[{letters}]", plain) for plain, letters in styled.items()],
        [("|".join(patterns), plain) for plain, patterns in foreign.items()],
    )


def evasion_steps() -> list[normalizers.Normalizer]:
    styled, foreign = (
        [normalizers.Replace(Regex(pattern), plain) for pattern, plain in own] for own in letter_replacements()
    )
    return [normalizers.Replace(Regex(INVISIBLE), ""), *styled, normalizers.NFC(), *foreign]
