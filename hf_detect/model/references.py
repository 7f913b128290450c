"""Telling the entries of a list of references from prose, by the forms that the common citation styles share."""

import re

MAX_ENTRY_WORDS = 100
# A title is one sentence. An entry that has two sentences of this many words is a paragraph.
MIN_SENTENCE_WORDS = 10
MIN_LOWERCASE_FRACTION = 0.6

_HEADING = (
    r"(?i:references?|reference list|list of references|works? (?:cited|consulted)|(?:selected )?bibliography|sources"
    r"|literature(?: cited)?|(?:end|foot)?notes|citations|referencias|références|literaturverzeichnis"
    r"|bibliograf[ií]a|bibliographie)"
)
_CAPITAL = r"[A-ZÀ-ÖØ-ÞĆ-ŽА-Я]"
_NAME = rf"(?:(?:van|von|de|der|den|da|del|di|la|le|al|el)[ -]){{0,2}}{_CAPITAL}[\w'’-]{{1,30}}"
_SURNAME = rf"{_NAME}(?: {_NAME})?"
_INITIALS = rf"(?:{_CAPITAL}\.[ -]?){{1,3}}"
_YEAR = r"(?:1[5-9]\d\d|20\d\d)[a-z]?"
_AUTHORS = "|".join(
    [
        rf"{_SURNAME}, {_INITIALS}",  # APA, Harvard
        rf"{_SURNAME}, {_NAME}(?: {_NAME}| {_CAPITAL})?(?:\.|,? and {_CAPITAL}|,? et al|, {_NAME} {_CAPITAL})",  # MLA
        rf"{_SURNAME},? {_CAPITAL}{{1,3}}(?:[.,] | \(|,? (?:&|and|et al))",  # Vancouver
        rf"{_INITIALS}{_SURNAME}(?:[.,]| and | et al)",  # IEEE
    ]
)
_NUMBER = r"(?:\[\d{1,3}\]|\d{1,3}[.)])\s+"

HEADING = re.compile(rf"[#*_\s\d.]{{0,12}}{_HEADING}[*_:\s]{{0,6}}")
# Where a list starts within a line, as in a text whose line breaks were lost, and where its entries start.
INLINE_HEADING = re.compile(rf"(?<=[.!?”\")] ){_HEADING}:? (?=(?:{_NUMBER})?(?:{_AUTHORS}))")
INLINE_ENTRY = re.compile(rf"(?<=[\w)/]{{2}}[.\d/] )(?:{_NUMBER})?(?:{_AUTHORS})")
ENTRY_START = re.compile(
    rf"\[\d{{1,3}}\]\s|(?:{_NUMBER}|[-*•]\s+)?(?:{_AUTHORS}|[-—_]{{3}}\.|[“\"][^”\"]{{5,200}}[.?][”\"] \*?{_CAPITAL}"
    rf"|(?<=\d\. ){_NAME}(?: {_NAME}| {_CAPITAL}\.){{1,3}}, [“\"*]?{_CAPITAL}"  # a numbered note in Chicago style
    # An organisation, or authors with their full names, and then the year.
    rf"|(?:(?:{_CAPITAL}[\w.'’-]{{0,30}},?|of|for|and|the|on|&) ){{1,20}}"
    rf"(?:\((?:{_YEAR}|n\.d\.)[^)]{{0,20}}\)(?:\.| [‘'“\"*]?{_CAPITAL})|(?<=\. ){_YEAR}\. ))"
)
YEAR = re.compile(rf"\b{_YEAR}\b|\bn\.d\.")
YEAR_AS_SENTENCE = re.compile(rf"\. \((?:{_YEAR}|n\.d\.)[^)]{{0,20}}\)\. ")
CITATION = re.compile(r" \([^()]{0,80}\d\)")
SENTENCE_BREAK = re.compile(r"[.!?][”\"’']?\s")
# What says where a work was published or can be found.
LOCATOR = re.compile(
    r"https?://|www\.|\b(?:doi|DOI|arXiv|ISBN|Retrieved|Accessed|Available (?:at|from))\b|\b(?:pp?|[Vv]ol|[Nn]o)\. ?\d"
    r"|\d ?\(\d{1,3}\)|\d[-–]\d{1,5}\.?$|\b(?:[Ee]ds?|edn|Print|Web)\.|\b(?:Press|Journal|Proceedings|Publish\w+)\b"
    rf"|\. (?:{_NAME},? ?){{1,3}}: {_CAPITAL}|[,;] {_YEAR}\.?$"
)


def _count_sentences(text: str) -> int:
    """Return the number of long sentences that are mostly in lower case, as names and titles of journals are not."""
    sentences = (sentence.split() for sentence in SENTENCE_BREAK.split(text))
    return sum(
        len(words) >= MIN_SENTENCE_WORDS and sum(map(str.islower, words)) >= MIN_LOWERCASE_FRACTION * len(words)
        for words in sentences
    )


def _ends_like_entry(text: str) -> bool:
    """Return whether a text ends with names and numbers, such as a publisher or pages, and not with a sentence."""
    last_sentence = SENTENCE_BREAK.split(CITATION.sub("", text))[-1]
    words = [word.strip(".,;:") for word in last_sentence.split()]
    return sum(word.isalpha() and word.islower() for word in words) <= len(words) / 2


def is_reference(paragraph: str, is_under_heading: bool) -> bool:
    """Return whether a paragraph is one entry of a list of references.

    Under such a list's heading it takes less evidence, but the heading alone is never enough.
    """
    words = paragraph.split(None, MAX_ENTRY_WORDS)
    if len(words) > MAX_ENTRY_WORDS:
        return False
    text = " ".join(words)
    starts_like_entry = bool(ENTRY_START.match(text))
    if not starts_like_entry and not is_under_heading:
        return False
    has_year = bool(YEAR.search(text))
    has_locator = bool(LOCATOR.search(text))
    sentences = _count_sentences(text)
    ends_like_entry = _ends_like_entry(text)
    if starts_like_entry and ends_like_entry and (has_year or has_locator):
        return sentences <= 1 + (has_year and has_locator)
    if not is_under_heading or sentences > 1:
        return False
    if ends_like_entry:
        return has_year or has_locator or sentences == 0
    return bool(YEAR_AS_SENTENCE.search(text))
