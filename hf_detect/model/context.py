"""A text's context: what came before it, which the model reads as the second text of a pair."""

from collections.abc import Iterable, Mapping, Sequence

PAIR_KEY = "text_pair"


class InContext(str):
    """A text that carries its context wherever it is passed."""

    context: str


def in_context(text: str, context: str | None) -> str:
    """Return `text` with a context attached. `None` means that it is unknown, and `""` that nothing came before."""
    if context is None:
        return str(text)
    with_context = InContext(text)
    with_context.context = context
    return with_context


def context_of(text: str) -> str | None:
    """Return the context that `in_context` attached to a text, or `None` if it has none."""
    return text.context if isinstance(text, InContext) else None


def key_of(text: str) -> tuple[str, str | None]:
    """Return a key that is equal for two texts only if their contexts are equal too."""
    return text, context_of(text)


def joined_context(cells: Iterable[object]) -> str:
    """Join the cells that are not blank into one context, a line each.

    A cell may be a list, such as the turns of a conversation. The last line is the last to be truncated.
    """
    lines = []
    for cell in cells:
        for part in cell if isinstance(cell, list) else [cell]:
            is_missing = part is None or part != part  # only NaN differs from itself
            if not is_missing and str(part).strip():
                lines.append(str(part))
    return "\n".join(lines)


def text_from_object(given: Mapping[str, object], context_columns: Sequence[str] | None) -> str:
    """Return the text of a dict, with its context attached. Raise a `TypeError` if the dict has the wrong keys.

    Beside `"text"`, it may have `"text_pair"`, as transformers takes two texts, or else all of `context_columns`.
    """
    text = given.get("text")
    if "text" not in given or not isinstance(text, str | None):
        raise TypeError('An object needs a "text", which is a string.')
    other_keys = [key for key in given if key != "text"]
    if not other_keys:
        return text or ""
    if not context_columns:
        raise TypeError(f"This detector takes one text at a time and no context, so not {other_keys[0]!r:.80}.")
    if set(other_keys) not in ({PAIR_KEY}, set(context_columns)):
        raise TypeError(f"Give the context as {PAIR_KEY!r}, or as {' and '.join(map(repr, context_columns))}.")
    context_keys = [PAIR_KEY] if PAIR_KEY in other_keys else context_columns
    return in_context(text or "", joined_context(given[key] for key in context_keys))
