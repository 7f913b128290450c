"""Helpers for both the API's routes and the page's: JSON responses, and stopping work for a client that has left."""

import asyncio
import json
from collections.abc import Awaitable, Callable
from typing import TypeVar
from urllib.parse import quote

from fastapi import Request, Response
from fastapi.responses import JSONResponse
from starlette.requests import ClientDisconnect

from ..model.answers import Prediction

Result = TypeVar("Result")
# Scores the texts of a request, within the server's limits, and counts the answers.
Predict = Callable[[Request, list[str]], Awaitable[list[Prediction]]]


class AsciiJSONResponse(JSONResponse):
    """A JSON response that is escaped to ASCII, since a lone surrogate in a text (half an emoji) has no UTF-8."""

    def render(self, content: object) -> bytes:
        return json.dumps(content).encode()


def response_with_main_head(content: object, predictions: list[Prediction]) -> Response:
    """Return `content` as JSON, with the name of the predictions' main head in the header `X-Main-Head`.

    The main head is the first key of `heads`, but JavaScript reorders keys that look like numbers.
    """
    if not predictions:
        return AsciiJSONResponse(content)
    main_head = next(iter(predictions[0]["heads"]))
    return AsciiJSONResponse(content, headers={"X-Main-Head": quote(main_head)})


async def while_connected(request: Request, work: Awaitable[Result]) -> Result:
    """Return the result of `work`, or cancel it and raise `ClientDisconnect` if the client hangs up first.

    The request's body must have been read.
    """
    task = asyncio.ensure_future(work)
    disconnect = asyncio.ensure_future(request.receive())
    try:
        await asyncio.wait([task, disconnect], return_when=asyncio.FIRST_COMPLETED)
        if not task.done():
            raise ClientDisconnect
        return task.result()
    finally:
        task.cancel()
        disconnect.cancel()
