"""The columns of a sheet that hold the model's answers, and how to recognise those of an earlier round."""

from collections.abc import Collection, Mapping, Sequence

from ...data.io.rows import is_blank, normalize_column
from ...model.answers import Prediction
from ...model.heads import Head, labelled_heads
from ..sentences import MARKED_ABOVE
from .ranking import positive_score
from .wording import FLAG_WORDS, NO_TAG, NO_VERDICT, NOT_JUDGED, UNCERTAIN, label_in_words, shown_flags, strongest_words

WHY = "why (model)"
MARKED_SHARE = "marked share (model)"
MARKED = "marked (model)"
NOTES = "notes (model)"


class AnswerColumns:
    """The columns that `predict` adds to a sheet. A round is one run of `predict`, whose input may be an earlier sheet.

    Args:
        verdicts: The words to show in place of the names of the main head's classes.
    """

    def __init__(self, heads: Sequence[Head], verdicts: Mapping[str, str]) -> None:
        self._main, *self._others = labelled_heads(heads)
        self._verdicts = verdicts
        self._answer = f"{self._main.name} (model)"
        self._score = f"{self._main.name} (score)"
        self._names = {normalize_column(name): name for name in self.names(["explain", "spans"])}
        # For each column that has a fixed vocabulary, all that it can hold between commas.
        self._vocabulary = {NOTES: {words for words, _ in FLAG_WORDS.values()}}
        for head in labelled_heads(heads):
            wording = verdicts if head.name == self._main.name else {}
            answers = [label_in_words(head, label, (), wording) for label in head.labels]
            phrases = ", ".join([*answers, UNCERTAIN, NO_VERDICT, NOT_JUDGED, NO_TAG])
            self._vocabulary[f"{head.name} (model)"] = set(phrases.split(", "))

    def names(self, extras: Collection[str]) -> list[str]:
        """Return the columns' names in their order. `extras` may hold "explain" and "spans"."""
        names = [self._answer, self._score, *(f"{head.name} (model)" for head in self._others)]
        if "explain" in extras:
            names.append(WHY)
        if "spans" in extras:
            names += [MARKED_SHARE, MARKED]
        return [*names, NOTES]

    def cells(self, text: str, prediction: Prediction) -> dict[str, str | float | None]:
        """Return one row's cell for every column. It is blank where the prediction lacks that extra."""
        answers = prediction["heads"]
        flags = prediction["flags"]
        score = positive_score(self._main, answers[self._main.name])
        marked_fraction = prediction.get("machine_share")
        marked = [span for span in prediction.get("spans", ()) if span["score"] > MARKED_ABOVE]
        return {
            self._answer: label_in_words(self._main, answers[self._main.name]["label"], flags, self._verdicts),
            self._score: None if score is None else round(score, 3),
            **{
                f"{head.name} (model)": label_in_words(head, answers[head.name]["label"], flags, {})
                for head in self._others
            },
            WHY: ", ".join(strongest_words(text, prediction)),
            MARKED_SHARE: None if marked_fraction is None else round(marked_fraction, 2),
            MARKED: " ".join(text[span["start"] : span["end"]] for span in marked),
            NOTES: ", ".join(FLAG_WORDS[flag][0] for flag in shown_flags(flags) if flag != "uncertain"),
        }

    def our_name(self, name: str) -> str | None:
        """Return our spelling of a column's name, or `None` if we write no such column."""
        return self._names.get(normalize_column(name))

    def are_among(self, names: Collection[str]) -> bool:
        """Return whether a table has the columns that every round adds. One of them alone may be a user's."""
        return {self._answer, self._score, NOTES} <= {self.our_name(name) for name in names}

    def could_have_written(self, name: str, cell: object, text: str) -> bool:
        """Return whether a round could have put this cell in the column `name`. Anything else was typed by a person."""
        if is_blank(cell):
            return True
        if name in (self._score, MARKED_SHARE):
            try:
                return 0 <= float(str(cell).replace(",", ".")) <= 1
            except ValueError:
                return False
        if name in (WHY, MARKED):
            return all(word.removesuffix(",") in text for word in str(cell).split())
        return set(str(cell).split(", ")) <= self._vocabulary[name]
