"""The API's routes."""

from collections.abc import Collection
from typing import Any

from fastapi import Request, Response
from fastapi.exceptions import RequestValidationError
from fastapi_offline import FastAPIOffline
from prometheus_client import CONTENT_TYPE_LATEST, generate_latest
from pydantic import BaseModel, ConfigDict, Field
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect
from starlette.types import ASGIApp

from ..errors import InputError
from ..inference.detector import Detector, scorer_of
from ..model.answers import Prediction, ranked_classes
from ..model.context import text_from_object
from ..settings.serving import MAX_BODY_BYTES, Limits
from ..utils.out_of_memory import is_out_of_memory
from .batcher import Batcher
from .middleware import AccessMiddleware, with_size_error_as_json
from .monitor import Monitor
from .page_routes import add_page
from .responses import Json, naming_main_head, while_connected
from .tables import ChoiceNeededError

NO_TELEMETRY = dict.fromkeys(("tracing", "metrics", "logs", "auto_configure"), False)
BODY_SHAPE = 'Send JSON such as {"inputs": "a text"} or {"inputs": ["a text", ...]}, as Content-Type: application/json.'

# An object is a text with its context.
Input = str | dict[str, str | list[str] | None]


class Parameters(BaseModel):
    model_config = ConfigDict(extra="forbid")

    windows: bool = Field(default=False, description="For /detect: add each window's character range and scores.")
    spans: bool = Field(default=False, description="For /detect: add each sentence's character range and score.")
    explain: bool = Field(default=False, description="For /detect: add each word's character range and weight.")
    top_k: int | None = Field(default=None, ge=1, description="For /: only this many classes.")


class Query(BaseModel):
    model_config = ConfigDict(extra="forbid")

    inputs: Input | list[Input | None] = Field(examples=[["The first text.", "The second text."]])
    parameters: Parameters | None = None
    options: Any = Field(default=None, description="What Hugging Face's clients send here has no effect.")


async def _refuse(_request: Request, error: Exception) -> Response:
    if isinstance(error, HTTPException):
        return Json({"error": error.detail}, error.status_code, error.headers)
    if isinstance(error, RequestValidationError):
        first = error.errors()[0]
        place, fix = ".".join(map(str, first["loc"]))[:200], BODY_SHAPE
        if place.removeprefix("body.") in Parameters.model_fields:
            fix = 'Put it inside "parameters".'
        return Json({"error": f"{place}: {first['msg']}. {fix}"}, 422)
    if isinstance(error, ChoiceNeededError):
        return Json({"error": str(error), "form": error.form.model_dump(), "missing": error.missing}, 422)
    return Json({"error": str(error)}, 503 if is_out_of_memory(error) else 422)


def create_app(detector: Detector, limits: Limits, api_key: str | None, local_names: Collection[str] | None) -> ASGIApp:
    """Build the app. It answers a `Host` that is a loopback address or in `local_names`, or any if that is `None`."""
    batcher = Batcher(detector, monitor := Monitor())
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
    app.add_middleware(
        AccessMiddleware, api_key=api_key, local_names=local_names, max_queue=limits.max_queue, monitor=monitor
    )
    add_page(app, detector, batcher, limits)

    async def predict(request: Request, query: Query, **extras: bool) -> list[Prediction]:
        inputs = query.inputs if isinstance(query.inputs, list) else [query.inputs]
        if len(inputs) > limits.max_texts:
            raise InputError(f"The request has {len(inputs):,} texts, and the limit is {limits.max_texts:,}. Split it.")
        columns = scorer_of(detector).config.context_columns
        try:
            texts = [text_from_object(own, columns) if isinstance(own, dict) else own or "" for own in inputs]
        except TypeError as error:
            raise InputError(str(error)) from None
        return await while_connected(request, batcher.predict(texts, **extras))

    @app.post("/detect")
    async def detect(request: Request, query: Query) -> Response:
        """One `{"id", "heads", "flags"}` for each text, in order."""
        predictions = await predict(request, query, **(query.parameters or Parameters()).model_dump(exclude={"top_k"}))
        return naming_main_head(predictions, predictions)

    @app.post("/")
    async def classify(request: Request, query: Query) -> Response:
        """For each text, the main head's `{"label", "score"}` from the highest score down, with any `"flags"`."""
        top_k = (query.parameters or Parameters()).top_k
        return Json([ranked_classes(prediction)[:top_k] for prediction in await predict(request, query)])

    @app.get("/health")
    async def health() -> dict[str, str]:
        return {"status": "ok"}

    @app.get("/metrics")
    async def metrics() -> Response:
        """In Prometheus's format."""
        return Response(generate_latest(monitor.registry), media_type=CONTENT_TYPE_LATEST)

    return with_size_error_as_json(app)
