"""The rows of a training run: split and checked before any long work."""

import logging
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

from ..data.io.reader import Text
from ..data.labels.gold import Labelled, known, own_gold
from ..data.splits import group_column_of, split_off, text_hashes
from ..errors import InputError, listed
from ..model.context import context_of
from ..model.heads import Head, labelled_heads
from .reading import Reading, check_columns, check_judgeable, usable_rows
from .settings import Settings
from .task import Task
from .understood import describe_rows, warn_of_contradictions

logger = logging.getLogger(__name__)

# The heads that an earlier run or a teacher has trained, each with the fate of a class that the rows lack.
Learnt = Mapping[str, str | None]
FORGOTTEN = "may be forgotten. Add earlier rows"


def divide_rows(
    task: Task,
    reading: Reading,
    settings: Any,
    rows: Labelled,
    dev_texts: list[Text] | None,
    learnt: Learnt,
    say: Callable[[str], None],
) -> tuple[Labelled, Labelled]:
    """Say what the rows hold, and return those to train on and those of dev."""
    heads = reading.heads
    say(describe_rows(heads, reading.label_layout or {}, rows))
    if columns := reading.context_columns:
        count = sum(bool(context_of(item.text)) for item in rows.texts)
        say(f"Each text is read with its context, {listed(columns)}. {count:,} have one.")
    warn_of_contradictions(heads[0], rows)
    if dev_texts is None:
        rows, dev = split_off(rows, settings.dev_fraction, settings.seed, group_column_of(rows, settings.group_column))
        say(f"No dev rows were given: {len(dev):,} are split off, and {len(rows):,} stay.")
    else:
        dev = usable_rows(task, reading, dev_texts)
        say(f"{len(dev):,} dev rows in {dev_texts[0].row.source}.")
    rows = sampled(learnable_rows(heads, settings, rows), settings.max_train_samples, settings.seed)
    check_split(heads, settings, rows, dev, learnt, "Give a --dev_file that has some, or more training rows.")
    warn_of_gaps(heads, settings, rows, dev, learnt)
    return rows, dev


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
    heads: Sequence[Head], settings: Settings, train: Labelled, dev: Labelled, learnt: Learnt, advice: str
) -> None:
    check_judgeable(heads, dev, advice)
    check_columns(dev, settings.slice_by, "--slice_by")
    for head in labelled_heads(heads):
        if head.name not in learnt and _class_totals(head, settings, train) is None:
            raise InputError(f"No training row has a label for {head.name!r}. Add some, or leave the head out.")


def warn_of_gaps(heads: Sequence[Head], settings: Settings, train: Labelled, dev: Labelled, learnt: Learnt) -> None:
    if (shared := np.isin(text_hashes(dev.texts), text_hashes(train.texts))).any():
        logger.warning("Texts in both train and dev, which flatter the dev figures: %s.", dev.describe(shared))
    for head in labelled_heads(heads):
        totals = _class_totals(head, settings, train)
        absent = [name for index, name in enumerate(head.classes) if totals is None or not totals[index]]
        if absent and (fate := learnt.get(head.name, "cannot be learnt")):
            logger.warning("No training row of %r has the class %s, so it %s.", head.name, listed(absent), fate)
