"""Text cleaning, written as tokenizer normalisers so that it is saved with the model."""

import json
from collections.abc import Iterable, Sequence
from functools import cache
from itertools import chain, dropwhile
from typing import TYPE_CHECKING, TypedDict

from tokenizers import Regex, Tokenizer, normalizers
from tokenizers.normalizers import Normalizer

from ..model.context import context_of, in_context
from ..model.texts import encodable
from .evasion import INVISIBLE, POSSIBLE_EVASION, evasion_steps, letter_replacements
from .io.reader import Example
from .respelling import may_be_respelt, respelling_replacements

if TYPE_CHECKING:
    from transformers import TokenizersBackend

URL = r"(?i)(?:https?://|\bwww\.)\S+"
MENTION = r"(?<!\w)@\w+"
INVISIBLE_LETTERS = frozenset("\u115f\u1160\u3164\uffa0")  # the Hangul fillers
# From so many texts on, it is worth building `normalizers_by_simplicity`.
MANY_TEXTS = 100


class NormalizerState(TypedDict, total=False):
    """A normaliser as tokenizer.json stores it. Only the keys that this module reads are listed."""

    type: str
    normalizers: list["NormalizerState"]
    pattern: dict[str, str]
    content: str


def _replace(pattern: str, content: str) -> Normalizer:
    return normalizers.Replace(Regex(pattern), content)


def _state_of(normalizer: Normalizer) -> NormalizerState:
    return json.loads(normalizer.__getstate__())


def _flatten(state: NormalizerState) -> list[NormalizerState]:
    """Return a normaliser's steps in order, with nested sequences flattened."""
    if state["type"] != "Sequence":
        return [state]
    return [step for part in state["normalizers"] for step in _flatten(part)]


def _steps_of(normalizer: Normalizer | None) -> list[NormalizerState]:
    return [] if normalizer is None else _flatten(_state_of(normalizer))


def _sequence_of(steps: Iterable[NormalizerState]) -> Normalizer:
    sequence = normalizers.Sequence([])
    sequence.__setstate__(json.dumps({"type": "Sequence", "normalizers": list(steps)}).encode())
    return sequence


@cache  # compiling its patterns takes longer than cleaning a small file
def build_cleaner(cleaning: str, undo_evasion: bool, undo_respelling: bool = True) -> Normalizer:
    """Return the normaliser for these values of `--cleaning` and `--undo_evasion`.

    Args:
        undo_respelling: Whether undoing evasion covers spaced-out letters and digits for letters. In a model that was
            saved before those steps existed, it does not.
    """
    if cleaning == "none":
        return normalizers.Sequence([])
    by_name: dict[str, list[Normalizer]] = {
        "whitespace": [],
        "lowercase": [normalizers.Lowercase()],
        "tweet": [_replace(URL, "http"), _replace(MENTION, "@user")],
        "letters": [
            normalizers.NFC(),  # so that a combining accent stays with its letter
            _replace(URL, " "),
            _replace(r"[@#]\w+", " "),
            normalizers.Lowercase(),
            _replace("['’]", ""),
            _replace(r"\P{L}+", " "),
        ],
    }
    first = evasion_steps() if undo_evasion else []
    if undo_evasion and undo_respelling:
        first += [_replace(pattern, content) for pattern, content in respelling_replacements()]
    return normalizers.Sequence([*first, *by_name[cleaning], _replace(r"\s+", " "), normalizers.Strip()])


def text_simplicity(text: str) -> int:
    """Return how little cleaning a text needs, as an index into `normalizers_by_simplicity`.

    It is 0 if the text may hold look-alike or styled letters, 1 if it may hold respelt words, 3 for other ASCII words
    with single spaces, and otherwise 2.
    """
    if not text.isascii() and POSSIBLE_EVASION.search(text):
        return 0
    if may_be_respelt(text):
        return 1
    return 3 if text.isascii() and text.isprintable() and "  " not in text and text == text.strip() else 2


def normalizers_by_simplicity(normalizer: Normalizer) -> list[Normalizer]:
    """Return, for each `text_simplicity`, the normaliser without the steps that cannot change such a text.

    Those steps take five sixths of the time of tokenising. A tokenizer's `normalizer` may be `None`, which has none.
    """
    for_plain_letters = _without(_steps_of(normalizer), chain(*letter_replacements()))
    for_plain_words = _without(for_plain_letters, respelling_replacements())
    no_ops_on_ascii = [
        _state_of(step)
        for step in (_replace(INVISIBLE, ""), normalizers.NFC(), _replace(r"\s+", " "), normalizers.Strip())
    ]
    # Only leading steps can go, since any other step may leave them something to do.
    for_ascii_words = dropwhile(lambda step: step in no_ops_on_ascii, for_plain_words)
    return [normalizer, *map(_sequence_of, (for_plain_letters, for_plain_words, for_ascii_words))]


def _without(steps: list[NormalizerState], replacements: Iterable[tuple[str, str]]) -> list[NormalizerState]:
    """Return the steps other than those that make one of these replacements, each a pattern and its content."""
    left_out = set(replacements)
    return [step for step in steps if (step.get("pattern", {}).get("Regex"), step.get("content")) not in left_out]


def clean_texts(examples: Sequence[Example], cleaner: Normalizer) -> list[str]:
    """Return each example's cleaned text, which carries its cleaned context if it has one."""
    cleaners = normalizers_by_simplicity(cleaner) if len(examples) >= MANY_TEXTS else [cleaner] * 4

    def clean(text: str) -> str:
        return cleaners[text_simplicity(text)].normalize_str(encodable(text))

    cleaned = []
    for example in examples:
        context = context_of(example.text)
        if context:
            context = clean(context)
        cleaned.append(in_context(clean(example.text), context))
    return cleaned


def are_empty(examples: Sequence[Example], cleaner: Normalizer) -> list[bool]:
    """Return, for each example, whether cleaning leaves nothing of its text."""
    # No cleaning removes a word of visible letters, and looking for one is far quicker than cleaning.
    return [
        not _has_visible_word(example.text) and not clean_texts([example], cleaner)[0].strip() for example in examples
    ]


def _has_visible_word(text: str) -> bool:
    return any(word.isalpha() and INVISIBLE_LETTERS.isdisjoint(word) for word in text.split(" "))


def rebuild_tokenizer(
    tokenizer: "TokenizersBackend", length: int, cleaner: Normalizer | None = None
) -> "TokenizersBackend":
    """Return a generic copy of a backbone's tokenizer, with `cleaner` before its normaliser and `length` as its limit.

    The copy is a plain `TokenizersBackend`, which loads its normaliser as it was saved. A backbone's own tokenizer
    class builds its normaliser anew on loading, which would lose the cleaning.
    """
    from transformers import TokenizersBackend

    state = json.loads(tokenizer.backend_tokenizer.to_str())
    # A tokenizer cuts its added tokens out of a text before the normaliser runs, so they would escape cleaning, and
    # Gemma's added tokens include line breaks. `split_special_tokens=True`, below, tokenises special tokens as ordinary
    # text, so every added token is made special. A "</s>" that someone types is then ordinary text too.
    for token in state["added_tokens"]:
        token.update(special=True, normalized=False)
    if cleaner is not None:
        steps = [_state_of(cleaner)]
        if state["normalizer"]:
            steps.append(state["normalizer"])
        state["normalizer"] = {"type": "Sequence", "normalizers": steps}
    state.update(truncation=None, padding=None)
    special_tokens = tokenizer.special_tokens_map
    fallback_pad_token = special_tokens.get("eos_token", special_tokens.get("unk_token"))
    return TokenizersBackend(
        tokenizer_object=Tokenizer.from_str(json.dumps(state)),
        **{"pad_token": fallback_pad_token, **special_tokens},
        model_max_length=length,
        model_input_names=["input_ids", "attention_mask"],
        padding_side="right",
        split_special_tokens=True,
    )


def _count_cleaning_steps(steps: list[NormalizerState]) -> int:
    """Return how many of a normaliser's first steps are our cleaning, which always ends as `whitespace` does."""
    ending = _steps_of(build_cleaner("whitespace", undo_evasion=False))
    for start in range(len(steps)):
        end = start + len(ending)
        if steps[start:end] == ending:
            return end
    return 0


def has_cleaning(tokenizer: "TokenizersBackend") -> bool:
    """Return whether a tokenizer's normaliser starts with our cleaning."""
    return _count_cleaning_steps(_steps_of(tokenizer.backend_tokenizer.normalizer)) > 0


def without_cleaning(tokenizer: "TokenizersBackend") -> "TokenizersBackend":
    """Remove our cleaning from a tokenizer that `rebuild_tokenizer` made, in place, and return the tokenizer."""
    backend = tokenizer.backend_tokenizer
    steps = _steps_of(backend.normalizer)
    backbone_steps = steps[_count_cleaning_steps(steps) :]
    state = json.loads(backend.to_str())
    state["normalizer"] = {"type": "Sequence", "normalizers": backbone_steps} if backbone_steps else None
    backend.normalizer = Tokenizer.from_str(json.dumps(state)).normalizer
    return tokenizer
