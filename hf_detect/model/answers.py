"""Predictions as users see them: named classes, scores and flags."""

from collections.abc import Sequence
from itertools import compress
from typing import NotRequired, TypedDict

import numpy as np

from .context import context_of
from .decisions import decide
from .familiar import are_unfamiliar
from .heads import Head
from .scoring import Scored
from .settings import DetectorSettings
from .texts import count_words

# A class, a multi-label head's tags, or `None` where the head gives no answer.
Label = str | list[str] | None


class HeadAnswer(TypedDict):
    """One head's answer for one text.

    Attributes:
        label: The predicted class, or the list of tags for a multi-label head. It is `None` if the text is empty or
            the head abstains.
        scores: The probability of each class, by its name.
    """

    label: Label
    scores: dict[str, float]


class WindowPrediction(TypedDict):
    """The answers for the window of a text that covers the characters from `start` to `end`."""

    start: int
    end: int
    heads: dict[str, HeadAnswer]
    flags: list[str]


class SentenceScore(TypedDict):
    """The probability that a machine wrote the sentence from `start` to `end`."""

    start: int
    end: int
    score: float


class WordWeight(TypedDict):
    """How much the word from `start` to `end` supports the answer. A negative weight speaks against it."""

    start: int
    end: int
    weight: float


class Prediction(TypedDict):
    """The answers for one text, as a plain dict. `Detector.predict` returns one for each text.

    `heads`, `flags` and `id` are always there. The other keys are there only if they were asked for.

    Attributes:
        heads: Each head's `label` and `scores`, by the head's name. The main head comes first.
        flags: Notes on the text or the answer, such as `short`, `windowed` or `uncertain`.
        id: The id of the input row.
        windows: The answers for each window, which is as much of the text as the model reads in one pass.
        spans: For each sentence, its range of characters and the probability that a machine wrote it.
        machine_share: The fraction of the text that lies in sentences which are marked as machine-written.
        explanation: For each word, its range of characters and how much it supports the answer.
        columns: Cells of the input row that are passed through, by their column's name.
    """

    heads: dict[str, HeadAnswer]
    flags: list[str]
    id: NotRequired[object]
    windows: NotRequired[list[WindowPrediction]]
    spans: NotRequired[list[SentenceScore]]
    machine_share: NotRequired[float | None]
    explanation: NotRequired[list[WordWeight]]
    columns: NotRequired[dict[str, object]]


class RankedClass(TypedDict):
    """One class and its score as a text-classification pipeline returns them, with the text's flags if it has any."""

    label: Label
    score: float | None
    flags: NotRequired[list[str]]


def answer_texts(
    config: DetectorSettings, texts: Sequence[str], scored: Sequence[Scored], windows: bool = False
) -> list[Prediction]:
    """Return a prediction for each text, from its logits in `scored`. `windows` adds the answers for each window."""
    heads = config.heads
    predictions = _answer_logits(heads, np.array([result.logits for result in scored]), texts)
    unfamiliar = np.zeros(len(texts), dtype=bool)
    if config.familiar:
        unfamiliar = are_unfamiliar(config.familiar, np.array([result.embedding for result in scored]), texts)
    for prediction, text, result, is_unfamiliar in zip(predictions, texts, scored, unfamiliar, strict=True):
        if result.spans:
            prediction["flags"] += _text_flags(config, text, result, is_unfamiliar)
        else:
            prediction["heads"] = {head.name: HeadAnswer(label=None, scores={}) for head in heads}
            prediction["flags"] = ["empty", "unknown_tokens"] if result.is_unknown else ["empty"]
        if windows:
            prediction["windows"] = _answer_windows(heads, text, result)
    return predictions


def main_answer(prediction: Prediction) -> HeadAnswer:
    """Return the main head's answer."""
    return next(iter(prediction["heads"].values()))


def ranked_classes(prediction: Prediction) -> list[RankedClass]:
    """Return the main head's classes from the highest score down. An empty text gets one entry with no label."""
    by_score = sorted(main_answer(prediction)["scores"].items(), key=lambda pair: -pair[1])
    ranked: list[RankedClass] = [{"label": label, "score": score} for label, score in by_score]
    if not ranked:
        ranked = [{"label": None, "score": None}]
    if prediction["flags"]:
        for entry in ranked:
            entry["flags"] = prediction["flags"]
    return ranked


def _text_flags(config: DetectorSettings, text: str, scored: Scored, is_unfamiliar: bool) -> list[str]:
    """Return the flags that describe a text which is not empty, whatever the answer."""
    flags = []
    if count_words(text, config.min_words) < config.min_words:
        flags.append("short")
    if config.context_columns and context_of(text) is None:
        flags.append("no_context")
    if scored.is_unknown:
        flags.append("unknown_tokens")
    if is_unfamiliar:
        flags.append("unfamiliar")
    if len(scored.spans) > 1:
        flags.append("windowed")
    return flags


def _answer_windows(heads: Sequence[Head], text: str, scored: Scored) -> list[WindowPrediction]:
    window_texts = [text[start:end] for start, end in scored.spans]
    predictions = _answer_logits(heads, scored.window_logits, window_texts)
    return [
        WindowPrediction(start=start, end=end, heads=prediction["heads"], flags=prediction["flags"])
        for (start, end), prediction in zip(scored.spans, predictions, strict=True)
    ]


def _answer_logits(heads: Sequence[Head], logits: np.ndarray, texts: Sequence[str]) -> list[Prediction]:
    """Return every head's answer for each row of logits, with the flags `override` and `uncertain`."""
    predictions: list[Prediction] = [{"heads": {}, "flags": []} for _ in range(len(logits))]
    decisions = decide(heads, logits, texts)
    for head in heads:
        decision = decisions[head.name]
        labels = head.labels
        rows = zip(predictions, decision.scores.tolist(), decision.chosen.tolist(), strict=True)
        for prediction, scores, chosen in rows:
            label = head.answer(list(compress(labels, chosen)))
            prediction["heads"][head.name] = {"label": label, "scores": dict(zip(labels, scores, strict=True))}
        for row in np.flatnonzero(decision.overridden):
            _add_flag(predictions[row], "override")
        for row in np.flatnonzero(decision.uncertain):
            predictions[row]["heads"][head.name]["label"] = None
            _add_flag(predictions[row], "uncertain")
    return predictions


def _add_flag(prediction: Prediction, flag: str) -> None:
    if flag not in prediction["flags"]:
        prediction["flags"].append(flag)
