"""Text cleaning, written as tokenizer normalisers so that it is saved with the model."""

import json
from collections.abc import Iterable, Sequence
from itertools import chain, dropwhile
from typing import Any

from tokenizers import Regex, Tokenizer, normalizers

from ..model.context import context_of, in_context
from ..model.texts import encodable
from .evasion import INVISIBLE, SUSPECT, evasion_steps, letter_replacements
from .io.reader import Example

URL = r"(?i)(?:https?://|\bwww\.)\S+"
MENTION = r"(?<!\w)@\w+"
INVISIBLE_LETTERS = frozenset("\u115f\u1160\u3164\uffa0")  # the Hangul fillers
MANY_TEXTS = 100


def _replace(pattern: str, content: str) -> normalizers.Normalizer:
    return normalizers.Replace(Regex(pattern), content)


def build_cleaner(cleaning: str, undo_evasion: bool) -> normalizers.Normalizer:
    by_name: dict[str, list[normalizers.Normalizer]] = {
        "whitespace": [],
        "lowercase": [normalizers.Lowercase()],
        "tweet": [_replace(URL, "http"), _replace(MENTION, "@user")],
        "letters": [
            normalizers.NFC(),  # so that an accent typed apart stays with its letter
            _replace(URL, " "),
            _replace(r"[@#]\w+", " "),
            normalizers.Lowercase(),
            _replace("['’]", ""),
            _replace(r"\P{L}+", " "),
        ],
    }
    first = evasion_steps() if undo_evasion else []
    return normalizers.Sequence([*first, *by_name[cleaning], _replace(r"\s+", " "), normalizers.Strip()])


def _sequence_of(steps: Iterable[dict[str, Any]]) -> Any:
    sequence = normalizers.Sequence([])
    sequence.__setstate__(json.dumps({"type": "Sequence", "normalizers": list(steps)}).encode())
    return sequence


def normalizers_by_simplicity(normalizer: Any) -> list[Any]:
    """For each `tidiness`, the normaliser without the steps that leave such a text as it is.

    They take five sixths of the time of tokenising.
    """
    steps = _steps(None if normalizer is None else json.loads(normalizer.__getstate__()))
    letters = set(chain(*letter_replacements()))
    undisguised = [own for own in steps if (own.get("pattern", {}).get("Regex"), own.get("content")) not in letters]
    idle = [_replace(INVISIBLE, ""), normalizers.NFC(), _replace(r"\s+", " "), normalizers.Strip()]
    is_idle = [json.loads(own.__getstate__()) for own in idle].__contains__
    return [normalizer, _sequence_of(undisguised), _sequence_of(dropwhile(is_idle, undisguised))]


def text_simplicity(text: str) -> int:
    """0 where letters may be disguised; 2 for ASCII words with one space between them; 1 for all else."""
    if not text.isascii():
        return 0 if SUSPECT.search(text) else 1
    return 2 if text.isprintable() and "  " not in text and text == text.strip() else 1


def clean_texts(texts: Sequence[Example], cleaner: normalizers.Normalizer) -> list[str]:
    cleaners = normalizers_by_simplicity(cleaner) if len(texts) >= MANY_TEXTS else [cleaner] * 3

    def clean(text: str) -> str:
        return cleaners[text_simplicity(text)].normalize_str(encodable(text))

    return [in_context(clean(item.text), (context := context_of(item.text)) and clean(context)) for item in texts]


def are_empty(texts: Sequence[Example], cleaner: normalizers.Normalizer) -> list[bool]:
    """Once cleaned. No cleaning takes out a word of visible letters, and looking for one is far quicker."""
    return [
        not any(word.isalpha() and INVISIBLE_LETTERS.isdisjoint(word) for word in item.text.split(" "))
        and not clean_texts([item], cleaner)[0]
        for item in texts
    ]


def rebuild_tokenizer(tokenizer: Any, length: int, cleaner: normalizers.Normalizer | None = None) -> Any:
    """A generic copy of a backbone's tokenizer, with `cleaner` in front of its normaliser.

    The backbones' own tokenizer classes rebuild their normaliser on loading, which would lose the cleaning.
    """
    from transformers import TokenizersBackend

    state = json.loads(tokenizer.backend_tokenizer.to_str())
    # Added tokens are cut out before cleaning, and Gemma's include line breaks. As special tokens that are
    # split, they are never matched; nor is a "</s>" that someone types.
    for token in state["added_tokens"]:
        token.update(special=True, normalized=False)
    if cleaner is not None:
        own = [state["normalizer"]] if state["normalizer"] else []
        state["normalizer"] = {"type": "Sequence", "normalizers": [json.loads(cleaner.__getstate__()), *own]}
    state.update(truncation=None, padding=None)
    special = tokenizer.special_tokens_map
    return TokenizersBackend(
        tokenizer_object=Tokenizer.from_str(json.dumps(state)),
        **{"pad_token": special.get("eos_token", special.get("unk_token")), **special},
        model_max_length=length,
        model_input_names=["input_ids", "attention_mask"],
        padding_side="right",
        split_special_tokens=True,
    )


def _steps(state: dict[str, Any] | None) -> list[dict[str, Any]]:
    if state is None or state["type"] != "Sequence":
        return [state] if state else []
    return [step for part in state["normalizers"] for step in _steps(part)]


def _cleaning_and_rest(tokenizer: Any) -> tuple[list[dict[str, Any]], list[dict[str, Any]]]:
    """Every cleaning ends as the plainest one does."""
    both = (tokenizer.backend_tokenizer.normalizer, build_cleaner("whitespace", False))
    steps, ending = (_steps(None if own is None else json.loads(own.__getstate__())) for own in both)
    end = next((at + len(ending) for at in range(len(steps)) if steps[at : at + len(ending)] == ending), 0)
    return steps[:end], steps[end:]


def has_cleaning(tokenizer: Any) -> bool:
    return bool(_cleaning_and_rest(tokenizer)[0])


def without_cleaning(tokenizer: Any) -> Any:
    """Take our cleaning off the front of a tokenizer from `rebuild_tokenizer`, if it has it."""
    state, own = json.loads(tokenizer.backend_tokenizer.to_str()), _cleaning_and_rest(tokenizer)[1]
    state["normalizer"] = {"type": "Sequence", "normalizers": own} if own else None
    tokenizer.backend_tokenizer.normalizer = Tokenizer.from_str(json.dumps(state)).normalizer
    return tokenizer
