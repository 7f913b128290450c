"""The routes."""

import asyncio
import json
import tempfile
from pathlib import Path
from typing import Any
from urllib.parse import quote

from fastapi import FastAPI, Request, Response
from fastapi.exceptions import RequestValidationError
from fastapi.responses import FileResponse, JSONResponse
from fastapi.staticfiles import StaticFiles
from fastapi_offline import FastAPIOffline
from prometheus_client import CONTENT_TYPE_LATEST, generate_latest
from pydantic import BaseModel, ConfigDict, Field
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect

from ..data.io.reader import Text
from ..errors import InputError
from ..inference.detector import Detector, scorer_of
from ..inference.passages import MARKED_ABOVE
from ..inference.predict_file import answer_of_row
from ..inference.wording import FLAG_WORDS
from ..model.answers import Prediction, ranked_classes
from ..training.task import TASKS, Task
from .batcher import Batcher
from .gate import Gate
from .limits import MAX_BODY_BYTES, MAX_DOCUMENT_BYTES, Limits
from .monitor import Monitor
from .uploads import read_documents, read_upload, results_csv, unread_document

PAGE = Path(__file__).with_name("page")
PAGE_POLICY = "default-src 'none'; script-src 'self'; style-src 'self'; connect-src 'self'; img-src data:"
NO_TELEMETRY = dict.fromkeys(("tracing", "metrics", "logs", "auto_configure"), False)
BODY_SHAPE = 'Send JSON such as {"inputs": "a text"} or {"inputs": ["a text", ...]}, as Content-Type: application/json.'


class Parameters(BaseModel):
    model_config = ConfigDict(extra="forbid")

    windows: bool = Field(default=False, description="For /detect: add each window's character range and scores.")
    spans: bool = Field(default=False, description="For /detect: add each sentence's character range and score.")
    top_k: int | None = Field(default=None, ge=1, description="For /: only this many classes.")


class Query(BaseModel):
    inputs: str | list[str | None] = Field(examples=[["The first text.", "The second text."]])
    parameters: Parameters | None = None


class _Json(JSONResponse):
    def render(self, content: Any) -> bytes:
        """Escaped to ASCII, since half an emoji in a text has no UTF-8."""
        return json.dumps(content).encode()


async def _refuse(_request: Request, error: Exception) -> Response:
    if isinstance(error, HTTPException):
        return _Json({"error": error.detail}, error.status_code, error.headers)
    if isinstance(error, RequestValidationError):
        first = error.errors()[0]
        return _Json({"error": f"{'.'.join(map(str, first['loc']))[:200]}: {first['msg']}. {BODY_SHAPE}"}, 422)
    return _Json({"error": str(error)}, 422)


def _naming_main_head(content: Any, predictions: list[Prediction]) -> Response:
    """The main head comes first, but JavaScript moves keys that look like numbers."""
    return _Json(content, headers={"X-Main-Head": quote(next(iter(predictions[0]["heads"])))} if predictions else None)


def create_app(detector: Detector, text_columns: list[str], limits: Limits, api_key: str | None) -> FastAPI:
    monitor = Monitor()
    batcher, one_file_at_a_time = Batcher(detector, monitor), asyncio.Lock()
    app = FastAPIOffline(
        title="hf-detect",
        description="A score is evidence, not proof.",
        redoc_url=None,
        max_body_size=MAX_BODY_BYTES,
        telemetry=NO_TELEMETRY,
        swagger_ui_parameters={"validatorUrl": None},
        exception_handlers=dict.fromkeys(
            (HTTPException, RequestValidationError, InputError, ClientDisconnect), _refuse
        ),
    )
    app.add_middleware(Gate, api_key=api_key, max_queue=limits.max_queue, monitor=monitor)
    app.mount("/page", StaticFiles(directory=PAGE))

    async def predict(query: Query, windows: bool = False, spans: bool = False) -> list[Prediction]:
        texts = [query.inputs] if isinstance(query.inputs, str) else query.inputs
        if len(texts) > limits.max_texts:
            raise InputError(f"The request has {len(texts):,} texts, and the limit is {limits.max_texts:,}. Split it.")
        return await batcher.predict([text or "" for text in texts], windows, spans)

    @app.post("/detect")
    async def detect(query: Query) -> Response:
        """One `{"id", "heads", "flags"}` for each text, in order."""
        parameters = query.parameters or Parameters()
        predictions = await predict(query, parameters.windows, parameters.spans)
        return _naming_main_head(predictions, predictions)

    @app.post("/")
    async def classify(query: Query) -> Response:
        """For each text, the main head's `{"label", "score"}` from the highest score down, with any `"flags"`."""
        top_k = (query.parameters or Parameters()).top_k
        return _Json([ranked_classes(prediction)[:top_k] for prediction in await predict(query)])

    async def answer_rows(items: list[Text]) -> Response:
        texts, config = [item.text for item in items], scorer_of(detector).config
        answers = await batcher.predict(texts, windows=True, spans=config.reads_tokens)
        predictions = [answer_of_row(item, own) | {"id": item.id} for item, own in zip(items, answers, strict=True)]
        sheet = await asyncio.to_thread(results_csv, config, items, predictions)
        # A browser would round a long number.
        shown = [prediction | {"id": str(prediction["id"])} for prediction in predictions]
        return _naming_main_head({"texts": texts, "predictions": shown, "csv": sheet}, predictions)

    @app.post("/file", include_in_schema=False)
    async def score_file(request: Request, suffix: str, column: str = "") -> Response:
        content, columns = await request.body(), [column] if column.strip() else text_columns
        async with one_file_at_a_time:
            items = await asyncio.to_thread(read_upload, content, suffix, columns, limits.max_texts)
        return await answer_rows(items)

    @app.post("/documents", include_in_schema=False, max_body_size=MAX_DOCUMENT_BYTES)
    async def score_documents(request: Request, name: str, too_large: bool = False) -> Response:
        """One document, or a zip of them. The page does not send one that is `too_large`, and still needs its row."""
        if too_large:
            return await answer_rows([unread_document(name, "too_large")])
        with tempfile.TemporaryFile() as content:
            async for chunk in request.stream():
                content.write(chunk)
            async with one_file_at_a_time:  # PDFium is not safe in several threads
                items = await asyncio.to_thread(read_documents, content, name, limits.max_texts)
        return await answer_rows(items)

    @app.get("/about", include_in_schema=False)
    async def about() -> dict[str, Any]:
        """What the page needs to put answers into words."""
        config = scorer_of(detector).config
        return {
            "flags": FLAG_WORDS,
            "verdicts": TASKS.get(config.task, Task).verdicts,
            "innocent": config.heads[0].negative_label,
            "spans": config.reads_tokens,
            "markedAbove": MARKED_ABOVE,
            "maxBytes": MAX_DOCUMENT_BYTES,
        }

    @app.get("/", include_in_schema=False)
    async def page() -> Response:
        return FileResponse(PAGE / "index.html", headers={"Content-Security-Policy": PAGE_POLICY})

    @app.get("/health")
    async def health() -> dict[str, str]:
        return {"status": "ok"}

    @app.get("/metrics")
    async def metrics() -> Response:
        """In Prometheus's format."""
        return Response(generate_latest(monitor.registry), media_type=CONTENT_TYPE_LATEST)

    return app
