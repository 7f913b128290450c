"""The server's limits. They need none of its dependencies, so that `--help` can show them."""

from dataclasses import dataclass

# Under the limit on one text's characters, so that no body can hold a text that the model refuses.
MAX_BODY_BYTES = 4 << 20
# The limit for one document or zip is higher, since its pictures weigh far more than its text.
MAX_DOCUMENT_BYTES = 64 << 20


@dataclass(frozen=True)
class Limits:
    """The limits that the flags of `hf-detect serve` set.

    Attributes:
        max_texts: The most texts in one request or file.
        max_queue: The most requests that are accepted and not yet answered. Further ones get status 503.
    """

    max_texts: int = 1000
    max_queue: int = 128
