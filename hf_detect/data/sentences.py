"""Where a text's sentences are."""

from sentencex import get_sentence_boundaries

from ..model.texts import encodable

Range = tuple[int, int]


def sentence_ranges(text: str, language: str) -> list[Range]:
    """In characters, without the white space between them. `language` picks the abbreviations that end none."""
    ranges = []
    for found in get_sentence_boundaries(language, encodable(text)):
        start, end = found["start_index"], found["end_index"]
        if sentence := text[start:end].lstrip():
            ranges.append((end - len(sentence), end - len(sentence) + len(sentence.rstrip())))
    return ranges
