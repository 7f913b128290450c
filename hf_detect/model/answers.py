"""Predictions as users see them: named classes, scores and flags."""

from collections.abc import Sequence
from itertools import compress
from typing import Any, NotRequired, TypedDict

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
    """One head's answer, and the probability of each of its classes."""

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
    """How much the word from `start` to `end` backs the answer. A negative weight speaks against it."""

    start: int
    end: int
    weight: float


class Prediction(TypedDict):
    """The answers for one text: each head's by its name, and flags such as `short` or `uncertain`.

    `Detector.predict` always adds `id`, and the other keys where they are asked for.
    """

    heads: dict[str, HeadAnswer]
    flags: list[str]
    id: NotRequired[Any]
    windows: NotRequired[list[WindowPrediction]]
    spans: NotRequired[list[SentenceScore]]
    machine_share: NotRequired[float | None]
    explanation: NotRequired[list[WordWeight]]
    columns: NotRequired[dict[str, Any]]


def answer_texts(
    config: DetectorSettings, texts: Sequence[str], scored: Sequence[Scored], windows: bool = False
) -> list[Prediction]:
    heads = config.heads
    predictions = _answer_logits(heads, np.array([item.logits for item in scored]), texts)
    unfamiliar = np.zeros(len(texts), dtype=bool)
    if config.familiar:
        unfamiliar = are_unfamiliar(config.familiar, np.array([item.embedding for item in scored]), texts)
    for prediction, text, item, is_unfamiliar in zip(predictions, texts, scored, unfamiliar, strict=True):
        if not item.spans:
            prediction["heads"] = {head.name: HeadAnswer(label=None, scores={}) for head in heads}
            prediction["flags"] = ["empty"]
        elif count_words(text, config.min_words) < config.min_words:
            prediction["flags"].append("short")
        if item.spans and config.context_columns and context_of(text) is None:
            prediction["flags"].append("no_context")
        if item.is_unknown:
            prediction["flags"].append("unknown_tokens")
        if item.spans and is_unfamiliar:
            prediction["flags"].append("unfamiliar")
        if len(item.spans) > 1:
            prediction["flags"].append("windowed")
        if windows:
            parts = [text[start:end] for start, end in item.spans]
            answers = zip(item.spans, _answer_logits(heads, item.window_logits, parts), strict=True)
            prediction["windows"] = [
                WindowPrediction(start=start, end=end, heads=answer["heads"], flags=answer["flags"])
                for (start, end), answer in answers
            ]
    return predictions


def ranked_classes(prediction: Prediction) -> list[dict[str, Any]]:
    """The main head's classes from the highest score down, in the shape of a stock text classifier's answer."""
    scores = next(iter(prediction["heads"].values()))["scores"]
    flags = {"flags": prediction["flags"]} if prediction["flags"] else {}
    if not scores:
        return [{"label": None, "score": None, **flags}]
    ranked = sorted(scores.items(), key=lambda item: -item[1])
    return [{"label": label, "score": score, **flags} for label, score in ranked]


def _answer_logits(heads: Sequence[Head], logits: np.ndarray, texts: Sequence[str]) -> list[Prediction]:
    predictions: list[Prediction] = [{"heads": {}, "flags": []} for _ in range(len(logits))]
    for head, decision in zip(heads, decide(heads, logits, texts).values(), strict=True):
        labels, name = head.labels, head.name
        for prediction, scores, chosen in zip(
            predictions, decision.scores.tolist(), decision.chosen.tolist(), strict=True
        ):
            label = head.answer(list(compress(labels, chosen)))
            prediction["heads"][name] = {"label": label, "scores": dict(zip(labels, scores, strict=True))}
        for row in np.flatnonzero(decision.uncertain):
            predictions[row]["heads"][name]["label"] = None
        for flag, raised in (("override", decision.overridden), ("uncertain", decision.uncertain)):
            for flags in (predictions[row]["flags"] for row in np.flatnonzero(raised)):
                if flag not in flags:
                    flags.append(flag)
    return predictions
