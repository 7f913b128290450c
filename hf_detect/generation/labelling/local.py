"""Labellers that run in this process. They generate nothing: one pass gives the probability of each answer."""

import logging
from abc import ABC, abstractmethod
from collections.abc import Sequence
from copy import deepcopy
from functools import partial
from itertools import groupby

import torch
from torch import Tensor
from transformers import (
    AutoConfig,
    AutoModelForCausalLM,
    AutoModelForSeq2SeqLM,
    AutoModelForSequenceClassification,
    PreTrainedConfig,
)

from ...errors import InputError
from ...model.scoring import padded_batching
from ...model.texts import encodable
from ...utils.out_of_memory import explain_out_of_memory
from ...utils.pretrained import loading
from ...utils.unasked_requests import fetching_only_the_model
from ..clients.base import TOO_LONG, Answer, Failure, OnReply, Reply, Request
from ..clients.conversations import Conversation
from ..clients.local import LocalModel
from .labellers import MIN_ASSIGNED, NO_CLASS, Label, Labeller, request_for
from .policy import Policy
from .prompts import BEFORE_TEXT, Prompts

logger = logging.getLogger(__name__)

YES = "yes"
NO = "no"
# A model that states no limit is given at most this many tokens.
MAX_TOKENS = 8192


class _OnePassClient(LocalModel, ABC):
    """A client that answers each request with the probability of each of `options`."""

    def __init__(self, name: str, options: Sequence[str]) -> None:
        super().__init__(name)
        self.options = list(options)

    @property
    def fingerprint(self) -> object:
        return [super().fingerprint, self.options]

    @property
    def max_tokens(self) -> int:
        """The most tokens that the model can read."""
        return getattr(self.model.config.get_text_config(), "max_position_embeddings", None) or MAX_TOKENS

    def answer_from_raw(self, text: str, is_cut_off: bool) -> None:
        return None

    @abstractmethod
    def token_ids(self, request: Request) -> list[int]:
        """Return the model's input for a request."""

    @abstractmethod
    def log_probabilities(self, ids: Tensor, mask: Tensor) -> Tensor:
        """Return the log-probability of each option, from a batch that is padded on the right."""

    def answer_all(self, requests: Sequence[Request], inputs: Sequence[list[int]], on_reply: OnReply) -> None:
        """Run the inputs in batches of similar length, and pass on each request's answer."""
        for rows in padded_batching(self.model.device.type)(list(map(len, inputs))):
            padded = self.tokenizer.pad(
                {"input_ids": [inputs[row] for row in rows]}, padding_side="right", return_tensors="pt"
            ).to(self.model.device)
            probabilities = self.log_probabilities(padded.input_ids, padded.attention_mask).exp()
            for row, of_row in zip(rows, probabilities, strict=True):
                by_option = dict(zip(self.options, of_row.tolist(), strict=True))
                on_reply(requests[row], Answer(self.options[int(of_row.argmax())], probabilities=by_option))

    @torch.inference_mode()
    @fetching_only_the_model()
    @explain_out_of_memory("Name a smaller or quantised --generator.")
    def generate(self, requests: Sequence[Request], on_reply: OnReply) -> None:
        """Answer the requests. A text that does not fit gets no answer, since its end may hold what matters."""
        fitting = {}
        for request in requests:
            ids = self.token_ids(request)
            if len(ids) <= self.max_tokens:
                fitting[request] = ids
            else:
                on_reply(request, Failure(TOO_LONG, is_permanent=True))
        self.answer_all(list(fitting), list(fitting.values()), on_reply)


class _EntailmentClient(_OnePassClient):
    """Says whether a request's `opening` follows from its `prompt`, or contradicts it."""

    auto_class = AutoModelForSequenceClassification

    def __init__(self, name: str, entailment: int, contradiction: int) -> None:
        super().__init__(name, [YES, NO])
        self._columns = [entailment, contradiction]

    @property
    def max_tokens(self) -> int:
        return int(min(super().max_tokens, self.tokenizer.model_max_length))

    def token_ids(self, request: Request) -> list[int]:
        return self.tokenizer(request.prompt, request.opening, split_special_tokens=True, verbose=False).input_ids

    def log_probabilities(self, ids: Tensor, mask: Tensor) -> Tensor:
        inputs = {"input_ids": ids, "attention_mask": mask}
        if "token_type_ids" in self.tokenizer.model_input_names:  # the hypothesis follows the first separator
            is_separator = ids == self.tokenizer.sep_token_id
            inputs["token_type_ids"] = (is_separator.cumsum(-1) - is_separator.long()).clamp_max(1) * mask
        return self.model(**inputs).logits[:, self._columns].float().log_softmax(-1)


class _InstructedClient(_OnePassClient):
    """Reads how likely an encoder-decoder is to start its answer with each option."""

    auto_class = AutoModelForSeq2SeqLM

    def first_tokens(self) -> list[set[int]]:
        """Return for each option the tokens with which an answer could start it."""
        spellings = ({option, option.lower(), option.capitalize()} for option in self.options)
        return [{self.tokenizer.encode(word, add_special_tokens=False)[0] for word in words} for words in spellings]

    def pick_options(self, logits: Tensor) -> Tensor:
        """Return each option's log-probability, from the logits of the answer's first token."""
        of_tokens = logits.float().log_softmax(-1)
        return torch.stack([of_tokens[:, sorted(ids)].logsumexp(-1) for ids in self.first_tokens()], dim=-1)

    def token_ids(self, request: Request) -> list[int]:
        return self.tokenizer(request.prompt, verbose=False).input_ids

    def log_probabilities(self, ids: Tensor, mask: Tensor) -> Tensor:
        start = ids.new_full((len(ids), 1), self.model.generation_config.decoder_start_token_id)
        return self.pick_options(self.model(ids, attention_mask=mask, decoder_input_ids=start).logits[:, 0])


class _ChatClient(_InstructedClient):
    """The same for a decoder, which reads the start that its prompts share only once."""

    auto_class = AutoModelForCausalLM

    def token_ids(self, request: Request) -> list[int]:
        if not self.tokenizer.chat_template:
            return self.tokenizer(f"{request.prompt}\n", verbose=False).input_ids
        return self.chat_ids(request.prompt)

    def answer_all(self, requests: Sequence[Request], inputs: Sequence[list[int]], on_reply: OnReply) -> None:
        if self.template_opens_thoughts:
            raise InputError(f"{self.name!r} thinks before it answers. Serve it, and give its address as --endpoint.")

        def shared_start(row: int) -> str:
            return requests[row].prompt.rpartition(BEFORE_TEXT)[0]

        for _, group in groupby(sorted(range(len(requests)), key=shared_start), key=shared_start):
            rows = list(group)
            shared = _common_start([inputs[row] for row in rows])
            self._shared_length = len(shared)
            start = torch.tensor([shared], device=self.model.device)
            self._shared_cache = self.model(start, use_cache=True, logits_to_keep=1).cache
            rests = [inputs[row][len(shared) :] for row in rows]
            super().answer_all([requests[row] for row in rows], rests, on_reply)

    def log_probabilities(self, ids: Tensor, mask: Tensor) -> Tensor:
        cache = deepcopy(self._shared_cache)
        cache.batch_repeat_interleave(len(ids))
        positions, position_of_row = (mask.sum(-1) - 1).unique(return_inverse=True)
        full_mask = torch.nn.functional.pad(mask, (self._shared_length, 0), value=1)
        logits = self.model(ids, attention_mask=full_mask, cache=cache, logits_to_keep=positions).logits
        return self.pick_options(logits[torch.arange(len(ids)), position_of_row])


def _common_start(inputs: Sequence[list[int]]) -> list[int]:
    """Return the tokens that all inputs start with, short of the last one of any."""
    first = min(inputs)
    last = max(inputs)
    limit = min(map(len, inputs)) - 1
    return first[: next((index for index in range(limit) if first[index] != last[index]), limit)]


def _shares_of_options(reply: Reply) -> Label:
    """Return each option's share, unless the model would rather say something else, as when it refuses."""
    if isinstance(reply, Failure):
        return reply.reason
    probabilities = reply.probabilities or {}
    total = sum(probabilities.values())
    if total < MIN_ASSIGNED:
        return NO_CLASS
    return {option: probability / total for option, probability in probabilities.items()}


def _ask_each(requests: dict[str, Request]) -> Conversation[Label]:
    """Ask a question of yes or no for each class, and return the probabilities of yes."""
    shares = {}
    for name, request in requests.items():
        of_options = _shares_of_options((yield request))
        if isinstance(of_options, str):
            return of_options
        shares[name] = of_options[YES]
    return shares


def _ask_entailment(policy: Policy, text: str) -> Conversation[Label]:
    """Ask whether each description follows from the text. The negative class gets what the likeliest one leaves."""
    names = list(policy.classes)
    asked = names if policy.are_tags else names[1:]
    requests = {name: Request(encodable(text), policy.classes[name], 1, 0.0, 0) for name in asked}
    shares = yield from _ask_each(requests)
    if isinstance(shares, str) or policy.are_tags:
        return shares
    positive = max(shares.values())
    total = sum(shares.values()) or 1
    return {names[0]: 1 - positive} | {name: positive * share / total for name, share in shares.items()}


def _ask_tags(prompts: Prompts, text: str) -> Conversation[Label]:
    questions = {name: f'Does "{name}" apply to that text? Answer {YES} or {NO}.' for name in prompts.policy.classes}
    return _ask_each({name: request_for(prompts.of(text, question)) for name, question in questions.items()})


def _ask_class(prompts: Prompts, question: str, text: str) -> Conversation[Label]:
    of_options = _shares_of_options((yield request_for(prompts.of(text, question))))
    if isinstance(of_options, str):
        return of_options
    return dict(zip(prompts.policy.classes, of_options.values(), strict=True))


def _have_distinct_starts(client: _InstructedClient) -> bool:
    first_tokens = client.first_tokens()
    return len(set().union(*first_tokens)) == sum(map(len, first_tokens))


def _entailment_columns(config: PreTrainedConfig) -> tuple[int, int] | None:
    """Return a classifier's outputs for entailment and for its opposite, or `None` if it is no entailment model."""
    by_name = {str(label).lower().replace(" ", "_"): int(index) for index, label in config.id2label.items()}
    opposite = by_name.get("contradiction", by_name.get("not_entailment"))
    return None if opposite is None or "entailment" not in by_name else (by_name["entailment"], opposite)


def local_labeller(name: str, prompts: Prompts) -> Labeller:
    """Return the labeller that runs an entailment model or an instruction-tuned one, whichever `name` is."""
    policy = prompts.policy
    with loading(name, "generator"):
        config = AutoConfig.from_pretrained(name, trust_remote_code=False)
    columns = _entailment_columns(config)
    if columns is not None:
        if prompts.examples:
            logger.warning("%s is an entailment model, so it does not read --examples.", name)
        return Labeller(_EntailmentClient(name, *columns), partial(_ask_entailment, policy))
    if any(str(kind).endswith(("Classification", "MaskedLM")) for kind in config.architectures or ()):
        raise InputError(f"{name!r} cannot follow a policy. Name an instruction-tuned model, or an entailment model.")

    client_type = _InstructedClient if config.is_encoder_decoder else _ChatClient
    if policy.are_tags:
        return Labeller(client_type(name, [YES, NO]), partial(_ask_tags, prompts))
    client = client_type(name, list(policy.classes))
    question = prompts.question
    if not _have_distinct_starts(client):
        client.options = [chr(ord("A") + index) for index in range(len(policy.classes))]
        if len(client.options) > 26 or not _have_distinct_starts(client):
            raise InputError(f"{name!r} cannot tell the classes' names apart by their starts. Rename some.")
        choices = ", ".join(f"{letter} for {name}" for letter, name in zip(client.options, policy.classes, strict=True))
        question = f"Which class does that text belong to? Answer only with one letter: {choices}."
    return Labeller(client, partial(_ask_class, prompts, question))
