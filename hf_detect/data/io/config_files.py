"""Reading a YAML config. Its values stay text, as those of flags are, until the settings give them their types."""

import json
from pathlib import Path
from typing import Any

import yaml

from ...errors import InputError, check_format_version
from .rows import normalize_column
from .text_files import UNICODE, TextFile

FORMAT_VERSION = 1
# A config has too few letters to tell more code pages apart, and no flag names its own.
CONFIG_ENCODINGS = (*UNICODE, "cp1252", "cp1251")
MAX_CONFIG_BYTES = 1 << 20
MAX_VALUES = 100_000
NULLS = ("", "~", "null", "Null", "NULL")


def _plain(node: yaml.Node, location: str, budget: list[int]) -> Any:
    """Leave every scalar a string, since YAML would make a string of 3e-5 and booleans of YES and NO."""
    where = f"{location}, line {node.start_mark.line + 1}"
    budget[0] -= 1
    if budget[0] < 0:
        raise InputError(f"{where}: the config expands to over {MAX_VALUES:,} values. Use fewer aliases.")
    if isinstance(node, yaml.ScalarNode):
        return None if node.style is None and node.value in NULLS else node.value
    if isinstance(node, yaml.SequenceNode):
        return [_plain(item, location, budget) for item in node.value]
    mapping = {}
    for key_node, value in node.value:
        if (key := normalize_column(str(key_node.value))) in mapping:
            raise InputError(f"{location}, line {key_node.start_mark.line + 1}: {key!r} is set twice. Keep one.")
        mapping[key] = _plain(value, location, budget)
    return mapping


def read_config(location: str) -> dict[str, Any]:
    path = Path(location).expanduser()
    if not path.is_file():
        raise InputError(f"The config {location} does not exist. Give the path of a YAML file.")
    if path.stat().st_size > MAX_CONFIG_BYTES:
        raise InputError(f"{location} is over 1 MiB, so it cannot be a config.")
    try:
        root = yaml.compose("".join(TextFile(path, location, CONFIG_ENCODINGS).lines()), Loader=yaml.BaseLoader)
        config = {} if root is None else _plain(root, location, [MAX_VALUES])
    except (yaml.YAMLError, RecursionError) as error:
        raise InputError(f"{location} is not valid YAML: {' '.join(str(error).split())[:400]}") from error
    if not isinstance(config, dict):
        raise InputError(f"{location} must hold lines of the form `name: value`.")
    version = str(config.pop("format_version", FORMAT_VERSION))
    if not version.isdecimal():
        raise InputError(f"{location}: format_version must be a whole number, such as {FORMAT_VERSION}.")
    check_format_version(location, int(version), FORMAT_VERSION)
    return config


def as_flag_values(config: dict[str, Any]) -> dict[str, str | list[str] | None]:
    """Return a config's values as flags would give them: text, or a list of texts. Anything nested becomes JSON."""
    values: dict[str, str | list[str] | None] = {}
    for name, value in config.items():
        if isinstance(value, list) and all(isinstance(item, str) for item in value):
            values[name] = value or None
        else:
            values[name] = json.dumps(value) if isinstance(value, dict | list) else value
    return values
