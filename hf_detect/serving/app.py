"""The FastAPI app: the routes of the API, and the JSON of its errors."""

from collections.abc import Collection, Sequence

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
from . import openai_routes, perspective_routes
from .batcher import Batcher
from .categories import Categories
from .error_responses import PerspectiveError, error_response, is_openai_path, is_perspective_path
from .middleware import AccessMiddleware, with_size_error_as_json
from .monitor import Monitor
from .page_routes import add_page
from .responses import AsciiJSONResponse, response_with_main_head, while_connected
from .tables import ChoiceNeededError

NO_TELEMETRY = dict.fromkeys(("tracing", "metrics", "logs", "auto_configure"), False)
BODY_SHAPE = 'Send JSON such as {"inputs": "a text"} or {"inputs": ["a text", ...]}, as Content-Type: application/json.'
NO_OPTIONS = PredictOptions()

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


def _describe_invalid_request(path: str, error: RequestValidationError) -> str:
    """Return a message that names the first invalid field and the fix, without quoting the field's value."""
    first = error.errors()[0]
    place = ".".join(map(str, first["loc"]))[:200]
    if is_openai_path(path):
        fix = openai_routes.BODY_SHAPE
    elif is_perspective_path(path):
        fix = perspective_routes.BODY_SHAPE
    elif place.removeprefix("body.") in Parameters.model_fields:
        fix = 'Put it inside "parameters".'
    else:
        fix = BODY_SHAPE
    return f"{place}: {first['msg']}. {fix}"


async def _handle_error(request: Request, error: Exception) -> Response:
    """Return an error as JSON, with the status that fits it."""
    path = request.scope["path"]
    if isinstance(error, HTTPException):
        return error_response(path, error.status_code, error.detail, error.headers)
    if isinstance(error, RequestValidationError):
        return error_response(path, 422, _describe_invalid_request(path, error))
    if isinstance(error, PerspectiveError):
        return error.response()
    if isinstance(error, ChoiceNeededError):
        return AsciiJSONResponse({"error": str(error), "form": error.form.model_dump(), "missing": error.missing}, 422)
    return error_response(path, 503 if is_out_of_memory(error) else 422, str(error))


def _texts_of(query: Query, context_columns: Sequence[str] | None) -> list[str]:
    """Return the texts of a request, each with its context if it has one. A `null` is an empty text."""
    inputs = query.inputs if isinstance(query.inputs, list) else [query.inputs]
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


def create_app(
    detector: Detector,
    limits: Limits,
    api_key: str | None,
    local_names: Collection[str] | None,
    category_map: Sequence[str] = (),
    model_name: str = "hf-detect",
) -> ASGIApp:
    """Build the app that serves a detector: the API, the page and the checks in front of both.

    Args:
        api_key: The key that clients must send, or `None` to ask for none.
        local_names: The names that `Host` may have besides a loopback address. `None` allows every name.
        category_map: Pairs of `NAME=CLASS`, which give classes the names that OpenAI's or Perspective's clients use.
        model_name: What `/v1/moderations` calls the model.
    """
    config = scorer_of(detector).config
    categories = Categories(config.heads, category_map)
    monitor = Monitor(config.main_head)
    batcher = Batcher(detector, monitor)
    app = FastAPIOffline(
        title="hf-detect",
        description="A score is evidence, not proof.",
        redoc_url=None,
        max_body_size=MAX_BODY_BYTES,
        telemetry=NO_TELEMETRY,
        swagger_ui_parameters={"validatorUrl": None},
        exception_handlers=dict.fromkeys(
            (HTTPException, RequestValidationError, InputError, ClientDisconnect), _handle_error
        ),
    )
    app.add_middleware(
        AccessMiddleware, api_key=api_key, local_names=local_names, max_queue=limits.max_queue, monitor=monitor
    )
    add_page(app, detector, batcher, limits)

    async def predict(request: Request, texts: list[str], options: PredictOptions = NO_OPTIONS) -> list[Prediction]:
        """Score texts for any route of the API. The page's are not counted, since a review is not live traffic."""
        if len(texts) > limits.max_texts:
            raise InputError(f"The request has {len(texts):,} texts, and the limit is {limits.max_texts:,}. Split it.")
        predictions = await while_connected(request, batcher.predict(texts, options))
        monitor.count_answers(predictions)
        return predictions

    openai_routes.add_openai_routes(app, predict, config.main_head, categories, model_name)
    perspective_routes.add_perspective_routes(app, predict, config, categories)

    @app.post("/detect")
    async def detect(request: Request, query: Query) -> Response:
        """Return one `{"id", "heads", "flags"}` for each text, in order."""
        parameters = query.parameters or Parameters()
        options = PredictOptions(windows=parameters.windows, spans=parameters.spans, explain=parameters.explain)
        predictions = await predict(request, _texts_of(query, config.context_columns), options)
        return response_with_main_head(predictions, predictions)

    @app.post("/")
    async def classify(request: Request, query: Query) -> Response:
        """Return for each text the main head's `{"label", "score"}` from the highest score down, with any `"flags"`."""
        parameters = query.parameters or Parameters()
        predictions = await predict(request, _texts_of(query, config.context_columns))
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
