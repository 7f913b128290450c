"""Reading a YAML config. Its values stay text, as those of flags are, until the settings give them their types."""

import json
import re
from collections.abc import Iterator, Mapping
from itertools import count
from pathlib import Path
from typing import Any

import yaml

from ...errors import InputError, check_format_version
from .rows import normalize_column
from .text_files import UNICODE, TextFile

FORMAT_VERSION = 1
# A config has too few letters to tell more code pages apart, and no flag gives its encoding.
CONFIG_ENCODINGS = (*UNICODE, "cp1252", "cp1251")
MAX_CONFIG_BYTES = 1 << 20
MAX_VALUES = 100_000
HASHTAG = re.compile(r"[ \t]+#\w")
NULLS = ("", "~", "null", "Null", "NULL")


def _to_python(
    node: yaml.Node, location: str, counter: Iterator[int], names_under: str | None = None, has_names: bool = False
) -> object:
    """Return a YAML node as dicts, lists, strings and `None`. `counter` numbers the values, which aliases can multiply.

    Every scalar stays a string, since YAML would make a string of 3e-5 and booleans of YES and NO. The keys
    of a mapping are normalized, unless it `has_names` for keys, as the one under `names_under` does.
    """
    if next(counter) > MAX_VALUES:
        where = f"{location}, line {node.start_mark.line + 1}"
        raise InputError(f"{where}: the config expands to over {MAX_VALUES:,} values. Use fewer aliases.")
    if isinstance(node, yaml.ScalarNode):
        return None if node.style is None and node.value in NULLS else node.value
    if isinstance(node, yaml.SequenceNode):
        return [_to_python(entry, location, counter) for entry in node.value]
    mapping = {}
    for key_node, value_node in node.value:
        key = str(key_node.value).strip() if has_names else normalize_column(str(key_node.value))
        if key in mapping:
            raise InputError(f"{location}, line {key_node.start_mark.line + 1}: {key!r} is set twice. Keep one.")
        mapping[key] = _to_python(value_node, location, counter, has_names=key == names_under)
    return mapping


def _check_no_hashtag_is_lost(text: str, location: str) -> None:
    """Raise an `InputError` if YAML would take a hashtag in an unquoted sentence for the start of a comment."""
    for token in yaml.scan(text, Loader=yaml.BaseLoader):
        if isinstance(token, yaml.ScalarToken) and token.plain and HASHTAG.match(text, token.end_mark.index):
            where = f"{location}, line {token.end_mark.line + 1}"
            raise InputError(f"{where}: YAML would drop all from the `#` on. Put that text in quotes.")


def read_config(
    location: str, role: str = "config", names_under: str | None = None, holds_prose: bool = False
) -> dict[str, Any]:
    """Return a YAML file's mapping, with normalized keys and with scalars as strings.

    Its `format_version` is checked and left out.

    Args:
        role: What messages call the file.
        names_under: A key whose mapping has the user's own names for keys. Those stay as they are written.
        holds_prose: Its values are sentences, which may have hashtags.
    """
    path = Path(location).expanduser()
    if not path.is_file():
        raise InputError(f"The {role} {location} does not exist. Give the path of a YAML file.")
    if path.stat().st_size > MAX_CONFIG_BYTES:
        raise InputError(f"{location} is over 1 MiB, so it cannot be a {role}.")
    try:
        text = "".join(TextFile(path, location, CONFIG_ENCODINGS).lines())
        root = yaml.compose(text, Loader=yaml.BaseLoader)
        if holds_prose:
            _check_no_hashtag_is_lost(text, location)
        config = {} if root is None else _to_python(root, location, count(1), names_under)
    except (yaml.YAMLError, RecursionError) as error:
        raise InputError(f"{location} is not valid YAML: {' '.join(str(error).split())[:400]}") from error
    if not isinstance(config, dict):
        raise InputError(f"{location} must hold lines of the form `name: value`.")
    version = str(config.pop("format_version", FORMAT_VERSION))
    if not version.isdecimal():
        raise InputError(f"{location}: format_version must be a whole number, such as {FORMAT_VERSION}.")
    check_format_version(location, int(version), FORMAT_VERSION)
    return config


def as_flag_values(config: Mapping[str, object]) -> dict[str, str | list[str] | None]:
    """Return a config's values as flags would give them: a string, or a list of them. Anything nested becomes JSON."""
    values: dict[str, str | list[str] | None] = {}
    for name, value in config.items():
        if value is None or isinstance(value, str):
            values[name] = value
        elif isinstance(value, list) and all(isinstance(entry, str) for entry in value):
            values[name] = value or None
        else:
            values[name] = json.dumps(value)
    return values
