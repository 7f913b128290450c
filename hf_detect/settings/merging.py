"""Merging the settings of a training run: flags or keyword arguments win over a YAML config."""

from collections.abc import Mapping, Sequence
from os import PathLike, fspath

from ..errors import InputError
from .fields import hints_of
from .validation import Options, describe_unknown, training_arguments_hints, validated

# A flag that switches one of these on also cancels the config's value for the other.
RIVALS = {"bf16": "fp16", "fp16": "bf16", "bf16_full_eval": "fp16_full_eval", "fp16_full_eval": "bf16_full_eval"}


def _is_text(value: object) -> bool:
    return isinstance(value, str) or (isinstance(value, list) and all(isinstance(item, str) for item in value))


def typed_options(options: Mapping[str, object], groups: Sequence[type], source: str | None = None) -> Options:
    """Refuse unknown names, drop empty values, and convert text to each setting's type.

    Any other value, such as a DataFrame for a file, passes as it is.

    Args:
        groups: The dataclasses of the settings that are known, beside the fields of `TrainingArguments`.
        source: The config that the options are from, for messages.
    """
    hints = hints_of(*groups)
    if not options.keys() <= hints.keys():
        hints = training_arguments_hints() | hints
    unknown = [name for name in options if name not in hints]
    if unknown:
        raise InputError((f"{source}: " if source else "") + describe_unknown(unknown, hints))
    given = {name: value for name, value in options.items() if value is not None}
    given |= {name: fspath(value) for name, value in given.items() if isinstance(value, PathLike)}
    return given | validated({name: value for name, value in given.items() if _is_text(value)}, hints, source)


def merge(config: Options, flags: Options) -> Options:
    """Return the config's settings, with the flags in the place of any that they contradict."""
    cancelled = {rival for name, rival in RIVALS.items() if flags.get(name)}
    return {name: value for name, value in config.items() if name not in cancelled} | flags
