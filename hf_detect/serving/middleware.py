"""The checks of host, origin, key and queue, which a request passes before its body is read.

Every page that is open in a browser can send requests to loopback, so other websites are kept away too.
"""

import asyncio
from base64 import b64decode
from collections.abc import Collection
from contextlib import suppress
from hmac import compare_digest
from ipaddress import ip_address
from urllib.parse import parse_qs, urlsplit

from starlette.datastructures import Headers
from starlette.exceptions import HTTPException
from starlette.responses import PlainTextResponse, Response
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from .error_responses import error_response, is_openai_path, is_perspective_path
from .monitor import Monitor

# A client that stalls would hold its place in the queue, and hold up a shutdown.
BODY_SECONDS = 60
TOO_LARGE = "The request is too large for this server. Split it into smaller parts."
# These need no key, and take no place in the queue.
OPEN_PATHS = ("/health", "/metrics")
# The page sends this header. A browser lets another site send it only if the server agrees, which this one never does.
PAGE_HEADER = "X-Requested-With"
FOR_A_BROWSER = "This page needs its API key. Load it again, and type the key as the password, with any name."
FOREIGN_HOST = (
    "This server has no API key, so it answers only at localhost. "
    "To reach it by another name, its owner must set HF_DETECT_API_KEY."
)
CROSS_SITE = "This server takes no requests from the pages of other sites."


def _is_local_host(headers: Headers, local_names: Collection[str]) -> bool:
    """Return whether `Host` names this machine. A site that points its name at loopback still sends that name."""
    try:
        name = urlsplit("//" + headers.get("host", "")).hostname or ""
        return name in local_names or ip_address(name).is_loopback
    except ValueError:
        return False


def _is_cross_site(headers: Headers) -> bool:
    """Return whether a browser sent the request for another site's page. Other programs send none of these headers."""
    if "sec-fetch-site" in headers:
        return headers["sec-fetch-site"] not in ("same-origin", "none")
    # Over plain http to another machine, browsers send only `Origin`, and a proxy may have rewritten `Host`.
    if "origin" not in headers or PAGE_HEADER in headers:
        return False
    return headers["origin"].partition("://")[2] != headers.get("host")


def _credentials(scope: Scope, scheme: bytes) -> bytes:
    """Return what the `Authorization` header holds, if it has this scheme."""
    given_scheme, _, credentials = dict(scope["headers"]).get(b"authorization", b"").partition(b" ")
    return credentials.strip() if given_scheme.lower() == scheme else b""


def _token(scope: Scope) -> bytes:
    """Return the key that a program sent: as a bearer token, or on Perspective's routes also as Google takes it."""
    if is_perspective_path(scope["path"]):
        # Latin-1 keeps every byte as it is.
        query = parse_qs(scope["query_string"].decode("latin-1"), encoding="latin-1")
        key = query.get("key", [""])[0].encode("latin-1") or dict(scope["headers"]).get(b"x-goog-api-key")
        if key:
            return key
    return _credentials(scope, b"bearer")


def _password(scope: Scope) -> bytes:
    """Return the password that a browser sent."""
    with suppress(ValueError):
        return b64decode(_credentials(scope, b"basic")).partition(b":")[2]
    return b""


def _unauthorized(scope: Scope, has_key: bool) -> Response:
    """Return the response to a missing or wrong key. Ours is a 401, which makes a browser ask for the key."""
    path = scope["path"]
    if is_perspective_path(path):
        return error_response(path, 401 if has_key else 403, "Send this server's API key as ?key=KEY.")
    headers = {"WWW-Authenticate": 'Basic realm="hf-detect"'}
    if b"text/html" in dict(scope["headers"]).get(b"accept", b"") and not is_openai_path(path):
        return PlainTextResponse(FOR_A_BROWSER, 401, headers)
    return error_response(path, 401, "Send the API key as a bearer token, or as the password.", headers)


def with_size_error_as_json(app: ASGIApp) -> ASGIApp:
    """Wrap an app so that its 413 response is JSON, like its other errors.

    Starlette's limit on a body lies outside every middleware, and answers in plain text.
    """

    async def wrapped(scope: Scope, receive: Receive, send: Send) -> None:
        is_too_large = False

        async def send_as_json(message: Message) -> None:
            nonlocal is_too_large
            if message.get("status") == 413:
                is_too_large = True
                await error_response(scope["path"], 413, TOO_LARGE)(scope, receive, send)
            elif not is_too_large:
                await send(message)

        await app(scope, receive, send_as_json)

    return wrapped


class AccessMiddleware:
    """Refuses requests that fail a check or find the queue full, and records the metrics of those that ask for scores.

    `create_app` describes `api_key` and `local_names`.
    """

    def __init__(
        self, app: ASGIApp, api_key: str | None, local_names: Collection[str] | None, max_queue: int, monitor: Monitor
    ) -> None:
        self.app = app
        self.api_key = api_key
        self.local_names = local_names
        self.max_queue = max_queue
        self.monitor = monitor
        self.accepted = 0  # and not yet answered
        monitor.queue.set_function(lambda: self.accepted)

    def _refusal(self, scope: Scope) -> Response | None:
        """Return the error response for a request with a wrong host, origin or key, or `None` if it passes."""
        headers = Headers(scope=scope)
        if self.local_names is not None and not _is_local_host(headers, self.local_names):
            return error_response(scope["path"], 403, FOREIGN_HOST)
        if scope["path"] in OPEN_PATHS:
            return None
        # A browser adds a remembered password to another site's requests, but never a token. So where a token lets
        # such a request pass, the token is what must be right.
        token = _token(scope)
        has_token = self.api_key is not None and bool(token)
        if scope["method"] == "POST" and _is_cross_site(headers) and not has_token:
            return error_response(scope["path"], 403, CROSS_SITE)
        key = token or _password(scope)
        if self.api_key is not None and not compare_digest(key, self.api_key.encode()):
            return _unauthorized(scope, bool(key))
        return None

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            await self.app(scope, receive, send)
            return
        is_scoring = scope["method"] == "POST" and scope["path"] not in OPEN_PATHS

        async def counting_send(message: Message) -> None:
            if is_scoring and message["type"] == "http.response.start":
                self.monitor.requests.labels(message["status"]).inc()
            await send(message)

        refusal = self._refusal(scope)
        if refusal is not None:
            await refusal(scope, receive, counting_send)
        elif not is_scoring:
            await self.app(scope, receive, send)
        elif self.accepted >= self.max_queue:
            refusal = error_response(scope["path"], 503, "The server is busy. Try again shortly.", {"Retry-After": "1"})
            await refusal(scope, receive, counting_send)
        else:
            await self._admit(scope, receive, counting_send)

    async def _admit(self, scope: Scope, receive: Receive, send: Send) -> None:
        """Pass a request to the app. It holds a place in the queue, and its body must arrive in time."""
        deadline: float | None = asyncio.get_running_loop().time() + BODY_SECONDS

        async def receive_in_time() -> Message:
            nonlocal deadline
            try:
                async with asyncio.timeout_at(deadline):
                    message = await receive()
            except TimeoutError:
                raise HTTPException(408, f"The request took over {BODY_SECONDS} seconds to arrive.") from None
            if not message.get("more_body"):
                deadline = None  # after the body, a route listens only for a disconnect
            return message

        self.accepted += 1
        try:
            with self.monitor.seconds.time():
                await self.app(scope, receive_in_time, send)
        finally:
            self.accepted -= 1
