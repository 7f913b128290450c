"""A model's tokenizer as scoring needs it: without transformers, and quick for the texts that hide nothing."""

import json
from pathlib import Path
from typing import Any, Self

from tokenizers import Tokenizer

from ...data.cleaning import normalizers_by_simplicity, text_simplicity
from ..model_folders import tokenizer_file


class ScoringTokenizer:
    """Its attributes have the names that they have in transformers."""

    def __init__(self, backend: Tokenizer, split_special_tokens: bool, pad_token: Any, unk_token: Any) -> None:
        self.backend_tokenizer, self.split_special_tokens = backend, split_special_tokens
        self.pad_token_id, self.unk_token_id = self._id_of(pad_token) or 0, self._id_of(unk_token)
        self._normalizers = normalizers_by_simplicity(backend.normalizer)

    @classmethod
    def of(cls, tokenizer: Any) -> Self:
        return cls(
            tokenizer.backend_tokenizer, tokenizer.split_special_tokens, tokenizer.pad_token, tokenizer.unk_token
        )

    @classmethod
    def from_folder(cls, folder: Path) -> Self:
        backend = Tokenizer.from_file(str(tokenizer_file(folder)))
        options = json.loads((folder / "tokenizer_config.json").read_bytes())
        return cls(backend, options.get("split_special_tokens", False), *map(options.get, ("pad_token", "unk_token")))

    def _id_of(self, token: Any) -> int | None:
        return token and self.backend_tokenizer.token_to_id(token["content"] if isinstance(token, dict) else token)

    def encode_batch(self, inputs: list[Any]) -> list[Any]:
        """Of texts or pairs. `windows.encode` calls it, with the tokenizer to itself."""
        backend, encodings = self.backend_tokenizer, dict[int, Any]()
        levels = [text_simplicity(own) if isinstance(own, str) else min(map(text_simplicity, own)) for own in inputs]
        try:
            for level in set(levels):
                rows = [row for row, own in enumerate(levels) if own == level]
                backend.normalizer = self._normalizers[level]
                encodings.update(zip(rows, backend.encode_batch([inputs[row] for row in rows]), strict=True))
        finally:
            backend.normalizer = self._normalizers[0]
        return [encodings[row] for row in range(len(inputs))]
