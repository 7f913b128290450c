"""Predictions as users see them: named classes, scores and flags."""

from collections.abc import Sequence
from itertools import compress, pairwise
from typing import NotRequired, TypedDict

import numpy as np

from .context import context_of
from .decisions import decide
from .excerpts import NO_PROSE, Excerpt, flags_of
from .familiar import are_outside
from .heads import Head
from .prose import as_judged
from .scoring import Scored
from .settings import DetectorSettings
from .texts import count_words

# A class, a multi-label head's tags, or `None` where the head gives no answer.
Label = str | list[str] | None
# Stands for an empty list of tags where a class is expected.
NO_TAG = "(no tag)"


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


class LeftOut(TypedDict):
    """The characters from `start` to `end`, which are no running prose and were not judged."""

    start: int
    end: int


class Prediction(TypedDict):
    """The answers for one text, as a plain dict. `Detector.predict` returns one for each text.

    `heads`, `flags` and `id` are always there. `left_out` is there if it is not empty, and the other keys only if they
    were asked for.

    Attributes:
        heads: Each head's `label` and `scores`, by the head's name. The main head comes first.
        flags: Notes on the text or the answer, such as `short`, `windowed` or `uncertain`.
        id: The id of the input row.
        left_out: The parts of the text that a detector of machine text did not judge, such as references.
        windows: The answers for each window, which is as much of the text as the model reads in one pass.
        spans: For each sentence, its range of characters and the probability that a machine wrote it.
        machine_share: The fraction of the text that lies in sentences which are marked as machine-written.
        explanation: For each word, its range of characters and how much it supports the answer.
        columns: Cells of the input row that are passed through, by their column's name.
    """

    heads: dict[str, HeadAnswer]
    flags: list[str]
    id: NotRequired[object]
    left_out: NotRequired[list[LeftOut]]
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
    texts = as_judged(config, texts)
    reasons = reasons_for_no_verdict(config, texts, scored)
    out_of_scope = np.array([bool(of_text) for of_text in reasons]) & heads[0].can_flag
    predictions = _answer_logits(heads, np.array([result.logits for result in scored]), texts, out_of_scope)
    for index, (prediction, text, result) in enumerate(zip(predictions, texts, scored, strict=True)):
        if result.spans:
            prediction["flags"] += _text_flags(config, text, result, reasons[index])
        else:
            prediction["heads"] = {head.name: HeadAnswer(label=None, scores={}) for head in heads}
            prediction["flags"] = ["empty", "unknown_tokens"] if result.is_unknown else ["empty"]
        prediction["flags"] += [flag for flag in flags_of(text) if flag not in prediction["flags"]]
        if isinstance(text, Excerpt) and text.left_out:
            prediction["left_out"] = [LeftOut(start=start, end=end) for start, end in text.left_out]
        if windows:
            prediction["windows"] = _answer_windows(heads, text, result, out_of_scope[index])
    return predictions


def reasons_for_no_verdict(config: DetectorSettings, texts: Sequence[str], scored: Sequence[Scored]) -> list[list[str]]:
    """Return for each text the flags that say why the model's evidence does not cover it. Most texts have none."""
    reasons = [list(result.outside_scope) for result in scored]
    for of_text, text, result in zip(reasons, texts, scored, strict=True):
        if NO_PROSE in flags_of(text):
            of_text.append(NO_PROSE)
        if result.is_unknown:
            of_text.append("unknown_tokens")
    if config.familiar:
        logits = np.array([result.logits for result in scored])
        embeddings = np.array([result.embedding for result in scored])
        for index in np.flatnonzero(are_unfamiliar(config, logits, embeddings, texts)):
            reasons[index].append("unfamiliar")
    return reasons


def are_unfamiliar(
    config: DetectorSettings, logits: np.ndarray, embeddings: np.ndarray, texts: Sequence[str]
) -> np.ndarray:
    """Return a mask of the texts whose embeddings are unlike those that the model was calibrated on."""
    if not config.familiar:
        return np.zeros(len(texts), dtype=bool)
    is_outside = are_outside(config.familiar, embeddings, texts)
    is_frozen = bool(config.pooled_layers)
    if is_frozen or config.familiar.get("has_positives"):
        return is_outside
    # Fine-tuning moves the positive texts away from the negative ones, so their distance only repeats their score.
    main = config.main_head
    return is_outside & ~main.is_positive(decide(config.heads, logits, texts)[main.name].chosen)


def main_answer(prediction: Prediction) -> HeadAnswer:
    """Return the main head's answer."""
    return next(iter(prediction["heads"].values()))


def ranked_classes(prediction: Prediction, top_k: int | None = None) -> list[RankedClass]:
    """Return the main head's `top_k` classes with their scores: first its answer, and then the others by score.

    Clients act on the first entry. So where there is no verdict, that is an extra one with no label and the top score.
    Where the answer is no tag, it is `NO_TAG`.
    """
    answer = main_answer(prediction)
    label = answer["label"]
    scores = answer["scores"]
    chosen = [label] if isinstance(label, str) else label or []
    names = sorted(scores, key=lambda name: (name not in chosen, -scores[name]))
    ranked: list[RankedClass] = [{"label": name, "score": scores[name]} for name in names]
    top_score = max(scores.values(), default=None)
    if label is None or top_score is None:
        ranked.insert(0, {"label": None, "score": top_score})
    elif not label:
        ranked.insert(0, {"label": NO_TAG, "score": 1 - top_score})
    if prediction["flags"]:
        for entry in ranked:
            entry["flags"] = prediction["flags"]
    return ranked[:top_k]


def _text_flags(config: DetectorSettings, text: str, scored: Scored, reasons: list[str]) -> list[str]:
    """Return the flags that describe a text which is not empty, whatever the answer."""
    flags = []
    if count_words(text, config.min_words) < config.min_words:
        flags.append("short")
    if config.context_columns and context_of(text) is None:
        flags.append("no_context")
    flags += reasons
    if len(scored.spans) > 1:
        flags.append("windowed")
    return flags


def _answer_windows(heads: Sequence[Head], text: str, scored: Scored, is_out_of_scope: bool) -> list[WindowPrediction]:
    window_texts = [text[start:end] for start, end in scored.spans]
    predictions = _answer_logits(heads, scored.window_logits, window_texts, np.full(len(window_texts), is_out_of_scope))
    ends = [text.original_position(end) if isinstance(text, Excerpt) else end for _, end in scored.spans]
    return [
        WindowPrediction(start=start, end=end, heads=prediction["heads"], flags=prediction["flags"])
        for (start, end), prediction in zip(pairwise([0, *ends]), predictions, strict=True)
    ]


def _answer_logits(
    heads: Sequence[Head], logits: np.ndarray, texts: Sequence[str], out_of_scope: np.ndarray
) -> list[Prediction]:
    """Return every head's answer for each row of logits, with the flags `override` and `uncertain`."""
    predictions: list[Prediction] = [{"heads": {}, "flags": []} for _ in range(len(logits))]
    decisions = decide(heads, logits, texts, out_of_scope)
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
