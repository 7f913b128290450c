"""Labelled rows for any task: which of them can be used, and the metrics on them."""

import logging
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
from torch import Tensor

from ..data.cleaning import build_cleaner
from ..data.gold import Labelled, known
from ..data.reader import Text, read_texts
from ..errors import InputError
from ..inference.evaluation import check_slices, score_labelled, write_results
from ..inference.scorer import Scorer
from ..inference.seen import was_seen
from ..metrics.decoding import decode
from ..metrics.heads import Metrics, head_metrics
from ..model.configuration import DetectorConfig
from ..model.decisions import decide
from ..model.heads import Head
from ..training.examples import clean_texts
from . import TASKS
from .base import Task

logger = logging.getLogger(__name__)


def usable_rows(task: Task, config: DetectorConfig, texts: list[Text]) -> Labelled:
    """The rows that have a text and a label. Those that do not are reported."""
    heads, source = config.heads, texts[0].row.source
    data = Labelled(texts, task.gold(heads, config.label_layout or {}, texts))
    cleaned = clean_texts(texts, build_cleaner(config.cleaning, config.undo_evasion))
    data = data.without(np.array([not text for text in cleaned]), "for a text that is empty once cleaned")
    labelled = {name: known(gold.soft) for name, gold in data.gold.items()}
    anything = np.any(list(labelled.values()), axis=0)
    for name in (head.name for head in heads if head.auxiliary_to is None):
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
        if any(head.decoding is not None for head in fitted):
            decoded = decode(fitted, plain)
            found = head_metrics(fitted, data.gold, decoded) | own(decoded)
            metrics |= {f"decoded_{name}": value for name, value in found.items()}
        return metrics

    return measure


def labelled_for(scorer: Scorer, location: str, text_column: str | None = None) -> Labelled:
    """A file's rows, read as the model's training file was."""
    texts = read_texts(location, [text_column] if text_column else scorer.text_columns)
    data = usable_rows(TASKS[scorer.config.task], scorer.config, texts)
    check_judgeable(scorer.config.heads, data, f"Label some in {location}.")
    return data


def evaluate_model(scorer: Scorer, data: Labelled, name: str, output: Path, slice_by: Sequence[str]) -> dict[str, Any]:
    check_slices(data, slice_by)
    if (seen := was_seen(scorer.folders, data.texts)) is not None and seen.any():
        logger.warning("Seen in training or checkpoint selection, so the figures lean high: %s.", data.describe(seen))
    heads, source = scorer.config.heads, Path(data.texts[0].row.source).name
    logits, sample = score_labelled(scorer, data, source)
    metrics = metrics_on(TASKS[scorer.config.task], heads, data)
    return write_results(output, f"{name} on {source}", heads, data, logits, [sample], metrics, slice_by, {})
