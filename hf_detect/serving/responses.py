"""What the API's routes and the page's share."""

import asyncio
import json
from collections.abc import Coroutine
from typing import Any, TypeVar
from urllib.parse import quote

from fastapi import Request, Response
from fastapi.responses import JSONResponse
from starlette.requests import ClientDisconnect

from ..model.answers import Prediction

Result = TypeVar("Result")


class Json(JSONResponse):
    def render(self, content: Any) -> bytes:
        """Escaped to ASCII, since half an emoji in a text has no UTF-8."""
        return json.dumps(content).encode()


def naming_main_head(content: Any, predictions: list[Prediction]) -> Response:
    """The main head comes first, but JavaScript moves keys that look like numbers."""
    return Json(content, headers={"X-Main-Head": quote(next(iter(predictions[0]["heads"])))} if predictions else None)


async def while_connected(request: Request, work: Coroutine[Any, Any, Result]) -> Result:
    """Cancels the work if the client hangs up. The request's body must have been read."""
    working, leaving = asyncio.create_task(work), asyncio.ensure_future(request.receive())
    try:
        await asyncio.wait([working, leaving], return_when=asyncio.FIRST_COMPLETED)
        if not working.done():
            raise ClientDisconnect
        return working.result()
    finally:
        working.cancel()
        leaving.cancel()
