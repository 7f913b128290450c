"""What a client is asked, and what it replies."""

from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Protocol

# Reasons for a failure.
REFUSAL = "refusal"
EMPTY = "empty"
CUT_OFF = "cut off at the token limit"
REJECTED = "rejected by the endpoint"
TOO_LONG = "too long for the generator"


@dataclass(frozen=True)
class Request:
    """One prompt. The fields, in this order, are part of the cache key.

    Attributes:
        opening: What a model without a chat template continues, in place of the prompt.
        tokens: The expected length of the answer.
        draw: A random number, which tells apart requests that are otherwise alike.
    """

    prompt: str
    opening: str
    tokens: int
    temperature: float
    draw: int


@dataclass(frozen=True)
class Answer:
    """What the model said, without its thoughts. It is never blank.

    Attributes:
        is_cut_off: We stopped a local model at `Request.tokens`. An endpoint's answer is always complete.
        is_refusal: The endpoint marked the text as the model's refusal.
        probabilities: The likeliest ways for the answer to start, each with its probability, if they were asked for.
    """

    text: str
    is_cut_off: bool = False
    is_refusal: bool = False
    probabilities: dict[str, float] | None = None


@dataclass(frozen=True)
class Failure:
    """A request that got no answer. It is never cached.

    Attributes:
        reason: A few words, by which failures are counted.
        detail: What the endpoint said, or what the user can do.
        is_permanent: The prompt itself is the cause, as with a content filter, so a later run would fail too.
    """

    reason: str
    detail: str = ""
    is_permanent: bool = False

    def __str__(self) -> str:
        return f"{self.reason} ({self.detail})" if self.detail else self.reason


Reply = Answer | Failure
OnReply = Callable[[Request, Reply], None]


class Client(Protocol):
    """A language model that can be asked.

    Attributes:
        retried: How many replies were discarded and requested again, by reason.
    """

    name: str
    retried: Counter[str]

    @property
    def fingerprint(self) -> object:
        """Return all that decides the answers apart from the request, as JSON values."""

    def generate(self, requests: Sequence[Request], on_reply: OnReply) -> None:
        """Pass each request's reply to `on_reply` as soon as it arrives."""

    def answer_from_raw(self, text: str, is_cut_off: bool) -> Answer | None:
        """Return the answer in a reply that was cached unchecked, or `None` if it is blank or could be thoughts."""
