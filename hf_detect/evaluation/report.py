"""One self-contained page about a model on labelled rows."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import compress
from typing import Any

import numpy as np
from sklearn.manifold import TSNE
from torch import Tensor

from ..data.labels.gold import LabelledRows, has_label
from ..model.decisions import decide
from ..model.heads import Head
from ..utils.templates import render
from .curves import curves
from .metrics import Outcome
from .names import prefix_of

MAP_POINTS = 600
ERRORS_SHOWN = 15
EXCERPT_CHARACTERS = 500


@dataclass(frozen=True)
class Embedded:
    """A sample of one set of rows: its embeddings, and the main head's hard gold."""

    title: str
    embeddings: np.ndarray
    gold: np.ndarray


def _embedding_maps(samples: Sequence[Embedded]) -> list[dict[str, Any]]:
    """One t-SNE over all samples, so that a place means the same in every panel."""
    embeddings = np.concatenate([sample.embeddings for sample in samples])
    if len(embeddings) < 10 or not np.ptp(embeddings, axis=0).any():
        return []
    perplexity = min(30, (len(embeddings) - 1) / 3)
    places = TSNE(perplexity=perplexity, max_iter=500, random_state=0).fit_transform(embeddings)
    places = (places - places.min(0)) / np.maximum(np.ptp(places, axis=0), 1e-9)
    parts = np.split(places, np.cumsum([len(sample.embeddings) for sample in samples])[:-1])
    maps = []
    for sample, part in zip(samples, parts, strict=True):
        rows = has_label(sample.gold) & (sample.gold > 0).any(-1)
        points = zip(*part[rows].T.tolist(), sample.gold[rows].argmax(-1).tolist(), strict=True)
        maps.append({"title": sample.title, "points": list(points)})
    return maps


def _confident_errors(main: Head, data: LabelledRows, outcome: Outcome) -> list[dict[str, Any]]:
    wrong = outcome.where((outcome.gold != outcome.chosen).any(-1) & ~outcome.uncertain)
    confidence = main.error_confidence(wrong.scores, wrong.gold)
    errors = []
    for index in np.argsort(-confidence)[:ERRORS_SHOWN]:
        item = data.examples[wrong.rows[index]]
        errors.append(
            {
                "place": item.row.place,
                "text": item.text[:EXCERPT_CHARACTERS] + "…" * (len(item.text) > EXCERPT_CHARACTERS),
                "gold": ", ".join(compress(main.classes, wrong.gold[index])) or "no class",
                "answer": ", ".join(compress(main.classes, wrong.chosen[index])) or "no class",
                "confidence": confidence[index],
            }
        )
    return errors


def render_report(
    title: str,
    summary: dict[str, Any],
    heads: Sequence[Head],
    data: LabelledRows,
    logits: Tensor,
    samples: Sequence[Embedded],
    quote_errors: bool,
) -> str:
    main, texts = heads[0], [item.text for item in data.examples]
    outcome = Outcome.of(main, data.gold[main.name], decide(heads, logits, texts)[main.name])
    return render(
        "evaluation/report.html.jinja",
        title=title,
        prefix_of=prefix_of,
        summary=summary,
        heads=[head for head in heads if head.name in summary["heads"]],
        maps=_embedding_maps(samples),
        errors=_confident_errors(main, data, outcome) if quote_errors else None,
        curves=curves(main, outcome),
    )
