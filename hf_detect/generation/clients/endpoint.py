"""A model behind an OpenAI-compatible address."""

import logging
import threading
import time
from collections import Counter
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor, as_completed
from contextlib import suppress
from typing import TYPE_CHECKING

from ...errors import InputError, first_line, missing_extra
from ...settings.generators import GeneratorSettings
from ...utils.progress import printable
from .address import base_url, credentials_for
from .base import CUT_OFF, REFUSAL, REJECTED, TOO_LONG, Answer, Failure, OnReply, Reply, Request
from .body import BodyBuilder, parse_extra_body
from .conversations import HOW_TO_RESUME, HOW_TO_SKIP
from .responses import CONTENT_FILTER, CONTEXT_EXCEEDED, HOW_TO_SET_LIMIT, completion_tokens, read_completion
from .thoughts import without_thoughts

if TYPE_CHECKING:
    import httpx2
    import openai

logger = logging.getLogger(__name__)

CONCURRENCY = 4
# The `openai` library retries a 429, a server's error and a timeout. Any other failure gets `TRIES` from us.
RETRIES = 6
TRIES = 3
# The longest `Retry-After` that is honoured. The `openai` package gives up if it is told to wait longer.
MAX_PAUSE_SECONDS = 120
# So many failed requests in a row come from a setting or the account, and not from the texts.
MAX_FAILURES_IN_A_ROW = 8
# These can be about a single request. Any other error is about the endpoint, and stops the run at once.
REJECTING_STATUSES = (400, 403, 413, 422, 451)
# Tokens for a reasoning model's thoughts. A reply that is cut off is requested again with the next.
THOUGHT_BUDGETS = (512, 4096, 16384)


class EndpointClient:
    """A client that sends each request as a chat completion, several at a time."""

    def __init__(self, name: str, settings: GeneratorSettings, asks_for_logprobs: bool = False) -> None:
        self.name = name
        self.url = base_url(str(settings.endpoint))
        self.retried: Counter[str] = Counter()
        self._credentials = credentials_for(self.url)
        self._concurrency = settings.concurrency or CONCURRENCY
        self._timeout = settings.timeout
        self._skip_failed = settings.skip_failed
        self._bodies = BodyBuilder(name, parse_extra_body(settings.extra_body), asks_for_logprobs)
        self._lock = threading.Lock()
        self._not_before = 0.0
        self._first_budget = THOUGHT_BUDGETS[0]
        self._failures_in_a_row = 0
        self._reported: set[str] = set()

    @property
    def fingerprint(self) -> object:
        return [self.url, self.name, *sorted(self._bodies.extra_body.items())]

    def answer_from_raw(self, text: str, is_cut_off: bool) -> Answer | None:
        answer = without_thoughts(text)
        return Answer(answer) if answer and not is_cut_off else None

    def generate(self, requests: Sequence[Request], on_reply: OnReply) -> None:
        with self._connect() as api:
            logger.warning("Sending %d requests, which quote your texts, to %s.", len(requests), self.url)
            stopping = threading.Event()

            def ask(request: Request) -> None:
                if stopping.is_set():
                    return
                try:
                    reply = self._ask(api, request)
                    on_reply(request, reply)
                    self._count(reply)
                except BaseException:
                    stopping.set()
                    raise

            threads = ThreadPoolExecutor(self._concurrency)
            try:
                for done in as_completed(threads.submit(ask, request) for request in requests):
                    done.result()
            finally:  # requests that are under way are paid for, so their answers are still kept
                threads.shutdown(cancel_futures=True)

    def _connect(self) -> "openai.OpenAI":
        try:
            import openai
        except ImportError as error:
            raise missing_extra("--endpoint", "endpoint") from error
        # A redirect, or a proxy without TLS, would show the texts to another host.
        http = openai.DefaultHttpxClient(
            follow_redirects=False,
            trust_env=self.url.startswith("https:"),
            event_hooks={"request": [self._set_headers, self._wait], "response": [self._note_pause]},
        )
        return openai.OpenAI(
            base_url=self.url, api_key="unused", timeout=self._timeout, max_retries=RETRIES, http_client=http
        )

    def _set_headers(self, request: "httpx2.Request") -> None:
        """Replace all headers of an outgoing request with the few that it needs, and this endpoint's credentials.

        The `openai` package adds headers that describe this machine, and others with the values of OPENAI_* environment
        variables. Neither should reach an arbitrary endpoint.
        """
        request.headers.clear()
        request.headers.update(
            {
                "Host": request.url.netloc.decode(),
                "User-Agent": "hf_detect",
                "Accept": "application/json",
                "Content-Type": "application/json",
                "Content-Length": str(len(request.content)),
                **self._credentials.headers,
            }
        )

    def _wait(self, _request: "httpx2.Request") -> None:
        """Sleep until the time that the endpoint named, which another thread may put off meanwhile."""
        while True:
            pause = self._not_before - time.monotonic()
            if pause <= 0:
                return
            time.sleep(pause)

    def _note_pause(self, response: "httpx2.Response") -> None:
        """Hold back all requests as `Retry-After` asks. `openai` itself holds back only the rejected one."""
        if not response.is_error:
            return
        with suppress(KeyError, ValueError):
            pause = float(response.headers["retry-after"])
            if pause <= MAX_PAUSE_SECONDS:
                self._not_before = max(self._not_before, time.monotonic() + pause)

    def _ask(self, api: "openai.OpenAI", request: Request) -> Reply:
        """Send a request until it has an answer or a permanent failure, or has used up its tries."""
        budget = self._first_budget
        tries = 1
        while True:
            reply = self._send(api, request, budget)
            if isinstance(reply, Answer) or reply.is_permanent or tries == TRIES:
                return reply
            if reply.reason == CUT_OFF:
                if budget == THOUGHT_BUDGETS[-1] or not self._bodies.sets_limit:
                    return reply
                budget = THOUGHT_BUDGETS[THOUGHT_BUDGETS.index(budget) + 1]
            tries += 1
            with self._lock:
                self.retried[reply.reason] += 1

    def _send(self, api: "openai.OpenAI", request: Request, budget: int) -> Reply:
        """Send a request with `budget` tokens for thoughts, and again if the endpoint rejects a field of ours."""
        import openai

        body = self._bodies.build(request, max_tokens=2 * request.tokens + budget)
        try:
            response = api.post("/chat/completions", body=body, cast_to=bytes)
        except openai.APIError as error:
            failure = self._failure(error, budget)
            if failure.reason == REJECTED and self._bodies.adapt(body, str(error.body)):
                return self._send(api, request, budget)
            return failure
        self._bodies.note_accepted(body)
        reply = read_completion(response)
        # A model that needed this much room will need it again, and a try with less would be paid for nothing.
        if isinstance(reply, Answer) and completion_tokens(response) > 2 * request.tokens + self._first_budget:
            self._first_budget = max(self._first_budget, budget)
        return reply

    def _failure(self, error: "openai.APIError", budget: int) -> Failure:
        """Return the failure that an error means for one request, or raise if no other request can succeed."""
        import openai

        status = getattr(error, "status_code", None)
        if status == 401:  # its message often quotes a part of the key
            raise self._stopped(self._credentials.advice) from None
        message = self._message_of(error)
        if isinstance(error, openai.InternalServerError | openai.APITimeoutError):
            if self._skip_failed:
                return Failure("no response", message)
            raise self._stopped(message, HOW_TO_SKIP) from None
        if status not in REJECTING_STATUSES:
            raise self._stopped(message) from None
        if CONTENT_FILTER.search(str(error.body)):
            return Failure(REFUSAL, message, is_permanent=True)
        # With a raised budget it may be our limit that does not fit, and not the prompt.
        if budget > THOUGHT_BUDGETS[0]:
            return Failure(REJECTED, f"{message}. {HOW_TO_SET_LIMIT}")
        if status == 413 or CONTEXT_EXCEEDED.search(str(error.body)):
            return Failure(TOO_LONG, message, is_permanent=True)
        if status == 403 and not self._credentials.key:
            message += f". {self._credentials.advice}"
        return Failure(REJECTED, message)

    def _message_of(self, error: "openai.APIError") -> str:
        """Return what the endpoint said, shortened, safe to print and without the key."""
        message = first_line(error)
        # `openai` quotes only an error in OpenAI's form, and not Gemini's list or FastAPI's `detail`.
        if error.body and not (isinstance(error.body, dict) and error.body.get("message")):
            message += f" - {' '.join(str(error.body).split())}"
        if self._credentials.key:
            message = message.replace(self._credentials.key, "[the key]")
        return printable(message[:400].rstrip("."))

    def _count(self, reply: Reply) -> None:
        """Report the first permanent failure of each kind, and stop the run after many others in a row."""
        with self._lock:
            if isinstance(reply, Answer):
                self._failures_in_a_row = 0
            elif not reply.is_permanent and not self._skip_failed:
                self._failures_in_a_row += 1
                if self._failures_in_a_row >= MAX_FAILURES_IN_A_ROW:
                    raise self._stopped(str(reply), HOW_TO_SKIP)
            elif reply.detail and reply.reason not in self._reported:
                self._reported.add(reply.reason)
                logger.warning("A request to %s failed: %s.", self.url, reply)

    def _stopped(self, cause: str, advice: str = "") -> InputError:
        """Return the error that stops the run."""
        return InputError(f"{self.name!r} at {self.url} gave no answer: {cause}. {HOW_TO_RESUME} {advice}".strip())
