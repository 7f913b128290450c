"""Parsing the lists and dicts that a table holds as text: in JSON, or as Python and NumPy print them."""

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

# The name of the group of `TOKEN` that matched, and the text that it matched.
Token = tuple[str, str]


def unpack(cell: object) -> Any:
    """Return the list or dict that a string cell spells out, such as `"['a', 'b']"`, or any other cell as it is.

    Results are cached and shared between equal cells, so they must not be changed.
    """
    if isinstance(cell, str) and len(cell) < MAX_CELL_LENGTH and cell.lstrip().startswith(STARTS):
        parsed = _parse(cell.strip())
        return parsed if isinstance(parsed, list | dict) else cell
    return cell


@lru_cache(maxsize=4096)
def _parse(text: str) -> object:
    """Return the value that JSON or a printed Python value stands for, or `None` if the text is neither."""
    for parse in (json.loads, _parse_printed):
        try:
            return parse(text)
        except (ValueError, SyntaxError, TypeError, RecursionError, StopIteration):
            continue
    return None


def _parse_printed(text: str) -> object:
    """Parse a value as Python or NumPy prints it, or return `None` if more text follows the value.

    `ast.literal_eval` will not do: NumPy writes no commas, and it would take `['a' 'b']` for `['ab']`.
    """
    tokens = _tokens(text)
    value = _parse_value(next(tokens), tokens)
    return None if next(tokens, None) else value


def _tokens(text: str) -> Iterator[Token]:
    position = 0
    while position < len(text):
        match = TOKEN.match(text, position)
        if match is None:
            raise ValueError(text)
        position = match.end()
        yield str(match.lastgroup), match[0].strip()


def _parse_value(token: Token, rest: Iterator[Token]) -> object:
    """Return the value that starts with `token`, and consume its other tokens from `rest`."""
    kind, text = token
    if kind == "text":
        return ast.literal_eval(text)
    if kind == "number":
        return int(text) if text.lstrip("+-").isdigit() else float(text)
    if kind == "word":  # any word but these two is a spelling of `None`
        return {"true": True, "false": False}.get(text.removeprefix("np.").rstrip("_").lower())
    if kind == "call" or text in CLOSERS:
        return _parse_brackets(text, rest)
    raise ValueError(text)


def _parse_brackets(opener: str, rest: Iterator[Token]) -> object:
    """Return what lies between `opener`, which is a bracket or a call such as `array(`, and its closing bracket."""
    closer = CLOSERS[opener[-1]]
    entries = []
    marks = set()
    for token in rest:
        kind, text = token
        if text == closer:
            break
        if text in (",", ":"):
            marks.add(text)
        elif kind != "dtype":
            entries.append(_parse_value(token, rest))
    else:
        raise ValueError(f"{opener} is not closed")
    if ":" in marks:
        return dict(zip(entries[::2], entries[1::2], strict=True))
    # `array([1])` and `([1])` only wrap a list, but `([1],)` is a tuple that holds one.
    is_call = opener not in CLOSERS
    if len(entries) == 1 and (is_call or (opener == "(" and not marks)):
        return entries[0]
    return entries
