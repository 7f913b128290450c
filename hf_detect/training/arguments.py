"""A run's settings from three layers: the task's defaults, then a YAML config, then flags."""

import argparse
import dataclasses
from collections.abc import Callable, Sequence
from difflib import get_close_matches
from typing import Any, NoReturn

import torch
from transformers import HfArgumentParser, TrainingArguments
from transformers.hf_argparser import string_to_bool

from ..errors import InputError
from .config_file import as_flags, read_config
from .settings import Settings

DEFAULTS: dict[str, Any] = {
    "num_train_epochs": 10,
    "learning_rate": 2e-5,
    "weight_decay": 0.01,
    "warmup_steps": 0.1,
    "per_device_train_batch_size": 16,
    "per_device_eval_batch_size": 16,
    "logging_steps": 20,
    "save_total_limit": 2,
    "restore_callback_states_from_checkpoint": True,
    "ddp_find_unused_parameters": False,
}
LORA_LEARNING_RATE = 2e-4


class _Parser(HfArgumentParser):
    """Returns only what was given, and raises where argparse would print every flag."""

    def __init__(self, settings_type: type[Settings]) -> None:
        super().__init__((settings_type, TrainingArguments), allow_abbrev=False, add_help=False)
        self.add_argument("--config")
        for action in self._actions:
            action.default = argparse.SUPPRESS
            if action.type is string_to_bool:  # a few switches, --gradient_checkpointing among them, demand a value
                action.nargs, action.const = "?", True

    def error(self, message: str) -> NoReturn:
        raise InputError(message)

    def knows(self, name: str) -> bool:
        return f"--{name}" in self._option_string_actions

    def given(self, flags: Sequence[str], where: str) -> dict[str, Any]:
        try:
            namespace, extra = self.parse_known_args(flags)
        except InputError as error:
            raise InputError(f"{where}: {error}") from None
        problems = []
        for name in [word.split("=")[0] for word in extra if word.startswith("--")] or extra:
            close = get_close_matches(name, self._option_string_actions, n=1)
            problems.append(f"unknown setting {name.lstrip('-')!r}" + (f" (meant {close[0][2:]!r}?)" if close else ""))
        if problems:
            raise InputError(f"{where}: {'; '.join(problems)}.")
        return vars(namespace)


def _schedule(given: dict[str, Any]) -> dict[str, Any]:
    """Evaluation and saving follow each other, so that the best checkpoint can be restored."""
    steps = given.get("eval_steps", given.get("save_steps"))
    stated = [given[key] for key in ("eval_strategy", "save_strategy") if given.get(key) in ("steps", "epoch")]
    strategy = stated[0] if stated else "epoch" if steps is None else "steps"
    schedule = {"eval_strategy": strategy, "save_strategy": strategy}
    if strategy == "steps":
        schedule |= {"eval_steps": steps or 500, "save_steps": steps or 500}
    final = schedule | given
    in_step = final["eval_strategy"] != "no" and final["save_strategy"] in (final["eval_strategy"], "best")
    return schedule | {"load_best_model_at_end": in_step}


def parse_arguments(
    flags: Sequence[str], settings_type: type[Settings], task_defaults: Callable[[dict[str, Any]], dict[str, Any]]
) -> tuple[Any, TrainingArguments, bool]:
    """Returns the settings, the `TrainingArguments`, and whether the precision was left to us."""
    parser = _Parser(settings_type)
    given = parser.given(flags, "flags")
    if (location := given.pop("config", None)) is not None:
        config = read_config(location)
        # An empty value leaves the default, but its key must still be a real one.
        stated = {key: "" if value in (None, []) and not parser.knows(key) else value for key, value in config.items()}
        given = parser.given(as_flags(stated), location) | given
        if "config" in given:
            raise InputError(f"{location}: a config cannot name another config.")
    if "output_dir" not in given:
        raise InputError("Give --output_dir, the folder that will hold the finished model.")

    values = DEFAULTS | task_defaults(given) | _schedule(given)
    if given.get("use_peft"):
        values["learning_rate"] = LORA_LEARNING_RATE
    values |= {"use_cpu": not torch.accelerator.is_available()} | given
    if str(values.get("metric_for_best_model")).endswith("cross_entropy"):
        values.setdefault("greater_is_better", False)

    own = {field.name for field in dataclasses.fields(settings_type)}
    settings = settings_type(**{key: value for key, value in values.items() if key in own})
    problems = settings.problems()
    counts = ("num_train_epochs", "per_device_train_batch_size", "per_device_eval_batch_size")
    problems += [
        f"--{key} must be above 0." for key in (*counts, "gradient_accumulation_steps") if values.get(key, 1) <= 0
    ]
    if values["learning_rate"] < 0:
        problems.append("--learning_rate cannot be negative.")
    if problems:
        raise InputError(" ".join(problems))
    try:
        args = TrainingArguments(**{key: value for key, value in values.items() if key not in own})
    except (ValueError, ImportError) as error:
        raise InputError(str(error)) from error
    return settings, args, args.mixed_precision == "no" and not {"bf16", "fp16"} & given.keys()
