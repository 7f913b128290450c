"""Going on from a finished detector: what it keeps, and what the user is told."""

import logging
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from ..data.labels.gold import Labelled
from ..data.splits import text_hashes
from ..errors import InputError, listed
from ..model.configuration import DetectorConfig
from ..model.heads import Head, labelled_heads
from .settings import Settings
from .start import Start
from .task import Task

logger = logging.getLogger(__name__)


def check_same_task(start: Start, task: Task) -> None:
    if start.earlier is not None and (own := start.earlier.task) != task.name:
        raise InputError(f"{start.title} was trained for {own!r}. Go on from it with `hf-detect train {own}`.")


def keep_settings(earlier: DetectorConfig, settings: Settings) -> None:
    """Its weights were learnt on texts that were read this way."""
    for name in ("cleaning", "undo_evasion"):
        if getattr(settings, name) not in (None, own := getattr(earlier, name)):
            raise InputError(f"A finished detector keeps its {name}, {own!r}. Leave out --{name}.")
        setattr(settings, name, own)
    if settings.mean_pooling and earlier.pooling != "mean":
        raise InputError(f"A finished detector keeps its pooling, {earlier.pooling!r}. Leave out --mean_pooling.")
    settings.linear_probe |= bool(earlier.pooled_layers)
    settings.decode_votes |= any(head.fitted.decoding for head in earlier.heads)
    settings.override &= all(head.fitted.override_threshold for head in earlier.heads if head.detects)


def kept_heads(earlier: DetectorConfig, heads: Sequence[Head]) -> list[Head]:
    """The planned heads, without what was fitted to the earlier weights."""
    planned = {head.name: head for head in heads}
    for old in earlier.heads:
        new = planned.get(old.name)
        if new is None or type(new) is not type(old) or new.classes[: len(old.classes)] != old.classes:
            raise InputError(f"Training must keep the detector's head {old.name!r}, and its classes in their order.")
        fitted = old.fitted.undone()
        planned[old.name] = replace(
            new, fitted=fitted if new.classes == old.classes else replace(fitted, decoding=None)
        )
    return list(planned.values())


def warn_of_changes(start: Start, earlier: DetectorConfig, heads: Sequence[Head], dev: Labelled) -> None:
    if any(head.fitted.is_calibrated for head in earlier.heads):
        logger.warning("The calibration of %s is dropped, as its weights change. Calibrate the new model.", start.title)
    if earlier.head_losses is None and earlier.task == "custom":
        logger.warning(
            "%s does not store its heads' weight, balanced and smoothing. Give its config again.", start.title
        )
    before = {head.name: head.classes for head in earlier.heads}
    for head in labelled_heads(heads):
        if head.name not in before:
            logger.warning("The detector gains the head %r.", head.name)
        elif added := head.classes[len(before[head.name]) :]:
            logger.warning("%r gains the class %s. If that is a misspelling, mend it.", head.name, listed(added, 30))
    if start.seen is None:
        logger.warning("%s has no record of its training rows. Keep them out of dev and calibration.", start.title)
    elif (seen := np.isin(text_hashes(dev.texts), start.seen)).any():
        logger.warning("The earlier run saw dev rows, so the dev figures lean high: %s.", dev.describe(seen))
