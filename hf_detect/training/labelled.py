"""Labelled rows for any task: which of them can be used, and the metrics on them."""

import logging
from collections.abc import Sequence

import numpy as np
from torch import Tensor

from ..data.cleaning import build_cleaner, clean_texts
from ..data.io.reader import Text
from ..data.labels.gold import Labelled, known
from ..errors import InputError
from ..evaluation.decoding import decode
from ..evaluation.metrics import Metrics, head_metrics
from ..model.configuration import DetectorConfig
from ..model.decisions import decide
from ..model.heads import Head, labelled_heads
from .task import Task

logger = logging.getLogger(__name__)


def usable_rows(task: Task, config: DetectorConfig, texts: list[Text]) -> Labelled:
    """The rows that have a text and a label. Those that do not are reported."""
    heads, source = config.heads, texts[0].row.source
    data = Labelled(texts, task.gold(heads, config.label_layout or {}, texts))
    cleaned = clean_texts(texts, build_cleaner(config.cleaning, config.undo_evasion))
    data = data.without(np.array([not text for text in cleaned]), "for a text that is empty once cleaned")
    labelled = {name: known(gold.soft) for name, gold in data.gold.items()}
    anything = np.any(list(labelled.values()), axis=0)
    for name in (head.name for head in labelled_heads(heads)):
        if (gaps := anything & ~labelled[name]).any():
            logger.warning("No label for %r, but used for other heads: %s.", name, data.describe(gaps))
    data = data.without(~anything, "for having no label")
    if not len(data):
        raise InputError(f"{source} has no row with both a text and a label.")
    return data


def check_judgeable(heads: Sequence[Head], data: Labelled, advice: str) -> None:
    if not known(data.gold[heads[0].name].hard).any():
        raise InputError(f"No row to evaluate on has a clear label for {heads[0].name!r}. {advice}")


def metrics_on(task: Task, heads: Sequence[Head], data: Labelled) -> Metrics:
    """The function takes the heads again, since their thresholds are fitted anew at each evaluation."""
    own = task.own_metrics(heads, data)

    def measure(fitted: Sequence[Head], logits: Tensor) -> dict[str, float]:
        plain = decide(fitted, logits)
        metrics = head_metrics(fitted, data.gold, plain) | own(plain)
        if any(head.fitted.decoding is not None for head in fitted):
            decoded = decode(fitted, plain)
            found = head_metrics(fitted, data.gold, decoded) | own(decoded)
            metrics |= {f"decoded_{name}": value for name, value in found.items()}
        return metrics

    return measure
