"""The YAML file of an ablation."""

from dataclasses import dataclass
from pathlib import Path
from typing import Self, TypeVar

from ...data.io.config_files import as_flag_values, read_config
from ...errors import InputError, quoted_list
from ...settings.validation import Options
from ...tasks.base import TASKS

KEYS = ("task", "seeds", "metrics", "settings", "variants")
# The ablation sets these for each run.
RESERVED_SETTINGS = ("output_dir", "seed", "resume_from_checkpoint", "overwrite_output_dir", "push_to_hub")

Entry = TypeVar("Entry")


@dataclass(frozen=True)
class Study:
    """An ablation study.

    Attributes:
        metrics: The names in `metrics.json` that become the table's columns.
        shared, flags: The settings of every run, from the file and from the command line.
        variants: The settings of each variant, by its name.
    """

    task: str
    seeds: list[int]
    metrics: list[str]
    shared: Options
    flags: Options
    variants: dict[str, Options]

    def options_of(self, variant: str) -> Options:
        """Return the training options of a variant."""
        return self.shared | self.flags | self.variants[variant]

    @classmethod
    def read(cls, location: str, flags: Options) -> Self:
        """Read and check a study's YAML file.

        A variant's settings win over `flags`, and those over the shared `settings`. All of them win over a `config`.
        """
        content = read_config(location)
        unknown = [key for key in content if key not in KEYS]
        if unknown:
            raise InputError(f"{location}: unknown key {quoted_list(unknown)}. Use {quoted_list(KEYS)}.")
        task = content.get("task")
        if not isinstance(task, str) or task not in TASKS:
            raise InputError(f"{location}: task must be one of {quoted_list(TASKS)}.")
        seeds = _read_seeds(location, content.get("seeds") or ["42"])
        metrics = _list_of(str, content.get("metrics"), f"{location}: metrics must list names from metrics.json.")
        shared = content.get("settings") or {}
        if not isinstance(shared, dict):
            raise InputError(f"{location}: settings must be `name: value` lines.")
        entries = _list_of(dict, content.get("variants"), f"{location}: each variant must start with `- name: NAME`.")

        variants = {}
        for entry in entries:
            name = entry.pop("name", None)
            if not isinstance(name, str) or name in variants:
                raise InputError(f"{location}: each variant needs a name of its own.")
            reserved = [f"--{key}" for key in shared | flags | entry if key in RESERVED_SETTINGS]
            if reserved:
                raise InputError(f"An ablation sets {quoted_list(reserved)} for itself. Leave that out.")
            variants[name] = _as_flags(location, entry)
        return cls(task, seeds, metrics, _as_flags(location, shared), flags, variants)


def _read_seeds(location: str, value: object) -> list[int]:
    seeds = _list_of(str, value, f"{location}: seeds must be a list of whole numbers.")
    if not all(seed.isdecimal() for seed in seeds) or len(set(map(int, seeds))) < len(seeds):
        raise InputError(f"{location}: seeds must be different whole numbers.")
    return list(map(int, seeds))


def _as_flags(location: str, settings: Options) -> Options:
    """Return settings from the study's file as the values of flags. A `config` is relative to that file."""
    empty = [key for key, value in settings.items() if value in (None, [])]
    if empty:
        raise InputError(
            f"{location}: {quoted_list(empty)} is empty, which switches nothing off. "
            "Give a value, such as `augment: none`."
        )
    if "config" in settings:
        settings = settings | {"config": str(Path(location).parent / str(settings["config"]))}
    return as_flag_values(settings)


def _list_of(kind: type[Entry], value: object, problem: str) -> list[Entry]:
    """Return one value or several as a list. Raise `problem` if there are none, or one is not of this kind."""
    given = value if isinstance(value, list) else [value]
    entries = [entry for entry in given if isinstance(entry, kind)]
    if not given or len(entries) < len(given):
        raise InputError(problem)
    return entries
