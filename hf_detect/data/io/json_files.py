"""Rows of JSON Lines, of a JSON array, or of a JSON object keyed by id or by column."""

import json
from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import chain, islice
from typing import Any

from ...errors import InputError, quoted_list
from .rows import Row, normalize_column
from .text_files import TextFile

MAX_NESTING = 32
MAX_DOCUMENT_BYTES = 1 << 30


class _Refused(Exception):
    pass


def _unique_keys(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    result = dict(pairs)
    if len(result) < len(pairs):
        repeated = (key for key, count in Counter(key for key, _ in pairs).items() if count > 1)
        raise _Refused(f"the key {quoted_list(repeated)} is repeated. Keep one.")
    return result


def _parse(text: str, source: str, line: int) -> Any:
    too_deep = f"nested more than {MAX_NESTING} levels deep. Flatten it."
    try:
        value = json.loads(text.removeprefix("\ufeff").rstrip(), object_pairs_hook=_unique_keys, strict=False)
        level = [value]
        for _ in range(MAX_NESTING + 1):
            inner = (
                item.values() if isinstance(item, dict) else item for item in level if isinstance(item, dict | list)
            )
            if not (level := list(chain.from_iterable(inner))):
                return value
        raise _Refused(too_deep)
    except json.JSONDecodeError as error:
        problem = f"not valid JSON ({error.msg}, column {error.colno}). Mend or remove it."
        raise InputError(f"{source}, line {line + error.lineno - 1}: {problem}") from error
    except (_Refused, RecursionError, ValueError) as error:
        raise InputError(
            f"{source}, line {line}: {too_deep if isinstance(error, RecursionError) else error}"
        ) from error


def _row(source: str, place: str, value: Any) -> Row:
    if not isinstance(value, dict):
        raise InputError(
            f'{source}, {place}: expected an object such as {{"text": "..."}}, not {quoted_list([value])}.'
        )
    return Row(source, place, value)


def read_json(file: TextFile, columns: Sequence[str]) -> Iterator[Row]:
    """Tell JSON Lines from one document by the content, since both go under either suffix."""
    top = list(islice((line.strip() for line in file.lines(MAX_DOCUMENT_BYTES) if line.strip()), 2))
    if len(top) == 2 and top[0].startswith("{") and (top[0].endswith("}") or top[1].startswith("{")):
        for number, line in enumerate(file.lines(), 1):
            if line.strip():
                yield _row(file.name, f"line {number}", _parse(line, file.name, number))
    elif top:
        yield from _read_document(file, columns)


def _read_document(file: TextFile, columns: Sequence[str]) -> Iterator[Row]:
    if file.path.stat().st_size > MAX_DOCUMENT_BYTES:
        raise InputError(f"{file.name} is one JSON document of over 1 GiB. Save it as JSON Lines.")
    document = _parse("".join(file.lines(MAX_DOCUMENT_BYTES)), file.name, 1)
    try:
        items = _items(document, columns) if isinstance(document, dict) else document
    except (ValueError, TypeError) as error:
        raise InputError(f"{file.name}: its columns or rows differ in length. Save it as JSON Lines.") from error
    if isinstance(items, list):
        yield from (_row(file.name, f"item {number}", item) for number, item in enumerate(items, 1))
    elif isinstance(items, dict):
        yield from (Row(file.name, f"item {key!r}", {"id": key, **item}) for key, item in items.items())
    else:
        yield _row(file.name, "line 1", document)


def _items(document: dict[str, Any], columns: Sequence[str]) -> list[Any] | dict[str, Any] | None:
    """The rows of an object, in a list or by their ids, in each layout that pandas writes. `None` if it is one row."""
    parts, wanted = list(document.values()), set(map(normalize_column, columns))
    names_a_column = not wanted.isdisjoint(map(normalize_column, document))
    if isinstance(document.get("data"), list) and not names_a_column:
        if isinstance(names := document.get("columns"), list):
            return [dict(zip(map(str, names), cells, strict=True)) for cells in document["data"]]
        return document["data"]
    if parts and all(isinstance(part, list) for part in parts):
        if len(parts) == 1 and not names_a_column:
            return parts[0]
        return [dict(zip(document, cells, strict=True)) for cells in zip(*parts, strict=True)]
    if not all(isinstance(part, dict) for part in parts):
        return None
    keys = list(dict.fromkeys(key for part in parts for key in part))
    is_numbered = keys == [str(number) for number in range(len(keys))]
    if not keys or not wanted.isdisjoint(map(normalize_column, keys)) or not (names_a_column or is_numbered):
        return document
    if any(len(part) != len(keys) for part in parts):
        return None
    rows = {key: {name: part[key] for name, part in document.items()} for key in keys}
    return list(rows.values()) if is_numbered else rows
