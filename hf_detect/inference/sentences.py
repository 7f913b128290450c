"""`--spans`: a score for each sentence, from its tokens' logits in overlapping windows."""

from bisect import bisect_right
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np
from tokenizers import Encoding

from ..data.sentences import sentence_ranges
from ..model.answers import Prediction
from ..model.excerpts import Range
from ..model.scoring import Scored
from ..model.settings import DetectorSettings
from ..model.texts import encodable
from ..model.windows import encode
from .runtimes.tokenizer import ScoringTokenizer
from .smoothing import probabilities_in_context

if TYPE_CHECKING:
    from transformers import PreTrainedTokenizerBase

# A sentence with a higher score is marked as machine-written.
MARKED_ABOVE = 0.5

# From windows of token ids to their tokens' logits.
RunWindows = Callable[[list[list[int]]], Sequence[np.ndarray]]


@dataclass(frozen=True)
class Sentences:
    """The sentences of one text.

    Attributes:
        ranges: Each sentence's character range.
        scores: The probability that a machine wrote each sentence, whatever the answer for the text is.
    """

    ranges: list[Range]
    scores: np.ndarray

    @classmethod
    def empty(cls) -> "Sentences":
        """Return the sentences of a text that has none."""
        return cls([], np.zeros(0))


def overlapping_windows(edges: Sequence[int], max_tokens: int) -> list[Range]:
    """Cover a text with overlapping token ranges, which end where a sentence does unless it is longer than a window.

    Args:
        edges: The index of each sentence's first token, and then the text's number of tokens.
    """
    windows = []
    start = 0
    end = 0
    while end < edges[-1]:
        next_edge = edges[bisect_right(edges, end)]
        if next_edge - end <= max_tokens:  # give up as much overlap as the next sentence needs to fit
            start = max(start, next_edge - max_tokens)
        end = start + max_tokens
        if next_edge <= end:
            end = edges[bisect_right(edges, end) - 1]
        windows.append((start, end))
        # The next window overlaps this one by a quarter, or by up to a half in order to start with a sentence.
        start = max(start, end - max_tokens // 4)
        sentence_start = edges[bisect_right(edges, start) - 1]
        if sentence_start >= end - max_tokens // 2:
            start = sentence_start
    return windows


def _blend_windows(windows: Sequence[Range], logits: Sequence[np.ndarray], length: int) -> np.ndarray:
    """Return each token's logit as a weighted mean over its windows.

    A window counts most in its middle, where it sees both sides of a token.
    """
    total = np.zeros(length)
    weights = np.zeros(length)
    for (start, end), window_logits in zip(windows, logits, strict=True):
        rising = np.arange(1, end - start + 1)
        weight = np.minimum(rising, rising[::-1])
        total[start:end] += weight * window_logits
        weights[start:end] += weight
    return total / weights


def _sentence_probabilities(
    ranges: Sequence[Range], encoding: Encoding, scored: Scored, window_length: int, run: RunWindows
) -> np.ndarray:
    """Return the probability that a machine wrote each sentence of one text. `encoding` is not truncated."""
    ids = encoding.ids
    special = encoding.special_tokens_mask
    # The text's tokens lie between the special ones.
    first = special.index(0)
    length = special.count(0)
    last_characters = np.array(encoding.offsets)[first : first + length, 1] - 1
    sentence_starts = [start for start, _ in ranges]
    sentence_of_token = (np.searchsorted(sentence_starts, last_characters, "right") - 1).clip(0)

    windows = [(0, length)]
    logits = scored.token_logits
    if len(logits) > 1:
        edges = [0, *(np.flatnonzero(np.diff(sentence_of_token)) + 1).tolist(), length]
        prefix = ids[:first]
        suffix = ids[first + length :]
        windows = overlapping_windows(edges, window_length - len(prefix) - len(suffix))
        logits = run([prefix + ids[first + start : first + end] + suffix for start, end in windows])
    without_special = [row[first : first + end - start] for row, (start, end) in zip(logits, windows, strict=True)]

    token_logits = _blend_windows(windows, without_special, length)
    sums = np.bincount(sentence_of_token, weights=token_logits, minlength=len(ranges))
    counts = np.bincount(sentence_of_token, minlength=len(ranges))
    return probabilities_in_context(sums / counts.clip(1), counts)


def score_sentences(
    texts: Sequence[str],
    scored: Sequence[Scored],
    tokenizer: "ScoringTokenizer | PreTrainedTokenizerBase",
    config: DetectorSettings,
    run: RunWindows,
) -> list[Sentences]:
    """Split each text into sentences, and score them.

    A text that fitted in one window has its tokens' logits in `scored` already. Longer ones go through `run` again, in
    overlapping windows.
    """
    encodings = encode(tokenizer, [encodable(text) for text in texts])
    sentences = []
    for text, scored_text, encoding in zip(texts, scored, encodings, strict=True):
        ranges = sentence_ranges(text, config.language) if scored_text.spans else []
        if ranges:
            scores = _sentence_probabilities(ranges, encoding, scored_text, config.window_length, run)
            sentences.append(Sentences(ranges, scores))
        else:
            sentences.append(Sentences.empty())
    return sentences


def with_spans(config: DetectorSettings, prediction: Prediction, sentences: Sentences) -> Prediction:
    """Return a prediction with its `spans` and `machine_share`.

    Unless the text is flagged, its sentences' scores are scaled down so that none of them is marked.
    """
    main = config.main_head
    scores = sentences.scores
    if prediction["heads"][main.name]["label"] != main.classes[1]:
        scores = scores * MARKED_ABOVE
    lengths = np.array([end - start for start, end in sentences.ranges])
    spans = zip(sentences.ranges, scores.tolist(), strict=True)
    return prediction | {
        "spans": [{"start": start, "end": end, "score": score} for (start, end), score in spans],
        "machine_share": float(np.average(scores > MARKED_ABOVE, weights=lengths)) if len(lengths) else None,
    }
