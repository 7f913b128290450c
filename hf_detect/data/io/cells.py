"""Lists and mappings that a table holds as text: in JSON, or as Python and NumPy print them."""

import ast
import json
import re
from collections.abc import Iterator
from functools import lru_cache
from typing import Any

MAX_CELL_LENGTH = 100_000
TOKEN = re.compile(
    r"""\s*(?:
        (?P<text>'(?:[^'\\]|\\.)*'|"(?:[^"\\]|\\.)*")
      | (?P<number>[-+]?(?:\d+\.?\d*|\.\d+)(?:[eE][-+]?\d+)?)(?=[\s,:\])}])
      | (?P<dtype>dtype=[^)]*)
      | (?P<call>(?:np\.\w+|array|list|set|frozenset|Counter)\()
      | (?P<word>(?:np\.)?(?:True|False)_?|true|false|None|null|nan|NaN|<NA>)
      | (?P<mark>[][(){},:])
    )""",
    re.VERBOSE | re.DOTALL,
)
STARTS = ("[", "{", "(", "set(", "frozenset(", "array(", "Counter(")
CLOSERS = {"[": "]", "(": ")", "{": "}"}

Token = tuple[str, str]


def unpack(cell: Any) -> Any:
    """Any other cell comes back as it is."""
    if isinstance(cell, str) and len(cell) < MAX_CELL_LENGTH and cell.lstrip().startswith(STARTS):
        parsed = _parse(cell.strip())
        return parsed if isinstance(parsed, list | dict) else cell
    return cell


@lru_cache(maxsize=4096)
def _parse(text: str) -> Any:
    """Python's own reader will not do: NumPy writes no commas, and it would take ['a' 'b'] for ['ab']."""
    for read in (json.loads, _read_printed):
        try:
            return read(text)
        except (ValueError, SyntaxError, TypeError, RecursionError, StopIteration):
            continue
    return None


def _tokens(text: str) -> Iterator[Token]:
    position = 0
    while position < len(text):
        if (match := TOKEN.match(text, position)) is None:
            raise ValueError(text)
        position = match.end()
        yield str(match.lastgroup), match[0].strip()


def _read_printed(text: str) -> Any:
    tokens = _tokens(text)
    value = _value(next(tokens), tokens)
    return None if next(tokens, None) else value


def _value(token: Token, rest: Iterator[Token]) -> Any:
    kind, text = token
    if kind == "text":
        return ast.literal_eval(text)
    if kind == "number":
        return int(text) if text.lstrip("+-").isdigit() else float(text)
    if kind == "word":
        return {"true": True, "false": False}.get(text.removeprefix("np.").rstrip("_").lower())
    if kind != "call" and text not in CLOSERS:
        raise ValueError(text)
    items, marks = [], set()
    while (inner := next(rest))[1] != CLOSERS[text[-1]]:
        if inner[1] in (",", ":"):
            marks.add(inner[1])
        elif inner[0] != "dtype":
            items.append(_value(inner, rest))
    if ":" in marks:
        return dict(zip(items[::2], items[1::2], strict=True))
    only_wraps = len(items) == 1 and (kind == "call" or (text == "(" and not marks))
    return items[0] if only_wraps else items
