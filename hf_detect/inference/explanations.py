"""`--explain`: how much of an answer is lost when a word is left out. It needs only scores, so it fits any model."""

from collections.abc import Callable, Sequence
from itertools import chain, pairwise

import numpy as np

from ..model.answers import HeadAnswer, Prediction, WordWeight
from ..model.context import context_of, in_context
from ..model.decisions import decide
from ..model.heads import Head
from ..model.texts import WORD, buffers

# A text with more words than passes is first tried in runs of words, and the other passes go into the weightiest runs.
PASSES, FIRST_RUNS, PARTS_OF_A_RUN = 24, 14, 5
TINY = 1e-15

Logits = Callable[[Sequence[str]], np.ndarray]


def _runs(words: range, count: int) -> list[range]:
    edges = np.linspace(words.start, words.stop, min(count, len(words)) + 1).round().astype(int).tolist()
    return [range(start, stop) for start, stop in pairwise(edges)]


def _log_odds(scores: np.ndarray) -> np.ndarray:
    return np.log(scores.clip(TINY)) - np.log((1 - scores).clip(TINY))


class _Explanation:
    """One text's. Where an answer has several tags it is about the strongest, and where it has none, against that."""

    def __init__(self, text: str, answer: HeadAnswer) -> None:
        self.text, scores = text, np.array(list(answer["scores"].values()))
        self.words = [word.span() for word in WORD.finditer(text)] if len(scores) else []
        self.weights = np.zeros(len(self.words))
        chosen = [answer["label"]] if isinstance(answer["label"], str) else answer["label"] or answer["scores"]
        self.column = int((scores + np.isin(list(answer["scores"]), list(chosen))).argmax()) if self.words else 0
        self.sign, self.whole = -1 if answer["label"] == [] else 1, _log_odds(scores)
        self.runs = _runs(range(count := len(self.words)), PASSES if count <= PASSES else FIRST_RUNS)

    def without(self, run: range) -> str:
        start, end = self.words[run[0]][0], self.words[run[-1]][1]
        return in_context(self.text[:start] + self.text[end:], context_of(self.text))

    def note(self, run: range, scores: np.ndarray) -> None:
        self.weights[run.start : run.stop] = self.sign * (self.whole - _log_odds(scores))[self.column] / len(run)

    def refine(self) -> None:
        passes, finer = PASSES - len(self.runs), []
        for run in sorted(self.runs, key=lambda run: -self.weights[run.start] * len(run)):
            if min(len(run), passes) > 1:
                finer += (parts := _runs(run, min(passes, PARTS_OF_A_RUN)))
                passes -= len(parts)
        self.runs = finer


def with_explanations(
    heads: Sequence[Head], texts: Sequence[str], predictions: Sequence[Prediction], logits: Logits
) -> list[Prediction]:
    """A word's weight is the fall in the answer's log-odds without it."""
    main = heads[0].name
    found = [_Explanation(text, own["heads"][main]) for text, own in zip(texts, predictions, strict=True)]
    for _ in range(2):
        trials = chain.from_iterable(((own, run, own.without(run)) for run in own.runs) for own in found)
        for buffer in buffers(trials, lambda trial: trial[2]):
            scores = decide(heads, logits([text for _, _, text in buffer]))[main].scores
            for (own, run, _), row in zip(buffer, scores, strict=True):
                own.note(run, row)
        for own in found:
            own.refine()
    explanations = (
        [
            WordWeight(start=start, end=end, weight=weight)
            for (start, end), weight in zip(own.words, own.weights.tolist(), strict=True)
        ]
        for own in found
    )
    return [prediction | {"explanation": own} for prediction, own in zip(predictions, explanations, strict=True)]
