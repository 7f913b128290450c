"""`report.html`: one self-contained page about a model on labelled rows."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import compress
from typing import Any

import numpy as np
from sklearn.manifold import TSNE

from ..data.labels.gold import LabelledRows, has_label
from ..data.labels.provenance import MEASURED_ON_MODEL_LABELS, TRAINED_ON_MODEL_LABELS
from ..inference.scorer import Logits
from ..model.heads import Head
from ..utils.templates import render
from .curves import VerdictCounts, counts_by_threshold, curves
from .intervals import exact_interval, f1_interval
from .metrics import Outcome
from .names import prefix_of
from .no_verdict import REASON_WORDS

MAP_POINTS = 600
ERRORS_SHOWN = 15
EXCERPT_CHARACTERS = 500
# What the report says if `metrics.json` has this key.
CAVEATS = {"trained_on_model_labels": TRAINED_ON_MODEL_LABELS, "model_labelled_rows": MEASURED_ON_MODEL_LABELS}


@dataclass(frozen=True)
class Embedded:
    """A sample of one set of rows for the t-SNE map: its embeddings, and the main head's hard gold labels."""

    title: str
    embeddings: np.ndarray
    gold: np.ndarray


@dataclass(frozen=True)
class EmbeddingMap:
    """One panel of the t-SNE map. Each point is `(x, y, index of the true class)`, with x and y from 0 to 1."""

    title: str
    points: list[tuple[float, float, int]]


@dataclass(frozen=True)
class WrongAnswer:
    """One row that the model got wrong, as the report quotes it. `place` says where it is in its file."""

    place: str
    text: str
    gold: str
    answer: str
    confidence: float


def _embedding_maps(samples: Sequence[Embedded]) -> list[EmbeddingMap]:
    """Return a panel for each sample. One t-SNE is fitted to all, so that a position means the same in each."""
    embeddings = np.concatenate([sample.embeddings for sample in samples])
    if len(embeddings) < 10 or not np.ptp(embeddings, axis=0).any():
        return []
    perplexity = min(30, (len(embeddings) - 1) / 3)
    positions = TSNE(perplexity=perplexity, max_iter=500, random_state=0).fit_transform(embeddings)
    positions = (positions - positions.min(0)) / np.maximum(np.ptp(positions, axis=0), 1e-9)
    by_sample = np.split(positions, np.cumsum([len(sample.embeddings) for sample in samples])[:-1])
    maps = []
    for sample, sample_positions in zip(samples, by_sample, strict=True):
        has_class = has_label(sample.gold) & (sample.gold > 0).any(-1)
        xs, ys = sample_positions[has_class].T.tolist()
        classes = sample.gold[has_class].argmax(-1).tolist()
        maps.append(EmbeddingMap(sample.title, list(zip(xs, ys, classes, strict=True))))
    return maps


def _confident_errors(main: Head, data: LabelledRows, outcome: Outcome) -> list[WrongAnswer]:
    """Return the wrong answers that the model was most confident of. An abstention is no wrong answer."""
    narrowed = outcome.narrowed()
    has_wrong_class = (narrowed.gold != narrowed.chosen).any(-1)
    is_false_flag = outcome.is_flagged(main) & ~main.is_positive(outcome.gold)  # perhaps for an unlabelled tag
    is_wrong = (has_wrong_class | is_false_flag) & ~outcome.uncertain
    wrong = outcome.where(is_wrong)
    confidence = np.where(
        has_wrong_class,
        main.error_confidence(narrowed.scores, narrowed.gold),
        main.error_confidence(outcome.scores, outcome.gold),
    )[is_wrong]
    errors = []
    for index in np.argsort(-confidence)[:ERRORS_SHOWN]:
        example = data.examples[wrong.rows[index]]
        excerpt = example.text[:EXCERPT_CHARACTERS]
        if len(example.text) > EXCERPT_CHARACTERS:
            excerpt += "…"
        gold = ", ".join(compress(main.classes, wrong.gold[index])) or "no class"
        answer = ", ".join(compress(main.classes, wrong.chosen[index])) or "no class"
        errors.append(WrongAnswer(example.row.place, excerpt, gold, answer, confidence[index]))
    return errors


def render_report(
    title: str,
    summary: Mapping[str, Any],
    heads: Sequence[Head],
    data: LabelledRows,
    logits: Logits,
    samples: Sequence[Embedded],
    quote_errors: bool,
) -> str:
    """Return the report's HTML.

    Args:
        summary: The content of `metrics.json` for these rows.
        samples: The rows for each panel of the t-SNE map.
        quote_errors: Quote the texts of the most confident errors. Otherwise the page holds no text of the data.
    """
    main = heads[0]
    outcome = Outcome.of(main, data.gold[main.name], logits.decide(heads)[main.name])
    # Against a teacher's answers, these would be error rates that nobody has measured.
    main_curves = None if summary.get("labels_are_teachers") else curves(main, outcome)
    return render(
        "evaluation/report.html.jinja",
        title=title,
        prefix_of=prefix_of,
        exact_interval=exact_interval,
        f1_interval=f1_interval,
        reason_words=REASON_WORDS,
        caveats=[caveat for key, caveat in CAVEATS.items() if summary.get(key)],
        summary=summary,
        heads=[head for head in heads if head.name in summary["heads"]],
        maps=_embedding_maps(samples),
        errors=_confident_errors(main, data, outcome) if quote_errors else None,
        curves=main_curves,
        as_set=VerdictCounts.of(main, outcome) if main_curves else None,
        by_threshold=counts_by_threshold(heads, data, logits) if main_curves else {},
    )
