"""Variants of training texts: AEDA, masked-LM replacement, code-switching and back-translation."""

import json
import logging
from collections.abc import Sequence
from hashlib import sha256
from random import Random
from typing import Any, Protocol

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


class Augmenter(Protocol):
    @property
    def identity(self) -> Any:
        """The settings that decide a variant, as JSON values. `None` keeps the variants out of the cache."""

    def __call__(self, texts: Sequence[str], language: str, randoms: Sequence[Random]) -> list[str]: ...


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
    """Make one variant of each text by each method.

    Args:
        methods: Any of `aeda`, `mlm`, `code_switch` and `back_translation`.
        languages: One language code for all texts, or one for each.
        translator: A pattern for the names of Marian models, or any callable `(texts, source, target) -> texts`.
            A callable's results are cached only if it has a `cache_name` attribute that identifies it.

    Returns:
        For each method, the variants in the order of `texts`.
    """
    check_methods(methods)
    if isinstance(texts, str):
        raise InputError("Pass a list of texts, not one string.")
    languages = [languages] * len(texts) if isinstance(languages, str) else languages
    rows = [(_language_code(language), text) for language, text in zip(languages, texts, strict=True)]
    translate = Marian(translator) if isinstance(translator, str) else translator
    variants = {}
    for method in dict.fromkeys(methods):
        augmenter: Augmenter = {  # type: ignore[assignment]
            "aeda": Aeda(),
            "mlm": MaskedLm(mlm_model),
            "code_switch": CodeSwitch(translate),
            "back_translation": BackTranslation(translate),
        }[method]
        flag = "--mlm_model" if method == "mlm" else "--translation_model"
        with explain_out_of_memory(f"Close other programs, give a smaller {flag}, or leave out the method {method}."):
            variants[method] = _apply(method, augmenter, rows, seed, cache_dir)
        logger.info("%s: %s.", method, describe_unchanged(texts, variants[method]))
    return variants


def describe_unchanged(texts: Sequence[str], variants: Sequence[str]) -> str:
    """Say how many variants add nothing."""
    empty = sum(not variant.strip() for variant in variants)
    same = sum(variant.split() == text.split() != [] for variant, text in zip(variants, texts, strict=True))
    return f"{len(variants)} variants, {same} unchanged, {empty} empty"


def augment_rows(
    texts: Sequence[str], rows: Sequence[Row], options: AugmentationSettings, seed: int
) -> dict[str, list[str]]:
    """`augment` with a command's options, and each row's own language."""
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
    name = normalize_name(language)
    return LANGUAGE_CODES.get(name, name.replace("_", "-").split("-")[0])


def _digest(*parts: Any) -> str:
    return sha256(json.dumps(parts).encode()).hexdigest()


def _apply(
    method: str, augmenter: Augmenter, rows: Sequence[tuple[str, str]], seed: int, cache_dir: str | None
) -> list[str]:
    identity = augmenter.identity
    keys = {row: _digest(method, identity, seed, *row) for row in rows if row[1].strip()}
    with open_cache(cache_dir, "augmentations.sqlite", "--augment_cache", enabled=identity is not None) as cache:
        done = {row: variant for row, key in keys.items() if (variant := cache.get(key)) is not None}
        missing = sorted(keys.keys() - done.keys(), key=lambda row: (row[0], len(row[1]), row[1]))
        languages = dict.fromkeys(language for language, _ in missing)
        if isinstance(augmenter, BackTranslation):
            augmenter.prepare(languages)
        with progress_bar(method, len(keys), "text", initial=len(done), disable=not missing) as progress:
            for language in languages:
                texts = [text for own, text in missing if own == language]
                for start in range(0, len(texts), BATCH_TEXTS):
                    batch = texts[start : start + BATCH_TEXTS]
                    # Each text has its own stream, so its variant does not depend on its neighbours.
                    made = augmenter(batch, language, [Random(_digest(method, seed, text)) for text in batch])
                    new = {(language, text): variant for text, variant in zip(batch, made, strict=True)}
                    cache.put({keys[row]: variant for row, variant in new.items()})
                    done |= new
                    progress.update(len(batch))
    return [done.get(row, "") for row in rows]
