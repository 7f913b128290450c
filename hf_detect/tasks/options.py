"""A run's settings from three layers: the task's defaults, then a YAML config, then flags or keyword arguments."""

from collections.abc import Mapping
from dataclasses import dataclass, fields

from ..data.io.config_files import as_flag_values, read_config
from ..errors import InputError
from ..settings.fields import hints_of
from ..settings.merging import merge, typed_options
from ..settings.training import RunSettings, TrainingSettings
from ..settings.validation import Options, validated
from .base import Task, task_named


@dataclass(frozen=True)
class ResolvedOptions:
    """All that was given for a run, merged and sorted by who reads it.

    Attributes:
        arguments: The keyword arguments of `DetectorArguments`.
    """

    task: Task
    run: RunSettings
    arguments: Options

    def training_settings(self) -> TrainingSettings:
        """Return the part of the arguments that needs no torch."""
        ours = hints_of(TrainingSettings)
        settings = TrainingSettings(**{name: value for name, value in self.arguments.items() if name in ours})
        settings.check_conflicts()
        return settings


def _take(options: Options, group: type) -> Options:
    """Remove from `options` those that are fields of a dataclass, and return them."""
    return {field.name: options.pop(field.name) for field in fields(group) if field.name in options}


def resolve_options(task_name: str, options: Mapping[str, object], defaults: Options | None = None) -> ResolvedOptions:
    """Merge the flags or keyword arguments of `train` with the config that they name, and with the task's defaults.

    Args:
        defaults: A command's defaults, which win over the task's.
    """
    task_type = task_named(task_name)
    groups = task_type.setting_groups()
    given = typed_options(options, groups)
    if "config" in given:
        location = given["config"]
        config = typed_options(as_flag_values(read_config(location)), groups, location)
        if "config" in config:
            raise InputError(f"{location}: a config cannot name another config.")
        given = merge(config, given)
    given = (defaults or {}) | given
    task = task_type(**validated(_take(given, task_type), hints_of(task_type)))
    arguments = task.defaults(given) | given
    return ResolvedOptions(task, RunSettings(**_take(arguments, RunSettings)), arguments)
