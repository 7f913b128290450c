"""Word weights by occlusion, which is how much of an answer is lost when a word is left out.

It needs only scores, so `--explain` uses it for a model without gradients, such as an ONNX export or an ensemble.
"""

from collections.abc import Callable, Iterator, Sequence
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from ..model.answers import Prediction, WordWeight
from ..model.context import context_of, in_context
from ..model.decisions import decide
from ..model.heads import Head
from ..model.texts import WORD, buffers
from .explanations import explained_class

# A text is scored at most this many more times. If it has more words, they are left out in runs: `FIRST_RUNS` in the
# first round, and in the second, up to `PARTS_OF_A_RUN` parts of each of the runs that mattered most.
MAX_PASSES = 24
FIRST_RUNS = 14
PARTS_OF_A_RUN = 5
# A run of several words matters if leaving it out lowers the answer's log-odds by more than this.
MIN_FALL = 0.01
MIN_PROBABILITY = 1e-15


def _split_into_runs(words: range, count: int) -> list[range]:
    """Split a range of word indices into at most `count` runs of about equal length."""
    edges = np.linspace(words.start, words.stop, min(count, len(words)) + 1).round().astype(int).tolist()
    return [range(start, stop) for start, stop in pairwise(edges)]


def _log_odds(scores: np.ndarray) -> np.ndarray:
    return np.log(scores.clip(MIN_PROBABILITY)) - np.log((1 - scores).clip(MIN_PROBABILITY))


class _Explanation:
    """The weights of one text's words, while they are measured.

    For a multi-label head, the explanation is for the highest-scoring tag. If the text got no tag, it is against that.

    A run of words is measured by leaving it out. But in a text that is read in parts, that would move the edges of the
    parts, which can change the score more than the run does. There, each run is scored alone and set against the rest.
    """

    def __init__(self, main: Head, text: str, prediction: Prediction) -> None:
        answer = prediction["heads"][main.name]
        self._text = text
        self._words = [word.span() for word in WORD.finditer(text)] if answer["scores"] else []
        self._weights = np.zeros(len(self._words))
        self._class_index, self._sign = explained_class(main, answer) if self._words else (0, 1)
        self._original_support = self._support(np.array(list(answer["scores"].values()))) if self._words else 0.0
        self._support_by_run: dict[range, float] = {}
        self._all_words = range(len(self._words))
        self._is_long = len(self._words) > MAX_PASSES
        self._scores_runs_alone = self._is_long and "windowed" in prediction["flags"]
        # What this round splits, and into which runs.
        self._splits: dict[range, list[range]] = {}
        if self._words:
            self._splits[self._all_words] = _split_into_runs(
                self._all_words, FIRST_RUNS if self._is_long else MAX_PASSES
            )

    @property
    def runs(self) -> list[range]:
        """The runs of word indices to measure in this round."""
        return [run for runs in self._splits.values() for run in runs]

    def _support(self, scores: np.ndarray) -> float:
        """Return the log-odds of the answer that is explained."""
        return self._sign * float(_log_odds(scores)[self._class_index])

    def text_for(self, run: range) -> str:
        """Return the text that measures a run, in the same context: the rest of the text, or else the run alone."""
        start, _ = self._words[run[0]]
        _, end = self._words[run[-1]]
        text = self._text[start:end] if self._scores_runs_alone else self._text[:start] + self._text[end:]
        return in_context(text, context_of(self._text))

    def record(self, run: range, scores: np.ndarray) -> None:
        """Take the scores of `text_for(run)`."""
        self._support_by_run[run] = self._support(scores)

    def weigh(self) -> None:
        """Turn this round's scores into weights."""
        for whole, runs in self._splits.items():
            if self._scores_runs_alone:
                mean_support = np.mean([self._support_by_run[run] for run in runs])
                for run in runs:
                    self._weights[run] += (self._support_by_run[run] - mean_support) / len(run)
                continue
            # Runs that back each other up lose little one by one, so they share what is left of their joint fall.
            rest = 0.0
            if whole in self._support_by_run:
                rest = max(0.0, self._fall(whole) - sum(map(self._fall, runs)))
            for run in runs:
                self._weights[run] = self._fall(run) / len(run) + rest / len(whole)

    def _fall(self, run: range) -> float:
        return self._original_support - self._support_by_run[run]

    def refine(self) -> None:
        """Spend the passes that are left on parts of the runs that mattered most.

        If none mattered, the rest of the text makes up for any one of them. New runs are then scored alone.
        """
        runs = sorted(self.runs, key=lambda run: -self._weights[run].sum())
        passes_left = MAX_PASSES - len(runs)
        self._splits = {}
        if len(runs) < 2 or passes_left < 2:
            return
        min_fall = MIN_FALL if self._is_long else 0
        if not self._scores_runs_alone and self._fall(runs[0]) <= min_fall:
            self._scores_runs_alone = True
            self._weights[:] = 0
            self._splits[self._all_words] = _split_into_runs(self._all_words, passes_left)
            return
        for run in runs:
            if len(run) > 1 and passes_left > 1:
                self._splits[run] = _split_into_runs(run, min(passes_left, PARTS_OF_A_RUN))
                passes_left -= len(self._splits[run])

    def word_weights(self) -> list[WordWeight]:
        """Return each word's character range and weight."""
        return [
            WordWeight(start=start, end=end, weight=weight)
            for (start, end), weight in zip(self._words, self._weights.tolist(), strict=True)
        ]


class _Occlusion(NamedTuple):
    """A text that measures one run of words."""

    explanation: _Explanation
    run: range
    text: str


def _occlusions(explanations: Sequence[_Explanation]) -> Iterator[_Occlusion]:
    for explanation in explanations:
        for run in explanation.runs:
            yield _Occlusion(explanation, run, explanation.text_for(run))


def explain_by_occlusion(
    heads: Sequence[Head],
    texts: Sequence[str],
    predictions: Sequence[Prediction],
    logits_of: Callable[[Sequence[str]], np.ndarray],
) -> list[list[WordWeight]]:
    """Return for each text the weight of each word in the main head's answer.

    A word's weight is the fall in the answer's log-odds when the word is left out. In a text that is read in parts, or
    where leaving words out lowers nothing, it is how much more its run supports the answer than the other runs do.
    """
    main = heads[0]
    explanations = [_Explanation(main, text, prediction) for text, prediction in zip(texts, predictions, strict=True)]

    def measure() -> None:
        for buffer in buffers(_occlusions(explanations), lambda occlusion: occlusion.text):
            logits = logits_of([occlusion.text for occlusion in buffer])
            for occlusion, scores in zip(buffer, decide(heads, logits)[main.name].scores, strict=True):
                occlusion.explanation.record(occlusion.run, scores)
        for explanation in explanations:
            explanation.weigh()

    measure()
    for explanation in explanations:
        explanation.refine()
    measure()
    return [explanation.word_weights() for explanation in explanations]
