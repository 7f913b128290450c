"""A transformers model in this process."""

from collections.abc import Sequence
from functools import cached_property
from pathlib import Path
from typing import Any

import torch
from torch import Tensor
from transformers import AutoModelForCausalLM, AutoTokenizer, LogitsProcessorList

from ...devices import best_device, prefers_bf16
from ...errors import InputError
from ...pretrained import loading
from .asking import Answer, Keep, Request

BATCH_TEXTS = 32
# Small models loop without the penalty. A cut by rank is far cheaper on a CPU than one by probability.
SAMPLING = {"do_sample": True, "temperature": 1.0, "top_k": 50, "top_p": 1.0, "repetition_penalty": 1.1}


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
        device = best_device()
        with loading(self.name, "generator"):
            tokenizer = AutoTokenizer.from_pretrained(self.name, padding_side="left", trust_remote_code=False)
            model = AutoModelForCausalLM.from_pretrained(self.name, dtype="auto", trust_remote_code=False)
        if not getattr(model.config, "is_decoder", True):
            raise InputError(f"The generator {self.name!r} is an encoder, which cannot write. Name a language model.")
        tokenizer.pad_token = tokenizer.pad_token or tokenizer.eos_token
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
            for request, answer in zip(batch, self._generate(batch, prompts, context), strict=True):
                keep(request, answer)

    def _generate(self, batch: Sequence[Request], prompts: Sequence[list[int]], context: int) -> list[Answer]:
        model, tokenizer = self._loaded
        inputs = tokenizer.pad({"input_ids": list(prompts)}, return_tensors="pt").to(model.device)
        temperatures = torch.tensor([[request.temperature] for request in batch], device=model.device)

        def tempered(_ids: Tensor, scores: Tensor) -> Tensor:
            return scores / temperatures

        torch.manual_seed(batch[0].draw)
        tokens = min(batch[0].tokens, context - (width := inputs.input_ids.shape[1]))
        try:
            written = model.generate(
                **inputs,
                **SAMPLING,
                max_new_tokens=tokens,
                logits_processor=LogitsProcessorList([tempered]),
                pad_token_id=tokenizer.pad_token_id,
            )[:, width:]
        except torch.OutOfMemoryError as error:
            raise InputError(f"Out of memory with {len(batch)} texts at a time. Lower --concurrency.") from error
        ends = {tokenizer.pad_token_id, *torch.tensor(model.generation_config.eos_token_id or []).view(-1).tolist()}
        return [
            Answer(tokenizer.decode(row, skip_special_tokens=True), row[-1] not in ends) for row in written.tolist()
        ]
