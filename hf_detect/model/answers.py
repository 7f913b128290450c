"""Predictions as users see them: named classes, scores and flags."""

from collections.abc import Sequence
from itertools import compress
from typing import Any

import torch
from torch import Tensor

from .configuration import DetectorConfig
from .context import context_of
from .decisions import decide
from .familiar import is_unfamiliar
from .heads import Head
from .scoring import Scored
from .texts import count_words

Prediction = dict[str, Any]


def answer_texts(
    config: DetectorConfig, texts: Sequence[str], scored: Sequence[Scored], windows: bool = False
) -> list[Prediction]:
    heads = config.heads
    predictions = _answer_logits(heads, torch.stack([item.logits for item in scored]), texts)
    for prediction, text, item in zip(predictions, texts, scored, strict=True):
        if not item.spans:
            prediction.update(heads={head.name: {"label": None, "scores": {}} for head in heads}, flags=["empty"])
        elif count_words(text, config.min_words) < config.min_words:
            prediction["flags"].append("short")
        if item.spans and config.context_columns and context_of(text) is None:
            prediction["flags"].append("no_context")
        if item.is_unknown:
            prediction["flags"].append("unknown_tokens")
        if item.spans and config.familiar and is_unfamiliar(config.familiar, item.embedding, text):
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


def _answer_logits(heads: Sequence[Head], logits: Tensor, texts: Sequence[str]) -> list[Prediction]:
    predictions: list[Prediction] = [{"heads": {}, "flags": []} for _ in range(len(logits))]
    for head, decision in zip(heads, decide(heads, logits, texts).values(), strict=True):
        columns = (decision.scores, decision.chosen, decision.overridden, decision.uncertain)
        rows = zip(predictions, *(column.tolist() for column in columns), strict=True)
        for prediction, scores, chosen, overridden, uncertain in rows:
            names = list(compress(head.labels, chosen))
            label = None if uncertain else head.answer(names)
            prediction["heads"][head.name] = {"label": label, "scores": dict(zip(head.labels, scores, strict=True))}
            for flag, raised in (("override", overridden), ("uncertain", uncertain)):
                if raised and flag not in prediction["flags"]:
                    prediction["flags"].append(flag)
    return predictions
