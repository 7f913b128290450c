"""`--spans`: a score for each sentence, from its tokens' logits in overlapping windows."""

from bisect import bisect_right
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from ..data.sentences import Range, sentence_ranges
from ..model.answers import Prediction
from ..model.scoring import Scored
from ..model.settings import DetectorSettings
from ..model.texts import encodable
from ..model.windows import encode
from .smoothing import probabilities_in_context

MARKED_ABOVE = 0.5

# From windows of token ids to their tokens' logits.
RunWindows = Callable[[list[list[int]]], Sequence[np.ndarray]]


@dataclass(frozen=True)
class Sentences:
    """One text's. Each score is a sentence's probability, whatever the answer for the text."""

    ranges: list[Range]
    scores: np.ndarray


def overlapping_windows(edges: Sequence[int], room: int) -> list[Range]:
    """Ranges of at most `room` tokens, from 0 to the last edge. Each ends at an edge, unless a sentence is longer."""
    windows, start, end = [], 0, 0
    while end < edges[-1]:
        following = edges[bisect_right(edges, end)]
        if following - end <= room:
            start = max(start, following - room)
        end = edges[bisect_right(edges, start + room) - 1] if following <= start + room else start + room
        windows.append((start, end))
        # The next one reads a quarter of a window again, or up to a half to start with a sentence.
        start = max(start, end - room // 4)
        if (edge := edges[bisect_right(edges, start) - 1]) >= end - room // 2:
            start = edge
    return windows


def _blended(windows: Sequence[Range], logits: Sequence[np.ndarray], length: int) -> np.ndarray:
    """A window counts most in its middle, where it sees both sides of a token."""
    total, weights = np.zeros(length), np.zeros(length)
    for (start, end), own in zip(windows, logits, strict=True):
        weight = np.minimum(rising := np.arange(1, end - start + 1), rising[::-1])
        total[start:end] += weight * own
        weights[start:end] += weight
    return total / weights


def score_sentences(
    texts: Sequence[str], scored: Sequence[Scored], tokenizer: Any, config: DetectorSettings, run: RunWindows
) -> list[Sentences]:
    """A text that fitted in one window has its tokens' logits already."""
    encodings = encode(tokenizer, list(map(encodable, texts)))
    found = []
    for text, item, encoding in zip(texts, scored, encodings, strict=True):
        if not item.spans or not (ranges := sentence_ranges(text, config.language)):
            found.append(Sentences([], np.zeros(0)))
            continue
        ids, special = encoding.ids, encoding.special_tokens_mask
        first, length = special.index(0), special.count(0)
        ends = np.array(encoding.offsets)[first : first + length, 1]
        sentence_of = (np.searchsorted([start for start, _ in ranges], ends - 1, "right") - 1).clip(0)
        windows, logits = [(0, length)], item.token_logits
        if len(logits) > 1:
            edges = [0, *(np.flatnonzero(np.diff(sentence_of)) + 1).tolist(), length]
            windows = overlapping_windows(edges, config.window_length - (len(ids) - length))
            logits = run([ids[:first] + ids[first + a : first + b] + ids[first + length :] for a, b in windows])
        inner = [own[first : first + b - a] for own, (a, b) in zip(logits, windows, strict=True)]
        total, tokens = (np.bincount(sentence_of, own, len(ranges)) for own in (_blended(windows, inner, length), None))
        found.append(Sentences(ranges, probabilities_in_context(total / tokens.clip(1), tokens)))
    return found


def with_spans(config: DetectorSettings, prediction: Prediction, sentences: Sentences) -> Prediction:
    """No sentence is marked unless the text is accused."""
    main = config.main_head
    scores = sentences.scores * (1 if prediction["heads"][main.name]["label"] == main.classes[1] else MARKED_ABOVE)
    lengths = np.array([end - start for start, end in sentences.ranges])
    spans = zip(sentences.ranges, scores.tolist(), strict=True)
    return prediction | {
        "spans": [{"start": start, "end": end, "score": score} for (start, end), score in spans],
        "machine_share": float(np.average(scores > MARKED_ABOVE, weights=lengths)) if len(lengths) else None,
    }
