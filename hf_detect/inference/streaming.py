"""From a stream of rows to a stream of answers, with the model kept busy."""

import threading
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from itertools import chain, islice
from typing import Any, TypeVar

from ..data.io.reader import Text
from ..model.answers import Prediction
from ..model.texts import buffers
from .processes import Processes
from .repeats import Buffer, Repeats
from .scorer import Scorer

Item = TypeVar("Item")


def _overlapped(
    scorer: Scorer, items: Iterator[Item], texts_of: Callable[[Item], Sequence[str]], extras: dict[str, bool]
) -> Iterator[tuple[Item, list[Prediction]]]:
    """The model gets a thread. The caller's reads and tokenises the next buffer, and decides and writes the last."""
    has_stopped = threading.Event()

    def check() -> None:
        if has_stopped.is_set():
            raise InterruptedError

    def answered(item: Item, texts: Sequence[str], tokenised: Any, running: Future | None) -> tuple[Item, Any]:
        return item, scorer.answer(texts, scorer.joined(tokenised, running.result()), **extras) if running else []

    run, started = scorer.checking(check).run, []
    with ThreadPoolExecutor(1) as model_thread:
        try:
            for item in items:
                tokenised = scorer.tokenised(texts) if (texts := texts_of(item)) else None
                started.append((item, texts, tokenised, tokenised and model_thread.submit(run, tokenised)))
                if len(started) > 1:
                    yield answered(*started.pop(0))
            yield answered(*started.pop())
        finally:
            has_stopped.set()


def _predicted(
    scorer: Scorer, items: Iterator[Item], texts_of: Callable[[Item], Sequence[str]], extras: dict[str, bool]
) -> Iterator[tuple[Item, list[Prediction]]]:
    first = list(islice(items, 2))
    # These two use the model in answering, and a lone buffer has nothing to overlap with.
    if len(first) > 1 and not (extras.get("spans") or extras.get("explain")):
        yield from _overlapped(scorer, chain(first, items), texts_of, extras)
        return
    for item in chain(first, items):
        yield item, scorer.answer(texts, scorer.score(texts), **extras) if (texts := texts_of(item)) else []


def answer_rows(
    scorer: Scorer, rows: Iterable[Text], extras: dict[str, bool], processes: Processes, repeats: Repeats
) -> Iterator[tuple[list[Text], list[Prediction]]]:
    """Each buffer of rows with its answers, in the main process.

    Processes take turns at the buffers that one process would form, so their batches and answers are its own.
    """

    def own_texts(turn: list[Buffer]) -> list[str]:
        return turn[processes.index].new_texts if processes.index < len(turn) else []

    scorer.check_can_give(extras.get("windows", False), extras.get("spans", False))
    remaining = map(repeats.note, buffers(rows, lambda item: item.text))
    turns = iter(lambda: list(islice(remaining, processes.count)), [])
    for turn, own in _predicted(scorer, turns, own_texts, extras):
        by_process = processes.gather(own)
        if processes.is_main:
            yield from ((buffer.rows, buffer.answers(new)) for buffer, new in zip(turn, by_process, strict=False))
    processes.part()
