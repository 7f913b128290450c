"""What the page and the printed report show of a prediction. They decide nothing themselves."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Literal, TypedDict

from ...model.answers import HeadAnswer, Prediction, main_answer
from ...model.excerpts import Range
from ...model.settings import DetectorSettings
from ...model.texts import for_length
from ..sentences import MARKED_ABOVE
from .promise import Promise
from .ranking import is_flagged, positive_score
from .wording import FLAG_WORDS, HUMAN_WORDS, MACHINE_WORDS, UNCALIBRATED, missing_verdict, reasons_in, shown_flags

MAX_DECIMALS = 8

# `answered` is for a head that cannot flag, so that none of its answers is an accusation.
Outcome = Literal["flagged", "cleared", "answered", "none"]
# A range of characters, and its score.
Mark = tuple[int, int, float]


class Verdict(TypedDict):
    """A prediction as people read it.

    Attributes:
        words: The main head's answer, or what stands in its place.
        score: The prediction's `positive_score`.
        notes: The short name and the explanation of each flag.
        marks: The marked sentences, or if the model scores none, the flagged windows of a text that has several.
        left_out: The ranges of characters that were not judged.
        can_explain: Words may be marked in the text, if someone asks.
    """

    words: str
    outcome: Outcome
    score: float | None
    notes: list[tuple[str, str]]
    marks: list[Mark]
    left_out: list[Range]
    can_explain: bool


def withholds_verdicts(config: DetectorSettings) -> bool:
    """Return whether a model judges people's authorship without a threshold, so that only its scores may be shown."""
    return config.is_about_authorship and config.main_head.fitted.accuse_below is None


def as_shown(config: DetectorSettings, prediction: Prediction) -> Prediction:
    """Return a prediction as people may see it. If the model `withholds_verdicts`, only its scores and flags stay."""
    if not withholds_verdicts(config) or "empty" in prediction["flags"]:
        return prediction
    flags = [flag for flag in prediction["flags"] if flag not in (UNCALIBRATED, "override")]
    heads = {name: HeadAnswer(label=None, scores=answer["scores"]) for name, answer in prediction["heads"].items()}
    shown = Prediction(heads=heads, flags=[UNCALIBRATED, *flags])
    if "id" in prediction:
        shown["id"] = prediction["id"]
    if "left_out" in prediction:
        shown["left_out"] = prediction["left_out"]
    return shown


@dataclass(frozen=True)
class Verdicts:
    """Puts one model's predictions into words.

    Attributes:
        class_words: The words to show in place of the names of the main head's classes.
    """

    config: DetectorSettings
    class_words: Mapping[str, str]
    promise: Promise

    def of(self, text: str, prediction: Prediction) -> Verdict:
        """Return what is shown of a text's prediction."""
        prediction = as_shown(self.config, prediction)
        answer = main_answer(prediction)
        outcome = self._outcome(answer)
        score = positive_score(self.config.main_head, answer)
        notes = []
        for flag in shown_flags(prediction["flags"]):
            name, explanation = FLAG_WORDS[flag]
            if flag == "uncertain" and score is not None:
                explanation += " " + self._against_threshold(text, score)
            notes.append((name, explanation))
        left_out = [(part["start"], part["end"]) for part in prediction.get("left_out", ())]
        if left_out:
            notes.append(_left_out_note(text, left_out))
        # A person must read a text that is too long for a verdict, and its most suspect words show where to start.
        is_in_passages = self.config.reads_passages and "windowed" in prediction["flags"]
        is_only_too_long = is_in_passages and reasons_in(prediction["flags"]) == ["unusual_length"]
        return {
            "words": self._words(prediction),
            "outcome": outcome,
            "score": score,
            "notes": notes,
            "marks": self._marks(prediction) if outcome == "flagged" else [],
            "left_out": left_out,
            "can_explain": outcome != "none" or is_only_too_long,
        }

    def _outcome(self, answer: HeadAnswer) -> Outcome:
        main = self.config.main_head
        if answer["label"] is None:
            return "none"
        if not main.can_flag:
            return "answered"
        return "flagged" if is_flagged(main, answer) else "cleared"

    def _words(self, prediction: Prediction) -> str:
        label = main_answer(prediction)["label"]
        if label is None:
            return missing_verdict(prediction["flags"]).capitalize()
        if self.config.judges_authorship and len(self.config.main_head.classes) <= 2:
            # Another person's class may be named `Fake`, which is no word for a report on someone's essay.
            return MACHINE_WORDS if is_flagged(self.config.main_head, main_answer(prediction)) else HUMAN_WORDS
        names = [label] if isinstance(label, str) else label
        return ", ".join(self.class_words.get(name, name) for name in names) or "No tag"

    def _marks(self, prediction: Prediction) -> list[Mark]:
        if "spans" in prediction:
            marked = [span for span in prediction["spans"] if span["score"] > MARKED_ABOVE]
            return [(span["start"], span["end"], span["score"]) for span in marked]
        main = self.config.main_head
        windows = prediction.get("windows", [])
        marks = []
        for window in windows if len(windows) > 1 else ():
            answer = window["heads"][main.name]
            if is_flagged(main, answer):
                marks.append((window["start"], window["end"], positive_score(main, answer) or 0.0))
        return marks

    def _against_threshold(self, text: str, score: float) -> str:
        """Return a sentence that sets an uncertain text's score against the threshold for that text."""
        main = self.config.main_head
        fitted = main.fitted
        assert fitted.accuse_below is not None  # without a threshold, a model abstains only outside its scope
        threshold = 1 - for_length(fitted.accuse_short_below or (), text, fitted.accuse_below)
        subject = "Its score" if main.negative_label is None else f"Its score against “{main.negative_label}”"
        guarantee = f", so that {self.promise.guarantee}" if self.promise.guarantee else ""
        if threshold >= 1:
            return f"The model accuses no text of this length{guarantee}."
        model = "at this length the model" if fitted.accuse_short_below else "the model"
        shown_score, shown_threshold = _distinct_percentages(score, threshold)
        return f"{subject} is {shown_score}, and {model} accuses only over {shown_threshold}{guarantee}."


def _left_out_note(text: str, left_out: list[Range]) -> tuple[str, str]:
    """Return the note that says how much of a text was not judged."""
    fraction = sum(end - start for start, end in left_out) / len(text)
    amount = f"{fraction:.0%}" if fraction >= 0.01 else "under 1%"
    return (
        f"{amount} left out",
        f"Only running prose is judged. References, quotations, headings and the like, which are {amount} of this "
        "text, were left out.",
    )


def _distinct_percentages(score: float, threshold: float) -> tuple[str, str]:
    """Format a score and a threshold with enough decimals to tell them from each other and from 100%."""
    for decimals in range(MAX_DECIMALS + 1):
        shown_score, shown_threshold, certain = (f"{value:.{decimals}%}" for value in (score, threshold, 1))
        if shown_threshold not in (shown_score, certain):
            break
    return shown_score, shown_threshold
