"""Reading an endpoint's response: a complete answer, or the reason why there is none."""

import json
import math
import re
from itertools import accumulate
from typing import Any

from .base import CUT_OFF, EMPTY, REFUSAL, Answer, Failure, Reply
from .thoughts import without_thoughts

HOW_TO_SET_LIMIT = """To set the token limit yourself, give --extra_body '{"max_tokens": NUMBER}'"""
UNREADABLE = Failure("unreadable", "What it sends is no chat answer")

# Services have their own words for each `finish_reason`, such as Mistral's "model_length".
FINISHED_AT_LIMIT = re.compile(r"length|max_?(output_)?tokens", re.IGNORECASE)
FINISHED_BY_ERROR = re.compile(r"error|abort|cancel|insufficient|timeout|tool_call|function_call", re.IGNORECASE)
FINISHED_BY_FILTER = re.compile(r"filter|safety|refusal|recitation|prohibited|sensitive|guardrail", re.IGNORECASE)

# The same goes for the code and the message of an error.
CONTENT_FILTER = re.compile(
    r"content[ _-]?(filter|policy|management|exists risk)|moderation|safety (filter|system)|guardrail"
    r"|invalid_prompt|data_inspection|(prohibited|inappropriate|unsafe|sensitive)[ _]content"
    r"|(prompt|input|content) (was|is|has been) (flagged|blocked|filtered)",
    re.IGNORECASE,
)
CONTEXT_EXCEEDED = re.compile(r"context[ _](length|size|window)|(prompt|input) is too long", re.IGNORECASE)


def _text_of(content: object) -> str:
    """Return a message's text. In a list of chunks, thoughts are chunks of another type."""
    if isinstance(content, list):
        return "".join(chunk["text"] for chunk in content if chunk["type"] in ("text", "output_text"))
    if content is None or isinstance(content, str):
        return content or ""
    raise TypeError


def _refusal_of(message: dict[str, object]) -> str:
    """Return the text that the endpoint marks as a refusal, in the message or in its chunks."""
    content = message.get("content")
    parts = [message, *content] if isinstance(content, list) else [message]
    return "".join(str(part.get("refusal") or "") for part in parts).strip()


def _first_token(choice: dict[str, Any], answer: str) -> dict[str, float] | None:
    """Return the probabilities that a choice gives for the first token of its answer, after any thoughts."""
    try:
        tokens = choice["logprobs"]["content"]
        start = "".join(token["token"] for token in tokens).rindex(answer)
        ends = accumulate(len(token["token"]) for token in tokens)
        first = next(token for token, end in zip(tokens, ends, strict=True) if end > start)
        return {str(other["token"]): math.exp(min(0, other["logprob"])) for other in first["top_logprobs"]}
    except (ValueError, LookupError, TypeError):
        return None


def read_completion(body: bytes) -> Reply:
    """Return the answer in a chat completion, without the model's thoughts, or else a failure."""
    try:
        choice = json.loads(body)["choices"][0]
        finish_reason = str(choice.get("finish_reason"))
        message = choice.get("message") or {}
        text = _text_of(message.get("content")).strip()
        refusal = _refusal_of(message)
    except (ValueError, LookupError, TypeError, AttributeError):
        return UNREADABLE
    if refusal:
        return Answer(refusal, is_refusal=True)
    if FINISHED_BY_FILTER.search(finish_reason):
        return Failure(REFUSAL, is_permanent=True)
    # Thoughts need have no opening mark, so a reply that was cut off cannot be told from the start of an answer.
    if FINISHED_AT_LIMIT.search(finish_reason):
        return Failure(CUT_OFF, HOW_TO_SET_LIMIT)
    if FINISHED_BY_ERROR.search(finish_reason):
        return Failure("broken off by the endpoint")
    # Some servers fill an empty `content` with a copy of the thoughts.
    thoughts = message.get("reasoning_content") or message.get("reasoning") or ""
    answer = "" if text == str(thoughts).strip() else without_thoughts(text)
    return Answer(answer, probabilities=_first_token(choice, answer)) if answer else Failure(EMPTY)


def completion_tokens(body: bytes) -> int:
    """Return how many tokens the model wrote, with its thoughts, or 0 if the endpoint does not say."""
    try:
        return int(json.loads(body)["usage"]["completion_tokens"])
    except (ValueError, LookupError, TypeError):
        return 0
