"""Matching the backbone to the language of the texts. An English one learns little from others, and says nothing."""

import logging
import math
from collections.abc import Sequence

from transformers import PreTrainedTokenizerBase

from ..data.io.reader import Example
from ..errors import InputError
from ..model.scope import FITTED_TEXTS, is_not_english
from ..output.fingerprint import Fingerprint

logger = logging.getLogger(__name__)

MULTILINGUAL_BACKBONE = "FacebookAI/xlm-roberta-base"
SMALL_MULTILINGUAL_BACKBONE = "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2"
MAX_OTHER_FRACTION = 0.1
# An English vocabulary has a token for each of these words, and few that hold letters outside ASCII.
ENGLISH_WORDS = "although because children enough government neither thought through whether yesterday"
MIN_ASCII_FRACTION = 0.9
SAMPLED_TOKENS = 5000


def _fraction_not_english(examples: Sequence[Example]) -> float:
    """Return the fraction of the texts that are clearly in another language, by an even sample of them."""
    sample = examples[:: math.ceil(len(examples) / FITTED_TEXTS)]
    return sum(is_not_english(example.text) for example in sample) / len(sample)


def default_backbone(english: str, examples: Sequence[Example], earlier: Fingerprint | None = None) -> str:
    """Return the backbone for a run that names none: `english`, unless the texts need a multilingual one.

    Args:
        earlier: The interrupted run that is being resumed, which keeps the backbone that it had.
    """
    if earlier is not None:
        recorded = earlier.run.get("model_name_or_path") or earlier.run["backbone"][0]
        return MULTILINGUAL_BACKBONE if "xlm-roberta" in recorded else english
    fraction = _fraction_not_english(examples)
    if fraction <= MAX_OTHER_FRACTION:
        return english
    logger.info("%.0f%% of the texts are not English, so the backbone is %s.", 100 * fraction, MULTILINGUAL_BACKBONE)
    return MULTILINGUAL_BACKBONE


def _has_english_vocabulary(tokenizer: PreTrainedTokenizerBase) -> bool:
    """Return whether a tokenizer was made for English alone. No model's config says what its languages are."""
    if len(tokenizer.tokenize(f" {ENGLISH_WORDS}")) > len(ENGLISH_WORDS.split()) + 1:
        return False
    ids = range(0, len(tokenizer), math.ceil(len(tokenizer) / SAMPLED_TOKENS))
    tokens = (token.strip(" #") for token in tokenizer.batch_decode([[token_id] for token_id in ids]))
    words = [token for token in tokens if len(token) > 1 and token.isalpha()]
    return sum(map(str.isascii, words)) > MIN_ASCII_FRACTION * len(words)


def check_language(name: str, tokenizer: PreTrainedTokenizerBase, examples: Sequence[Example]) -> None:
    """Raise an `InputError` if the backbone is an English one, and the texts need a multilingual one."""
    if not _has_english_vocabulary(tokenizer):
        return
    fraction = _fraction_not_english(examples)
    if fraction > MAX_OTHER_FRACTION:
        raise InputError(
            f"{name or 'This backbone'} was made for English, and {fraction:.0%} of the texts "
            f"are in another language. Give --model_name_or_path {MULTILINGUAL_BACKBONE}, or the smaller "
            f"{SMALL_MULTILINGUAL_BACKBONE}. To use it all the same, add --allow_english_backbone."
        )
