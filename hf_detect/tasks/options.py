"""A run's settings from three layers: the task's defaults, then a YAML config, then flags or keyword arguments."""

from collections.abc import Mapping
from dataclasses import dataclass, fields

from ..data.io.config_files import as_flag_values, read_config
from ..errors import InputError
from ..settings.fields import hints_of
from ..settings.merging import merge, typed_options
from ..settings.training import OUR_GROUPS, RunSettings, TrainingSettings
from ..settings.validation import Options, validated
from .base import Task, task_named

# Of the fields of `TrainingArguments`, a linear probe can follow those whose names start like this.
PROBE_ARGUMENTS = (
    *(
        "output_dir",
        "seed",
        "data_seed",
        "bf16",
        "fp16",
        "tf32",
        "use_cpu",
        "per_device_eval_batch_size",
        "dataloader_",
    ),
    *(
        "report_to",
        "run_name",
        "project",
        "log_",
        "disable_tqdm",
        "push_to_hub",
        "hub_",
        "resume_from_checkpoint",
        "ddp_",
    ),
)
# Our settings that only fine-tuning can follow.
FINE_TUNING_SETTINGS = (
    *("use_peft", "lora_r", "lora_alpha", "load_in_4bit", "head_dropout", "early_stopping_patience"),
    *("contrastive_weight", "contrastive_column"),
)


@dataclass(frozen=True)
class ResolvedOptions:
    """All that was given for a run, merged and sorted by who reads it.

    Attributes:
        arguments: The keyword arguments of `DetectorArguments`.
        has_default_backbone: No model was named, so a task with rules may take another for the texts' language.
    """

    task: Task
    run: RunSettings
    arguments: Options
    has_default_backbone: bool

    def training_settings(self) -> TrainingSettings:
        """Return the part of the arguments that needs no torch."""
        ours = hints_of(TrainingSettings)
        settings = TrainingSettings(**{name: value for name, value in self.arguments.items() if name in ours})
        settings.check_conflicts()
        return settings


def _take(options: Options, group: type) -> Options:
    """Remove from `options` those that are fields of a dataclass, and return them."""
    return {field.name: options.pop(field.name) for field in fields(group) if field.name in options}


def _implies_fine_tuning(given: Options, task_type: type[Task]) -> bool:
    """Return whether any of the given settings would have no effect on a linear probe."""
    ours = hints_of(RunSettings, task_type, *OUR_GROUPS)
    of_trainer = [name for name in given if name not in ours and not name.startswith(PROBE_ARGUMENTS)]
    return bool(of_trainer) or any(name in given for name in FINE_TUNING_SETTINGS)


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
    if task.has_default_rules and not _implies_fine_tuning(given, task_type):
        arguments.setdefault("linear_probe", None)
    has_default_backbone = "model_name_or_path" not in arguments
    return ResolvedOptions(task, RunSettings(**_take(arguments, RunSettings)), arguments, has_default_backbone)
