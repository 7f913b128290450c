"""Tokenizer steps that undo disguised letters and leave real Cyrillic, Greek and Spanish alone."""

import unicodedata
from collections import defaultdict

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


def evasion_steps() -> list[normalizers.Normalizer]:
    styled: dict[str, str] = defaultdict(str, {plain: letter for letter, plain in LATIN_LOOK_ALIKES.items()})
    for letter in (chr(code) for codes in STYLED_RANGES for code in codes):
        if (plain := unicodedata.normalize("NFKC", letter)).isascii():
            styled[plain] += letter
    foreign: dict[str, list[str]] = defaultdict(list)
    for script, (letters, plains) in LOOK_ALIKES.items():
        for letter, plain in zip(letters, plains, strict=True):
            foreign[plain].append(letter + _disguised(script))
    return [
        normalizers.Replace(Regex(INVISIBLE), ""),
        *(normalizers.Replace(Regex(f"[{letters}]"), plain) for plain, letters in styled.items()),
        normalizers.NFC(),
        *(normalizers.Replace(Regex("|".join(patterns)), plain) for plain, patterns in foreign.items()),
    ]
