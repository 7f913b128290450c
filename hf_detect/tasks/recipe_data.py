"""The rows of a training run: read, checked and split before any long work."""

import logging
from dataclasses import replace

import numpy as np

from ..data.gold import Labelled, known, own_gold
from ..data.reader import read_texts
from ..data.splits import split_off, text_hashes
from ..errors import InputError, listed
from ..inference.evaluation import check_slices
from ..metrics.decoding import start_decoding
from ..model.configuration import DetectorConfig
from ..model.heads import Head
from ..model.remote_code import ENTRY_POINTS
from ..training.plan import Plan
from ..training.settings import Settings
from .base import Task
from .labelled import check_judgeable, usable_rows

logger = logging.getLogger(__name__)


def _to_be_fitted(head: Head, settings: Settings) -> Head:
    """Until it is fitted on dev, an override's threshold is out of reach."""
    return replace(head, override_threshold=1.0 if settings.override else None) if head.auxiliary_to else head


def read_data(task: Task, settings: Settings, seed: int) -> tuple[Plan, DetectorConfig, Labelled, Labelled | None]:
    """The config still lacks its backbone. Only a run with folds can be without dev rows."""
    if settings.train_file is None:
        raise InputError("Give --train_file, the labelled rows to learn from.")
    columns = [settings.text_column] if settings.text_column else task.text_columns
    texts = read_texts(settings.train_file, columns)
    plan = task.plan(settings, texts)
    config = DetectorConfig(
        head_list=[_to_be_fitted(head, settings).to_dict() for head in plan.heads],
        head_dropout=settings.head_dropout,
        cleaning=settings.cleaning,
        undo_evasion=settings.undo_evasion,
        min_words=task.min_words,
        task=task.name,
        text_column=columns[0],
        label_layout=plan.label_layout,
        **ENTRY_POINTS,
    )
    train_rows, dev_rows = usable_rows(task, config, texts), None
    if settings.decode_votes:
        config.set_heads(start_decoding(config.heads, train_rows.gold))
    if settings.dev_file is not None:
        dev_rows = usable_rows(task, config, read_texts(settings.dev_file, columns))
    elif settings.folds == 1:
        train_rows, dev_rows = split_off(train_rows, settings.dev_fraction, seed)
        logger.info("No --dev_file: %d rows are split off for dev, and %d stay.", len(dev_rows), len(train_rows))
    if settings.folds == 1:
        train_rows = learnable_rows(config, settings, train_rows)
    if settings.max_train_samples is not None:
        sample = np.random.default_rng(seed).permutation(len(train_rows))[: settings.max_train_samples]
        train_rows = train_rows.take(np.sort(sample))
    if dev_rows is not None:
        check_split(config, settings, train_rows, dev_rows, "Give a --dev_file that has some, or more training rows.")
    if settings.test_file is not None:
        task.check_test_file(settings, read_texts(settings.test_file, columns))
    return plan, config, train_rows, dev_rows


def learnable_rows(config: DetectorConfig, settings: Settings, train: Labelled) -> Labelled:
    """Hard labels have no use for a tie. Ties go after the split, so that hard and soft runs share their dev rows."""
    if settings.labels == "soft":
        return train
    decided = np.any([known(gold.hard) for gold in train.gold.values()], axis=0)
    for name in (head.name for head in config.heads if head.auxiliary_to is None):
        if (tied := decided & known(train.gold[name].soft) & ~known(train.gold[name].hard)).any():
            logger.warning("Tied votes on %r, but used for other heads: %s.", name, train.describe(tied))
    if not decided.any():
        raise InputError("The votes of every training row are tied. Use --labels soft.")
    return train.without(~decided, "for tied votes")


def check_split(config: DetectorConfig, settings: Settings, train: Labelled, dev: Labelled, advice: str) -> None:
    check_judgeable(config.heads, dev, advice)
    check_slices(dev, settings.slice_by)
    if (shared := np.isin(text_hashes(dev.texts), text_hashes(train.texts))).any():
        logger.warning("Texts in both train and dev, which flatter the dev figures: %s.", dev.describe(shared))
    for head in (head for head in config.heads if head.auxiliary_to is None):
        golds = train.gold[head.name]
        gold = own_gold(head, golds.soft if settings.labels == "soft" else golds.hard)
        if not known(gold).any():
            raise InputError(f"No training row has a label for {head.name!r}. Add some, or leave the head out.")
        if absent := [name for name, total in zip(head.classes, np.nansum(gold, 0), strict=True) if not total]:
            logger.warning("No training row of %r has the class %s, so it cannot be learnt.", head.name, listed(absent))
