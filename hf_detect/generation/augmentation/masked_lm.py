"""Replacing words with a masked language model's top prediction."""

from collections.abc import Sequence
from functools import cached_property
from random import Random
from typing import TYPE_CHECKING

from ...errors import InputError
from ...model.texts import encodable
from .words import RATE, pick_words, replace_spans

if TYPE_CHECKING:
    from transformers import PreTrainedModel, PreTrainedTokenizerBase
    from transformers.modeling_outputs import BaseModelOutput

WINDOW_TOKENS = 256
BATCH_TOKENS = 2048
CANDIDATES = 50


class MaskedLm:
    """An augmenter that masks random words all at once, and fills each with the likeliest token that is a full word."""

    def __init__(self, model_name: str) -> None:
        self.model_name = model_name
        self.fingerprint = [model_name, RATE]

    @cached_property
    def _loaded(self) -> tuple["PreTrainedModel", "PreTrainedTokenizerBase"]:
        """The model and its tokenizer, which are loaded only if the cache lacks a variant."""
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
        _, tokenizer = self._loaded
        mask = tokenizer.mask_token
        spans_by_text = [pick_words(text, random) for text, random in zip(texts, randoms, strict=True)]
        masked_texts = []
        for text, spans in zip(texts, spans_by_text, strict=True):
            # A mask that someone typed must not pass for one of ours.
            without_masks = encodable(text).replace(mask, " " * len(mask))
            masked_texts.append(replace_spans(without_masks, spans, [mask] * len(spans)))

        variants = []
        for text, spans, candidates in zip(texts, spans_by_text, self._candidates(masked_texts), strict=True):
            words = [
                self._first_word(token_ids) or text[start:end]
                for (start, end), token_ids in zip(spans, candidates, strict=True)
            ]
            variants.append(replace_spans(text, spans, words))
        return variants

    def _candidates(self, masked_texts: list[str]) -> list[list[list[int]]]:
        """Return the likeliest token ids at each mask of each text. A long text is read in several windows."""
        from ...model.scoring import length_batches

        model, tokenizer = self._loaded
        length = min(WINDOW_TOKENS, model.config.max_position_embeddings - 2)
        encoded = tokenizer(masked_texts, truncation=True, max_length=length, return_overflowing_tokens=True)
        windows = encoded["input_ids"]
        by_window: dict[int, list[list[int]]] = {}
        for batch in length_batches([len(window) for window in windows], BATCH_TOKENS):
            by_window.update(zip(batch, self._top_tokens([windows[index] for index in batch]), strict=True))
        by_text: list[list[list[int]]] = [[] for _ in masked_texts]
        for window, row in enumerate(encoded["overflow_to_sample_mapping"]):
            by_text[row] += by_window[window]
        return by_text

    def _top_tokens(self, windows: list[list[int]]) -> list[list[list[int]]]:
        """Return the likeliest token ids at each mask of each window, best first."""
        import torch

        model, tokenizer = self._loaded
        inputs = tokenizer.pad({"input_ids": windows}, return_tensors="pt").to(model.device)
        at_mask = inputs["input_ids"] == tokenizer.mask_token_id

        def keep_masks(_module: object, _inputs: object, output: "BaseModelOutput") -> None:
            # Projecting every position onto the vocabulary would cost more than the encoder does.
            output.last_hidden_state = output.last_hidden_state[at_mask][None]

        with torch.no_grad(), model.base_model.register_forward_hook(keep_masks):
            logits = model(**inputs).logits[0, :, : len(tokenizer)]
        top = logits.topk(min(CANDIDATES, logits.shape[-1])).indices
        return [part.tolist() for part in top.split(at_mask.sum(-1).tolist())]

    def _first_word(self, token_ids: list[int]) -> str | None:
        """Return the first of these tokens that is a word of letters, and does not continue another."""
        _, tokenizer = self._loaded
        for token in tokenizer.convert_ids_to_tokens(token_ids):
            # After another token, one that begins a word decodes with a space in front.
            _, space, word = tokenizer.convert_tokens_to_string(["a", token]).partition(" ")
            if space and word.isalpha():
                return word
        return None
