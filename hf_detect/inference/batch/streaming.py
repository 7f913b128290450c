"""From a stream of rows to a stream of answers, with the model kept busy."""

import threading
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from itertools import chain, islice, starmap
from typing import Any, TypeVar

from ...data.io.reader import Example
from ...model.answers import Prediction
from ...model.texts import buffers
from ...settings.prediction import PredictOptions
from ..scorer import Scorer
from .processes import Processes
from .repeats import Buffer, Repeats

Item = TypeVar("Item")
BUFFERS_AHEAD = 2


def _start(thread: ThreadPoolExecutor, work: Callable[[Any], Any], argument: Any) -> Future:
    try:
        return thread.submit(work, argument)
    except RuntimeError:  # a pool takes no work once the program's main thread has ended
        done = Future[Any]()
        done.set_result(work(argument))
        return done


def _overlapped(
    scorer: Scorer, items: Iterator[Item], texts_of: Callable[[Item], Sequence[str]], options: PredictOptions
) -> Iterator[tuple[Item, list[Prediction]]]:
    """The tokenizer and the model get a thread each. The caller's reads, decides and writes, as its data may need."""
    has_stopped = threading.Event()

    def check() -> None:
        if has_stopped.is_set():
            raise InterruptedError

    def run(tokenising: Future) -> tuple[Any, Any]:
        return (tokenised := tokenising.result()), stoppable.run(tokenised)

    def answered(item: Item, texts: Sequence[str], running: Future | None) -> tuple[Item, list[Prediction]]:
        return item, scorer.answer(texts, scorer.joined(*running.result()), options) if running else []

    stoppable, started = scorer.checking(check), deque[Any]()
    with ThreadPoolExecutor(1) as tokenizer_thread, ThreadPoolExecutor(1) as model_thread:
        try:
            for item in items:
                running = None
                if texts := texts_of(item):
                    running = _start(model_thread, run, _start(tokenizer_thread, scorer.tokenised, texts))
                started.append((item, texts, running))
                if len(started) > BUFFERS_AHEAD:
                    yield answered(*started.popleft())
            yield from starmap(answered, started)
        finally:
            has_stopped.set()


def _predicted(
    scorer: Scorer, items: Iterator[Item], texts_of: Callable[[Item], Sequence[str]], options: PredictOptions
) -> Iterator[tuple[Item, list[Prediction]]]:
    first = list(islice(items, 2))
    # These two use the model in answering, and a lone buffer has nothing to overlap with.
    if len(first) > 1 and not (options.spans or options.explain):
        yield from _overlapped(scorer, chain(first, items), texts_of, options)
        return
    for item in chain(first, items):
        yield item, scorer.answer(texts, scorer.score(texts), options) if (texts := texts_of(item)) else []


def answer_rows(
    scorer: Scorer, rows: Iterable[Example], options: PredictOptions, processes: Processes, repeats: Repeats
) -> Iterator[tuple[list[Example], list[Prediction]]]:
    """Each buffer of rows with its answers, in the main process.

    Processes take turns at the buffers that one process would form, so their batches and answers are its own.
    """

    def own_texts(turn: list[Buffer]) -> list[str]:
        return turn[processes.index].new_texts if processes.index < len(turn) else []

    scorer.check_options(options)
    remaining = map(repeats.note, buffers(rows, lambda item: item.text))
    turns = iter(lambda: list(islice(remaining, processes.count)), [])
    for turn, own in _predicted(scorer, turns, own_texts, options):
        by_process = processes.gather(own)
        if processes.is_main:
            yield from ((buffer.rows, buffer.answers(new)) for buffer, new in zip(turn, by_process, strict=False))
    processes.part()
