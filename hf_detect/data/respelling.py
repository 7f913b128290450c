"""Tokenizer steps that undo respelling: spaced-out letters (`s t u p i d`) and digits for letters (`5tup1d`).

A normaliser can only replace a pattern by a fixed string. So the first steps put a mark on what is shaped like a
respelt word, the next ones also mark the doubtful cases beside it, and the last ones rewrite what is marked. Every
pattern looks a bounded distance ahead and behind, which keeps the time linear in the text.
"""

import re
from functools import cache
from itertools import pairwise
from string import ascii_lowercase

# The word joiner. No text has one here, since the invisible characters have been removed.
MARK = "\u2060"
# Every text that the steps can change has one of these. The last stands for what earlier steps may remove or compose.
SIGNS_OF_RESPELLING = (
    re.compile(r"[0-9](?:[A-Za-z]|(?<=[A-Za-z].))"),
    re.compile(r"[-.*_\s]\w[-.*_\s]{1,2}\w(?![A-Za-z0-9])"),
    re.compile("[^\0-\xac\xae-\u024f\u2010-\u2027]"),
)

# The consonants with which an English word can begin.
ONSETS = (
    "b|bl|br|c|ch|cl|cr|d|dr|dw|f|fl|fr|g|gl|gr|h|j|k|kn|l|m|n|p|ph|pl|pr|q|r|s|sc|sch|scr|sh|shr|sk|sl|sm|sn|sp|spl"
    "|spr|st|str|sw|t|th|thr|tr|tw|v|w|wh|wr|y|z"
)

# Latin, Greek and Cyrillic. Unicode's classes, and classes that ignore case, would make each model slow to load.
LETTERS = "A-Za-z\xc0-\xd6\xd8-\xf6\xf8-\u024f\u0386-\u03ce\u0400-\u0481\u1e00-\u1eff"
LETTER = f"[{LETTERS}]"
IN_WORD = f"[{LETTERS}0-9\u0300-\u036f{MARK}]"
ENDS = f"(?!{IN_WORD})"
STARTS = f"(?<!{IN_WORD})(?<!{LETTER}['’])"
SPACE = "[ \t\xa0\u2000-\u200a\u202f\u3000]"
PUNCTUATION_GAP = "[-.*_]"

# The English words that people respell most. The short ones are often a part of another word, as in "class".
SWEAR_WORDS = "bastard|bitch|dick|faggot|fuck|idiot|moron|nigger|penis|pussy|retard|shit|slut|stupid|suck|whore|asshole"
SHORT_SWEAR_WORDS = "ass|cock|cunt|die|hate|kill|piss|rape|sex|stfu|tit|twat"
# A sentence that is spaced out evenly has lost the gaps between its words. One is put back before each of these words,
# which are seldom the end of another, and one after it unless one of its endings follows.
SEPARATE_WORDS = (
    f"you|your|yourself|myself|because|would|should|what|that|this|they|will|want|with|about|going|{SWEAR_WORDS}"
)
ENDINGS = dict.fromkeys(SWEAR_WORDS.split("|"), "s|e|in|ic|ie|y|ty|ting|le") | {
    "with": "out|in|er|dr",
    "you": "r|ng|th|tube",
    "your": "sel",
    "should": "er",
    "what": "ever",
    "will": "ing",
    "want": "ed|ing",
}
# These are often a part of another word, so they are only split off after one of the above.
FOLLOWING_WORDS = "are|were|is|to|the|have|my"
VERBS_AFTER_I = "hate|hope|love|like|need|think|said|know|have"

LETTER_FOR_DIGIT = {"0": "o", "1": "i", "3": "e", "4": "a", "5": "s", "7": "t", "8": "b", "9": "g"}
DIGIT = f"[{''.join(LETTER_FOR_DIGIT)}]"
VOWEL = "[aeiouy0134]"
# Where 1 stands for "l" and not for "i": ki11, 1oser, s1ut, ug1y, assho1e.
ONE_FOR_L = (
    rf"(?<={VOWEL})1(?=1(?!1))|(?<={VOWEL}[1l])1(?!1)|(?<={VOWEL})1(?=l)|(?<![a-z0-9])1(?=[aeiu34]|[o0][^nt7])"
    r"|(?<=[bcfgps589])1(?=[aou04])|1(?=y)|(?<=[aeiou034])1(?=[e3])"
)
MAX_WORD_LENGTH = 20
NEARBY_CHARACTERS = 40
UNITS = (
    "st|nd|rd|th|s|k|m|bn|mil|x|d|g|p|h|am|pm|yo|ish|up|star|chan|fps|mph|kph|[kmg]?hz|[kmgt]b|[kcmn]m|[km]g|ml|oz|ft|in"
    "|(?:lb|sec|second|min|minute|hr|hour|day|week|mo|month|yr|year|time|mile|meter|metre|kilo|pound|ton|point|pt|core"
    "|piece|pc|million|billion|thousand|hundred|percent|cent|euro|dollar|buck|bit|way)s?|inch(?:es)?|usd|eur|gbp"
)
# Ordinary words that mix letters and digits, and could be read as respelt.
ORDINARY = (
    rf"\d+(?:{UNITS})",
    r"\d+(?:x|v|vs|on|in|to|of|e|ft)\d+s?",  # 4x4, 1on1, 1e5
    r"\d+h\d\d",
    r"h\d+n\d+|s\d+e\d+",  # h1n1, s01e03
    r"[a-z]1\d[nsy]|w3c|h1b",  # i18n, a11y
    r"[a-z]{3,}\d{2,}",  # covid19, win10
    r"[0-9a-f]{6,}|(?<=#)[0-9a-f]+",  # a hash, a colour
    r"(?:sha|ipv|utf|web)\d",
    r"(?-i:[A-Z]\d+s|[CHNO0-9]+)",  # A380s, CH3OH
)


def _spaced_run(gap: str, shortest: str) -> str:
    """Return a pattern for each `gap` in a run of single letters, if the run starts with a match of `shortest`."""
    is_last = f"{ENDS}(?!{gap}{LETTER}{ENDS})"
    pairs = "|".join(rf"{first}(?=\W{{1,2}}{second})" for first, second in pairwise(ascii_lowercase))
    in_order = f"(?i:{pairs}){gap}"
    in_alphabetical_order = f"(?:{in_order}){{2}}(?:{in_order}|.{is_last})"
    are_options = f"[A-Da-d](?:{gap}[A-Da-d]){{2,20}}{is_last}"
    is_first = f"{STARTS}(?<!{STARTS}{LETTER}{gap})"
    start = f"(?={LETTER}{gap}{LETTER}{gap}){is_first}(?={shortest}{ENDS})(?!{in_alphabetical_order}|{are_options})"
    # \G is where the last match ended, and \K leaves what came before it out of this match.
    return rf"(?:\G(?!\A)|{start}){LETTER}\K{gap}(?={LETTER}{ENDS})"


def _marking_gaps() -> list[str]:
    """Return the patterns of the gaps within spaced-out words."""

    def four_or_more(gap: str) -> str:
        has_vowel = f"(?=(?:{LETTER}{gap}){{0,3}}[aeiouAEIOUаеиоуыАЕИОУЫ])"
        return f"(?:(?:{LETTER}{gap}){{4}}|{has_vowel}(?:{LETTER}{gap}){{3}}){LETTER}"

    # Three letters are more often an abbreviation ("U S A"), variables ("a x b") or short words ("u r a").
    three = "(?!(?i:u r|r u|. x))(?=(?:. ){0,2}[^aeiouAEIOU])(?=(?:. ){0,2}[aeioAEIO]|. u)[A-Za-z] [a-z] [a-z]"
    across_singles = rf"(?:\W{{1,6}}{LETTER}){{1,6}}"
    between_singles = f"(?={LETTER}{ENDS})(?<={LETTER} )(?<!{IN_WORD}. )"
    return [
        _spaced_run(SPACE, f"(?:{four_or_more(SPACE)}|{three})"),
        _spaced_run(SPACE * 2, four_or_more(SPACE * 2)),
        # In capitals, this is an abbreviation or a formula.
        _spaced_run(PUNCTUATION_GAP, f"(?=..[a-z]){four_or_more(PUNCTUATION_GAP)}"),
        # The short words of a spaced-out sentence.
        f" {between_singles}(?:(?={LETTER}{across_singles}{MARK})|(?<={MARK}{LETTER}{across_singles} ))",
    ]


def _marked(words: str) -> str:
    """Return a pattern for any of the `words`, which are separated by "|", with a mark between each two letters."""
    return f"(?:{'|'.join(MARK.join(word) for word in words.split('|'))})"


def _restoring_gaps() -> list[str]:
    """Return the patterns of the marked gaps that lie between two words."""
    before = f"(?={_marked(SEPARATE_WORDS)})"
    after = [
        f"(?<={_marked(word)}{MARK})" + (f"(?!{_marked(ENDINGS[word])})" if word in ENDINGS else "")
        for word in SEPARATE_WORDS.split("|")
    ]
    after_separate = f"(?<={_marked(SEPARATE_WORDS)} {_marked(FOLLOWING_WORDS)}{MARK})"
    after_i = f"(?<=[iI]{MARK})(?<!{IN_WORD}..)(?i:(?={_marked(VERBS_AFTER_I)}))"
    # In "such a b i t c h", the article looks like the first letter.
    after_article = f"(?<=[a-z] a{MARK})(?={_marked(ONSETS)}{MARK}[aeiou]{MARK}.{MARK})"
    return [
        f"{MARK}(?:(?i:{'|'.join([before, *after])})|{after_i})",
        f"{MARK}(?i:{after_separate})",
        f"{MARK}(?i:{after_article})",
    ]


def _or_digits(words: str) -> str:
    """Return a pattern for any of the `words`, which are separated by "|", in which digits may stand for letters."""
    digits = {letter: digit for digit, letter in LETTER_FOR_DIGIT.items()} | {"l": "1"}
    spellings = {ord(letter): f"[{letter}{letter.upper()}{digits.get(letter, '')}]" for letter in ascii_lowercase}
    return f"(?:{words.translate(spellings)})"


def _marking_words() -> list[str]:
    """Return the patterns of the ends of the words that have digits for letters."""
    rest = f"{{1,{MAX_WORD_LENGTH}}}"
    digits = DIGIT[1:-1]
    # Not a part of a price, a number, an address or a name in code.
    starts = r"(?<![/@=\\%+\p{Sc}])(?<!\w\.)(?<!\d[,:])"
    ends = rf"(?![/@=%{MARK}]|\.?\w)"
    has_both = rf"(?=[A-Za-z]{rest}\d|\d{rest}[A-Za-z])"
    is_pronounceable = f"(?={_or_digits(ONSETS)}?(?i:{VOWEL}))"
    is_not_ordinary = rf"(?i:(?!(?:{'|'.join(ORDINARY)})\b))"
    word = f"(?:[A-Z{digits}]?[a-z{digits}]{rest}|[A-Z{digits}]{rest}){ends}"
    candidate = rf"\b{has_both}{starts}(?={word})"
    may_be_word = f"{is_pronounceable}{is_not_ordinary}"

    # A digit at the end is more often a version, and one at the start a count.
    digit_within = rf"(?![0-9a-f]{rest}\b)\d{{0,4}}[A-Za-z]{rest}\d{{1,4}}[A-Za-z]"
    digit_first = "0[a-z]{2}|1[a-z]{3}|[578][a-z]{2}"
    # In capitals, a word of few letters is more often a name, such as "K3V".
    is_no_name = r"(?=\w{0,5}[a-z]|(?:\d{0,4}[A-Z]){3})"
    is_sure = f"(?={is_no_name}{digit_within}|{digit_first})"
    swear_word = _or_digits(f"{SWEAR_WORDS}|{SHORT_SWEAR_WORDS}")
    # "a55" and "53x" are also a phone and a factor.
    is_swear_word = rf"(?!(?:[A-Za-z]\d+|\d+[sx])\b)(?={swear_word}{_or_digits('s|ed|er|ing|y')}?{ends})"
    nearby = f".{{0,{NEARBY_CHARACTERS}}}"
    is_beside_sure = f"(?:(?={nearby}{MARK})|(?<={MARK}{nearby}))"
    return [
        rf"{candidate}(?:{is_swear_word}|{may_be_word}{is_sure}){word}\K",
        rf"{candidate}{may_be_word}{is_beside_sure}{word}\K",
    ]


@cache
def respelling_replacements() -> list[tuple[str, str]]:
    """Return the steps in their order, each as a pattern and its replacement."""
    in_marked_word = f"(?=[A-Za-z0-9]{{0,{MAX_WORD_LENGTH}}}{MARK})"
    in_capitals = rf"(?=[A-Z0-9]{{0,{MAX_WORD_LENGTH}}}{MARK})(?:(?=\d{{0,4}}[A-Z])|(?<=\w[A-Z]\d{{1,4}}))"
    letters = [(f"(?=1)(?i:{ONE_FOR_L})", "l"), *LETTER_FOR_DIGIT.items()]
    return [
        *((pattern, MARK) for pattern in _marking_gaps()),
        *((pattern, " ") for pattern in _restoring_gaps()),
        (MARK, ""),
        *((pattern, MARK) for pattern in _marking_words()),
        *((f"{digit}{in_capitals}", letter.upper()) for digit, letter in letters),
        *((f"{digit}{in_marked_word}", letter) for digit, letter in letters),
        (MARK, ""),
    ]


def may_be_respelt(text: str) -> bool:
    """Return whether the steps may change a text. It is far quicker than they are."""
    return any(sign.search(f" {text}") for sign in SIGNS_OF_RESPELLING)
