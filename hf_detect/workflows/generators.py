"""What `mirror` and `label` share: checking the generators' settings, and the cost of a dry run."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any, TypeVar, cast

from ..errors import InputError
from ..generation.clients.base import Request
from ..generation.clients.body import parse_extra_body
from ..generation.mirroring.prompts import BYTES_PER_TOKEN
from ..settings.fields import hints_of
from ..settings.generators import GeneratorSettings
from ..settings.validation import describe_unknown, validated

Settings = TypeVar("Settings", bound=GeneratorSettings)


def generator_settings(group: type[Settings], flags: Mapping[str, Any]) -> Settings:
    """Validate the flags, and return them as settings, with no generator twice and with `extra_body` parsed."""
    known = hints_of(cast(type, group))
    unknown = [name for name in flags if name not in known]
    if unknown:
        raise InputError(describe_unknown(unknown, known))
    settings = group(**validated(dict(flags), known))
    if not settings.generator:
        raise InputError("Give --generator, a language model such as HuggingFaceTB/SmolLM2-360M-Instruct.")
    extra_body = parse_extra_body(settings.extra_body)
    if extra_body and not settings.endpoint:
        raise InputError("--extra_body is for requests to an --endpoint. Give one, or leave it out.")
    return replace(settings, generator=list(dict.fromkeys(settings.generator)), extra_body=extra_body)


def cost_of(requests: Sequence[Request]) -> dict[str, int]:
    """Return the number of requests, and estimates of their tokens."""
    return {
        "requests": len(requests),
        "prompt_tokens": round(sum(len(request.prompt.encode()) for request in requests) / BYTES_PER_TOKEN),
        "answer_tokens": sum(request.tokens for request in requests),
    }
