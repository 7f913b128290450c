"""Text cleaning, written as tokenizer normalisers so that it is saved with the model."""

import json
from typing import Any

from tokenizers import Regex, Tokenizer, normalizers

from .evasion import evasion_steps

URL = r"(?i)(?:https?://|\bwww\.)\S+"
MENTION = r"(?<!\w)@\w+"


def _replace(pattern: str, content: str) -> normalizers.Normalizer:
    return normalizers.Replace(Regex(pattern), content)


def build_cleaner(cleaning: str, undo_evasion: bool) -> normalizers.Normalizer:
    steps = {
        "whitespace": [],
        "tweet": [_replace(URL, "http"), _replace(MENTION, "@user")],
        "letters": [
            normalizers.NFC(),  # so that an accent typed apart stays with its letter
            _replace(URL, " "),
            _replace(r"[@#]\w+", " "),
            normalizers.Lowercase(),
            _replace("['’]", ""),
            _replace(r"\P{L}+", " "),
        ],
    }[cleaning]
    first = evasion_steps() if undo_evasion else []
    return normalizers.Sequence([*first, *steps, _replace(r"\s+", " "), normalizers.Strip()])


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
