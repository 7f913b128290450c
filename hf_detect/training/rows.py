"""The rows of a training run: split and checked before any long work."""

import logging
from collections.abc import Collection, Sequence

import numpy as np

from ..data.labels.gold import Labelled, known, own_gold
from ..data.splits import text_hashes
from ..errors import InputError, listed
from ..evaluation.results import check_slices
from ..model.heads import Head, labelled_heads
from .labelled import check_judgeable
from .settings import Settings

logger = logging.getLogger(__name__)


def sampled(rows: Labelled, count: int | None, seed: int) -> Labelled:
    return rows if count is None else rows.take(np.sort(np.random.default_rng(seed).permutation(len(rows))[:count]))


def learnable_rows(heads: Sequence[Head], settings: Settings, train: Labelled) -> Labelled:
    """Hard labels have no use for a tie. Ties go after the split, so that hard and soft runs share their dev rows."""
    if settings.labels == "soft":
        return train
    decided = np.any([known(gold.hard) for gold in train.gold.values()], axis=0)
    for name in (head.name for head in labelled_heads(heads)):
        if (tied := decided & known(train.gold[name].soft) & ~known(train.gold[name].hard)).any():
            logger.warning("Tied votes on %r, but used for other heads: %s.", name, train.describe(tied))
    if not decided.any():
        raise InputError("The votes of every training row are tied. Use --labels soft.")
    return train.without(~decided, "for tied votes")


def _class_totals(head: Head, settings: Settings, train: Labelled) -> np.ndarray | None:
    golds = train.gold[head.name]
    gold = own_gold(head, golds.soft if settings.labels == "soft" else golds.hard)
    return np.nansum(gold, 0) if known(gold).any() else None


def check_split(
    heads: Sequence[Head], settings: Settings, train: Labelled, dev: Labelled, learnt: Collection[str], advice: str
) -> None:
    """`learnt` names the heads that an earlier run has trained."""
    check_judgeable(heads, dev, advice)
    check_slices(dev, settings.slice_by)
    for head in labelled_heads(heads):
        if head.name not in learnt and _class_totals(head, settings, train) is None:
            raise InputError(f"No training row has a label for {head.name!r}. Add some, or leave the head out.")


def warn_of_gaps(
    heads: Sequence[Head], settings: Settings, train: Labelled, dev: Labelled, learnt: Collection[str]
) -> None:
    if (shared := np.isin(text_hashes(dev.texts), text_hashes(train.texts))).any():
        logger.warning("Texts in both train and dev, which flatter the dev figures: %s.", dev.describe(shared))
    for head in labelled_heads(heads):
        totals = _class_totals(head, settings, train)
        if absent := [name for index, name in enumerate(head.classes) if totals is None or not totals[index]]:
            fate = "may be forgotten. Add earlier rows" if head.name in learnt else "cannot be learnt"
            logger.warning("No training row of %r has the class %s, so it %s.", head.name, listed(absent), fate)
