"""Round trips through another language: of whole texts, and of single words."""

import re
import textwrap
from collections.abc import Callable, Iterable, Sequence
from itertools import islice
from random import Random
from typing import TYPE_CHECKING

from ...errors import InputError, quoted_list
from ...model.texts import encodable
from .words import RATE, pick_words, replace_spans

if TYPE_CHECKING:
    from transformers import MarianMTModel, MarianTokenizer

# From texts, their language and the target language, to the translations.
Translator = Callable[[list[str], str, str], Sequence[str]]

# OPUS-MT learnt from single sentences, and drops some when it is given several.
SENTENCE_END = re.compile(r"(?<=[.!?])\s+")
PIECE_CHARACTERS = 400
BATCH_TOKENS = 1024
# Enough for zh to match cmn_Hans, and too little for one language to pass for its neighbour.
MAX_LANGUAGE_DISTANCE = 5


def _language_prefix(name: str, offered: Sequence[str], target: str) -> str:
    """Return the token, such as ">>por<< ", without which a model with several target languages writes any of them.

    Args:
        name: The model, for the error.
        offered: Its tokens for target languages. A model with one target has none, and needs no prefix.
    """
    if not offered:
        return ""
    from langcodes import closest_supported_match, tag_is_valid

    codes = [token.strip("><") for token in offered]
    if target in codes:
        return f">>{target}<< "
    if tag_is_valid(target):
        valid_codes = [code for code in codes if tag_is_valid(code)]
        closest = closest_supported_match(target, valid_codes, MAX_LANGUAGE_DISTANCE)
        if closest:
            return f">>{closest}<< "
    raise InputError(
        f"{name!r} writes {quoted_list(codes)}, and {target!r} is not among them. Mend --translation_model."
    )


def _split_into_pieces(text: str) -> list[str]:
    """Return the text's sentences, with long ones cut between words."""
    sentences = SENTENCE_END.split(encodable(text))
    return [piece for sentence in sentences for piece in textwrap.wrap(sentence, PIECE_CHARACTERS)]


class Marian:
    """A `Translator` that uses OPUS-MT models, each loaded when it is first needed."""

    def __init__(self, name_pattern: str) -> None:
        if "{source}" not in name_pattern or "{target}" not in name_pattern:
            raise InputError(f"The translation model {name_pattern!r} must have {{source}} and {{target}} in its name.")
        self.cache_name = name_pattern
        self._models: dict[str, tuple[MarianMTModel, MarianTokenizer, str]] = {}

    def _name(self, source: str, target: str) -> str:
        if not (source + target).isalpha():
            raise InputError(f"Cannot translate {source!r} to {target!r}. Write languages as codes, such as en or es.")
        return self.cache_name.replace("{source}", source).replace("{target}", target)

    def load(self, source: str, target: str) -> tuple["MarianMTModel", "MarianTokenizer", str]:
        """Return the model, its tokenizer, and the prefix that a text needs to come out in `target`."""
        from transformers import MarianMTModel, MarianTokenizer

        from ...utils.devices import best_device
        from ...utils.pretrained import loading

        name = self._name(source, target)
        if name not in self._models:
            advice = (
                f"OPUS-MT has no model for some pairs, perhaps {source} to {target}. Give --translation_model a "
                "pattern for folders or models that exist, or leave out the methods that translate."
            )
            with loading(name, "translation model", advice):
                model = MarianMTModel.from_pretrained(name)
                tokenizer = MarianTokenizer.from_pretrained(name)
            prefix = _language_prefix(name, tokenizer.supported_language_codes, target)
            self._models[name] = model.to(best_device()), tokenizer, prefix
        return self._models[name]

    def __call__(self, texts: list[str], source: str, target: str) -> list[str]:
        pieces_by_text = [_split_into_pieces(text) for text in texts]
        all_pieces = [piece for pieces in pieces_by_text for piece in pieces]
        translated = iter(self._translate_pieces(all_pieces, source, target))
        return [" ".join(islice(translated, len(pieces))) for pieces in pieces_by_text]

    def _translate_pieces(self, pieces: list[str], source: str, target: str) -> list[str]:
        from ...model.scoring import length_batches

        model, tokenizer, prefix = self.load(source, target)
        limit = model.config.max_position_embeddings
        ids = [tokenizer(prefix + piece, truncation=True, max_length=limit)["input_ids"] for piece in pieces]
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
        return translated


class BackTranslation:
    """An augmenter that translates English to Spanish and back, and any other language to English and back."""

    def __init__(self, translator: Translator) -> None:
        self.translator = translator
        name = getattr(translator, "cache_name", None)
        self.fingerprint = None if name is None else [name, RATE]

    @staticmethod
    def _legs(language: str) -> list[tuple[str, str]]:
        """Return the source and target language of each half of the round trip."""
        other = "es" if language == "en" else "en"
        return [(language, other), (other, language)]

    def load_models(self, languages: Iterable[str]) -> None:
        """Load the Marian models now, so that a missing one shows before other languages have been translated."""
        if isinstance(self.translator, Marian):
            for language in languages:
                for source, target in self._legs(language):
                    self.translator.load(source, target)

    def _round_trip(self, texts: list[str], language: str) -> list[str]:
        if not texts:
            return []
        for source, target in self._legs(language):
            translated = self.translator(texts, source, target)
            if isinstance(translated, str) or len(translated) != len(texts):
                raise InputError(f"The translator was given {len(texts)} texts, and must return a list of as many.")
            texts = list(translated)
        return texts

    def __call__(self, texts: Sequence[str], language: str, randoms: Sequence[Random]) -> list[str]:
        return self._round_trip(list(texts), language)


class CodeSwitch(BackTranslation):
    """An augmenter that sends random words on the round trip, each without its context."""

    def __call__(self, texts: Sequence[str], language: str, randoms: Sequence[Random]) -> list[str]:
        picked = [(text, pick_words(text, random)) for text, random in zip(texts, randoms, strict=True)]
        words = sorted({text[start:end] for text, spans in picked for start, end in spans})
        # A translator takes a lone word for a sentence, and may close it with a full stop or lose it.
        returned = zip(words, self._round_trip(words, language), strict=True)
        replacements = {word: new.strip(" .") or word for word, new in returned}
        variants = []
        for text, spans in picked:
            variants.append(replace_spans(text, spans, [replacements[text[start:end]] for start, end in spans]))
        return variants
