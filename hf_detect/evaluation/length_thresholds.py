"""Thresholds for a false-positive rate that hold at every length in a model's scope.

Short texts carry less evidence. And where a text gets the scores of its most suspect part, a long one has more chances
to be flagged.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import count, islice, takewhile
from statistics import median

import numpy as np

from ..inference.scorer import Logits, Scorer
from ..model.context import context_of, in_context
from ..model.heads import Head
from ..model.scope import Scope
from ..model.texts import WORD, count_words
from .fpr_threshold import Negatives, fit_fpr_threshold, rows_needed

# The bands of short texts end at this number of words, at twice as many, and so on.
FIRST_BAND = 25
# A model of authorship abstains on this fraction of the negative texts, which are those nearest to being flagged.
UNCERTAIN_FRACTION = 0.05


@dataclass(frozen=True)
class Band:
    """The thresholds on `P(negative)` for the texts with fewer than `words` words that no earlier band holds.

    Attributes:
        scores: The `P(negative)` of the negative texts that the threshold was fitted on.
    """

    words: int
    threshold: float
    scores: np.ndarray

    @property
    def clear_above(self) -> float:
        """The score above which a text is like nearly all negative ones."""
        flagged = (self.scores < self.threshold).mean()
        return max(self.threshold, float(np.quantile(self.scores, min(flagged + UNCERTAIN_FRACTION, 1))))


@dataclass(frozen=True)
class FprThresholds:
    """The thresholds for one target.

    Attributes:
        by_writer: The threshold that each kind of writer needs for texts of the usual lengths.
        bands: The thresholds by length. The bound is shown only for the lengths that they cover.
        short_embeddings: For each band of short texts, the embeddings of the texts that were cut for it.
    """

    by_writer: dict[str, float]
    bands: list[Band]
    short_embeddings: dict[int, np.ndarray]


def negative_scores(heads: Sequence[Head], logits: Logits) -> np.ndarray:
    """Return each text's `P(negative)` under these heads."""
    main = heads[0]
    return main.negative_score(logits.decide(heads)[main.name].scores).numpy()


def _first_words(text: str, count: int) -> str:
    """Return the first `count` words of a text, with its context."""
    end = max((word.end() for word in islice(WORD.finditer(text), count)), default=0)
    return in_context(text[:end], context_of(text))


def _scores_when_joined(scores: np.ndarray, lengths: np.ndarray, words: int) -> np.ndarray:
    """Join the texts at random into ones of at least `words` words, and return the lowest score within each."""
    joined = []
    lowest = 1.0
    total = 0
    for row in np.random.default_rng(0).permutation(len(scores)):
        lowest = min(lowest, scores[row])
        total += lengths[row]
        if total >= words:
            joined.append(lowest)
            lowest = 1.0
            total = 0
    return np.array(joined)


def _long_bands(
    usual: Band, lengths: np.ndarray, writers: Sequence[list[int]], max_words: int, target: float
) -> list[Band]:
    """Return bands that double in length up to `max_words`, or for as far as the texts are enough to show `target`."""
    bands = [usual]
    while bands[-1].words <= max_words:
        words = min(2 * bands[-1].words, max_words + 1)
        joined = [_scores_when_joined(usual.scores[rows], lengths[rows], words) for rows in writers]
        if min(map(len, joined)) < rows_needed(target):
            break
        threshold = min(bands[-1].threshold, *(fit_fpr_threshold(scores, target) for scores in joined))
        bands.append(Band(words, threshold, np.concatenate(joined)))
    return bands[1:]


def fit_fpr_thresholds(
    scorer: Scorer, heads: Sequence[Head], negatives: Negatives, logits: Logits, scope: Scope, target: float
) -> FprThresholds:
    """Fit the thresholds. At each length, that is the strictest one that any kind of writer needs.

    Args:
        logits: Those of the negative examples.
    """
    writers = list(negatives.rows_by_writer.values())
    lengths = np.array([count_words(text) for text in logits.texts])
    scores = negative_scores(heads, logits)
    by_writer = {name: fit_fpr_threshold(scores[rows], target) for name, rows in negatives.rows_by_writer.items()}
    threshold = min(by_writer.values())
    usual_words = int(max(median(lengths[rows]) for rows in writers))

    bands = []
    short_embeddings = {}
    for words in takewhile(lambda words: words <= usual_words, (FIRST_BAND * 2**power for power in count())):
        if words <= scope["min_words"]:
            continue
        shortest = max(words // 2, scope["min_words"])
        cut = scorer.logits([_first_words(text, shortest) for text in logits.texts], embed=range(len(lengths)))
        cut_scores = negative_scores(heads, cut)
        strictest = min(threshold, *(fit_fpr_threshold(cut_scores[rows], target) for rows in writers))
        bands.append(Band(words, strictest, cut_scores))
        short_embeddings[words] = cut.embeddings

    # Up to this length, a text has no more chances to be flagged than a usual one.
    if heads[0].reads_tokens:
        same_chances = usual_words
    elif scorer.config.reads_passages:
        same_chances = max(usual_words, scorer.config.long_words)
    else:
        same_chances = scope["max_words"]
    usual = Band(min(same_chances, scope["max_words"]) + 1, threshold, scores)
    bands += [usual, *_long_bands(usual, lengths, writers, scope["max_words"], target)]
    return FprThresholds(by_writer, bands, short_embeddings)
