"""Giving a mirror the white space and the typography of the text that it stands for."""

import re
from collections.abc import Sequence
from itertools import chain

import numpy as np

from ...data.sentences import sentence_ranges

GAP = re.compile(r"\s+")
STRAIGHT = {"‘": "'", "’": "'", "“": '"', "”": '"', "…": "...", "—": " - ", "–": "-"}
CURLY = {"'": ("‘", "’"), '"': ("“", "”")}
FULL_STOP = re.compile(r"[.!?。]+\Z")
# Chinese and Japanese sentences follow one another without a space.
SPACE_AFTER_WIDE_STOP = re.compile(r"(?<=[。！？]) ")


def _typeset(text: str, original: str) -> str:
    """Return the text with straight or curly quotation marks, dashes and ellipses as the human text has them."""
    for mark, plain in STRAIGHT.items():
        if mark not in original:
            text = text.replace(mark, plain)
    for plain, (opening, closing) in CURLY.items():
        if original.count(closing) > original.count(plain):
            text = re.sub(rf"(?<![^\s(\[]){plain}", opening, text).replace(plain, closing)
    return text


def _gaps_like(words_by_sentence: Sequence[list[str]], passage: str, language: str) -> list[str]:
    """Return the white space to put between the words.

    Each gap of `passage` that is not a single space goes to the nearest free place at the same fraction of the text.
    If it is between sentences it stays between sentences, and otherwise within one, wherever that is possible.
    """
    sentence_lengths = [len(words) for words in words_by_sentence]
    count = sum(sentence_lengths) - 1
    gaps = [" "] * count
    is_free = np.ones(count, dtype=bool)
    is_between_sentences = np.isin(np.arange(1, count + 1), np.cumsum(sentence_lengths))
    human_sentence_ends = {end for _, end in sentence_ranges(passage, language)}
    human_gaps = list(GAP.finditer(passage))
    for index, gap in enumerate(human_gaps):
        if gap[0] == " " or not is_free.any():
            continue
        distance = abs(np.arange(count) - index * count / len(human_gaps))
        is_other_kind = is_between_sentences != (gap.start() in human_sentence_ends)
        distance[is_other_kind] += count
        place = int(np.where(is_free, distance, np.inf).argmin())
        gaps[place] = gap[0]
        is_free[place] = False
    return gaps


def laid_out_like(sentences: Sequence[str], passage: str, original: str, language: str) -> str:
    """Join a machine's sentences with the white space, typography and final full stop of the human passage.

    Args:
        passage: The part of the human text `original` that the sentences replace.
    """
    words_by_sentence = [_typeset(sentence, original).split() for sentence in sentences]
    gaps = _gaps_like(words_by_sentence, passage, language)
    text = "".join(word + gap for word, gap in zip(chain(*words_by_sentence), [*gaps, ""], strict=True))
    if not SPACE_AFTER_WIDE_STOP.search(original):
        text = SPACE_AFTER_WIDE_STOP.sub("", text)
    if passage[-1].isalnum():
        return FULL_STOP.sub("", text)
    return f"{text}." if text[-1].isalnum() else text
