"""The metrics on labelled rows, for any task."""

from collections.abc import Sequence

from torch import Tensor

from ..data.labels.gold import LabelledRows
from ..evaluation.decoding import decode
from ..evaluation.metrics import MetricsFunction, head_metrics
from ..model.decisions import decide
from ..model.heads import Head
from .base import Task


def make_metrics_function(task: Task, heads: Sequence[Head], data: LabelledRows) -> MetricsFunction:
    """The function takes the heads again, since their thresholds are fitted anew at each evaluation."""
    extra_metrics = task.extra_metrics(heads, data)

    def measure(fitted: Sequence[Head], logits: Tensor) -> dict[str, float]:
        plain = decide(fitted, logits)
        metrics = head_metrics(fitted, data.gold, plain) | extra_metrics(plain)
        if any(head.fitted.decoding is not None for head in fitted):
            decoded = decode(fitted, plain)
            found = head_metrics(fitted, data.gold, decoded) | extra_metrics(decoded)
            metrics |= {f"decoded_{name}": value for name, value in found.items()}
        return metrics

    return measure
