"""Splitting a text into sentences."""

from sentencex import get_sentence_boundaries

from ..model.excerpts import Range
from ..model.texts import encodable


def sentence_ranges(text: str, language: str) -> list[Range]:
    """Return each sentence's start and end in characters, without the white space around it.

    Args:
        language: A language code. It picks the abbreviations that end no sentence.
    """
    ranges = []
    for boundary in get_sentence_boundaries(language, encodable(text)):
        sentence = text[boundary["start_index"] : boundary["end_index"]].lstrip()
        if sentence:
            start = boundary["end_index"] - len(sentence)
            ranges.append((start, start + len(sentence.rstrip())))
    return ranges
