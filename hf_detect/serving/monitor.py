"""The server's Prometheus metrics. No label holds anything that a client wrote."""

from collections.abc import Iterable

from prometheus_client import CollectorRegistry, Counter, Gauge, Histogram, ProcessCollector

from ..inference.formats.ranking import is_flagged, positive_score
from ..inference.formats.wording import REASONS, UNCALIBRATED
from ..model.answers import NO_TAG, Prediction, main_answer
from ..model.heads import Head

NO_VERDICT = "(no verdict)"
FLAGS = {"empty", "uncertain", "short", "no_context", "windowed", "override", "hidden_text", *REASONS} - {UNCALIBRATED}
# Finer at both ends, where most scores lie.
SCORE_BUCKETS = (0.01, 0.05, 0.1, 0.2, 0.3, 0.4, 0.5, 0.6, 0.7, 0.8, 0.9, 0.95, 0.99)


class Monitor:
    """The metrics of one app, in a separate registry, which `GET /metrics` prints."""

    def __init__(self, main: Head) -> None:
        registry = CollectorRegistry()
        ProcessCollector(registry=registry)
        self.registry = registry
        self.requests = Counter("hf_detect_requests", "Scoring requests, by status.", ["status"], registry=registry)
        self.queue = Gauge("hf_detect_queue_length", "Requests accepted and not yet answered.", registry=registry)
        self.seconds = Histogram("hf_detect_request_seconds", "Time to answer an accepted request.", registry=registry)
        self.batch_texts = Histogram(
            "hf_detect_batch_texts", "Texts scored together.", buckets=[2**n for n in range(11)], registry=registry
        )
        self._main = main
        self._texts = Counter("hf_detect_texts", "Texts that the API answered.", registry=registry)
        self._flagged = Counter("hf_detect_flagged_texts", "Texts that the model flagged.", registry=registry)
        self._answers = Counter("hf_detect_answers", "The main head's answers, by label.", ["label"], registry=registry)
        self._flags = Counter("hf_detect_flags", "The answers' flags.", ["flag"], registry=registry)
        self._scores = Histogram(
            "hf_detect_score", "1 - P(negative class), or the top score.", buckets=SCORE_BUCKETS, registry=registry
        )
        # Prometheus sees no increase in a series that first appears above zero.
        for label in [*main.labels, NO_VERDICT]:
            self._answers.labels(label)
        if main.is_multi_label:
            self._answers.labels(NO_TAG)
        for flag in sorted(FLAGS):
            self._flags.labels(flag)

    def count_answers(self, predictions: Iterable[Prediction]) -> None:
        """Record each prediction's label, flags and score. A text with several tags counts under each."""
        for prediction in predictions:
            answer = main_answer(prediction)
            self._texts.inc()
            if is_flagged(self._main, answer):
                self._flagged.inc()
            label = NO_VERDICT if answer["label"] is None else answer["label"] or NO_TAG
            for name in [label] if isinstance(label, str) else label:
                self._answers.labels(name).inc()
            for flag in prediction["flags"]:
                self._flags.labels(flag).inc()
            score = positive_score(self._main, answer)
            if score is not None:
                self._scores.observe(score)
