"""Concurrent requests, scored together."""

import asyncio
from collections import deque
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from itertools import islice
from typing import Any

from ..inference.detector import Detector, scorer_of
from ..model.answers import Prediction
from ..model.texts import BUFFER_CHARACTERS, BUFFER_TEXTS
from .monitor import Monitor

# All of torch's work belongs here, loading too: once a second thread has used OpenMP, each product waits longer.
MODEL_THREAD = ThreadPoolExecutor(max_workers=1)
# Clients that were answered together come back together, so a batch waits for them while requests still arrive.
PAUSE_SECONDS = 0.004
MAX_PAUSES = 10


@dataclass(frozen=True)
class _Request:
    texts: list[str]
    extras: dict[str, Any]
    answer: asyncio.Future[list[Prediction]]


class Batcher:
    """Runs the model on one thread, so that the event loop stays free to answer and refuse."""

    def __init__(self, detector: Detector, monitor: Monitor) -> None:
        self._detector, self._monitor = detector, monitor
        self._waiting: deque[_Request] = deque()
        self._worker: asyncio.Task[None] | None = None
        self._clients = 1  # as many as were there when the last batch ended

    async def predict(self, texts: list[str], **extras: bool) -> list[Prediction]:
        """Cancelling it takes the texts out of the queue, or stops their batch if nobody else waits for that."""
        asked = {name: True for name, is_asked in extras.items() if is_asked}
        self._waiting.append(request := _Request(texts, asked, asyncio.get_running_loop().create_future()))
        if self._worker is None or self._worker.done():
            self._worker = asyncio.create_task(self._work())
        return await request.answer

    async def _work(self) -> None:
        while self._waiting:
            for _ in range(MAX_PAUSES):
                if (before := len(self._waiting)) >= self._clients:
                    break
                await asyncio.sleep(PAUSE_SECONDS)
                if len(self._waiting) == before:
                    break
            self._waiting = deque(request for request in self._waiting if not request.answer.cancelled())
            if self._waiting:
                await self._answer(batch := self._take_batch())
                self._clients = len(batch) + len(self._waiting)

    def _take_batch(self) -> list[_Request]:
        batch: list[_Request] = []
        texts = characters = 0
        while self._waiting and (not batch or self._waiting[0].extras == batch[0].extras):
            texts += len(self._waiting[0].texts)
            characters += sum(map(len, self._waiting[0].texts))
            if batch and (texts > BUFFER_TEXTS or characters > BUFFER_CHARACTERS):
                break
            batch.append(self._waiting.popleft())
        return batch

    async def _answer(self, batch: list[_Request]) -> None:
        texts = [text for request in batch for text in request.texts]

        def check() -> None:
            if all(request.answer.cancelled() for request in batch):
                raise ConnectionAbortedError

        try:
            detector = Detector(scorer_of(self._detector).checking(check))
            predictions = iter(
                await asyncio.wrap_future(MODEL_THREAD.submit(detector.predict, texts, **batch[0].extras))
            )
        except Exception as error:  # whatever it is, no request may be left waiting
            for request in (request for request in batch if not request.answer.cancelled()):
                request.answer.set_exception(error)
            return
        self._monitor.batch_texts.observe(len(texts))
        for request in batch:
            own = [
                prediction | {"id": number} for number, prediction in enumerate(islice(predictions, len(request.texts)))
            ]
            if not request.answer.cancelled():
                request.answer.set_result(own)
