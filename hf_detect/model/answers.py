"""Predictions as users see them: named classes, scores and flags."""

from collections.abc import Sequence
from itertools import compress
from typing import Any

import numpy as np

from .context import context_of
from .decisions import decide
from .familiar import are_unfamiliar
from .heads import Head
from .scoring import Scored
from .settings import DetectorSettings
from .texts import count_words

Prediction = dict[str, Any]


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
            prediction.update(heads={head.name: {"label": None, "scores": {}} for head in heads}, flags=["empty"])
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
            prediction["windows"] = [{"start": start, "end": end, **answer} for (start, end), answer in answers]
    return predictions


def ranked_classes(prediction: Prediction) -> list[dict[str, Any]]:
    """The main head's classes from the highest score down, in the shape of a stock text classifier's answer."""
    scores = next(iter(prediction["heads"].values()))["scores"]
    flags = {"flags": prediction["flags"]} if prediction["flags"] else {}
    ranked = sorted(scores.items(), key=lambda item: -item[1]) or [(None, None)]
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
