"""The parser that every command uses, and flags made from the fields of a dataclass of settings."""

import argparse
from collections.abc import Mapping, Sequence
from dataclasses import fields
from typing import Any, Literal, NoReturn, get_args, get_origin

from ..errors import InputError
from ..settings.fields import default_of, hints_of, shown_value
from ..settings.validation import alternatives, takes_list


def _with_default(summary: str, default: object) -> str:
    """Return a flag's help with its default, unless the text explains that itself."""
    return summary if "By default" in summary else f"{summary} Default: {shown_value(default)}."


class _StoreSetting(argparse.Action):
    """Puts a flag's text in the dict `dest`, which so holds only what was given. The settings validate it later."""

    def __init__(self, *args: Any, name: str, accumulates: bool = False, **options: Any) -> None:
        super().__init__(*args, **options)
        self.name = name
        self.accumulates = accumulates

    def __call__(
        self, parser: argparse.ArgumentParser, namespace: argparse.Namespace, values: Any, flag: str | None = None
    ) -> None:
        given = dict(getattr(namespace, self.dest))
        value = self.const if self.nargs == 0 else values
        given[self.name] = [*given.get(self.name, []), *value] if self.accumulates else value
        setattr(namespace, self.dest, given)


class Parser(argparse.ArgumentParser):
    """An `ArgumentParser` that raises `InputError`, and gives every flag's default in its help.

    Attributes:
        names: The names of its flags, without their dashes.
    """

    def __init__(self, **options: Any) -> None:
        self.names: list[str] = []
        super().__init__(allow_abbrev=False, **options)

    def error(self, message: str) -> NoReturn:
        raise InputError(f"{message}. See `{self.prog} --help`.")

    def add_flag(self, name: str, summary: str, **options: Any) -> None:
        """Add the flag `--name`, which is a keyword argument of the command's function."""
        self.names.append(name)
        default = False if options.get("action") == "store_true" else options.get("default")
        text = f"{summary} Required." if options.get("required") else _with_default(summary, default)
        self.add_argument(f"--{name}", help=text, **options)

    def add_settings(
        self,
        group: type,
        into: str = "settings",
        defaults: Mapping[str, object] = {},
        overrides_config: bool = False,
    ) -> None:
        """Add a flag for each field of a dataclass that has none yet. What is given goes into the dict `into`.

        Args:
            defaults: Those to show in the place of the fields' own.
            overrides_config: A switch takes an optional `true` or `false`, and a repeated list replaces the first.
        """
        self.set_defaults(**{into: {}})
        section = self.add_argument_group((group.__doc__ or "").strip().splitlines()[0].rstrip("."))
        for field in fields(group):
            if field.name in self.names:
                continue
            self.names.append(field.name)
            options = _shape(hints_of(group)[field.name], overrides_config)
            options |= {key: field.metadata[key] for key in ("nargs", "const") if key in field.metadata}
            options |= {"action": _StoreSetting, "name": field.name, "dest": into, "default": {}}
            summary = field.metadata.get("help", "")
            if field.name in defaults:
                summary = summary.partition(" By default")[0]
            summary = _with_default(summary, defaults.get(field.name, default_of(field)))
            section.add_argument(f"--{field.name}", help=summary.replace("%", "%%"), **options)
            # transformers also takes these spellings.
            if overrides_config and "_" in field.name:
                section.add_argument(f"--{field.name.replace('_', '-')}", help=argparse.SUPPRESS, **options)
            if field.default is True and group.__module__.startswith("transformers."):
                negations = (f"--no_{field.name}", f"--no-{field.name.replace('_', '-')}")
                options.update(nargs=0, const=False)
                section.add_argument(*negations, help=argparse.SUPPRESS, **options)


def _shape(hint: object, overrides_config: bool) -> dict[str, Any]:
    """Return the options of `add_argument` that say how many values a flag of this type takes, and what they are."""
    kinds = alternatives(hint)
    if takes_list(hint):
        [item] = (get_args(kind)[0] for kind in kinds if get_origin(kind) is list)
        may_be_empty = type(None) in kinds and not overrides_config
        return {"nargs": "*" if may_be_empty else "+", "metavar": _metavar([item]), "accumulates": not overrides_config}
    if bool in kinds:
        return {"nargs": "?" if overrides_config else 0, "const": True, "metavar": "true|false"}
    return {"metavar": _metavar(kinds)}


def _metavar(kinds: Sequence[object]) -> str:
    choices = [str(choice) for kind in kinds if get_origin(kind) is Literal for choice in get_args(kind)]
    if choices:
        return "|".join(choices)
    return "N" if int in kinds or float in kinds else "VALUE"
