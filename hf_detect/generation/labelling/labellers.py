"""A labeller is a model that is asked for labels. Its reply to a text is shares, or the reason why there are none."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial

from ...settings.generators import GeneratorSettings
from ..clients.base import REFUSAL, Answer, Client, Failure, OnReply, Reply, Request
from ..clients.conversations import Conversation
from ..clients.endpoint import EndpointClient
from ..mirroring.chatter import is_refusal
from .policy import NO_TAGS, Policy, Shares, plain_name
from .prompts import Prompts

NO_CLASS = "an answer that is no class"
ANSWER_TOKENS = 16
# Probabilities are used only if the first tokens that lead to one class each have this much of them.
MIN_ASSIGNED = 0.5
# Nor are they if a token that starts the names of two classes has more than this.
MAX_AMBIGUOUS = 0.01

# A text's shares, or a few words on why it has none.
Label = Shares | str


@dataclass(frozen=True)
class Labeller:
    """A client, and how to ask it about one text."""

    client: Client
    ask: Callable[[str], Conversation[Label]]


def request_for(prompt: str, tokens: int = 1) -> Request:
    """Return a request for a model's likeliest answer."""
    return Request(prompt, opening="", tokens=tokens, temperature=0.0, draw=0)


class _LabellingEndpoint(EndpointClient):
    """An endpoint whose content filter counts as an answer. That is cached, so that no text is paid for twice."""

    def generate(self, requests: Sequence[Request], on_reply: OnReply) -> None:
        def on_any_reply(request: Request, reply: Reply) -> None:
            is_filtered = isinstance(reply, Failure) and reply.reason == REFUSAL
            on_reply(request, Answer(REFUSAL, is_refusal=True) if is_filtered else reply)

        super().generate(requests, on_any_reply)


def _from_first_token(policy: Policy, chosen: str, probabilities: dict[str, float]) -> Shares:
    """Return each class's share of an answer's possible first tokens, or all to `chosen` if those leave doubt."""
    totals: Shares = dict.fromkeys(policy.classes, 0.0)
    for token, probability in probabilities.items():
        start = plain_name(token)
        names = [name for name in policy.classes if start and plain_name(name).startswith(start)]
        if len(names) > 1 and probability > MAX_AMBIGUOUS:
            return policy.shares_of([chosen])
        if len(names) == 1:
            totals[names[0]] += probability
    total = sum(totals.values())
    if total < MIN_ASSIGNED or not totals[chosen]:
        return policy.shares_of([chosen])
    return {name: totals[name] / total for name in policy.classes}


def _read_answer(policy: Policy, reply: Reply) -> Label:
    """Return the label in an endpoint's reply. Only the whole answer counts, and never a name within a sentence."""
    if isinstance(reply, Failure):
        return reply.reason
    if reply.is_refusal:
        return REFUSAL
    if policy.are_tags and plain_name(reply.text) == NO_TAGS:
        return policy.shares_of([])
    parts = reply.text.replace("\n", ",").split(",") if policy.are_tags else [reply.text]
    named = [policy.class_named(part) for part in parts if part.strip()]
    chosen = [name for name in named if name is not None]
    if not chosen or len(chosen) < len(named):
        return REFUSAL if is_refusal(reply.text) else NO_CLASS
    if reply.probabilities and not policy.are_tags:
        return _from_first_token(policy, chosen[0], reply.probabilities)
    return policy.shares_of(chosen)


def _ask_endpoint(prompts: Prompts, text: str) -> Conversation[Label]:
    reply = yield request_for(prompts.of(text), ANSWER_TOKENS)
    return _read_answer(prompts.policy, reply)


def endpoint_labeller(name: str, settings: GeneratorSettings, prompts: Prompts) -> Labeller:
    """Return the labeller that asks a model behind `--endpoint`."""
    client = _LabellingEndpoint(name, settings, asks_for_logprobs=not prompts.policy.are_tags)
    return Labeller(client, partial(_ask_endpoint, prompts))
