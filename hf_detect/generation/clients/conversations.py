"""Running many conversations with one client at once, without asking twice for any answer."""

import json
from collections import Counter
from collections.abc import Generator, Sequence
from dataclasses import astuple, dataclass, field
from hashlib import sha256
from typing import Generic, TypeVar

from ...errors import InputError
from ...utils.progress import progress_bar
from ..cache import Cache
from .base import Answer, Client, Failure, Reply, Request

Result = TypeVar("Result")
# A conversation is a generator that yields requests and is sent their replies, so that many can wait for one batch.
# It is sent a failure only if that is permanent. Any other failure ends it.
Conversation = Generator[Request, Reply, Result]

HOW_TO_RESUME = "Any answers so far are kept, and the same command resumes from them."
HOW_TO_SKIP = "If the same few texts keep failing, --skip_failed continues without them."


@dataclass
class Outcome(Generic[Result]):
    """How a client's conversations ended.

    Attributes:
        results: What each finished conversation returned, by its index.
        requests: The requests that the cache had no answer to.
        failures: What ended each conversation that did not finish.
    """

    results: dict[int, Result] = field(default_factory=dict)
    requests: list[Request] = field(default_factory=list)
    failures: list[Failure] = field(default_factory=list)


class _Replies:
    """A client's replies: those of this run, and the answers in the cache."""

    def __init__(self, client: Client, cache: Cache) -> None:
        self._client = client
        self._cache = cache
        self._fingerprint = client.fingerprint
        self._received: dict[Request, Reply] = {}

    def _key(self, request: Request) -> str:
        return sha256(json.dumps([self._fingerprint, *astuple(request)]).encode()).hexdigest()

    def get(self, request: Request) -> Reply | None:
        """Return the reply to a request, or `None` if it has yet to be fetched."""
        if request in self._received:
            return self._received[request]
        entry = self._cache.get(self._key(request))
        if entry is None:
            return None
        # Version 0.1.0 stored every reply as it came, in two fields.
        if len(entry) == 2:
            return self._client.answer_from_raw(*entry)
        return Answer(*entry)

    def fetch(self, requests: Sequence[Request], title: str) -> None:
        """Ask the client, and cache each answer as it arrives. `title` is for the progress bar."""

        def on_reply(request: Request, reply: Reply) -> None:
            if isinstance(reply, Answer):
                entry = astuple(reply)
                self._cache.put({self._key(request): entry if reply.probabilities else entry[:-1]})
            self._received[request] = reply
            progress.update()

        with progress_bar(title, len(requests), "text") as progress:
            self._client.generate(requests, on_reply)


def _unfinished(client: Client, failures: Sequence[Failure], total: int) -> InputError:
    """Return the error that says why some of `total` conversations did not finish, and what to do."""
    counts = client.retried + Counter(failure.reason for failure in failures)
    causes = ", ".join(f"{reason} ({count})" for reason, count in counts.most_common())
    details = {failure.reason: f"{failure.detail}. " for failure in failures if failure.detail}
    return InputError(
        f"{client.name!r} gave no answer for {len(failures)} of {total} texts. Unusable replies: {causes}. "
        f"{''.join(details.values())}{HOW_TO_RESUME} {HOW_TO_SKIP}"
    )


def run_conversations(
    conversations: Sequence[Conversation[Result]], client: Client, cache: Cache, *, dry_run: bool, skip_failed: bool
) -> Outcome[Result]:
    """Take each conversation to its end. A dry run takes it only as far as the cache does.

    Raises:
        InputError: A request failed that a later run may get an answer to, and `skip_failed` is off.
    """
    replies = _Replies(client, cache)
    outcome: Outcome[Result] = Outcome()
    waiting: dict[int, Request] = {}

    def advance(index: int, request: Request | None) -> None:
        """Feed a conversation every reply that is at hand, from that to `request` on. `None` starts it."""
        conversation = conversations[index]
        try:
            if request is None:
                request = next(conversation)
            while reply := replies.get(request):
                if isinstance(reply, Failure) and not reply.is_permanent:
                    outcome.failures.append(reply)
                    return
                request = conversation.send(reply)
            waiting[index] = request
        except StopIteration as stopped:
            outcome.results[index] = stopped.value

    for index in range(len(conversations)):
        advance(index, None)
    while waiting:
        title = f"{client.name}, again" if outcome.requests else client.name
        requests = list(dict.fromkeys(waiting.values()))
        outcome.requests += requests
        if dry_run:
            return outcome
        replies.fetch(requests, title)
        for index in list(waiting):
            advance(index, waiting.pop(index))
    if outcome.failures and not skip_failed:
        raise _unfinished(client, outcome.failures, len(conversations))
    return outcome
