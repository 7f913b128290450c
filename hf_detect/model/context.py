"""What came before a text, which the model reads as the tokenizer's second text."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

PAIR_KEY = "text_pair"


class InContext(str):
    """A text that carries its context wherever it is passed."""

    context: str


def in_context(text: str, context: str | None) -> str:
    """`None` is a context that is not known, and an empty one says that nothing came before."""
    if context is None:
        return str(text)
    carrying = InContext(text)
    carrying.context = context
    return carrying


def context_of(text: str) -> str | None:
    return text.context if isinstance(text, InContext) else None


def key_of(text: str) -> tuple[str, str | None]:
    """Equal for texts that a model cannot tell apart."""
    return text, context_of(text)


def joined_context(cells: Iterable[Any]) -> str:
    """A cell may be a list, such as the turns of a conversation."""
    parts = (part for cell in cells for part in (cell if isinstance(cell, list) else [cell]))
    return "\n".join(text for part in parts if part is not None and part == part and (text := str(part)).strip())


def text_from_object(given: Mapping[str, Any], context_columns: Sequence[str] | None) -> str:
    """`{"text", "text_pair"}`, as transformers takes two texts; or the text beside the model's own columns."""
    text, others = given.get("text"), {name: cell for name, cell in given.items() if name != "text"}
    if "text" not in given or not isinstance(text, str | None):
        raise TypeError('An object needs a "text", which is a string.')
    if not others:
        return text or ""
    if not context_columns:
        raise TypeError(f"This detector takes one text at a time and no context, so not {next(iter(others))!r:.80}.")
    if set(others) not in ({PAIR_KEY}, set(context_columns)):
        raise TypeError(f"Give the context as {PAIR_KEY!r}, or as {' and '.join(map(repr, context_columns))}.")
    names = [PAIR_KEY] if PAIR_KEY in others else context_columns
    return in_context(text or "", joined_context(others[name] for name in names))
