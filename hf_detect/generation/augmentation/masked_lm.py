"""Replacing words with a masked language model's top prediction."""

from collections import defaultdict
from collections.abc import Sequence
from functools import cached_property
from random import Random
from typing import Any

from ...errors import InputError
from ...model.texts import encodable
from .words import RATE, pick_words, replace_spans

WINDOW_TOKENS = 256
BATCH_TOKENS = 2048
CANDIDATES = 50


class MaskedLm:
    """Masks a text's chosen words together, and fills each with the likeliest token that is a whole word."""

    def __init__(self, model_name: str) -> None:
        self.model_name = model_name
        self.identity = [model_name, RATE]

    @cached_property
    def _loaded(self) -> tuple[Any, Any]:
        from transformers import AutoModelForMaskedLM, AutoTokenizer

        from ...utils.devices import best_device
        from ...utils.pretrained import loading

        with loading(self.model_name, "masked language model"):
            tokenizer = AutoTokenizer.from_pretrained(self.model_name, trust_remote_code=False)
            model, report = AutoModelForMaskedLM.from_pretrained(self.model_name, output_loading_info=True)
        if report["missing_keys"] or tokenizer.mask_token is None:
            raise InputError(f"{self.model_name!r} has no trained masked-LM head. Give --mlm_model one that has.")
        return model.to(best_device()), tokenizer

    def __call__(self, texts: Sequence[str], language: str, randoms: Sequence[Random]) -> list[str]:
        from ...model.scoring import length_batches

        model, tokenizer = self._loaded
        mask = tokenizer.mask_token
        spans = [pick_words(text, random) for text, random in zip(texts, randoms, strict=True)]
        # A mask that someone typed must not pass for one of ours.
        harmless = (encodable(text).replace(mask, " " * len(mask)) for text in texts)
        masked = [replace_spans(text, own, [mask] * len(own)) for text, own in zip(harmless, spans, strict=True)]
        length = min(WINDOW_TOKENS, model.config.max_position_embeddings - 2)
        encoded = tokenizer(masked, truncation=True, max_length=length, return_overflowing_tokens=True)
        windows = encoded["input_ids"]

        ranked: dict[int, list[list[int]]] = {}
        for batch in length_batches(list(map(len, windows)), BATCH_TOKENS):
            ranked.update(zip(batch, self._rank([windows[index] for index in batch]), strict=True))
        by_text: dict[int, list[list[int]]] = defaultdict(list)
        for window, row in enumerate(encoded["overflow_to_sample_mapping"]):
            by_text[row] += ranked[window]
        variants = []
        for row, (text, own) in enumerate(zip(texts, spans, strict=True)):
            words = [self._word(tokens) or text[slice(*span)] for span, tokens in zip(own, by_text[row], strict=True)]
            variants.append(replace_spans(text, own, words))
        return variants

    def _rank(self, windows: list[list[int]]) -> list[list[list[int]]]:
        """The likeliest tokens at each mask of each window."""
        import torch

        model, tokenizer = self._loaded
        inputs = tokenizer.pad({"input_ids": windows}, return_tensors="pt").to(model.device)
        at_mask = inputs["input_ids"] == tokenizer.mask_token_id

        def keep_masks(_module: Any, _inputs: Any, output: Any) -> None:
            # Projecting every position onto the vocabulary would cost more than the encoder does.
            output.last_hidden_state = output.last_hidden_state[at_mask][None]

        with torch.no_grad(), model.base_model.register_forward_hook(keep_masks):
            logits = model(**inputs).logits[0, :, : len(tokenizer)]
        top = logits.topk(min(CANDIDATES, logits.shape[-1])).indices
        return [part.tolist() for part in top.split(at_mask.sum(-1).tolist())]

    def _word(self, token_ids: list[int]) -> str | None:
        _, tokenizer = self._loaded
        for token in tokenizer.convert_ids_to_tokens(token_ids):
            # After another token, one that begins a word decodes with a space in front.
            _, space, word = tokenizer.convert_tokens_to_string(["a", token]).partition(" ")
            if space and word.isalpha():
                return word
        return None
