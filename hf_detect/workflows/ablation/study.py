"""The YAML file of an ablation."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

from ...data.io.config_files import as_flag_values, read_config
from ...errors import InputError, quoted_list
from ...settings.validation import Options
from ...tasks.base import TASKS

KEYS = ("task", "seeds", "metrics", "settings", "variants")
OURS = ("output_dir", "seed", "resume_from_checkpoint", "overwrite_output_dir", "push_to_hub")


@dataclass(frozen=True)
class Study:
    """An ablation study.

    Attributes:
        variants: Each variant's layers of settings, by its name. A later layer wins over an earlier one.
    """

    task: str
    seeds: list[int]
    metrics: list[str]
    variants: dict[str, list[Options]]

    def options_of(self, variant: str) -> Options:
        """Return the training options of a variant."""
        return {name: value for layer in self.variants[variant] for name, value in layer.items()}

    @classmethod
    def read(cls, location: str, flags: Options) -> Self:
        """A variant's own settings win over `flags`, and those over the shared `settings`. A `config` is under all."""
        content = read_config(location)
        if unknown := [key for key in content if key not in KEYS]:
            raise InputError(f"{location}: unknown key {quoted_list(unknown)}. Use {quoted_list(KEYS)}.")
        if not isinstance(task := content.get("task"), str) or task not in TASKS:
            raise InputError(f"{location}: task must be one of {quoted_list(TASKS)}.")
        seeds = _list_of(str, content.get("seeds") or ["42"], f"{location}: seeds must be a list of whole numbers.")
        if not all(seed.isdecimal() for seed in seeds) or len(set(map(int, seeds))) < len(seeds):
            raise InputError(f"{location}: seeds must be different whole numbers.")
        metrics = _list_of(str, content.get("metrics"), f"{location}: metrics must list names from metrics.json.")
        [shared] = _list_of(dict, [content.get("settings") or {}], f"{location}: settings must be `name: value` lines.")
        entries = _list_of(dict, content.get("variants"), f"{location}: each variant must start with `- name: NAME`.")

        def as_layer(settings: Options) -> Options:
            if empty := [key for key, value in settings.items() if value in (None, [])]:
                raise InputError(
                    f"{location}: {quoted_list(empty)} is empty, which switches nothing off. "
                    "Give a value, such as `augment: none`."
                )
            config = {"config": str(Path(location).parent / str(settings["config"]))} if "config" in settings else {}
            return as_flag_values(settings | config)

        variants = {}
        for entry in entries:
            if not isinstance(name := entry.pop("name", None), str) or name in variants:
                raise InputError(f"{location}: each variant needs a name of its own.")
            variants[name] = [as_layer(shared), flags, as_layer(entry)]
            if taken := [f"--{key}" for layer in variants[name] for key in layer if key in OURS]:
                raise InputError(f"An ablation sets {quoted_list(taken)} for itself. Leave that out.")
        return cls(task, list(map(int, seeds)), metrics, variants)


def _list_of(kind: type, value: Any, problem: str) -> list[Any]:
    values = value if isinstance(value, list) else [value]
    if not values or not all(isinstance(item, kind) for item in values):
        raise InputError(problem)
    return values
