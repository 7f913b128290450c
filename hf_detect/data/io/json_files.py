"""Reading rows from JSON Lines, a JSON array, or a JSON object that is keyed by id or by column."""

import json
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from itertools import islice
from typing import Any

from ...errors import InputError, quoted_list
from .rows import Row, normalize_column
from .text_files import TextFile

MAX_NESTING = 32
MAX_DOCUMENT_BYTES = 1 << 30
TOO_DEEP = f"nested more than {MAX_NESTING} levels deep. Flatten it."


def read_json(file: TextFile, columns: Sequence[str]) -> Iterator[Row]:
    """Yield the rows of a JSON file. Its content tells JSON Lines from one document, since both go under either suffix.

    `columns` are the names that the text column may have. They tell the layouts of a document apart.
    """
    top = [line.strip() for line in islice(filter(str.strip, file.lines(MAX_DOCUMENT_BYTES)), 2)]
    if len(top) == 2 and top[0].startswith("{") and (top[0].endswith("}") or top[1].startswith("{")):
        for number, line in enumerate(file.lines(), 1):
            if line.strip():
                yield _row(file.name, f"line {number}", _parse(line, file.name, number))
    elif top:
        yield from _read_document(file, columns)


def _unique_keys(pairs: list[tuple[str, object]]) -> dict[str, object]:
    """Return a JSON object's pairs as a dict. Raise a `ValueError` at a repeated key, where `json` would drop one."""
    result = dict(pairs)
    if len(result) < len(pairs):
        counts = Counter(key for key, _ in pairs)
        repeated = [key for key, count in counts.items() if count > 1]
        raise ValueError(f"the key {quoted_list(repeated)} is repeated. Keep one.")
    return result


def _is_too_deep(value: object) -> bool:
    level = [value]
    for _ in range(MAX_NESTING + 1):
        children: list[object] = []
        for node in level:
            if isinstance(node, dict):
                children.extend(node.values())
            elif isinstance(node, list):
                children.extend(node)
        if not children:
            return False
        level = children
    return True


def _parse(text: str, source: str, line: int) -> object:
    """Return the value of JSON that starts at `line` of the file `source`, or raise an `InputError` with its place."""
    try:
        value = json.loads(text.removeprefix("\ufeff").rstrip(), object_pairs_hook=_unique_keys, strict=False)
    except json.JSONDecodeError as error:
        problem = f"not valid JSON ({error.msg}, column {error.colno}). Mend or remove it."
        raise InputError(f"{source}, line {line + error.lineno - 1}: {problem}") from error
    except RecursionError as error:
        raise InputError(f"{source}, line {line}: {TOO_DEEP}") from error
    except ValueError as error:
        raise InputError(f"{source}, line {line}: {error}") from error
    if _is_too_deep(value):
        raise InputError(f"{source}, line {line}: {TOO_DEEP}")
    return value


def _row(source: str, place: str, value: object) -> Row:
    if not isinstance(value, dict):
        raise InputError(
            f'{source}, {place}: expected an object such as {{"text": "..."}}, not {quoted_list([value])}.'
        )
    return Row(source, place, value)


def _read_document(file: TextFile, columns: Sequence[str]) -> Iterator[Row]:
    """Yield the rows of a file that is a single JSON value, which is parsed in one piece."""
    if file.path.stat().st_size > MAX_DOCUMENT_BYTES:
        raise InputError(f"{file.name} is one JSON document of over 1 GiB. Save it as JSON Lines.")
    document = _parse("".join(file.lines(MAX_DOCUMENT_BYTES)), file.name, 1)
    try:
        records = _records_of_object(document, columns) if isinstance(document, dict) else document
    except (ValueError, TypeError) as error:
        raise InputError(f"{file.name}: its columns or rows differ in length. Save it as JSON Lines.") from error
    if isinstance(records, list):
        for number, record in enumerate(records, 1):
            yield _row(file.name, f"item {number}", record)
    elif isinstance(records, dict):
        for key, record in records.items():
            yield Row(file.name, f"item {key!r}", {"id": key, **record})
    else:
        yield _row(file.name, "line 1", document)


def _records_of_object(document: dict[str, Any], columns: Sequence[str]) -> list[object] | Mapping[str, object] | None:
    """Return the records of a JSON object, as a list or by their ids, or `None` if the object is itself one record.

    Every `orient` of pandas' `to_json` is recognised.
    """
    parts = list(document.values())
    wanted = set(map(normalize_column, columns))
    has_text_column = not wanted.isdisjoint(map(normalize_column, document))

    # {"data": [record, ...]}, or {"columns": [name, ...], "data": [cells, ...]}
    if isinstance(document.get("data"), list) and not has_text_column:
        names = document.get("columns")
        if isinstance(names, list):
            return [dict(zip(map(str, names), cells, strict=True)) for cells in document["data"]]
        return document["data"]

    # {any name: [record, ...]}, or {column: [cell, ...], ...}
    if parts and all(isinstance(part, list) for part in parts):
        if len(parts) == 1 and not has_text_column:
            return parts[0]
        return [dict(zip(document, cells, strict=True)) for cells in zip(*parts, strict=True)]
    if not all(isinstance(part, dict) for part in parts):
        return None

    # {id: record, ...}
    inner_keys = list(dict.fromkeys(key for part in parts for key in part))
    is_numbered = inner_keys == [str(number) for number in range(len(inner_keys))]
    has_inner_text_column = not wanted.isdisjoint(map(normalize_column, inner_keys))
    if not inner_keys or has_inner_text_column or not (has_text_column or is_numbered):
        return document

    # {column: {id: cell, ...}, ...}
    if any(len(part) != len(inner_keys) for part in parts):
        return None
    records = {key: {name: part[key] for name, part in document.items()} for key in inner_keys}
    return list(records.values()) if is_numbered else records
