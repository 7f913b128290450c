"""Dividing prepared rows into training and dev rows, with the checks that spare a run which could not work."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np

from ..data.labels.gold import LabelledRows, conditional_gold, has_label
from ..data.splits import assign_folds, group_column_of, related_rows, split_off, text_hashes, warn_of_leakage
from ..errors import InputError, quoted_list
from ..evaluation.class_thresholds import with_class_thresholds
from ..model.heads import Head, labelled_heads
from ..model.prose import as_judged
from ..model.scope import common_scope, fit_scope, joined_scope, passage_length
from ..model.settings import DetectorSettings
from .defaults import FIXED_DEFAULTS
from .prepare import PreparedData
from .rows import check_columns, check_has_labels
from .teacher_scores import AGREEMENT_ONLY

if TYPE_CHECKING:
    from torch import Tensor

logger = logging.getLogger(__name__)

CROSS_VALIDATION_FOLDS = 10
# With split votes on this fraction of the rows, a head's scores stand for shares of the votes.
MIN_SPLIT_FRACTION = 0.05


@dataclass(frozen=True)
class Split:
    """The rows that one model is trained and selected on.

    Attributes:
        unlabelled: In distillation, the rows that the student learns from beside `train`.
        summary: Where the dev rows are from, as a line for the terminal.
        fold_of_row: If a probe is measured by cross-validation, each row's fold. `dev` is then the same as `train`.
    """

    data: PreparedData
    train: LabelledRows
    dev: LabelledRows
    unlabelled: LabelledRows
    summary: str
    fold_of_row: np.ndarray | None = None

    @property
    def has_teachers_dev_labels(self) -> bool:
        """Whether the dev rows' labels are only the teacher's answers, so that the metrics measure agreement."""
        teacher = self.data.plan.teacher
        return teacher is not None and not teacher.has_labelled_rows and self.data.dev is None

    def fitted_heads(self, heads: Sequence[Head], dev_logits: "Tensor") -> list[Head]:
        """Return the heads with all that this run fits to the dev rows: thresholds, the override and the decoding."""
        from ..evaluation.metrics import fit_on_dev  # `inspect` does without torch

        settings = self.data.settings
        if settings.fit_thresholds:
            golds = self.train.gold if settings.labels == "soft" else {}
            learns_shares = [name for name, gold in golds.items() if gold.is_split.mean() >= MIN_SPLIT_FRACTION]
            heads = with_class_thresholds(heads, self.dev.gold, dev_logits.numpy(), learns_shares)
        return fit_on_dev(heads, self.dev.gold, dev_logits)

    def seen_texts(self) -> np.ndarray:
        """Return the hashes of all texts that shape the model: through this run, a warm start or a teacher."""
        hashes = [text_hashes([*self.train.examples, *self.dev.examples, *self.unlabelled.examples])]
        for source in (self.data.warm_start, self.data.plan.teacher):
            if source is not None and source.seen is not None:
                hashes.append(source.seen)
        return np.unique(np.concatenate(hashes))

    @cached_property
    def scope_fields(self) -> dict[str, object]:
        """The fields of the config that say which texts the model has learnt from, by language and length."""
        examples = (*self.train.examples, *self.dev.examples, *self.unlabelled.examples)
        texts = as_judged(self.data.config, [example.text for example in examples])
        labelled = texts[: len(self.train) + len(self.dev)]
        of_texts = fit_scope(texts)
        scope = of_texts
        teacher = self.data.plan.teacher
        if teacher is not None and teacher.config.scope:
            # Outside its scope, a teacher's scores are no evidence.
            scope = common_scope(scope, teacher.config.scope)
            if teacher.has_labelled_rows:
                scope = joined_scope(scope, fit_scope(labelled))
        earlier = self.data.warm_start.config if self.data.warm_start else DetectorSettings()
        if earlier.scope:
            scope = joined_scope(scope, earlier.scope)
        if self.data.config.is_about_authorship:
            return {"scope": scope}
        return {
            "scope": scope,
            "long_words": max(min(of_texts["max_words"], scope["max_words"]), earlier.long_words),
            "passage_words": max(passage_length(texts), earlier.passage_words),
        }


def split_rows(data: PreparedData) -> Split:
    """Return the training and dev rows. Without a dev file, `dev_fraction` of the rows are split off.

    Where the rules have left that at `None` for a probe, all rows are both, in folds for cross-validation.
    """
    settings = data.settings
    caveat = data.task.caveat(data.all_texts[0].row.source)
    if caveat:
        logger.warning(caveat)
    if data.dev is None:
        group_column = group_column_of(data.rows, settings.group_column)
        if settings.dev_fraction is None and settings.linear_probe:
            return _cross_validation(data, group_column)
        fraction = settings.dev_fraction or FIXED_DEFAULTS["dev_fraction"]
        train, dev = split_off(data.rows, fraction, settings.seed, group_column)
        summary = f"No dev rows were given: {len(dev):,} are split off, and {len(train):,} stay."
    else:
        train = data.rows
        dev = data.dev
        summary = f"{len(dev):,} dev rows in {dev.examples[0].row.source}."
    # Ties are dropped after the split, so that runs on hard and on soft labels have the same dev rows.
    if settings.labels == "hard":
        train = _without_ties(data, train)
    train = sampled(train, settings.max_train_samples, settings.seed)
    check_split(data, train, dev, "Give a --dev_file that has some, or more training rows.")
    warn_of_gaps(data, train, dev)
    if data.warm_start is not None:
        data.warm_start.warn_of_changes(data.config.heads, dev)

    teacher = data.plan.teacher
    unlabelled = train.take([])
    if teacher is not None and teacher.has_labelled_rows:
        unlabelled = teacher.apart_from(dev.examples, settings.group_column).unlabelled
    split = Split(data, train, dev, unlabelled, summary)
    if split.has_teachers_dev_labels:
        logger.warning("%s Give a labelled --dev_file for true ones.", AGREEMENT_ONLY)
    elif teacher is not None:
        warn_of_leakage(dev, teacher.seen, "the teacher")
    return split


def _cross_validation(data: PreparedData, group_column: str | None) -> Split:
    """Return the split in which every row is learnt from, and is also scored by a probe that did not see it."""
    rows = _without_ties(data, data.rows) if data.settings.labels == "hard" else data.rows
    count = min(CROSS_VALIDATION_FOLDS, len(np.unique(related_rows(rows.examples, group_column))))
    advice = "Give a --dev_file that has some, or more training rows."
    check_split(data, rows, rows if count > 1 else rows.take([]), advice)
    warn_of_gaps(data, rows, rows.take([]))
    summary = f"No dev rows were given, so all {len(rows):,} rows are scored by cross-validation, in {count} folds."
    fold_of_row = assign_folds(rows, count, data.settings.seed, group_column)
    return Split(data, rows, rows, rows.take([]), summary, fold_of_row)


def sampled(rows: LabelledRows, count: int | None, seed: int) -> LabelledRows:
    """Return a seeded random sample of `count` rows in their order, or all rows if `count` is `None`."""
    if count is None:
        return rows
    return rows.take(np.sort(np.random.default_rng(seed).permutation(len(rows))[:count]))


def _without_ties(data: PreparedData, train: LabelledRows) -> LabelledRows:
    """Return the rows that have a majority label for at least one head."""
    has_majority = np.any([has_label(gold.hard) for gold in train.gold.values()], axis=0)
    for head in labelled_heads(data.config.heads):
        gold = train.gold[head.name]
        is_tied = has_majority & has_label(gold.soft) & ~has_label(gold.hard)
        if is_tied.any():
            logger.warning("Tied votes on %r, but used for other heads: %s.", head.name, train.describe(is_tied))
    if not has_majority.any():
        raise InputError("The votes of every training row are tied. Use --labels soft.")
    return train.without(~has_majority, "for tied votes")


def _class_totals(data: PreparedData, head: Head, train: LabelledRows) -> np.ndarray | None:
    """Return how much of each class the training rows hold, or `None` if none has a label for this head."""
    gold = train.gold[head.name]
    targets = conditional_gold(head, gold.soft if data.settings.labels == "soft" else gold.hard)
    return np.nansum(targets, 0) if has_label(targets).any() else None


def _was_trained_before(data: PreparedData, head: Head) -> bool:
    return data.warm_start is not None and any(old.name == head.name for old in data.warm_start.config.heads)


def check_split(data: PreparedData, train: LabelledRows, dev: LabelledRows, advice: str) -> None:
    """Raise an `InputError` if the dev rows cannot be evaluated, or a new head has nothing to learn from."""
    heads = data.config.heads
    check_has_labels(heads, dev, advice)
    check_columns(dev, data.settings.slice_by, "--slice_by")
    if data.plan.teacher is not None:
        return
    for head in labelled_heads(heads):
        if not _was_trained_before(data, head) and _class_totals(data, head, train) is None:
            raise InputError(f"No training row has a label for {head.name!r}. Add some, or leave the head out.")


def warn_of_gaps(data: PreparedData, train: LabelledRows, dev: LabelledRows) -> None:
    """Warn of texts that are on both sides, and of classes that the training rows lack."""
    warn_of_leakage(dev, text_hashes(train.examples), "the model among its training rows")
    if data.plan.teacher is not None:  # its scores cover every class
        return
    for head in labelled_heads(data.config.heads):
        totals = _class_totals(data, head, train)
        absent = [name for index, name in enumerate(head.classes) if totals is None or not totals[index]]
        if absent:
            fate = "may be forgotten. Add earlier rows" if _was_trained_before(data, head) else "cannot be learnt"
            logger.warning("No training row of %r has the class %s, so it %s.", head.name, quoted_list(absent), fate)
