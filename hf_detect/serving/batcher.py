"""Dynamic batching: concurrent requests are scored together."""

import asyncio
from collections import deque
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from itertools import islice

from ..inference.detector import Detector, scorer_of
from ..model.answers import Prediction
from ..model.texts import BUFFER_CHARACTERS, BUFFER_TEXTS
from ..settings.prediction import PredictOptions
from .monitor import Monitor

# All of torch's work belongs here, loading too: once a second thread has used OpenMP, each matrix multiplication
# waits longer.
MODEL_THREAD = ThreadPoolExecutor(max_workers=1)
# Clients that were answered together come back together, so a batch waits for them while requests still arrive.
PAUSE_SECONDS = 0.004
MAX_PAUSES = 10


@dataclass(frozen=True)
class _Request:
    """One client's texts. `answer` receives their predictions, and is cancelled if the client leaves."""

    texts: list[str]
    options: PredictOptions
    answer: asyncio.Future[list[Prediction]]


class Batcher:
    """Queues requests and scores them in batches, on one thread, so that the event loop stays responsive."""

    def __init__(self, detector: Detector, monitor: Monitor) -> None:
        self._detector = detector
        self._monitor = monitor
        self._waiting: deque[_Request] = deque()
        self._worker: asyncio.Task[None] | None = None
        self._expected_clients = 1  # as many as were there when the last batch ended

    async def predict(self, texts: list[str], options: PredictOptions) -> list[Prediction]:
        """Queue the texts, and return their predictions, whose ids count from 0.

        Cancelling the call takes the texts out of the queue, or stops their batch if no other request is in it.
        """
        request = _Request(texts, options, asyncio.get_running_loop().create_future())
        self._waiting.append(request)
        if self._worker is None or self._worker.done():
            self._worker = asyncio.create_task(self._work())
        return await request.answer

    async def _work(self) -> None:
        """Answer batch after batch until the queue is empty."""
        while self._waiting:
            await self._wait_for_clients()
            self._waiting = deque(request for request in self._waiting if not request.answer.cancelled())
            if self._waiting:
                batch = self._take_batch()
                await self._answer(batch)
                self._expected_clients = len(batch) + len(self._waiting)

    async def _wait_for_clients(self) -> None:
        """Wait briefly, until the expected number of requests is queued or no more arrive."""
        for _ in range(MAX_PAUSES):
            queued = len(self._waiting)
            if queued >= self._expected_clients:
                return
            await asyncio.sleep(PAUSE_SECONDS)
            if len(self._waiting) == queued:
                return

    def _take_batch(self) -> list[_Request]:
        """Remove and return the oldest request, with those after it that have the same options and fit in a buffer."""
        batch: list[_Request] = []
        text_count = 0
        character_count = 0
        while self._waiting:
            request = self._waiting[0]
            text_count += len(request.texts)
            character_count += sum(map(len, request.texts))
            is_too_large = text_count > BUFFER_TEXTS or character_count > BUFFER_CHARACTERS
            if batch and (is_too_large or request.options != batch[0].options):
                break
            batch.append(self._waiting.popleft())
        return batch

    async def _answer(self, batch: list[_Request]) -> None:
        """Score a batch, and hand each request its predictions, or the error."""
        try:
            predictions = await asyncio.wrap_future(MODEL_THREAD.submit(self._score, batch))
        except Exception as error:  # whatever it is, no request may be left waiting
            for request in batch:
                if not request.answer.cancelled():
                    request.answer.set_exception(error)
            return
        self._monitor.batch_texts.observe(len(predictions))
        remaining = iter(predictions)
        for request in batch:
            request_predictions = list(islice(remaining, len(request.texts)))
            for number, prediction in enumerate(request_predictions):
                prediction["id"] = number
            if not request.answer.cancelled():
                request.answer.set_result(request_predictions)

    def _score(self, batch: list[_Request]) -> list[Prediction]:
        """Return the predictions for all texts of a batch. This runs on the model's thread."""

        def stop_if_all_cancelled() -> None:
            if all(request.answer.cancelled() for request in batch):
                raise ConnectionAbortedError

        detector = Detector(scorer_of(self._detector).with_stop_check(stop_if_all_cancelled))
        texts = [text for request in batch for text in request.texts]
        options = batch[0].options
        return detector.predict(texts, windows=options.windows, spans=options.spans, explain=options.explain)
