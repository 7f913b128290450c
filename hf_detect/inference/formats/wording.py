"""Predictions in plain words, for the page, the sheet and the printed report."""

from collections.abc import Mapping

from ...model.answers import HeadAnswer, Prediction
from ...model.heads import Head

DOES_NOT_APPLY = "does not apply"
UNCERTAIN = "uncertain"
NOT_JUDGED = "not judged"
NO_TAG = "no tag"
WORDS_SHOWN = 3
# Each flag's short name and explanation, for readers who are not engineers.
FLAG_WORDS = {
    "empty": ("no text", "There is no text to judge."),
    "uncertain": ("uncertain", "The evidence is too weak to accuse this text, and too strong to clear it."),
    "short": ("very short", "This text is very short, so the answer is unreliable."),
    "unknown_tokens": (
        "unknown signs",
        "The model does not know most of the signs in this text, so the answer is unreliable.",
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
    "no_context": ("no context", "The model learnt to read a text with what came before it, and that was not given."),
    "windowed": ("read in parts", "This text is long, so it was read in parts."),
    "override": ("overridden", "A check that looks for this one class was surer than the main model, and decided."),
    "unreadable": ("not read", "This file could not be read, so it was not judged."),
    "scanned": ("scanned", "Its pages are pictures. Ask for the original, or run it through OCR."),
    "locked": ("locked", "It needs a password, or is an old .doc file."),
    "broken": ("damaged", "It is damaged, or is not what its name says."),
    "too_large": ("too large", "It is over a limit of size."),
    "unsupported": ("other kind of file", "Only .txt, .md, .html, .docx, .odt and .pdf files are read."),
}


def answer_in_words(head: Head, answer: HeadAnswer, verdicts: Mapping[str, str]) -> str:
    """Return a head's answer as a phrase. `verdicts` has the words to show in place of the names of classes."""
    label = answer["label"]
    if label is None:
        return UNCERTAIN if answer["scores"] else NOT_JUDGED
    names = [label] if isinstance(label, str) else label
    phrases = [DOES_NOT_APPLY if name == head.outside else verdicts.get(name, name) for name in names]
    return ", ".join(phrases) or NO_TAG


def strongest_words(text: str, prediction: Prediction) -> list[str]:
    """Return the few words of a text that most support the answer, according to the prediction's `explanation`."""
    ranked = sorted(prediction.get("explanation", ()), key=lambda word: -word["weight"])[:WORDS_SHOWN]
    return [text[word["start"] : word["end"]][:100] for word in ranked if word["weight"] > 0]
