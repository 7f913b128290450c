"""A run's settings from three layers: the task's defaults, then a YAML config, then flags or keyword arguments."""

import argparse
from collections.abc import Iterable, Sequence
from dataclasses import fields
from difflib import get_close_matches
from os import PathLike, fspath
from typing import Any, NoReturn

from transformers import HfArgumentParser, TrainingArguments
from transformers.hf_argparser import string_to_bool

from ..errors import InputError
from ..training.arguments import DetectorArguments
from ..training.settings import RunSettings, hints_of, validate
from ..training.task import Task, task_named
from .config_file import as_flags, read_config

RIVALS = {"bf16": "fp16", "fp16": "bf16", "bf16_full_eval": "fp16_full_eval", "fp16_full_eval": "bf16_full_eval"}


def _refuse_unknown(names: Iterable[str], known: Iterable[str], where: str) -> None:
    known, problems = list(known), []
    for name in names:
        close = get_close_matches(name, known, n=1)
        problems.append(f"unknown setting {name!r}" + (f" (meant {close[0]!r}?)" if close else ""))
    if problems:
        raise InputError(f"{where}: {'; '.join(problems)}.")


class _Parser(HfArgumentParser):
    """Returns only what was given, and raises where argparse would print every flag."""

    def __init__(self, task_type: type[Task]) -> None:
        super().__init__((*task_type.setting_groups(), TrainingArguments), allow_abbrev=False, add_help=False)
        self.add_argument("--config")
        ours = {field.name for group in task_type.setting_groups() for field in fields(group)}
        for flag, action in list(self._option_string_actions.items()):
            if action.dest in ours and flag.startswith(("--no_", "--no-")):
                del self._option_string_actions[flag]
        self.names = {action.dest for action in self._actions}
        for action in self._actions:
            action.default = argparse.SUPPRESS
            if action.type is string_to_bool:  # a switch whose default is None would demand a value
                action.nargs, action.const = "?", True
            elif action.dest == "heads":
                action.type = str

    def error(self, message: str) -> NoReturn:
        raise InputError(message)

    def given(self, flags: Sequence[str], where: str) -> dict[str, Any]:
        try:
            namespace, extra = self.parse_known_args(flags)
        except InputError as error:
            raise InputError(f"{where}: {error}") from None
        unknown = [word.split("=")[0].lstrip("-") for word in extra if word.startswith("--")] or extra
        _refuse_unknown(unknown, self.names, where)
        return vars(namespace)

    def from_config(self, location: str) -> dict[str, Any]:
        config = read_config(location)
        # An empty value leaves the default, but its key must still be a real one.
        stated = {key: "" if value in (None, []) and key not in self.names else value for key, value in config.items()}
        if "config" in (given := self.given(as_flags(stated), location)):
            raise InputError(f"{location}: a config cannot name another config.")
        return given


def parse_flags(task_name: str, flags: Sequence[str]) -> dict[str, Any]:
    """The keyword arguments that these flags of `hf-detect train` stand for."""
    return _Parser(task_named(task_name)).given(flags, "flags")


def resolve_options(task_name: str, options: dict[str, Any]) -> tuple[Task, RunSettings, DetectorArguments]:
    parser = _Parser(task_type := task_named(task_name))
    _refuse_unknown([name for name in options if name not in parser.names], parser.names, "train")
    given = {name: fspath(v) if isinstance(v, PathLike) else v for name, v in options.items() if v is not None}
    if (location := given.pop("config", None)) is not None:
        beaten = {RIVALS[name] for name in RIVALS if given.get(name)}
        given = {name: value for name, value in parser.from_config(location).items() if name not in beaten} | given
    if "output_dir" not in given:
        raise InputError("Give --output_dir, the folder that will hold the finished model.")

    def take(values: dict[str, Any], group: type) -> dict[str, Any]:
        return {own.name: values.pop(own.name) for own in fields(group) if own.name in values}

    task = task_type(**take(given, task_type))
    problems = validate(task, hints_of(task_type))
    values = task.defaults(given) | given
    settings = RunSettings(**take(values, RunSettings))
    if problems := problems + validate(settings, {"folds": hints_of(RunSettings)["folds"]}):
        raise InputError(" ".join(problems))
    args = DetectorArguments(**values)
    if problems := args.conflicts(adapters=args.use_peft):
        raise InputError(" ".join(problems))
    return task, settings, args
