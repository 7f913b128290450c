"""The checks of host, origin, key and queue, which a request passes before its body is read.

Every page that is open in a browser can send requests to loopback, so other websites are kept away too.
"""

import asyncio
from base64 import b64decode
from collections.abc import Collection
from contextlib import suppress
from hmac import compare_digest
from ipaddress import ip_address
from urllib.parse import urlsplit

from starlette.datastructures import Headers
from starlette.exceptions import HTTPException
from starlette.responses import JSONResponse, PlainTextResponse, Response
from starlette.types import ASGIApp, Message, Receive, Scope, Send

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


def _offered_key(scope: Scope) -> bytes:
    """Return the key in a request: a bearer token, as programs send it, or the password that a browser asks for."""
    scheme, _, credentials = dict(scope["headers"]).get(b"authorization", b"").partition(b" ")
    if scheme.lower() == b"basic":
        with suppress(ValueError):
            return b64decode(credentials).partition(b":")[2]
    return credentials.strip() if scheme.lower() == b"bearer" else b""


def _unauthorized(scope: Scope) -> Response:
    """Return the 401 response, which makes a browser ask for the key. It is JSON unless HTML was asked for."""
    headers = {"WWW-Authenticate": 'Basic realm="hf-detect"'}
    if b"text/html" in dict(scope["headers"]).get(b"accept", b""):
        return PlainTextResponse(FOR_A_BROWSER, 401, headers)
    return JSONResponse({"error": "Send the API key as a bearer token, or as the password."}, 401, headers)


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
                await JSONResponse({"error": TOO_LARGE}, 413)(scope, receive, send)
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
            return JSONResponse({"error": FOREIGN_HOST}, 403)
        if scope["path"] in OPEN_PATHS:
            return None
        # A browser adds a remembered password to another site's requests, but never a bearer token.
        has_token = self.api_key is not None and headers.get("authorization", "").lower().startswith("bearer ")
        if scope["method"] == "POST" and _is_cross_site(headers) and not has_token:
            return JSONResponse({"error": CROSS_SITE}, 403)
        if self.api_key is not None and not compare_digest(_offered_key(scope), self.api_key.encode()):
            return _unauthorized(scope)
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
            refusal = JSONResponse({"error": "The server is busy. Try again shortly."}, 503, {"Retry-After": "1"})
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
