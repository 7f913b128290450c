"""Labelled rows for any task: which of them can be used, and the metrics on them."""

import logging
from collections.abc import Sequence

import numpy as np

from ..data.cleaning import build_cleaner
from ..data.gold import Labelled, known
from ..data.reader import Text
from ..errors import InputError
from ..metrics.heads import Metrics, head_metrics
from ..model.configuration import DetectorConfig
from ..model.heads import Head
from ..training.examples import clean_texts
from .base import Task

logger = logging.getLogger(__name__)


def usable_rows(task: Task, config: DetectorConfig, texts: list[Text], soft: bool = True) -> Labelled:
    """The rows that have a text and a label. Those that do not are reported."""
    heads, source = config.heads, texts[0].row.source
    data = Labelled(texts, task.gold(heads, config.label_layout or {}, texts))
    cleaned = clean_texts(texts, build_cleaner(config.cleaning, config.undo_evasion))
    data = data.without(np.array([not text for text in cleaned]), "for a text that is empty once cleaned")
    labelled = {name: known(gold.soft if soft else gold.hard) for name, gold in data.gold.items()}
    anything = np.any(list(labelled.values()), axis=0)
    for name in (head.name for head in heads if head.auxiliary_to is None):
        if (gaps := anything & ~labelled[name]).any():
            logger.warning("No label for %r, but used for other heads: %s.", name, data.describe(gaps))
    data = data.without(~anything, "for having no label" + ("" if soft else ", or tied votes"))
    if not len(data):
        raise InputError(f"{source} has no row with both a text and a label.")
    return data


def check_judgeable(heads: Sequence[Head], data: Labelled, advice: str) -> None:
    if not known(data.gold[heads[0].name].hard).any():
        raise InputError(f"No row to evaluate on has a clear label for {heads[0].name!r}. {advice}")


def metrics_on(task: Task, heads: Sequence[Head], data: Labelled) -> Metrics:
    own = task.own_metrics(heads, data)
    return lambda decisions: head_metrics(heads, data.gold, decisions) | own(decisions)
