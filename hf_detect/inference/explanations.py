"""`--explain`: word weights by integrated gradients. A model without gradients uses `occlusion.py`."""

from collections.abc import Sequence
from functools import partial
from typing import NamedTuple

import numpy as np

from ..model.answers import HeadAnswer, Prediction, WordWeight
from ..model.heads import Head
from ..model.scoring import BATCH_TOKENS, Batches, Scored, length_batches, windows_to_score
from ..model.settings import DetectorSettings
from ..model.texts import WORD
from ..model.windows import FastTokenizer, Window
from .runtimes.base import Attribute


def explained_class(main: Head, answer: HeadAnswer) -> tuple[int, int]:
    """Return the index of the class to explain, and -1 if the answer is against it, as where a text got no tag, or 1.

    It is the highest-scoring class among those that were chosen. If none was, it is the highest among all but the
    negative class.
    """
    label = answer["label"]
    scores = answer["scores"]
    chosen = [label] if isinstance(label, str) else label
    candidates = chosen or [name for name in scores if name != main.negative_label]
    return list(scores).index(max(candidates, key=lambda name: scores[name])), -1 if label == [] else 1


class _Part(NamedTuple):
    """A window that counts in the answer for the text at `text_index`, with the factor for its tokens' weights."""

    text_index: int
    window: Window
    class_index: int
    factor: float

    @property
    def positions(self) -> np.ndarray:
        """Where the text's tokens are in the model's input, without the special ones and the context's."""
        return np.flatnonzero(np.array(self.window.encoding.special_tokens_mask) == 0)


def _window_weights(windows: Sequence[Window], scored: Scored) -> np.ndarray:
    """Return how much each window counts in a text's logits: all if it alone decides, and else by its length."""
    decides = (scored.window_logits == scored.logits).all(-1)
    weights = decides if decides.any() else np.array([len(window.token_ids) for window in windows])
    return weights / weights.sum()


def _token_weights(parts: Sequence[_Part], pad_id: int, attribute: Attribute) -> list[np.ndarray]:
    """Return the weight of each token at the `positions` of each part."""
    weights = [np.zeros(0)] * len(parts)
    # A backward pass keeps every layer's states, so the batches are small on a GPU too.
    batching = partial(length_batches, tokens=BATCH_TOKENS["cpu"])
    for rows, ids, mask in Batches([part.window.token_ids for part in parts], pad_id, batching):
        baseline_ids = ids.copy()
        for baseline, row in zip(baseline_ids, rows, strict=True):
            baseline[parts[row].positions] = pad_id
        classes = np.array([parts[row].class_index for row in rows])
        for row, of_row in zip(rows, attribute(ids, baseline_ids, mask, classes), strict=True):
            weights[row] = parts[row].factor * of_row[parts[row].positions]
    return weights


def explain_by_gradients(
    config: DetectorSettings,
    tokenizer: FastTokenizer,
    attribute: Attribute,
    texts: Sequence[str],
    scored: Sequence[Scored],
    predictions: Sequence[Prediction],
) -> list[list[WordWeight]]:
    """Return for each text how much each word adds to the log-odds of the main head's answer."""
    main = config.main_head
    windows_by_text, _ = windows_to_score(texts, tokenizer, config)
    words: list[list[tuple[int, int]]] = [[] for _ in texts]
    parts = []
    for index, windows in enumerate(windows_by_text):
        answer = predictions[index]["heads"][main.name]
        if answer["scores"]:
            words[index] = [word.span() for word in WORD.finditer(texts[index])]
        if words[index]:
            class_index, sign = explained_class(main, answer)
            weighted = zip(windows, _window_weights(windows, scored[index]).tolist(), strict=True)
            parts += [_Part(index, window, class_index, sign * weight) for window, weight in weighted if weight]

    word_starts = [np.array([start for start, _ in of_text]) for of_text in words]
    weights = [np.zeros(len(of_text)) for of_text in words]
    for part, of_tokens in zip(parts, _token_weights(parts, tokenizer.pad_token_id, attribute), strict=True):
        last_characters = part.window.offset + np.array(part.window.encoding.offsets)[part.positions, 1] - 1
        word_of_token = (np.searchsorted(word_starts[part.text_index], last_characters, "right") - 1).clip(0)
        np.add.at(weights[part.text_index], word_of_token, of_tokens)
    return [
        [
            WordWeight(start=start, end=end, weight=weight)
            for (start, end), weight in zip(spans, of_text.tolist(), strict=True)
        ]
        for spans, of_text in zip(words, weights, strict=True)
    ]
