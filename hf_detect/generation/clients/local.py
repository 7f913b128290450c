"""A transformers model in this process."""

from collections import Counter
from collections.abc import Iterator, Sequence
from functools import cached_property
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn
from transformers import (
    AutoModelForCausalLM,
    AutoTokenizer,
    LogitsProcessorList,
    PreTrainedModel,
    PreTrainedTokenizerBase,
)

from ...errors import InputError
from ...utils.devices import FewRowsLinear, best_device, prefers_bf16, prevent_4bit_repacking, share_cores
from ...utils.out_of_memory import explain_out_of_memory
from ...utils.pretrained import loading
from ...utils.unasked_requests import fetching_only_the_model
from .base import CUT_OFF, EMPTY, TOO_LONG, Answer, Failure, OnReply, Reply, Request
from .thoughts import ends_in_thoughts, without_thoughts

BATCH_TEXTS = 32
# `generate` computes finished texts along with the others, so it is called for this many tokens at a time, and they
# leave the batch between calls.
CHUNK_TOKENS = 16
# What a reasoning model may spend before its answer begins.
MAX_THOUGHT_TOKENS = 4096
TOP_K = 50
# `generate` takes the token that `draw_tokens` leaves. Small models loop without the penalty.
DECODING = {"do_sample": False, "temperature": None, "top_k": None, "top_p": None, "repetition_penalty": 1.05}


def draw_tokens(scores: Tensor, temperatures: Sequence[float]) -> Tensor:
    """Draw one of each row's `TOP_K` best tokens at the row's temperature, and return scores that allow only that one.

    transformers would draw a random number for every token of the vocabulary, which is slow on a CPU.
    """
    best, tokens = scores.topk(min(TOP_K, scores.shape[-1]))
    drawn = (best / best.new_tensor(temperatures)[:, None]).softmax(-1).multinomial(1)
    return torch.full_like(scores, -torch.inf).scatter_(1, tokens.gather(1, drawn), 0)


class LocalModel:
    """A model and its tokenizer, each of which is loaded when it is first needed."""

    auto_class: Any = AutoModelForCausalLM

    def __init__(self, name: str) -> None:
        self.name = name
        self.retried: Counter[str] = Counter()

    @property
    def fingerprint(self) -> object:
        """The model's name, or the state of its files."""
        folder = Path(self.name).expanduser()
        if not folder.is_dir():
            return self.name
        return sorted((path.name, path.stat().st_size, path.stat().st_mtime_ns) for path in folder.glob("*.*"))

    @cached_property
    def tokenizer(self) -> PreTrainedTokenizerBase:
        """The tokenizer, which is loaded on first use and pads on the left."""
        with loading(self.name, "generator"):
            tokenizer = AutoTokenizer.from_pretrained(self.name, padding_side="left", trust_remote_code=False)
        tokenizer.pad_token = tokenizer.pad_token or tokenizer.eos_token
        return tokenizer

    @cached_property
    def model(self) -> PreTrainedModel:
        """The model, which is loaded only if the cache lacks an answer."""
        share_cores()
        device = best_device()
        with loading(self.name, "generator"):
            model = self.auto_class.from_pretrained(self.name, dtype="auto", device_map=device, trust_remote_code=False)
        if self.auto_class is AutoModelForCausalLM and not getattr(model.config, "is_decoder", True):
            raise InputError(f"The generator {self.name!r} is an encoder, which cannot write. Name a language model.")
        if model.can_generate():
            model.generation_config.cache_implementation = None  # a static cache cannot let texts go
        prevent_4bit_repacking(model)
        # A CPU is several times slower in a type that it has no instructions for. Quantised weights cannot be cast.
        if device.type == "cpu" and not getattr(model, "is_quantized", False):
            in_bf16 = prefers_bf16(device.type, model.config.get_text_config().hidden_size)
            model.to(torch.bfloat16 if in_bf16 else torch.float32)
            for layer in model.modules():
                if type(layer) is nn.Linear and not in_bf16:
                    layer.__class__ = FewRowsLinear
        return model

    def chat_ids(self, prompt: str) -> list[int]:
        """Return the token ids of a chat that a user opens with this prompt."""
        chat = [{"role": "user", "content": prompt}]
        encoded = self.tokenizer.apply_chat_template(chat, add_generation_prompt=True, enable_thinking=False)
        return encoded["input_ids"]

    @cached_property
    def template_opens_thoughts(self) -> bool:
        """Whether the chat template writes the opening mark, so that the model's own text begins in mid-thought."""
        if not self.tokenizer.chat_template:
            return False
        after_prompt = self.tokenizer.decode(self.chat_ids("PROMPT")).rpartition("PROMPT")[2]
        return ends_in_thoughts(after_prompt)


class LocalClient(LocalModel):
    """A client that generates in batches. Its failures are permanent, as no service could recover before a rerun."""

    def __init__(self, name: str, batch_texts: int | None) -> None:
        super().__init__(name)
        self._batch_texts = batch_texts or BATCH_TEXTS

    def _prompt_ids(self, request: Request) -> list[int]:
        """Return the token ids of the prompt as a chat, or for a model without a chat template, of the opening."""
        if self.tokenizer.chat_template:
            return self.chat_ids(request.prompt)
        return self.tokenizer(request.opening, verbose=False).input_ids

    def answer_from_raw(self, text: str, is_cut_off: bool) -> Answer | None:
        answer = without_thoughts(text)
        if not answer:
            return None
        if answer == text.strip():
            # The text has no mark, but it was stored without special tokens, and some models' marks are such tokens.
            tokens = self.tokenizer.added_tokens_decoder.values()
            has_special_marks = any(token.special and ends_in_thoughts(token.content) for token in tokens)
            if has_special_marks or self.template_opens_thoughts:
                return None
        return Answer(answer, is_cut_off)

    @fetching_only_the_model()  # some quantised formats ask for their kernels only at the first pass
    @explain_out_of_memory("Lower --concurrency, or name a smaller or quantised --generator.")
    def generate(self, requests: Sequence[Request], on_reply: OnReply) -> None:
        """Generate the replies in batches. The longest come first, so that a lack of memory shows at once."""
        context = getattr(self.model.config.get_text_config(), "max_position_embeddings", None) or 1 << 20
        fitting = []
        for request in sorted(requests, key=lambda request: -request.tokens):
            ids = self._prompt_ids(request)
            if len(ids) < context:
                fitting.append((request, ids))
            else:
                on_reply(request, Failure(TOO_LONG, is_permanent=True))
        for start in range(0, len(fitting), self._batch_texts):
            batch, prompts = zip(*fitting[start : start + self._batch_texts], strict=True)
            for request, reply in self._generate_batch(batch, prompts, context):
                on_reply(request, reply)

    def _with_marks(self, written: list[int]) -> str:
        """Decode with the special tokens, since the marks around thoughts may be among them."""
        text = self.tokenizer.decode(written)
        return f"<think>{text}" if self.template_opens_thoughts else text

    def _reply(self, written: list[int], is_cut_off: bool) -> Reply:
        """Return the answer in the generated tokens, without thoughts and special tokens, or a failure if none."""
        text = self._with_marks(written)
        answer = without_thoughts(text)
        if answer != text.strip():
            written = self.tokenizer.encode(answer, add_special_tokens=False, verbose=False)
        answer = self.tokenizer.decode(written, skip_special_tokens=True)
        if answer.strip():
            return Answer(answer, is_cut_off)
        return Failure(CUT_OFF if is_cut_off else EMPTY, is_permanent=True)

    def _generate_batch(
        self, batch: Sequence[Request], prompts: Sequence[list[int]], context: int
    ) -> Iterator[tuple[Request, Reply]]:
        """Yield each request with its reply as soon as that ends. `context` is the model's limit in tokens."""
        model = self.model
        tokenizer = self.tokenizer
        inputs = tokenizer.pad({"input_ids": list(prompts)}, return_tensors="pt").to(model.device)
        ids = inputs.input_ids
        prompt_mask = inputs.attention_mask
        prompt_width = ids.shape[1]
        eos_ids = torch.tensor(model.generation_config.eos_token_id or []).view(-1).tolist()
        end_ids = {tokenizer.pad_token_id, *eos_ids}

        def draw(_ids: Tensor, scores: Tensor) -> Tensor:
            # `batch` shrinks below, so this always sees the requests that are still in it.
            return draw_tokens(scores, [request.temperature for request in batch])

        cache = None
        thought_tokens: Counter[Request] = Counter()
        torch.manual_seed(batch[0].draw)
        while batch:
            output = model.generate(
                ids,
                attention_mask=nn.functional.pad(prompt_mask, (0, ids.shape[1] - prompt_width), value=1),
                cache=cache,
                **DECODING,
                max_new_tokens=min(CHUNK_TOKENS, context - ids.shape[1]),
                logits_processor=LogitsProcessorList([draw]),
                pad_token_id=tokenizer.pad_token_id,
                return_dict_in_generate=True,
            )
            ids = output.sequences
            cache = output.cache
            unfinished = []
            for row, (request, written) in enumerate(zip(batch, ids[:, prompt_width:].tolist(), strict=True)):
                if ends_in_thoughts(self._with_marks(written)):
                    thought_tokens[request] = len(written)
                limit = min(thought_tokens[request], MAX_THOUGHT_TOKENS) + request.tokens
                has_ended = written[-1] in end_ids
                if has_ended or len(written) >= min(limit, context - prompt_width):
                    yield request, self._reply(written, is_cut_off=not has_ended)
                else:
                    unfinished.append(row)
            if cache is not None and 0 < len(unfinished) < len(batch):
                cache.reorder_cache(ids.new_tensor(unfinished))
            batch = [batch[row] for row in unfinished]
            ids = ids[unfinished]
            prompt_mask = prompt_mask[unfinished]
