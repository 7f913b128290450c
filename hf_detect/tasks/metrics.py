"""The metrics on labelled rows, for any task."""

from collections.abc import Sequence

from torch import Tensor

from ..data.labels.gold import LabelledRows
from ..evaluation.decoding import decode
from ..evaluation.metrics import MetricsFunction, head_metrics
from ..model.decisions import decide
from ..model.heads import Head
from .base import Task


def make_metrics_function(task: Task, heads: Sequence[Head], rows: LabelledRows) -> MetricsFunction:
    """Return a function that computes the common metrics and the task's from logits on these rows.

    That function takes the heads again, since their thresholds are fitted anew at each evaluation.
    """
    extra_metrics = task.extra_metrics(heads, rows)
    texts = [example.text for example in rows.examples]

    def measure(fitted: Sequence[Head], logits: Tensor) -> dict[str, float]:
        decisions = decide(fitted, logits, texts)
        metrics = head_metrics(fitted, rows.gold, decisions) | extra_metrics(decisions)
        if any(head.fitted.decoding is not None for head in fitted):
            decoded = decode(fitted, decisions)
            decoded_metrics = head_metrics(fitted, rows.gold, decoded) | extra_metrics(decoded)
            metrics |= {f"decoded_{name}": value for name, value in decoded_metrics.items()}
        return metrics

    return measure
