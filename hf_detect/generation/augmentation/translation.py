"""Round trips through another language: of whole texts, and of single words."""

import re
import textwrap
from collections.abc import Callable, Iterable, Sequence
from itertools import islice
from random import Random
from typing import Any

from ...errors import InputError, quoted_list
from ...model.texts import encodable
from .words import RATE, pick_words, replace_spans

Translator = Callable[[list[str], str, str], Sequence[str]]

# OPUS-MT learnt from single sentences, and drops some when it is given several.
SENTENCE_END = re.compile(r"(?<=[.!?])\s+")
PIECE_CHARACTERS = 400
BATCH_TOKENS = 1024
# Enough for zh to match cmn_Hans, and too little for one language to pass for its neighbour.
MAX_LANGUAGE_DISTANCE = 5


def _language_prefix(name: str, offered: Sequence[str], target: str) -> str:
    """A model with several target languages writes any of them, unless a token such as >>por<< tells it which."""
    if not offered:
        return ""
    from langcodes import closest_supported_match, tag_is_valid

    codes = [token.strip("><") for token in offered]
    if target in codes:
        return f">>{target}<< "
    valid = list(filter(tag_is_valid, codes))
    if tag_is_valid(target) and (code := closest_supported_match(target, valid, MAX_LANGUAGE_DISTANCE)):
        return f">>{code}<< "
    raise InputError(
        f"{name!r} writes {quoted_list(codes)}, and {target!r} is not among them. Mend --translation_model."
    )


class Marian:
    """Translates with OPUS-MT models, each loaded when it is first needed."""

    def __init__(self, name_pattern: str) -> None:
        if "{source}" not in name_pattern or "{target}" not in name_pattern:
            raise InputError(f"The translation model {name_pattern!r} must have {{source}} and {{target}} in its name.")
        self.cache_name = name_pattern
        self._models: dict[str, tuple[Any, Any, str]] = {}

    def _name(self, source: str, target: str) -> str:
        if not (source + target).isalpha():
            raise InputError(f"Cannot translate {source!r} to {target!r}. Write languages as codes, such as en or es.")
        return self.cache_name.replace("{source}", source).replace("{target}", target)

    def load(self, source: str, target: str) -> tuple[Any, Any, str]:
        """The model, its tokenizer, and what each text must start with to come out in `target`."""
        from transformers import MarianMTModel, MarianTokenizer

        from ...utils.devices import best_device
        from ...utils.pretrained import loading

        if (name := self._name(source, target)) not in self._models:
            advice = (
                f"OPUS-MT has no model for some pairs, perhaps {source} to {target}. Give --translation_model a "
                "pattern for folders or models that exist, or leave out the methods that translate."
            )
            with loading(name, "translation model", advice):
                model, tokenizer = MarianMTModel.from_pretrained(name), MarianTokenizer.from_pretrained(name)
            prefix = _language_prefix(name, tokenizer.supported_language_codes, target)
            self._models[name] = model.to(best_device()), tokenizer, prefix
        return self._models[name]

    def __call__(self, texts: list[str], source: str, target: str) -> list[str]:
        from ...model.scoring import length_batches

        model, tokenizer, prefix = self.load(source, target)
        by_text = [
            [piece for sentence in SENTENCE_END.split(text) for piece in textwrap.wrap(sentence, PIECE_CHARACTERS)]
            for text in map(encodable, texts)
        ]
        limit = model.config.max_position_embeddings
        prefixed = (prefix + piece for own in by_text for piece in own)
        ids = [tokenizer(piece, truncation=True, max_length=limit)["input_ids"] for piece in prefixed]
        translated = [""] * len(ids)
        for batch in length_batches(list(map(len, ids)), BATCH_TOKENS):
            inputs = tokenizer.pad({"input_ids": [ids[index] for index in batch]}, return_tensors="pt").to(model.device)
            # Greedy decoding, cut at a length set by each piece alone, gives the same words in any batch.
            caps = [min(limit, 2 * len(ids[index]) + 8) for index in batch]
            outputs = model.generate(
                **inputs, max_length=max(caps), num_beams=1, do_sample=False, forced_eos_token_id=None
            )
            for index, output, cap in zip(batch, outputs, caps, strict=True):
                translated[index] = tokenizer.decode(output[:cap], skip_special_tokens=True)
        pieces = iter(translated)
        return [" ".join(islice(pieces, len(own))) for own in by_text]


class BackTranslation:
    """English goes through Spanish, and every other language through English."""

    def __init__(self, translator: Translator) -> None:
        self.translator = translator
        name = getattr(translator, "cache_name", None)
        self.identity = None if name is None else [name, RATE]

    @staticmethod
    def _legs(language: str) -> list[tuple[str, str]]:
        other = "es" if language == "en" else "en"
        return [(language, other), (other, language)]

    def prepare(self, languages: Iterable[str]) -> None:
        """Find a missing model now, and not after the other languages have been translated."""
        if isinstance(self.translator, Marian):
            for leg in (leg for language in languages for leg in self._legs(language)):
                self.translator.load(*leg)

    def _round_trip(self, texts: list[str], language: str) -> list[str]:
        for source, target in self._legs(language) if texts else ():
            translated = self.translator(texts, source, target)
            if isinstance(translated, str) or len(translated) != len(texts):
                raise InputError(f"The translator was given {len(texts)} texts, and must return a list of as many.")
            texts = list(translated)
        return texts

    def __call__(self, texts: Sequence[str], language: str, randoms: Sequence[Random]) -> list[str]:
        return self._round_trip(list(texts), language)


class CodeSwitch(BackTranslation):
    """Sends random words on the round trip, each without its context."""

    def __call__(self, texts: Sequence[str], language: str, randoms: Sequence[Random]) -> list[str]:
        picked = [(text, pick_words(text, random)) for text, random in zip(texts, randoms, strict=True)]
        words = sorted({text[start:end] for text, spans in picked for start, end in spans})
        # A translator takes a lone word for a sentence, and may close it with a full stop or lose it.
        returned = zip(words, self._round_trip(words, language), strict=True)
        back = {word: new.strip(" .") or word for word, new in returned}
        return [replace_spans(text, spans, [back[text[start:end]] for start, end in spans]) for text, spans in picked]
