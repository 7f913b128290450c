"""Asking a generator for many texts at once, and never twice for one."""

import json
from collections.abc import Callable, Generator, Sequence
from dataclasses import astuple, dataclass
from hashlib import sha256
from typing import Any, Protocol, TypeVar

from ...progress import progress_bar
from ..cache import Cache

Result = TypeVar("Result")


@dataclass(frozen=True)
class Request:
    """`opening` is what a model without a chat template goes on from. `draw` tells apart requests that are alike."""

    prompt: str
    opening: str
    tokens: int
    temperature: float
    draw: int


@dataclass(frozen=True)
class Answer:
    """One with a `failure` is no answer from the model, and is not cached."""

    text: str
    is_cut_off: bool = False
    failure: str | None = None


Keep = Callable[[Request, Answer], None]
# Yields requests and is sent their answers, so that many can wait for one batch.
Talk = Generator[Request, Answer, Result]


class Writer(Protocol):
    name: str

    @property
    def identity(self) -> Any:
        """What decides its answers, as JSON values."""

    def write(self, requests: Sequence[Request], keep: Keep) -> None:
        """Pass each answer to `keep` as soon as it is there."""


class _Answers(dict[Request, Answer]):
    def __init__(self, writer: Writer, cache: Cache) -> None:
        self.writer, self.cache, self.identity = writer, cache, writer.identity

    def _key(self, request: Request) -> str:
        return sha256(json.dumps([self.identity, *astuple(request)]).encode()).hexdigest()

    def has(self, request: Request) -> bool:
        if request not in self and (found := self.cache.get(self._key(request))) is not None:
            self[request] = Answer(*found)
        return request in self

    def fetch(self, requests: Sequence[Request], title: str) -> None:
        def keep(request: Request, answer: Answer) -> None:
            if answer.failure is None:
                self.cache.put({self._key(request): [answer.text, answer.is_cut_off]})
            self[request] = answer
            progress.update()

        with progress_bar(title, len(requests), "text") as progress:
            self.writer.write(requests, keep)


def hold_talks(
    talks: Sequence[Talk[Result]], writer: Writer, cache: Cache, dry_run: bool
) -> tuple[dict[int, Result], list[Request]]:
    """The results by the talks' indices, and the requests that the cache lacked. A dry run stops short of those."""
    answers, results, asked = _Answers(writer, cache), {}, list[Request]()
    waiting: dict[int, Any] = dict.fromkeys(range(len(talks)))
    while True:
        for index, request in list(waiting.items()):
            try:
                while request is None or answers.has(request):
                    waiting[index] = request = talks[index].send(request and answers[request])
            except StopIteration as stopped:
                results[index] = stopped.value
                del waiting[index]
        title = f"{writer.name}, again" if asked else writer.name
        asked += (requests := list(dict.fromkeys(waiting.values())))
        if dry_run or not requests:
            return results, asked
        answers.fetch(requests, title)
