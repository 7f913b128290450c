"""Guessing the negative class from names that cannot mean the opposite.

A wrong guess would protect the texts that the user wants flagged, so a name that is not listed here says nothing:
`not compliant` is as likely a name as `not abusive`.
"""

import re
from collections.abc import Sequence
from enum import Enum, auto


def _words(listed: str) -> frozenset[str]:
    return frozenset(listed.split())


HARMFUL = _words(
    "abuse abusive aggression aggressive antisemitic antisemitism bullying cyberbullying harassing harassment harm "
    "harmful hate hateful hatespeech homophobia homophobic hostile insult insulting misogynist misogynistic misogynous "
    "misogyny nsfw obscene offensive profane profanity racism racist rude sexism sexist threat threatening toxic "
    "toxicity transphobia transphobic troll violence violent "
    "clickbait disinformation fake fraud fraudulent malicious misinformation phishing scam spam "
    "flagged illegal inappropriate unacceptable unsafe violating violation "
    "ai bot generated llm machine"
)
HARMLESS = _words("acceptable appropriate benign clean compliant ham harmless human legit legitimate ok okay safe sfw")
# These are negative only beside harmful classes: `none` may also be a level of compliance, and `neutral` a sentiment.
NOTHING = _words("neither neutral no none normal real")
NEGATIONS = ("not", "non", "no")
# These add nothing to a name, as in `is_hate_speech`.
FILLERS = _words("a an is has contains content language speech text message comment written binary score")
# By convention, a column with one of these names marks with 1 what is to be detected.
TARGET_NAMES = _words("label labels target class y annotation annotations gold hard soft majority")
# Beside one of those, these say where the labels are from, as in `human_label`.
LABEL_SOURCES = _words("human clean")
NO = _words("no n false 0")
YES = _words("yes y true 1")


class Meaning(Enum):
    """What a name says of the texts that it applies to."""

    HARMFUL = auto()
    HARMLESS = auto()
    TARGET = auto()
    UNKNOWN = auto()


def _meaning(name: str) -> Meaning:
    """Return what a class's or a column's name means. Every word must be known, since any other may reverse it."""
    spaced = re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name).casefold()
    written = re.findall(r"[^\W_]+|!", spaced)
    if not LABEL_SOURCES.isdisjoint(written) and not (TARGET_NAMES | {"score"}).isdisjoint(written):
        return Meaning.UNKNOWN
    all_words = [word for word in written if word not in FILLERS]
    words = [word for word in all_words if word not in TARGET_NAMES]
    if not words:
        return Meaning.TARGET if all_words else Meaning.UNKNOWN
    if words[0].startswith("non"):  # "nontoxic"
        words[:1] = filter(None, ["non", words[0].removeprefix("non")])
    is_negated = words[0] in NEGATIONS and len(words) > 1
    stated = set(words[1:] if is_negated else words)
    if stated <= HARMFUL:
        return Meaning.HARMLESS if is_negated else Meaning.HARMFUL
    if stated <= HARMLESS:
        return Meaning.HARMFUL if is_negated else Meaning.HARMLESS
    return Meaning.UNKNOWN


def _column_meaning(column: str) -> Meaning:
    return _meaning(column.rpartition(".")[2])


def rests_on_convention(column: str, negative_label: str) -> bool:
    """Return whether only convention makes a class negative, as it does 0 in a column `label`."""
    return _column_meaning(column) is Meaning.TARGET and negative_label.casefold() in NO


def is_harmful(name: str) -> bool:
    """Return whether a class's name leaves no doubt that its texts are to be flagged."""
    return _meaning(name) is Meaning.HARMFUL


def guess_negative_class(column: str, classes: Sequence[str]) -> str | None:
    """Return the one class that calls for no action, if the names of the column and its classes leave no doubt."""
    of_column = _column_meaning(column)
    names = [name.casefold() for name in classes]
    # Among other numbers, 0 and 1 are a part of a scale or codes for classes.
    are_answers = len(names) == 2 or not any(name.lstrip("-").isdigit() for name in names)
    has_yes_and_no = are_answers and not YES.isdisjoint(names) and not NO.isdisjoint(names)

    def is_negative(name: str) -> bool:
        word = name.casefold()
        if has_yes_and_no and of_column is not Meaning.UNKNOWN:
            return word in (YES if of_column is Meaning.HARMLESS else NO)
        if word in ("no", "none") and of_column is Meaning.HARMFUL:
            return True
        if word in NOTHING:
            return all(_meaning(other) is Meaning.HARMFUL for other in classes if other != name)
        return _meaning(name) is Meaning.HARMLESS

    candidates = list(filter(is_negative, classes))
    return candidates[0] if len(candidates) == 1 else None
