"""A model's scope: the languages and lengths of the texts that it gives a verdict on."""

import math
import re
import unicodedata
from collections import Counter
from collections.abc import Callable, Sequence
from functools import cache
from typing import Any, TypedDict

import numpy as np

from .texts import count_short_words, count_words

OTHER_LANGUAGE = "other_language"
UNUSUAL_LENGTH = "unusual_length"

# The lengths in scope reach this far beyond all but 1% of the fitted texts at either end: by a factor, or by a number
# of words if that is further.
SHORTER_FACTOR = 0.5
SHORTER_WORDS = 10
LONGER_FACTOR = 1.5
LONGER_WORDS = 20
PASSAGE_PERCENTILE = 90
MIN_PASSAGE_WORDS = 10
# A language or a script is in scope if this fraction of the fitted texts need it, and at least this many.
MIN_FRACTION = 0.01
MIN_TEXTS = 3
FITTED_TEXTS = 2000
# py3langid is asked about samples of this size, if they have this many words.
SAMPLE_CHARACTERS = 1000
MIN_WORDS_FOR_LANGUAGE = 3
# A text is in another language only if its log-likelihood there is this much higher than in any language in scope.
LANGUAGE_MARGIN = 20
# py3langid takes a second to load and is slower than a small model, so text that is full of these words skips it.
ENGLISH_WORDS = re.compile(
    r"(?i)\b(?:the|and|you|your|that|this|with|have|are|not|for|they|what|she|his|her|but|it|of|my|from|just|about"
    r"|would|there|their|why|how|who|can|don't|i'm)\b"
)
MIN_ENGLISH_FRACTION = 0.15


class Scope(TypedDict):
    """The texts that a model was trained or calibrated on, as `config.json` holds them under `scope`.

    Attributes:
        languages: The codes of their languages, as py3langid names them. If it is empty, the language is not checked.
        scripts: The Unicode names of their scripts, such as `LATIN`.
        min_words, max_words: The lengths in scope, which reach somewhat beyond theirs.
    """

    languages: list[str]
    scripts: list[str]
    min_words: int
    max_words: int


@cache
def _language_identifier() -> Any:
    """Return py3langid's identifier, or `None` where that is not installed."""
    try:
        from py3langid.langid import MODEL_FILE, LanguageIdentifier
    except ImportError:
        return None
    return LanguageIdentifier.from_model_file(MODEL_FILE)


def _samples(text: str) -> list[str]:
    """Return the parts of a text that its language is told by: all of a short one, or else its middle and its ends."""
    if len(text) <= SAMPLE_CHARACTERS:
        return [text]
    middle = (len(text) - SAMPLE_CHARACTERS) // 2
    return [text[middle : middle + SAMPLE_CHARACTERS], text[:SAMPLE_CHARACTERS], text[-SAMPLE_CHARACTERS:]]


def _is_plainly_english(sample: str) -> bool:
    common_words = len(ENGLISH_WORDS.findall(sample))
    return common_words >= 2 and common_words >= MIN_ENGLISH_FRACTION * len(sample.split())


def likely_languages(sample: str) -> list[str]:
    """Return the languages that a text may be in, the likeliest first, or none if that cannot be told."""
    if count_words(sample, MIN_WORDS_FOR_LANGUAGE) < MIN_WORDS_FOR_LANGUAGE:
        return []
    if _is_plainly_english(sample):
        return ["en"]
    identifier = _language_identifier()
    if identifier is None:
        return []
    ranked = identifier.rank(sample)
    return [language for language, score in ranked if score >= ranked[0][1] - LANGUAGE_MARGIN]


def _script(sample: str) -> str | None:
    """Return the script of most of a text's letters, or `None` if it has too few to tell."""
    if sample.isascii():
        return "LATIN" if any(map(str.isalpha, sample)) else None
    letters = filter(str.isalpha, unicodedata.normalize("NFKC", sample))
    scripts = Counter(unicodedata.name(letter, "UNKNOWN").split()[0] for letter in letters)
    if not scripts:
        return None
    script, count = scripts.most_common(1)[0]
    # A lone letter of another script is more likely a part of an emoticon.
    return script if count > 1 else None


def _needed(options_by_text: Sequence[Sequence[str]]) -> list[str]:
    """Return few languages or scripts that leave hardly any text without one of its options."""
    uncovered = [options for options in options_by_text if options]
    least = max(MIN_TEXTS, MIN_FRACTION * len(options_by_text))
    chosen: list[str] = []
    while uncovered:
        # Of those that cover equally many texts, take the one that is most often the likeliest.
        covered = Counter(option for options in uncovered for option in options)
        likeliest = Counter(options[0] for options in uncovered)
        best = max(covered, key=lambda option: (covered[option], likeliest[option]))
        if chosen and covered[best] < least:
            break
        chosen.append(best)
        uncovered = [options for options in uncovered if best not in options]
    return sorted(chosen)


def fit_scope(texts: Sequence[str]) -> Scope:
    """Return the scope of a model that was trained or calibrated on these texts."""
    shortest = np.percentile([count_words(text) for text in texts], 1, method="lower")
    longest = np.percentile([count_short_words(text) for text in texts], 99, method="higher")
    samples = [_samples(text)[0] for text in texts[:: math.ceil(len(texts) / FITTED_TEXTS)]]
    scripts = [[script] if script else [] for script in map(_script, samples)]
    return {
        "languages": _needed(list(map(likely_languages, samples))),
        "scripts": _needed(scripts),
        "min_words": max(0, int(min(SHORTER_FACTOR * shortest, shortest - SHORTER_WORDS))),
        "max_words": int(max(LONGER_FACTOR * longest, longest + LONGER_WORDS)),
    }


def passage_length(texts: Sequence[str]) -> int:
    """Return the number of words in the passages that a far longer text is split into, to be like these texts."""
    return max(MIN_PASSAGE_WORDS, int(np.percentile([count_words(text) for text in texts], PASSAGE_PERCENTILE)))


def joined_scope(first: Scope, second: Scope) -> Scope:
    """Return the scope that holds all texts of two others."""
    return {
        "languages": sorted({*first["languages"], *second["languages"]}),
        "scripts": sorted({*first["scripts"], *second["scripts"]}),
        "min_words": min(first["min_words"], second["min_words"]),
        "max_words": max(first["max_words"], second["max_words"]),
    }


def common_scope(scope: Scope, limit: Scope) -> Scope:
    """Return the part of a scope that lies within `limit`."""
    return {
        # An empty list would switch the check off.
        "languages": sorted(set(scope["languages"]) & set(limit["languages"])) or limit["languages"],
        "scripts": sorted(set(scope["scripts"]) & set(limit["scripts"])) or limit["scripts"],
        "min_words": max(scope["min_words"], limit["min_words"]),
        "max_words": min(scope["max_words"], limit["max_words"]),
    }


def _is_other_language(scope: Scope, sample: str) -> bool:
    script = _script(sample)
    if script and scope["scripts"] and script not in scope["scripts"]:
        return True
    languages = likely_languages(sample) if scope["languages"] else []
    return bool(languages) and set(languages).isdisjoint(scope["languages"])


def is_not_english(text: str) -> bool:
    """Return whether a text is clearly in another language than English."""
    english: Scope = {"languages": ["en"], "scripts": ["LATIN"], "min_words": 0, "max_words": 0}
    return _is_other_language(english, _samples(text)[0])


def is_longer(text: str, words: int, clean: Callable[[str], str]) -> bool:
    """Return whether a text has over this many words, both as it is and after a model's cleaning."""
    return count_short_words(text, words + 1) > words and count_short_words(clean(text), words + 1) > words


def reasons_outside(scope: Scope, text: str, clean: Callable[[str], str]) -> list[str]:
    """Return the flags that say in which ways a text is outside a scope.

    Args:
        clean: The model's cleaning. A text that only seems foreign or long, by its look-alike or spaced-out letters,
            is in scope.
    """
    reasons = []
    are_other = [_is_other_language(scope, part) and _is_other_language(scope, clean(part)) for part in _samples(text)]
    if sum(are_other) > len(are_other) / 2:
        reasons.append(OTHER_LANGUAGE)
    if count_words(text, scope["min_words"]) < scope["min_words"] or is_longer(text, scope["max_words"], clean):
        reasons.append(UNUSUAL_LENGTH)
    return reasons
