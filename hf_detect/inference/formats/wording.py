"""Predictions in plain words, for the page, the sheet and the printed report."""

from collections.abc import Mapping, Sequence
from itertools import groupby

from ...model.answers import Label, Prediction, main_answer
from ...model.excerpts import HIDDEN_TEXT, INCOMPLETE, MOSTLY_LEFT_OUT, NO_PROSE, PARTLY_READ
from ...model.heads import Head
from ...model.scope import OTHER_LANGUAGE, UNUSUAL_LENGTH

DOES_NOT_APPLY = "does not apply"
UNCERTAIN = "uncertain"
NO_VERDICT = "no verdict"
NOT_JUDGED = "not judged"
NO_TAG = "no tag"
# A flag that only the page, the sheet and the report give. `predict`'s own output keeps its label.
HUMAN_WORDS = "No clear sign of machine writing"
MACHINE_WORDS = "Likely written by a machine, wholly or in part"
UNCALIBRATED = "uncalibrated"
# With any of these flags, a missing verdict says nothing about the strength of the evidence.
REASONS = (UNCALIBRATED, OTHER_LANGUAGE, UNUSUAL_LENGTH, "unfamiliar", "unknown_tokens", NO_PROSE, *INCOMPLETE)
WORDS_SHOWN = 3
MAX_PHRASE_LENGTH = 300
# Each flag's short name and explanation, for readers who are not engineers.
FLAG_WORDS = {
    "empty": ("no text", "There is no text to judge."),
    "uncertain": ("uncertain", "The evidence is too weak to accuse this text, and too strong to clear it."),
    UNCALIBRATED: (
        "not calibrated",
        "This model has not been calibrated, so it gives a score and no verdict on who wrote a text. To calibrate it, "
        "put texts that you know to be human in a folder named “known”, and run: "
        "hf-detect calibrate MODEL known --all_negative --target_fpr 0.05 --output NEW_MODEL",
    ),
    "short": ("very short", "This text is very short, so its score is unreliable."),
    "unknown_tokens": (
        "unknown signs",
        "The model does not know most of the signs in this text, so its score is unreliable.",
    ),
    "unfamiliar": (
        "unfamiliar",
        "This text is unlike those that the model was calibrated on, so its stated error rate does not hold here.",
    ),
    "other_language": ("other language", "This text is in a language that the model was not checked on."),
    "unusual_length": (
        "unusual length",
        "This text is far shorter or longer than those that the model was checked on.",
    ),
    NO_PROSE: ("no prose", "This text has no running prose to judge."),
    MOSTLY_LEFT_OUT: ("little prose", "Under half of this text is running prose, which is too little to clear it."),
    PARTLY_READ: ("partly read", "Part of this file could not be read, so the rest cannot clear it. Open the file."),
    HIDDEN_TEXT: ("hidden text", "This file has hidden or white text, which was left out. Open it, and look why."),
    "no_context": ("no context", "The model learnt to read a text with what came before it, and that was not given."),
    "windowed": ("read in parts", "This text is long, so it was read in parts."),
    "override": ("overridden", "A check that looks for this one class was surer than the main model, and decided."),
    "unreadable": ("not read", "This file could not be read, so it was not judged."),
    "scanned": ("scanned", "Its pages are pictures. Ask for the original, or run it through OCR."),
    "locked": ("locked", "It needs a password, or is an old .doc file."),
    "broken": ("damaged", "It is damaged, is not what its name says, or its letters cannot be read."),
    "too_large": ("too large", "It is over a limit of size."),
    "unsupported": (
        "other kind of file",
        "Only .txt, .md, .html, .docx, .odt and .pdf files are read. Save it as .docx or .pdf.",
    ),
}


def reasons_in(flags: Sequence[str]) -> list[str]:
    """Return those flags that can withhold a verdict whatever the scores are."""
    return [flag for flag in flags if flag in REASONS]


def missing_verdict(flags: Sequence[str]) -> str:
    """Return the words that stand in the place of a null label."""
    if "empty" in flags:
        return NOT_JUDGED
    return NO_VERDICT if reasons_in(flags) else UNCERTAIN


def shown_flags(flags: Sequence[str]) -> list[str]:
    """Return a prediction's flags, without those whose explanation another flag makes untrue."""
    hidden = set()
    if "unreadable" in flags or "unknown_tokens" in flags:
        hidden.add("empty")
    if reasons_in(flags):
        hidden.add("uncertain")
    return [flag for flag in flags if flag not in hidden]


def label_in_words(head: Head, label: Label, flags: Sequence[str], verdicts: Mapping[str, str]) -> str:
    """Return a head's answer as a phrase. `verdicts` has the words to show in place of the names of classes."""
    if label is None:
        return missing_verdict(flags)
    names = [label] if isinstance(label, str) else label
    phrases = [DOES_NOT_APPLY if name == head.outside else verdicts.get(name, name) for name in names]
    return ", ".join(phrases) or NO_TAG


def strongest_ranges(prediction: Prediction) -> list[tuple[int, int]]:
    """Return the character ranges of the few words that weigh most in a prediction's `explanation`, strongest first.

    Neighbours that share one weight were measured together, so they form one range.
    """
    runs = [list(run) for _, run in groupby(prediction.get("explanation", ()), key=lambda word: word["weight"])]
    ranges = []
    word_count = 0
    for run in sorted(runs, key=lambda run: -run[0]["weight"]):
        if run[0]["weight"] <= 0 or word_count >= WORDS_SHOWN:
            break
        ranges.append((run[0]["start"], run[-1]["end"]))
        word_count += len(run)
    return ranges


def strongest_words(text: str, prediction: Prediction) -> list[str]:
    """Return the words and phrases of a text that most support its verdict. Without a verdict there are none."""
    if main_answer(prediction)["label"] is None:
        return []
    return [text[start:end][:MAX_PHRASE_LENGTH] for start, end in strongest_ranges(prediction)]
