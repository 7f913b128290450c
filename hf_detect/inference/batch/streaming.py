"""From a stream of rows to a stream of predictions, with the model kept busy."""

import threading
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from itertools import chain, islice
from typing import NamedTuple, TypeVar

from ...data.io.reader import Example
from ...model.answers import Prediction
from ...model.scoring import Outputs, Scoring
from ...model.texts import buffers
from ...settings.prediction import PredictOptions
from ..scorer import Scorer
from .processes import Processes
from .repeats import Buffer, Repeats

Argument = TypeVar("Argument")
Result = TypeVar("Result")

# A buffer of rows, and their predictions.
AnsweredBuffer = tuple[list[Example], list[Prediction]]
# The model's work on one buffer: what `Scorer.joined` takes.
_Running = Future[tuple[list[Scoring], list[Outputs]]]

BUFFERS_AHEAD = 2


class _Round(NamedTuple):
    """One buffer for each process, or fewer at the end of the input, and the texts that this process must score."""

    buffers: list[Buffer]
    texts: list[str]


def _rounds(examples: Iterable[Example], processes: Processes, repeats: Repeats) -> Iterator[_Round]:
    remaining = map(repeats.look_up, buffers(examples, lambda example: example.text))
    while by_process := list(islice(remaining, processes.count)):
        has_buffer = processes.index < len(by_process)
        yield _Round(by_process, by_process[processes.index].new_texts if has_buffer else [])


def _submit(pool: ThreadPoolExecutor, work: Callable[[Argument], Result], argument: Argument) -> Future[Result]:
    """Start `work(argument)` in the pool, or do it at once if the pool takes no more work."""
    try:
        return pool.submit(work, argument)
    except RuntimeError:  # the program's main thread has ended
        done: Future[Result] = Future()
        done.set_result(work(argument))
        return done


def _predict_pipelined(
    scorer: Scorer, rounds: Iterable[_Round], options: PredictOptions
) -> Iterator[tuple[_Round, list[Prediction]]]:
    """Yield each round with its predictions, while the tokenizer and the model work ahead in a thread each.

    Reading, answering and writing stay in the caller's thread, since its data may be usable only there.
    """
    has_stopped = threading.Event()

    def raise_if_stopped() -> None:
        if has_stopped.is_set():
            raise InterruptedError

    stoppable = scorer.with_stop_check(raise_if_stopped)

    def run_model(tokenising: Future[list[Scoring]]) -> tuple[list[Scoring], list[Outputs]]:
        tokenised = tokenising.result()
        return tokenised, stoppable.run(tokenised)

    def finish(round_: _Round, running: _Running | None) -> tuple[_Round, list[Prediction]]:
        if running is None:
            return round_, []
        tokenised, outputs = running.result()
        return round_, scorer.answer(round_.texts, scorer.join_windows(tokenised, outputs), options)

    started: deque[tuple[_Round, _Running | None]] = deque()
    with ThreadPoolExecutor(1) as tokenizer_thread, ThreadPoolExecutor(1) as model_thread:
        try:
            for round_ in rounds:
                running = None
                if round_.texts:
                    tokenising = _submit(tokenizer_thread, scorer.tokenise, round_.texts)
                    running = _submit(model_thread, run_model, tokenising)
                started.append((round_, running))
                if len(started) > BUFFERS_AHEAD:
                    yield finish(*started.popleft())
            while started:
                yield finish(*started.popleft())
        finally:
            has_stopped.set()


def _predict(
    scorer: Scorer, rounds: Iterator[_Round], options: PredictOptions
) -> Iterator[tuple[_Round, list[Prediction]]]:
    """Yield each round with the predictions for this process's texts."""
    first_two = list(islice(rounds, 2))
    rounds = chain(first_two, rounds)
    # `spans` and `explain` use the model while answering, and a lone buffer has nothing to overlap with.
    if len(first_two) > 1 and not (options.spans or options.explain):
        yield from _predict_pipelined(scorer, rounds, options)
        return
    for round_ in rounds:
        predictions = scorer.answer(round_.texts, scorer.score(round_.texts), options) if round_.texts else []
        yield round_, predictions


def answer_rows(
    scorer: Scorer, rows: Iterable[Example], options: PredictOptions, processes: Processes, repeats: Repeats
) -> Iterator[AnsweredBuffer]:
    """Yield each buffer of rows with its predictions. Processes other than the main one work, but yield nothing.

    Processes take turns at the buffers that a single process would form, so the batches and predictions are the same.
    """
    scorer.check_options(options)
    for round_, predictions in _predict(scorer, _rounds(rows, processes, repeats), options):
        by_process = processes.gather(predictions)
        if processes.is_main:
            for buffer, of_new_texts in zip(round_.buffers, by_process, strict=False):
                yield buffer.rows, buffer.answers(of_new_texts)
    processes.disconnect()
