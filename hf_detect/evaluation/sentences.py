"""Metrics for the scores of sentences, against labelled spans."""

from collections.abc import Sequence

import numpy as np

from ..data.labels.gold import LabelledRows
from ..data.labels.spans import character_mask
from ..inference.scorer import Scorer
from ..inference.sentences import MARKED_ABOVE
from ..model.answers import Prediction, SentenceScore
from ..model.excerpts import Range
from ..model.texts import buffers, count_words
from ..settings.prediction import PredictOptions
from ..utils.progress import progress_bar
from .classification import roc_auc
from .metrics_json import SentenceMetrics


def sentence_metrics_of(scorer: Scorer, data: LabelledRows) -> dict[str, SentenceMetrics]:
    """Return the entry `sentences` of `metrics.json`, or nothing unless the model and the rows both have spans."""
    if not scorer.config.reads_tokens:
        return {}
    spans = data.gold[scorer.config.main_head.name].spans
    if spans is None:
        return {}
    texts = [example.text for example in data.examples]
    predictions = []
    with progress_bar("Scoring sentences", len(texts), "text") as progress:
        for buffer in buffers(texts, str):
            predictions += scorer.answer(buffer, scorer.score(buffer), PredictOptions(spans=True))
            progress.update(len(buffer))
    return {"sentences": _sentence_metrics(texts, spans, predictions)}


def _sentence_metrics(
    texts: Sequence[str], spans: Sequence[list[Range] | None], predictions: list[Prediction]
) -> SentenceMetrics:
    """Compare predicted sentences with the true spans. A sentence is positive if over half of it lies in a span.

    Args:
        spans: For each text, the character ranges that a machine wrote. An empty list means a human text, and `None`
            a text without span labels, which is skipped.
        predictions: For each text, a prediction whose entry `spans` has the range and the score of every sentence.

    Returns:
        The number of sentences and their AUROC, the mean error of the boundary in texts whose author changes once, and
        the fraction of the human texts that have a marked sentence.
    """
    gold = []
    scores = []
    boundary_errors = []
    human_text_is_marked = []
    for text, ranges, prediction in zip(texts, spans, predictions, strict=True):
        if ranges is None or not prediction["spans"]:
            continue
        sentences = prediction["spans"]
        in_span = character_mask(ranges, len(text))
        gold += [in_span[sentence["start"] : sentence["end"]].mean() > 0.5 for sentence in sentences]
        scores += [sentence["score"] for sentence in sentences]
        is_marked = np.array([sentence["score"] > MARKED_ABOVE for sentence in sentences])
        if not ranges:  # a human wrote all of it
            human_text_is_marked.append(is_marked.any())
            continue
        error = _boundary_error(text, ranges, sentences, is_marked)
        if error is not None:
            boundary_errors.append(error)
    return {
        "count": len(scores),
        "roc_auc": roc_auc(np.array(gold, dtype=bool), np.array(scores)),
        "texts_with_one_boundary": len(boundary_errors),
        "boundary_error_in_words": float(np.mean(boundary_errors)) if boundary_errors else None,
        "human_texts": len(human_text_is_marked),
        "human_texts_marked": float(np.mean(human_text_is_marked)) if human_text_is_marked else None,
    }


def _boundary_error(
    text: str, ranges: list[Range], sentences: list[SentenceScore], is_marked: np.ndarray
) -> int | None:
    """Return the number of words between the true change of author and the predicted one.

    The predicted one is the boundary between sentences that agrees with the marks on most words. The result is `None`
    unless the author changes exactly once.
    """
    start, end = ranges[0]
    machine_starts = not text[:start].strip()
    machine_ends = not text[end:].strip()
    if len(ranges) > 1 or machine_starts == machine_ends:
        return None
    true_words_before = count_words(text[:end] if machine_starts else text[:start])
    words = np.array([count_words(text[sentence["start"] : sentence["end"]]) for sentence in sentences])
    is_of_first_author = is_marked == machine_starts
    boundary = np.cumsum([0, *np.where(is_of_first_author, words, -words)]).argmax()
    return abs(int(words[:boundary].sum()) - true_words_before)
