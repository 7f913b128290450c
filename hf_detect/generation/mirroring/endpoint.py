"""A model behind an OpenAI-compatible address."""

import logging
import os
import time
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor, as_completed
from contextlib import suppress
from typing import Any
from urllib.parse import urlsplit

from ...errors import InputError, first_line, missing_extra
from .asking import Answer, Keep, Request
from .options import KEY_VARIABLE

logger = logging.getLogger(__name__)

CONCURRENCY = 4
RETRIES = 6
# The client gives up where it is told to wait longer.
MAX_PAUSE_SECONDS = 120
# So many failures before any answer come from a setting, and not from the texts.
MAX_EARLY_FAILURES = 8
# Models that reason spend tokens before they answer.
SPARE_TOKENS = 512


def checked_address(endpoint: str) -> str:
    with suppress(ValueError):
        parts = urlsplit(endpoint.strip())
        if "@" in parts.netloc or parts.query:
            raise InputError(f"--endpoint must hold no password or query. Put a key in {KEY_VARIABLE}.")
        if parts.scheme in ("http", "https") and parts.hostname and parts.port != 0:
            path = parts.path.rstrip("/").removesuffix("/chat/completions")
            return parts._replace(path=path or "/v1").geturl()
    raise InputError("--endpoint must be an address such as http://127.0.0.1:8080/v1.")


class EndpointWriter:
    def __init__(self, name: str, endpoint: str, concurrency: int | None, timeout: float) -> None:
        self.name, self.address = name, checked_address(endpoint)
        self._concurrency, self._timeout = concurrency or CONCURRENCY, timeout
        self._key = os.environ.get(KEY_VARIABLE, "").strip()
        if not self._key.isascii() or not self._key.isprintable():
            raise InputError(f"{KEY_VARIABLE} holds characters that no key has. Set it again.")
        self._unsupported: set[str] = set()
        self._not_before, self._answers, self._failures = 0.0, 0, 0

    @property
    def identity(self) -> Any:
        return [self.address, self.name]

    def _wait(self, _request: Any) -> None:
        while (pause := self._not_before - time.monotonic()) > 0:
            time.sleep(pause)

    def _note_pause(self, response: Any) -> None:
        """The client holds back the request that was turned away. This holds back the others too."""
        with suppress(KeyError, ValueError):
            if response.is_error and (pause := float(response.headers["retry-after"])) <= MAX_PAUSE_SECONDS:
                self._not_before = max(self._not_before, time.monotonic() + pause)

    def write(self, requests: Sequence[Request], keep: Keep) -> None:
        try:
            import openai
        except ImportError as error:
            raise missing_extra("--endpoint", "endpoint") from error
        logger.warning("Sending %d requests, which quote your texts, to %s.", len(requests), self.address)
        # A redirect, or a proxy without TLS, would show the texts to another host.
        http = openai.DefaultHttpxClient(
            follow_redirects=False,
            trust_env=self.address.startswith("https:"),
            event_hooks={"request": [self._wait], "response": [self._note_pause]},
        )
        options: dict[str, Any] = {"timeout": self._timeout, "max_retries": RETRIES, "http_client": http}
        with openai.OpenAI(base_url=self.address, api_key=self._key or "none", **options) as client:
            threads = ThreadPoolExecutor(self._concurrency)
            try:
                for done in as_completed(threads.submit(self._ask, client, own, keep) for own in requests):
                    done.result()
            except openai.APIError as error:
                raise self._stopped(error) from None
            finally:  # requests that are under way are paid for, so their answers are still kept
                threads.shutdown(cancel_futures=True)

    def _cause(self, error: Exception) -> str:
        if getattr(error, "status_code", 0) == 401:  # such a message often quotes a part of the key
            return f"it does not accept the key in {KEY_VARIABLE}"
        return (first_line(error).replace(self._key, "[the key]") if self._key else first_line(error))[:400].rstrip(".")

    def _stopped(self, error: Exception) -> InputError:
        return InputError(
            f"{self.name!r} at {self.address} gave no answer: {self._cause(error)}. "
            "Any answers so far are kept, and the same command goes on from them."
        )

    def _ask(self, client: Any, request: Request, keep: Keep, tries: int = 3) -> None:
        from openai import BadRequestError

        wishes = {"temperature": request.temperature, "max_tokens": 2 * request.tokens + SPARE_TOKENS}
        wishes = {name: value for name, value in wishes.items() if name not in self._unsupported}
        try:
            messages = [{"role": "user", "content": request.prompt}]
            choice = client.chat.completions.create(model=self.name, messages=messages, **wishes).choices[0]
            text = "" if choice.finish_reason == "content_filter" else (choice.message.content or "").strip()
        except (BadRequestError, ValueError, AttributeError, TypeError, LookupError) as error:
            is_rejected = isinstance(error, BadRequestError)
            if is_unsupported := (parameter := getattr(error, "param", None)) in wishes:
                self._unsupported.add(parameter)
            if tries > 1 and (is_unsupported or not is_rejected):
                self._ask(client, request, keep, tries - 1)
                return
            self._failures += 1
            if not self._answers and self._failures >= MAX_EARLY_FAILURES:
                raise self._stopped(error if is_rejected else ValueError("what it sends is no chat answer")) from None
            if is_rejected and self._failures == 1:
                logger.warning("%s rejected a request: %s.", self.address, self._cause(error))
            keep(request, Answer("", failure="rejected by the endpoint" if is_rejected else "unreadable"))
            return
        self._answers += 1
        keep(request, Answer(text, choice.finish_reason == "length"))
