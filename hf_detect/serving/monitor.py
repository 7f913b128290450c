"""The server's Prometheus metrics. No label holds anything that a client wrote."""

from prometheus_client import CollectorRegistry, Counter, Gauge, Histogram, ProcessCollector


class Monitor:
    """The metrics of one app, in a separate registry, which `GET /metrics` prints."""

    def __init__(self) -> None:
        registry = CollectorRegistry()
        ProcessCollector(registry=registry)
        self.registry = registry
        self.requests = Counter("hf_detect_requests", "Scoring requests, by status.", ["status"], registry=registry)
        self.queue = Gauge("hf_detect_queue_length", "Requests accepted and not yet answered.", registry=registry)
        self.seconds = Histogram("hf_detect_request_seconds", "Time to answer an accepted request.", registry=registry)
        self.batch_texts = Histogram(
            "hf_detect_batch_texts", "Texts scored together.", buckets=[2**n for n in range(11)], registry=registry
        )
