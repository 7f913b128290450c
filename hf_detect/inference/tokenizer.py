"""A model's tokenizer as scoring needs it: without transformers, and quick for the texts that hide nothing."""

import json
from itertools import compress
from pathlib import Path
from typing import Any, Self

from tokenizers import Tokenizer

from ..data.cleaning import for_undisguised
from ..data.evasion import may_be_disguised
from .finding import tokenizer_file


class ScoringTokenizer:
    """Its attributes have the names that they have in transformers."""

    def __init__(self, backend: Tokenizer, split_special_tokens: bool, pad_token: Any, unk_token: Any) -> None:
        self.backend_tokenizer, self.split_special_tokens = backend, split_special_tokens
        self.pad_token_id, self.unk_token_id = self._id_of(pad_token) or 0, self._id_of(unk_token)
        self._normalizers = backend.normalizer, for_undisguised(backend.normalizer)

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
        backend, (whole, quick) = self.backend_tokenizer, self._normalizers
        are_plain = [not may_be_disguised(own if isinstance(own, str) else "".join(own)) for own in inputs]
        others = iter(backend.encode_batch([own for own, plain in zip(inputs, are_plain, strict=True) if not plain]))
        try:
            backend.normalizer = quick
            plain_ones = iter(backend.encode_batch(list(compress(inputs, are_plain))))
        finally:
            backend.normalizer = whole
        return [next(plain_ones if plain else others) for plain in are_plain]
