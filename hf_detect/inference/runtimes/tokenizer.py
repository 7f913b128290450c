"""A model's tokenizer as scoring needs it: without transformers, and fast on texts that need little cleaning."""

import json
import logging
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

from tokenizers import Encoding, Tokenizer

from ...data.cleaning import has_cleaning, normalizers_by_simplicity, text_simplicity
from ...errors import InputError
from ...output.atomic import read_json_object

if TYPE_CHECKING:
    from transformers import PreTrainedTokenizerBase

logger = logging.getLogger(__name__)

# `tokenizer_config.json` stores a special token as its text, or as an object with the text under "content".
SpecialToken = str | dict[str, Any] | None


class ScoringTokenizer:
    """A `tokenizers.Tokenizer` with the few attributes of a transformers tokenizer that scoring reads."""

    def __init__(
        self, backend: Tokenizer, split_special_tokens: bool, pad_token: SpecialToken, unk_token: SpecialToken
    ) -> None:
        self.backend_tokenizer = backend
        self.split_special_tokens = split_special_tokens
        self.pad_token_id = self._id_of(pad_token) or 0
        self.unk_token_id = self._id_of(unk_token)
        self._normalizers = normalizers_by_simplicity(backend.normalizer)

    @classmethod
    def of(cls, tokenizer: "PreTrainedTokenizerBase") -> Self:
        """Wrap the backend of a transformers tokenizer, without copying it."""
        return cls(
            tokenizer.backend_tokenizer, tokenizer.split_special_tokens, tokenizer.pad_token, tokenizer.unk_token
        )

    @classmethod
    def from_folder(cls, folder: Path) -> Self:
        """Load a model's tokenizer without importing transformers."""
        backend = Tokenizer.from_file(str(tokenizer_file(folder)))
        stored = json.loads((folder / "tokenizer_config.json").read_bytes())
        return cls(backend, stored.get("split_special_tokens", False), stored.get("pad_token"), stored.get("unk_token"))

    def _id_of(self, token: SpecialToken) -> int | None:
        if not token:
            return None
        return self.backend_tokenizer.token_to_id(token["content"] if isinstance(token, dict) else token)

    def encode_batch(self, inputs: Sequence[str | tuple[str, str]]) -> list[Encoding]:
        """Encode texts or pairs of texts, skipping for each the cleaning steps that would not change it.

        This swaps the backend's normaliser, so call it only through `windows.encode`, which holds a lock.
        """
        backend = self.backend_tokenizer
        levels = [
            text_simplicity(texts) if isinstance(texts, str) else min(map(text_simplicity, texts)) for texts in inputs
        ]
        encodings: dict[int, Encoding] = {}
        try:
            for level in set(levels):
                rows = [row for row, row_level in enumerate(levels) if row_level == level]
                backend.normalizer = self._normalizers[level]
                encodings.update(zip(rows, backend.encode_batch([inputs[row] for row in rows]), strict=True))
        finally:
            backend.normalizer = self._normalizers[0]
        return [encodings[row] for row in range(len(inputs))]


def tokenizer_file(folder: Path) -> Path:
    """Return the path of a model's `tokenizer.json`, or raise an `InputError` if it is missing."""
    path = folder / "tokenizer.json"
    if not path.is_file():
        raise InputError(f"{folder} has no tokenizer.json. Save the detector's tokenizer there too.")
    return path


def check_cleaning(tokenizer: "ScoringTokenizer | PreTrainedTokenizerBase", folder: Path) -> None:
    """Warn if a model's tokenizer lacks the text cleaning that training builds into it."""
    if not has_cleaning(tokenizer) and read_json_object(folder / "config.json").get("cleaning") != "none":
        logger.warning(
            "The tokenizer in %s is not a detector's own, so texts are not cleaned as they were in training.", folder
        )
