"""A warm start: fine-tuning a finished detector further. What it keeps, and what the user is told."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass, fields, replace
from pathlib import Path
from typing import Self

import numpy as np

from ..data.labels.gold import LabelledRows
from ..data.splits import warn_of_leakage
from ..errors import InputError, quoted_list
from ..inference.model_folders import read_seen
from ..model.heads import Head, labelled_heads
from ..model.settings import MODEL_TYPE, DetectorSettings, ModelSettings
from ..output.atomic import read_json_object
from ..settings.training import TrainingSettings
from ..settings.validation import Options
from .base import Plan, Task, task_named

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class WarmStart:
    """The finished detector that training starts from, without its weights.

    Attributes:
        name: What messages call it.
        seen: The hashes of the texts that it has seen, if they are known.
    """

    name: str
    config: DetectorSettings
    seen: np.ndarray | None

    @classmethod
    def in_folder(cls, name: str) -> Self | None:
        """Read the detector in a local folder without importing transformers. For any other model, return `None`."""
        folder = Path(name).expanduser()
        stored = read_json_object(folder / "config.json")
        if stored.get("model_type") != MODEL_TYPE:
            return None
        config = DetectorSettings(**DetectorSettings.known_fields(stored))
        try:
            config.upgrade()
        except ValueError as error:
            raise InputError(f"{name}: {error}") from error
        return cls(name, config, read_seen([folder]))

    @property
    def task(self) -> Task:
        """The detector's task, with the flags under which it got its heads."""
        return task_named(self.config.task)().for_model(self.config.heads)

    @property
    def plan(self) -> Plan:
        """The plan that the detector was trained with."""
        return Plan(self.config.heads, self.config.losses, self.config.label_layout or {})

    def check_task(self, task: Task) -> None:
        """Raise an `InputError` if the detector was trained for another task."""
        name = self.config.task
        if name != task.name:
            raise InputError(f"{self.name} was trained for {name!r}. Fine-tune it with `hf-detect train {name}`.")

    def kept_settings(self, given: TrainingSettings) -> Options:
        """Return the settings that its weights depend on, and raise an `InputError` if others were given."""
        config = self.config
        kept = {}
        for setting in fields(ModelSettings):
            name = setting.name
            kept[name] = getattr(config, name)
            if getattr(given, name) not in (setting.default, kept[name]):
                raise InputError(f"A finished detector keeps its {name}, {kept[name]!r}. Leave out --{name}.")
        if given.mean_pooling and config.pooling != "mean":
            raise InputError(f"A finished detector keeps its pooling, {config.pooling!r}. Leave out --mean_pooling.")
        return kept | {
            "linear_probe": given.linear_probe or bool(config.pooled_layers),
            "decode_votes": given.decode_votes or any(head.fitted.decoding for head in config.heads),
            "override": given.override and all(head.fitted.override_threshold for head in config.heads if head.detects),
        }

    def kept_heads(self, planned: Sequence[Head]) -> list[Head]:
        """Return the planned heads, which must extend the detector's, without what was fitted to its weights."""
        heads = {head.name: head for head in planned}
        for old in self.config.heads:
            new = heads.get(old.name)
            if new is None or type(new) is not type(old) or new.classes[: len(old.classes)] != old.classes:
                raise InputError(
                    f"Training must keep the detector's head {old.name!r}, and its classes in their order."
                )
            fitted = old.fitted.reset()
            if new.classes != old.classes:
                fitted = replace(fitted, decoding=None)
            heads[old.name] = replace(new, fitted=fitted)
        return list(heads.values())

    def warn_of_changes(self, heads: Sequence[Head], dev: LabelledRows) -> None:
        """Warn of what the detector loses and gains, and of dev rows that it has seen."""
        config = self.config
        if any(head.fitted.is_calibrated for head in config.heads):
            logger.warning(
                "The calibration of %s is dropped, as its weights change. Calibrate the new model.", self.name
            )
        if config.head_losses is None and config.task == "custom":
            message = "%s does not store its heads' weight, balanced and smoothing. Give its config again."
            logger.warning(message, self.name)
        old_classes = {head.name: head.classes for head in config.heads}
        for head in labelled_heads(heads):
            if head.name not in old_classes:
                logger.warning("The detector gains the head %r.", head.name)
                continue
            added = head.classes[len(old_classes[head.name]) :]
            if added:
                logger.warning(
                    "%r gains the class %s. If that is a misspelling, mend it.", head.name, quoted_list(added, 30)
                )
        if self.seen is None:
            logger.warning("%s has no record of its training rows. Keep them out of dev and calibration.", self.name)
        warn_of_leakage(dev, self.seen, "the earlier run")
