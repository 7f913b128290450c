"""What the server accepts. Needs no extra, so that `--help` can show it."""

from dataclasses import dataclass

# Under the limit on one text's characters, so that no body can hold a text that the model refuses.
MAX_BODY_BYTES = 4 << 20
# Of one document or zip, whose pictures weigh far more than its text.
MAX_DOCUMENT_BYTES = 64 << 20


@dataclass(frozen=True)
class Limits:
    max_texts: int = 1000
    max_queue: int = 128
