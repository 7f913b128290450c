"""The JSON body of a request to an endpoint: our fields, less those that the model rejects, and then the user's."""

import json
import re
from collections.abc import Mapping

from ...errors import InputError
from .base import Request

# Ollama ignores the second without an error, so it is sent only to a model that rejects the first.
LIMIT_FIELDS = ("max_tokens", "max_completion_tokens")
ADAPTABLE = ("temperature", "logprobs", "max_tokens")
# The most that some services allow.
TOP_LOGPROBS = 5
ABOUT_SIZE = re.compile(r"too (large|high|long)|less than|greater than|at most|exceed|range|context|<=", re.IGNORECASE)


def parse_extra_body(given: Mapping[str, object] | str | None) -> dict[str, object]:
    """Check `--extra_body`, which is a JSON object or a dict, and return it as plain JSON values."""
    if given is None:
        return {}
    example = """such as '{"reasoning_effort": "low", "temperature": null}'"""
    try:
        fields = json.loads(given) if isinstance(given, str) else given
        fields = json.loads(json.dumps(fields, sort_keys=True, allow_nan=False))
    except (ValueError, TypeError) as error:
        raise InputError(f"--extra_body must be a JSON object, {example}: {error}.") from None
    if not isinstance(fields, dict):
        raise InputError(f"--extra_body must be a JSON object, {example}.")
    if "messages" in fields:
        raise InputError("--extra_body cannot set 'messages', which holds each text's prompt. Leave it out.")
    return fields


class BodyBuilder:
    """Builds the bodies of one model's requests, and learns from its errors which fields it rejects."""

    def __init__(self, model: str, extra_body: Mapping[str, object], asks_for_logprobs: bool) -> None:
        self.model = model
        self.extra_body = extra_body
        self._rejected: set[str] = set() if asks_for_logprobs else {"logprobs"}
        self._accepted: set[str] = set()

    def _limit_field(self) -> str | None:
        """Return the field that carries our token limit, or `None` if the user has set a limit or dropped both."""
        if any(self.extra_body.get(name) is not None for name in LIMIT_FIELDS):
            return None
        names = [name for name in LIMIT_FIELDS if name not in self.extra_body]
        if len(names) == 2 and names[0] in self._rejected:
            return names[1]
        return names[0] if names else None

    @property
    def sets_limit(self) -> bool:
        """Whether the token limit is ours, so that we can raise it."""
        return self._limit_field() is not None

    def build(self, request: Request, max_tokens: int) -> dict[str, object]:
        """Return the body of a chat completion request."""
        body: dict[str, object] = {"model": self.model, "messages": [{"role": "user", "content": request.prompt}]}
        if "temperature" not in self._rejected:
            body["temperature"] = request.temperature
        if "logprobs" not in self._rejected and "logprobs" not in self.extra_body:
            body |= {"logprobs": True, "top_logprobs": TOP_LOGPROBS}
        limit_field = self._limit_field()
        if limit_field is not None:
            body[limit_field] = max_tokens
        body.update(self.extra_body)
        return {name: value for name, value in body.items() if value is not None}

    def note_accepted(self, body: Mapping[str, object]) -> None:
        """Remember that the endpoint knows these fields, so that a later error about one is about its value."""
        self._accepted.update(body)

    def adapt(self, body: Mapping[str, object], error: str) -> bool:
        """Record which fields the endpoint's error rejects, and return whether the request is worth sending again.

        Only `temperature`, `logprobs` and `max_tokens` can be rejected, and only if `--extra_body` did not set them.
        From then on, `build` leaves out the first two, and sends `max_tokens` as `max_completion_tokens`. The token
        limit is never dropped, so that the cost of a request stays capped.

        Args:
            body: The body that was sent.
            error: The text of the endpoint's error.
        """
        adaptable = [name for name in ADAPTABLE if name in body and name not in self.extra_body]
        # If `max_tokens` was accepted before, or the error speaks of a size, its value is at fault and not its name.
        is_known_field = "max_tokens" in self._accepted or ABOUT_SIZE.search(error) is not None
        # Nor can it be renamed if the user has set or removed `max_completion_tokens`.
        if "max_tokens" in adaptable and (is_known_field or "max_completion_tokens" in self.extra_body):
            adaptable.remove("max_tokens")
        named = [name for name in adaptable if name in error.lower()]
        self._rejected.update(named)
        return bool(named)
