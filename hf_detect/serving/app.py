"""The FastAPI app: the routes of the API, and the JSON of its errors."""

from collections.abc import Collection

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
from ..settings.prediction import PredictOptions
from ..settings.serving import MAX_BODY_BYTES, Limits
from ..utils.out_of_memory import is_out_of_memory
from .batcher import Batcher
from .middleware import AccessMiddleware, with_size_error_as_json
from .monitor import Monitor
from .page_routes import add_page
from .responses import AsciiJSONResponse, response_with_main_head, while_connected
from .tables import ChoiceNeededError

NO_TELEMETRY = dict.fromkeys(("tracing", "metrics", "logs", "auto_configure"), False)
BODY_SHAPE = 'Send JSON such as {"inputs": "a text"} or {"inputs": ["a text", ...]}, as Content-Type: application/json.'

# An object is a text with its context.
Input = str | dict[str, str | list[str] | None]


class Parameters(BaseModel):
    """The options of a request."""

    model_config = ConfigDict(extra="forbid")

    windows: bool = Field(default=False, description="For /detect: add each window's character range and scores.")
    spans: bool = Field(default=False, description="For /detect: add each sentence's character range and score.")
    explain: bool = Field(default=False, description="For /detect: add each word's character range and weight.")
    top_k: int | None = Field(default=None, ge=1, description="For /: only this many classes.")


class Query(BaseModel):
    """The body of a request: one text or a list of texts, and any options."""

    model_config = ConfigDict(extra="forbid")

    inputs: Input | list[Input | None] = Field(examples=[["The first text.", "The second text."]])
    parameters: Parameters | None = None
    options: object = Field(default=None, description="What Hugging Face's clients send here has no effect.")


def _describe_invalid_request(error: RequestValidationError) -> str:
    """Return a message that names the first invalid field and the fix, without quoting the field's value."""
    first = error.errors()[0]
    place = ".".join(map(str, first["loc"]))[:200]
    is_misplaced_parameter = place.removeprefix("body.") in Parameters.model_fields
    fix = 'Put it inside "parameters".' if is_misplaced_parameter else BODY_SHAPE
    return f"{place}: {first['msg']}. {fix}"


async def _error_response(_request: Request, error: Exception) -> Response:
    """Return `{"error": message}`, with the status that fits the error."""
    if isinstance(error, HTTPException):
        return AsciiJSONResponse({"error": error.detail}, error.status_code, error.headers)
    if isinstance(error, RequestValidationError):
        return AsciiJSONResponse({"error": _describe_invalid_request(error)}, 422)
    if isinstance(error, ChoiceNeededError):
        return AsciiJSONResponse({"error": str(error), "form": error.form.model_dump(), "missing": error.missing}, 422)
    return AsciiJSONResponse({"error": str(error)}, 503 if is_out_of_memory(error) else 422)


def _texts_of(query: Query, detector: Detector, max_texts: int) -> list[str]:
    """Return the texts of a request, each with its context if it has one. A `null` is an empty text."""
    inputs = query.inputs if isinstance(query.inputs, list) else [query.inputs]
    if len(inputs) > max_texts:
        raise InputError(f"The request has {len(inputs):,} texts, and the limit is {max_texts:,}. Split it.")
    context_columns = scorer_of(detector).config.context_columns
    texts = []
    for entry in inputs:
        if not isinstance(entry, dict):
            texts.append(entry or "")
            continue
        try:
            texts.append(text_from_object(entry, context_columns))
        except TypeError as error:
            raise InputError(str(error)) from None
    return texts


def create_app(detector: Detector, limits: Limits, api_key: str | None, local_names: Collection[str] | None) -> ASGIApp:
    """Build the app that serves a detector: the API, the page and the checks in front of both.

    Args:
        api_key: The key that clients must send, or `None` to ask for none.
        local_names: The names that `Host` may have besides a loopback address. `None` allows every name.
    """
    monitor = Monitor()
    batcher = Batcher(detector, monitor)
    app = FastAPIOffline(
        title="hf-detect",
        description="A score is evidence, not proof.",
        redoc_url=None,
        max_body_size=MAX_BODY_BYTES,
        telemetry=NO_TELEMETRY,
        swagger_ui_parameters={"validatorUrl": None},
        exception_handlers=dict.fromkeys(
            (HTTPException, RequestValidationError, InputError, ClientDisconnect), _error_response
        ),
    )
    app.add_middleware(
        AccessMiddleware, api_key=api_key, local_names=local_names, max_queue=limits.max_queue, monitor=monitor
    )
    add_page(app, detector, batcher, limits)

    async def predict(request: Request, query: Query, options: PredictOptions) -> list[Prediction]:
        texts = _texts_of(query, detector, limits.max_texts)
        return await while_connected(request, batcher.predict(texts, options))

    @app.post("/detect")
    async def detect(request: Request, query: Query) -> Response:
        """Return one `{"id", "heads", "flags"}` for each text, in order."""
        parameters = query.parameters or Parameters()
        options = PredictOptions(windows=parameters.windows, spans=parameters.spans, explain=parameters.explain)
        predictions = await predict(request, query, options)
        return response_with_main_head(predictions, predictions)

    @app.post("/")
    async def classify(request: Request, query: Query) -> Response:
        """Return for each text the main head's `{"label", "score"}` from the highest score down, with any `"flags"`."""
        parameters = query.parameters or Parameters()
        predictions = await predict(request, query, PredictOptions())
        return AsciiJSONResponse([ranked_classes(prediction, parameters.top_k) for prediction in predictions])

    @app.get("/health")
    async def health() -> dict[str, str]:
        """Report that the server is up."""
        return {"status": "ok"}

    @app.get("/metrics")
    async def metrics() -> Response:
        """Return the server's metrics in Prometheus's text format."""
        return Response(generate_latest(monitor.registry), media_type=CONTENT_TYPE_LATEST)

    return with_size_error_as_json(app)
