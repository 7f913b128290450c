"""The results of an evaluation: `metrics.json` and `report.html`."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from ..data.labels.gold import LabelledRows
from ..inference.scorer import Logits, Scorer
from ..model.heads import Head
from ..output.atomic import write_json, write_text
from .metrics import MetricsFunction
from .report import MAP_POINTS, Embedded, render_report
from .summary import over_target, summarize


def tsne_rows(data: LabelledRows) -> list[int]:
    """Return the indices of the rows that the t-SNE map shows, which are a fixed random sample."""
    return sorted(np.random.default_rng(0).permutation(len(data))[:MAP_POINTS].tolist())


def score_labelled(scorer: Scorer, data: LabelledRows, title: str) -> tuple[Logits, Embedded]:
    """Return the logits of all rows, and a sample of their embeddings for the t-SNE panel with this title."""
    rows = tsne_rows(data)
    logits = scorer.logits([example.text for example in data.examples], embed=rows)
    sample = Embedded(title, logits.embeddings, data.gold[scorer.config.main_head.name].hard[rows])
    return logits, sample


def compute_metrics_json(
    heads: Sequence[Head],
    data: LabelledRows,
    logits: Logits,
    metrics: MetricsFunction,
    slice_by: Sequence[str],
    more: Mapping[str, Any],
) -> dict[str, Any]:
    """Return the content of `metrics.json`: the task's metrics by their names, a `Summary`, and the entries of `more`.

    If `more` has a `target_fpr`, the result also lists the false-positive rates that are `over_target`.
    """
    task_metrics = metrics(heads, logits.values)
    summary = summarize(heads, data, logits, slice_by)
    content = {**task_metrics, **summary, **more}
    model_labelled = int(data.is_model_labelled.sum())
    if model_labelled:
        content |= {"labels_are_teachers": True, "model_labelled_rows": model_labelled}
    elif "target_fpr" in more:
        content["over_target"] = over_target(summary, more["target_fpr"])
    return content


def write_results(
    folder: Path,
    title: str,
    heads: Sequence[Head],
    data: LabelledRows,
    logits: Logits,
    samples: Sequence[Embedded],
    metrics: MetricsFunction,
    slice_by: Sequence[str],
    more: Mapping[str, Any],
    quote_errors: bool = False,
) -> dict[str, Any]:
    """Write `metrics.json` and `report.html` into a folder, and return the content of the first.

    Neither holds a row's text or id, unless `quote_errors` asks for it. `compute_metrics_json` and `render_report`
    describe the other arguments.
    """
    summary = compute_metrics_json(heads, data, logits, metrics, slice_by, more)
    report = render_report(title, summary, heads, data, logits, samples, quote_errors)
    write_json(folder / "metrics.json", summary)  # first, since it is what shows the report to be ours
    write_text(folder / "report.html", report)
    return summary
