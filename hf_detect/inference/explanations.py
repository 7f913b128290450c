"""`--explain`: word weights by occlusion, which is how much of an answer is lost when a word is left out.

It needs only scores, so it works with any model.
"""

from collections.abc import Callable, Iterator, Sequence
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from ..model.answers import HeadAnswer, Prediction, WordWeight
from ..model.context import context_of, in_context
from ..model.decisions import decide
from ..model.heads import Head
from ..model.texts import WORD, buffers

# A text is scored at most this many more times. If it has more words, they are left out in runs: `FIRST_RUNS` in the
# first round, and in the second, up to `PARTS_OF_A_RUN` parts of each of the runs that mattered most.
MAX_PASSES = 24
FIRST_RUNS = 14
PARTS_OF_A_RUN = 5
ROUNDS = 2
MIN_PROBABILITY = 1e-15


def _split_into_runs(words: range, count: int) -> list[range]:
    """Split a range of word indices into at most `count` runs of about equal length."""
    edges = np.linspace(words.start, words.stop, min(count, len(words)) + 1).round().astype(int).tolist()
    return [range(start, stop) for start, stop in pairwise(edges)]


def _log_odds(scores: np.ndarray) -> np.ndarray:
    return np.log(scores.clip(MIN_PROBABILITY)) - np.log((1 - scores).clip(MIN_PROBABILITY))


def _explained_class(answer: HeadAnswer) -> int:
    """Return the index of the highest-scoring class among those that were chosen, or among all if none was."""
    label = answer["label"]
    scores = answer["scores"]
    chosen = [label] if isinstance(label, str) else label
    candidates = [name for name in scores if not chosen or name in chosen]
    return list(scores).index(max(candidates, key=lambda name: scores[name]))


class _Explanation:
    """The weights of one text's words, while they are measured.

    For a multi-label head, the explanation is for the highest-scoring tag. If the text got no tag, it is against that.

    Attributes:
        runs: The runs of word indices to leave out in the next round.
    """

    def __init__(self, text: str, answer: HeadAnswer) -> None:
        self._text = text
        self._words = [word.span() for word in WORD.finditer(text)] if answer["scores"] else []
        self._weights = np.zeros(len(self._words))
        self._class_index = _explained_class(answer) if self._words else 0
        self._sign = -1 if answer["label"] == [] else 1
        self._original_log_odds = _log_odds(np.array(list(answer["scores"].values())))
        count = len(self._words)
        self.runs = _split_into_runs(range(count), MAX_PASSES if count <= MAX_PASSES else FIRST_RUNS)

    def text_without(self, run: range) -> str:
        """Return the text with a run of words left out, in the same context."""
        start, _ = self._words[run[0]]
        _, end = self._words[run[-1]]
        return in_context(self._text[:start] + self._text[end:], context_of(self._text))

    def record(self, run: range, scores: np.ndarray) -> None:
        """Divide the fall in log-odds among a run's words. `scores` are those of the text without the run."""
        fall = (self._original_log_odds - _log_odds(scores))[self._class_index]
        self._weights[run.start : run.stop] = self._sign * fall / len(run)

    def refine(self) -> None:
        """Replace `runs` by parts of those that mattered most, as many as there are passes left."""
        passes_left = MAX_PASSES - len(self.runs)
        finer_runs = []
        for run in sorted(self.runs, key=lambda run: -self._weights[run.start] * len(run)):
            if len(run) > 1 and passes_left > 1:
                parts = _split_into_runs(run, min(passes_left, PARTS_OF_A_RUN))
                finer_runs += parts
                passes_left -= len(parts)
        self.runs = finer_runs

    def word_weights(self) -> list[WordWeight]:
        """Return each word's character range and weight."""
        return [
            WordWeight(start=start, end=end, weight=weight)
            for (start, end), weight in zip(self._words, self._weights.tolist(), strict=True)
        ]


class _Occlusion(NamedTuple):
    """A text with one run of its words left out."""

    explanation: _Explanation
    run: range
    text: str


def _occlusions(explanations: Sequence[_Explanation]) -> Iterator[_Occlusion]:
    for explanation in explanations:
        for run in explanation.runs:
            yield _Occlusion(explanation, run, explanation.text_without(run))


def with_explanations(
    heads: Sequence[Head],
    texts: Sequence[str],
    predictions: Sequence[Prediction],
    logits_of: Callable[[Sequence[str]], np.ndarray],
) -> list[Prediction]:
    """Return the predictions, each with an `explanation` of the main head's answer.

    A word's weight is the fall in the answer's log-odds when the word is left out.
    """
    main = heads[0].name
    explanations = [
        _Explanation(text, prediction["heads"][main]) for text, prediction in zip(texts, predictions, strict=True)
    ]
    for _ in range(ROUNDS):
        for buffer in buffers(_occlusions(explanations), lambda occlusion: occlusion.text):
            logits = logits_of([occlusion.text for occlusion in buffer])
            for occlusion, scores in zip(buffer, decide(heads, logits)[main].scores, strict=True):
                occlusion.explanation.record(occlusion.run, scores)
        for explanation in explanations:
            explanation.refine()
    return [
        prediction | {"explanation": explanation.word_weights()}
        for prediction, explanation in zip(predictions, explanations, strict=True)
    ]
