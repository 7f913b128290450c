"""Variants of training texts: AEDA, masked-LM replacement, code-switching and back-translation."""

import json
import logging
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from hashlib import sha256
from random import Random
from typing import Protocol

from ...data.io.rows import Row, is_blank, normalize_name
from ...errors import InputError
from ...settings.augmentation import AugmentationSettings, check_methods
from ...utils.out_of_memory import explain_out_of_memory
from ...utils.progress import progress_bar
from ..cache import open_cache
from .aeda import Aeda
from .masked_lm import MaskedLm
from .translation import BackTranslation, CodeSwitch, Marian, Translator

logger = logging.getLogger(__name__)

# Variants are stored after each batch, so an interrupted run loses at most one.
BATCH_TEXTS = 64
LANGUAGE_CODES = {"english": "en", "spanish": "es", "español": "es", "german": "de", "deutsch": "de"}

# A text's language code, and the text.
LanguageAndText = tuple[str, str]


class Augmenter(Protocol):
    """A method of augmentation."""

    @property
    def fingerprint(self) -> object:
        """The settings that decide a variant, as JSON values. `None` keeps the variants out of the cache."""

    def __call__(self, texts: Sequence[str], language: str, randoms: Sequence[Random]) -> list[str]:
        """Return a variant of each text, drawing from the random generator at the same index."""


def augment(
    texts: Sequence[str],
    methods: Sequence[str],
    *,
    languages: str | Sequence[str] = AugmentationSettings.language,
    seed: int = 42,
    mlm_model: str = AugmentationSettings.mlm_model,
    translator: str | Translator = AugmentationSettings.translation_model,
    cache_dir: str | None = None,
) -> dict[str, list[str]]:
    """Make one variant of each text by each method of data augmentation.

    ```python
    variants = augment(["The bus was late again today"], ["aeda", "back_translation"])
    variants["aeda"]  # a list of one text, such as ["The bus was ; late again today"]
    ```

    | Method | What it does |
    |---|---|
    | `aeda` | Inserts punctuation marks at random. It needs no model. |
    | `mlm` | Replaces 15% of the words with a masked language model's predictions. |
    | `code_switch` | Translates 15% of the words, each on its own, to another language and back. |
    | `back_translation` | Translates the whole text to another language and back. |

    English is translated through Spanish, and every other language through English. A variant depends only on its
    text, its language, the seed and the model. Variants are cached on disk, so a repeated call loads no model, and an
    interrupted one resumes.

    Args:
        texts: The texts to augment.
        methods: Any of `aeda`, `mlm`, `code_switch` and `back_translation`.
        languages: One language code for all texts, such as `"en"`, or one for each.
        seed: Another seed gives other variants, except with `back_translation`, which draws nothing at random.
        mlm_model: The name or folder of the masked language model for `mlm`.
        translator: The name or folder of the Marian models, with `{source}` and `{target}` in place of the language
            codes, or any callable `(texts, source, target) -> texts`. A callable's results are cached only if it has
            a `cache_name` attribute that identifies it.
        cache_dir: The cache's folder. By default it is `hf_detect` under `HF_HOME`.

    Returns:
        For each method, the variants in the order of `texts`. A blank text's variant is an empty string.

    Raises:
        InputError: A method is unknown, or a model that it needs cannot be loaded.
    """
    check_methods(methods)
    if isinstance(texts, str):
        raise InputError("Pass a list of texts, not one string.")
    if isinstance(languages, str):
        languages = [languages] * len(texts)
    rows = [(_language_code(language), text) for language, text in zip(languages, texts, strict=True)]
    translate = Marian(translator) if isinstance(translator, str) else translator
    augmenters: dict[str, Augmenter] = {
        "aeda": Aeda(),
        "mlm": MaskedLm(mlm_model),
        "code_switch": CodeSwitch(translate),
        "back_translation": BackTranslation(translate),
    }
    variants = {}
    for method in dict.fromkeys(methods):
        flag = "--mlm_model" if method == "mlm" else "--translation_model"
        with explain_out_of_memory(f"Close other programs, give a smaller {flag}, or leave out the method {method}."):
            variants[method] = _cached_variants(method, augmenters[method], rows, seed, cache_dir)
        logger.info("%s: %s.", method, describe_unchanged(texts, variants[method]))
    return variants


def describe_unchanged(texts: Sequence[str], variants: Sequence[str]) -> str:
    """Return words for a message that count the variants, and those that are empty or the same as their text."""
    empty = sum(not variant.strip() for variant in variants)
    pairs = zip(variants, texts, strict=True)
    same = sum(variant.split() == text.split() for variant, text in pairs if text.strip())
    return f"{len(variants)} variants, {same} unchanged, {empty} empty"


def augment_rows(
    texts: Sequence[str], rows: Sequence[Row], options: AugmentationSettings, seed: int
) -> dict[str, list[str]]:
    """Call `augment` with a command's settings. A row's `lang` or `language` column gives its text's language."""
    methods = options.augmentation_methods
    if not methods:
        return {}
    stated = (row.get("lang", "language") for row in rows)
    return augment(
        texts,
        methods,
        languages=[options.language if is_blank(language) else str(language) for language in stated],
        seed=seed,
        mlm_model=options.mlm_model,
        translator=options.translation_model,
        cache_dir=options.augment_cache,
    )


def _language_code(language: str) -> str:
    """Return the bare code for a language's name or tag, such as "en" for "English" or "en_US"."""
    name = normalize_name(language)
    return LANGUAGE_CODES.get(name, name.replace("_", "-").split("-")[0])


def _digest(*parts: object) -> str:
    return sha256(json.dumps(parts).encode()).hexdigest()


def _cached_variants(
    method: str, augmenter: Augmenter, rows: Sequence[LanguageAndText], seed: int, cache_dir: str | None
) -> list[str]:
    """Return each row's variant, making and caching those that the cache lacks."""
    fingerprint = augmenter.fingerprint
    keys = {
        (language, text): _digest(method, fingerprint, seed, language, text) for language, text in rows if text.strip()
    }
    with open_cache(cache_dir, "augmentations.sqlite", "--augment_cache", enabled=fingerprint is not None) as cache:
        cached = {row: cache.get(key) for row, key in keys.items()}
        variants = {row: variant for row, variant in cached.items() if variant is not None}
        missing = keys.keys() - variants.keys()
        if isinstance(augmenter, BackTranslation):
            augmenter.load_models(sorted({language for language, _ in missing}))
        with progress_bar(method, len(keys), "text", initial=len(variants), disable=not missing) as progress:
            for language, batch in _batches(missing):
                # Each text has a random generator to itself, so its variant does not depend on its neighbours.
                randoms = [Random(_digest(method, seed, text)) for text in batch]
                outputs = augmenter(batch, language, randoms)
                new = {(language, text): variant for text, variant in zip(batch, outputs, strict=True)}
                cache.put({keys[row]: variant for row, variant in new.items()})
                variants.update(new)
                progress.update(len(batch))
    return [variants.get(row, "") for row in rows]


def _batches(rows: Iterable[LanguageAndText]) -> Iterator[tuple[str, list[str]]]:
    """Yield batches of texts in one language and of similar length, each with its language."""
    by_language = defaultdict(list)
    for language, text in rows:
        by_language[language].append(text)
    for language in sorted(by_language):
        texts = sorted(by_language[language], key=lambda text: (len(text), text))
        for start in range(0, len(texts), BATCH_TEXTS):
            yield language, texts[start : start + BATCH_TEXTS]
