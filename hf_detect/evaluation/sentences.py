"""Sentence scores against labelled spans."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from ..data.labels.gold import LabelledRows
from ..data.labels.spans import character_mask
from ..data.sentences import Range
from ..inference.scorer import Scorer
from ..inference.sentences import MARKED_ABOVE
from ..model.answers import Prediction, SentenceScore
from ..model.texts import buffers, count_words
from ..settings.prediction import PredictOptions
from ..utils.progress import progress_bar
from .classification import roc_auc


def sentence_metrics_of(scorer: Scorer, data: LabelledRows) -> dict[str, Any]:
    """`{"sentences": ...}` for a model that scores them, and nothing for any other."""
    if not scorer.config.reads_tokens or (spans := data.gold[scorer.config.main_head.name].spans) is None:
        return {}
    texts, predictions = [item.text for item in data.examples], []
    with progress_bar("Scoring sentences", len(texts), "text") as progress:
        for buffer in buffers(texts, str):
            predictions += scorer.answer(buffer, scorer.score(buffer), PredictOptions(spans=True))
            progress.update(len(buffer))
    return {"sentences": _figures(texts, spans, predictions)}


def _figures(
    texts: Sequence[str], spans: Sequence[list[Range] | None], predictions: list[Prediction]
) -> dict[str, Any]:
    """A sentence is a machine's where over half of its characters are."""
    truths, scores, errors, falsely_marked = [], [], [], []
    for text, ranges, prediction in zip(texts, spans, predictions, strict=True):
        if ranges is None or not (sentences := prediction["spans"]):
            continue
        inside = character_mask(ranges, len(text))
        truths += [inside[own["start"] : own["end"]].mean() > 0.5 for own in sentences]
        scores += [own["score"] for own in sentences]
        marked = np.array([own["score"] > MARKED_ABOVE for own in sentences])
        if not ranges:
            falsely_marked.append(marked.any())
        elif (error := _boundary_error(text, ranges, sentences, marked)) is not None:
            errors.append(error)
    return {
        "count": len(scores),
        "roc_auc": roc_auc(np.array(truths, dtype=bool), np.array(scores)),
        "texts_with_one_boundary": len(errors),
        "boundary_error_in_words": float(np.mean(errors)) if errors else None,
        "human_texts": len(falsely_marked),
        "human_texts_marked": float(np.mean(falsely_marked)) if falsely_marked else None,
    }


def _boundary_error(text: str, ranges: list[Range], sentences: list[SentenceScore], marked: np.ndarray) -> int | None:
    """For a text with one change of author: how far from it lies the one cut that agrees best with the marks."""
    before, after = text[: ranges[0][0]], text[ranges[0][1] :]
    if len(ranges) > 1 or bool(before.strip()) == bool(after.strip()):
        return None
    words = np.array([count_words(text[own["start"] : own["end"]]) for own in sentences])
    is_of_first_author = marked == bool(after.strip())
    cut = np.cumsum([0, *np.where(is_of_first_author, words, -words)]).argmax()
    return abs(int(words[:cut].sum()) - count_words(before if before.strip() else text[: ranges[0][1]]))
