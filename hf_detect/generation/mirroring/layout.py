"""Giving a mirror the white space and the typography of the text that it stands for."""

import re
from collections.abc import Sequence

import numpy as np

from ...data.sentences import sentence_ranges

GAP = re.compile(r"\s+")
STRAIGHT = {"‘": "'", "’": "'", "“": '"', "”": '"', "…": "...", "—": " - ", "–": "-"}
FULL_STOP = re.compile(r"[.!?。]+\Z")
# Chinese and Japanese sentences follow one another without a space.
SPACE_AFTER_WIDE_STOP = re.compile(r"(?<=[。！？]) ")


def _typeset(text: str, original: str) -> str:
    for mark, plain in STRAIGHT.items():
        text = text if mark in original else text.replace(mark, plain)
    for plain, (opening, closing) in {"'": ("‘", "’"), '"': ("“", "”")}.items():
        if original.count(closing) > original.count(plain):
            text = re.sub(rf"(?<![^\s(\[]){plain}", opening, text).replace(plain, closing)
    return text


def laid_out_like(sentences: Sequence[str], passage: str, original: str, language: str) -> str:
    """Each gap of `passage` that is no plain space goes to the same place: between sentences, or within one."""
    by_sentence = [_typeset(sentence, original).split() for sentence in sentences]
    words = [word for own in by_sentence for word in own]
    is_end = np.isin(np.arange(1, len(words)), np.cumsum([len(own) for own in by_sentence]))
    gaps, free = [" "] * (len(words) - 1), np.ones(len(words) - 1, dtype=bool)
    ends, theirs = {end for _, end in sentence_ranges(passage, language)}, list(GAP.finditer(passage))
    for number, gap in enumerate(theirs):
        if gap[0] != " " and free.any():
            distance = abs(np.arange(len(gaps)) - number * len(gaps) / len(theirs))
            distance += len(gaps) * (is_end != (gap.start() in ends))
            gaps[place := int(np.where(free, distance, np.inf).argmin())], free[place] = gap[0], False
    text = "".join(word + gap for word, gap in zip(words, [*gaps, ""], strict=True))
    text = text if SPACE_AFTER_WIDE_STOP.search(original) else SPACE_AFTER_WIDE_STOP.sub("", text)
    return FULL_STOP.sub("", text) if passage[-1].isalnum() else text + "." * text[-1].isalnum()
