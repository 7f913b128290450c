"""A transformers model in this process."""

from collections.abc import Iterator, Sequence
from functools import cached_property
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn
from transformers import AutoModelForCausalLM, AutoTokenizer, LogitsProcessorList

from ...devices import best_device, prefers_bf16, share_cores
from ...errors import InputError
from ...pretrained import loading
from .asking import Answer, Keep, Request

BATCH_TEXTS = 32
# `generate` computes finished texts along with the others, so they leave the batch after each stint.
STINT_TOKENS = 16
# Small models loop without the penalty. A cut by rank is far cheaper on a CPU than one by probability.
SAMPLING = {"do_sample": True, "temperature": 1.0, "top_k": 50, "top_p": 1.0, "repetition_penalty": 1.05}


class LocalWriter:
    def __init__(self, name: str, batch_texts: int | None) -> None:
        self.name, self._batch_texts = name, batch_texts or BATCH_TEXTS

    @property
    def identity(self) -> Any:
        if not (folder := Path(self.name).expanduser()).is_dir():
            return self.name
        return sorted((path.name, path.stat().st_size, path.stat().st_mtime_ns) for path in folder.glob("*.*"))

    @cached_property
    def _loaded(self) -> tuple[Any, Any]:
        share_cores()
        device = best_device()
        with loading(self.name, "generator"):
            tokenizer = AutoTokenizer.from_pretrained(self.name, padding_side="left", trust_remote_code=False)
            model = AutoModelForCausalLM.from_pretrained(self.name, dtype="auto", trust_remote_code=False)
        if not getattr(model.config, "is_decoder", True):
            raise InputError(f"The generator {self.name!r} is an encoder, which cannot write. Name a language model.")
        tokenizer.pad_token = tokenizer.pad_token or tokenizer.eos_token
        model.generation_config.cache_implementation = None  # a static cache cannot let texts go
        in_bf16 = prefers_bf16(device.type, model.config.get_text_config().hidden_size)
        return model.to(device, torch.bfloat16 if in_bf16 else torch.float32), tokenizer

    def _prompt_ids(self, request: Request) -> list[int]:
        _, tokenizer = self._loaded
        if not tokenizer.chat_template:
            return tokenizer(request.opening, verbose=False).input_ids
        chat = [{"role": "user", "content": request.prompt}]
        return tokenizer.apply_chat_template(chat, add_generation_prompt=True, enable_thinking=False)["input_ids"]

    def write(self, requests: Sequence[Request], keep: Keep) -> None:
        """The longest come first, so that a lack of memory shows at once."""
        context = getattr(self._loaded[0].config.get_text_config(), "max_position_embeddings", None) or 1 << 20
        fitting = []
        for request in sorted(requests, key=lambda request: -request.tokens):
            if len(ids := self._prompt_ids(request)) < context:
                fitting.append((request, ids))
            else:
                keep(request, Answer("", failure="too long for the generator"))
        for start in range(0, len(fitting), self._batch_texts):
            batch, prompts = zip(*fitting[start : start + self._batch_texts], strict=True)
            try:
                for request, answer in self._generate(batch, prompts, context):
                    keep(request, answer)
            except torch.OutOfMemoryError as error:
                raise InputError(f"Out of memory with {len(batch)} texts at a time. Lower --concurrency.") from error

    def _generate(
        self, batch: Sequence[Request], prompts: Sequence[list[int]], context: int
    ) -> Iterator[tuple[Request, Answer]]:
        model, tokenizer = self._loaded
        inputs = tokenizer.pad({"input_ids": list(prompts)}, return_tensors="pt").to(model.device)
        ids, mask, width, cache = inputs.input_ids, inputs.attention_mask, inputs.input_ids.shape[1], None
        ends = {tokenizer.pad_token_id, *torch.tensor(model.generation_config.eos_token_id or []).view(-1).tolist()}

        def tempered(_ids: Tensor, scores: Tensor) -> Tensor:
            return scores / scores.new_tensor([[request.temperature] for request in batch])

        torch.manual_seed(batch[0].draw)
        while batch:
            output = model.generate(
                ids,
                attention_mask=nn.functional.pad(mask, (0, ids.shape[1] - width), value=1),
                cache=cache,
                **SAMPLING,
                max_new_tokens=min(STINT_TOKENS, context - ids.shape[1]),
                logits_processor=LogitsProcessorList([tempered]),
                pad_token_id=tokenizer.pad_token_id,
                return_dict_in_generate=True,
            )
            ids, cache, going = output.sequences, output.cache, []
            for row, (request, written) in enumerate(zip(batch, ids[:, width:].tolist(), strict=True)):
                if written[-1] in ends or len(written) >= min(request.tokens, context - width):
                    yield request, Answer(tokenizer.decode(written, skip_special_tokens=True), written[-1] not in ends)
                else:
                    going.append(row)
            if cache is not None and 0 < len(going) < len(batch):
                cache.reorder_cache(ids.new_tensor(going))
            batch, ids, mask = [batch[row] for row in going], ids[going], mask[going]
