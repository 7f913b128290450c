"""Perspective's API: `POST /v1alpha1/comments:analyze`, and the discovery document that Google's clients read."""

import asyncio
import json
from typing import Literal

from fastapi import FastAPI, Request, Response
from pydantic import BaseModel, ConfigDict, Field, model_validator
from pydantic.alias_generators import to_camel

from ..errors import quoted_list
from ..inference.formats.wording import UNCERTAIN
from ..model.answers import Prediction, main_answer
from ..model.context import in_context, joined_context
from ..model.scope import OTHER_LANGUAGE, SAMPLE_CHARACTERS, UNUSUAL_LENGTH, likely_languages
from ..model.settings import DetectorSettings
from ..model.texts import count_words
from .categories import Categories, attribute_name
from .error_responses import PerspectiveError
from .responses import AsciiJSONResponse, Predict

BODY_SHAPE = 'Send JSON such as {"comment": {"text": "a text"}, "requestedAttributes": {"TOXICITY": {}}}.'
ANALYZE_PATH = "v1alpha1/comments:analyze"
UNKNOWN_LANGUAGE = "und"


class Message(BaseModel):
    """A part of a request. As in all of Google's APIs, a field's name may be in camel case or in snake case."""

    model_config = ConfigDict(alias_generator=to_camel, populate_by_name=True, extra="forbid")


class TextEntry(Message):
    """A comment, or a text of its context."""

    text: str | None = None
    type: Literal["TEXT_TYPE_UNSPECIFIED", "PLAIN_TEXT", "HTML"] | None = None


class ArticleAndParentComment(Message):
    """The context of a comment under an article."""

    article: TextEntry | None = None
    parent_comment: TextEntry | None = None


class Context(Message):
    """What came before a comment. Only a model that was trained with a context reads it."""

    entries: list[TextEntry] | None = None
    article_and_parent_comment: ArticleAndParentComment | None = None

    def joined(self) -> str:
        """Return the context as the model reads it."""
        thread = self.article_and_parent_comment
        entries: list[TextEntry | None] = list(self.entries or ())
        if thread:
            entries += [thread.article, thread.parent_comment]
        return joined_context(entry.text for entry in entries if entry)


class AttributeParameters(Message):
    """The options of one requested attribute."""

    score_type: str | None = None
    score_threshold: float | None = None


class AnalyzeCommentRequest(Message):
    """The body of `POST /v1alpha1/comments:analyze`."""

    comment: TextEntry | None = None
    requested_attributes: dict[str, AttributeParameters | None] | None = None
    context: Context | None = None
    languages: list[str] | str | None = Field(default=None, description="Echoed. The text decides what is in scope.")
    drop_unsupported_attributes: bool | None = None
    client_token: str | None = None
    # These have no effect.
    span_annotations: bool | None = None
    do_not_store: bool | None = None
    session_id: str | None = None
    community_id: str | None = None

    @model_validator(mode="before")
    @classmethod
    def _parse_bytes(cls, body: object) -> object:
        """Parse a body that was not sent as `application/json`, since many of Perspective's clients send it so."""
        try:
            return json.loads(body) if isinstance(body, bytes) else body
        except RecursionError:
            raise ValueError("it is nested too deeply") from None


def _text_of(body: AnalyzeCommentRequest, config: DetectorSettings) -> str:
    """Return the comment, with its context if the model reads one."""
    comment = body.comment or TextEntry()
    if comment.type == "HTML":
        raise PerspectiveError("Currently, only 'PLAIN_TEXT' comments are supported")
    context = body.context
    if context and context.entries and context.article_and_parent_comment:
        raise PerspectiveError(
            "Context can have either entries or article_and_parent_comment, but both fields were populated."
        )
    return in_context(comment.text or "", context.joined() if context and config.context_columns else None)


def _score_thresholds(body: AnalyzeCommentRequest, categories: Categories) -> dict[str, float]:
    """Check the requested attributes, and return for each the lowest score that the client wants to see."""
    if not body.requested_attributes:
        raise PerspectiveError("Missing requested_attributes", "NO_REQUESTED_ATTRIBUTES")
    thresholds = {}
    for name, given in body.requested_attributes.items():
        if name.lower() != UNCERTAIN and categories.find(name) is None:
            known = quoted_list(dict.fromkeys(map(attribute_name, [*categories.named, UNCERTAIN])), 50)
            raise PerspectiveError(
                f"Unknown requested attribute: {name:.100}. This model has {known}. "
                "To give a class another name, start the server with --category_map NAME=CLASS."
            )
        parameters = given or AttributeParameters()
        if parameters.score_type not in (None, "SCORE_TYPE_UNSPECIFIED", "PROBABILITY"):
            raise PerspectiveError(
                f"Requested score type {parameters.score_type:.100} is not supported by attribute {name}"
            )
        thresholds[name] = parameters.score_threshold or 0.0
    return thresholds


def _raise_for_no_verdict(config: DetectorSettings, text: str, flags: list[str]) -> None:
    """Raise Perspective's error for the reason that a text has no verdict, if Perspective has one for it."""
    if "unknown_tokens" in flags:
        raise PerspectiveError("Unable to detect language", "LANGUAGE_DETECTION_FAILED")
    if "empty" in flags:
        raise PerspectiveError("Comment must be non-empty.", "COMMENT_EMPTY")
    is_too_short = config.scope is not None and count_words(text) < config.scope["min_words"]
    if UNUSUAL_LENGTH in flags and not is_too_short:
        raise PerspectiveError("Comment text too long.", "COMMENT_TOO_LONG")


def _language_error(attribute: str, detected: list[str]) -> PerspectiveError:
    return PerspectiveError(
        f"Attribute {attribute} does not support request languages: {', '.join(detected)}",
        "LANGUAGE_NOT_SUPPORTED_BY_ATTRIBUTE",
        languageNotSupportedByAttributeError={"detectedLanguages": detected, "attribute": attribute},
    )


def _attribute_scores(
    categories: Categories, thresholds: dict[str, float], text: str, prediction: Prediction
) -> dict[str, object]:
    """Return each attribute whose score reaches its threshold. Its one span is the whole text, in UTF-16 units."""
    length = len(text.encode("utf-16-le", "surrogatepass")) // 2
    attribute_scores: dict[str, object] = {}
    for name, threshold in thresholds.items():
        category = categories.find(name)
        if name.lower() == UNCERTAIN or category is None:
            value = float(main_answer(prediction)["label"] is None)
        else:
            value = category.score(prediction)
        if value >= threshold:
            score = {"value": value, "type": "PROBABILITY"}
            span = {"begin": 0, "end": length, "score": score}
            attribute_scores[name] = {"spanScores": [span], "summaryScore": score}
    return attribute_scores


def _discovery_document(root_url: str) -> dict[str, object]:
    """Return as much of a discovery document as Google's clients need to call `comments.analyze`."""
    method = {
        "id": "commentanalyzer.comments.analyze",
        "path": ANALYZE_PATH,
        "httpMethod": "POST",
        "parameters": {},
        "parameterOrder": [],
        "request": {"$ref": "AnalyzeCommentRequest"},
        "response": {"$ref": "AnalyzeCommentResponse"},
    }
    return {
        "kind": "discovery#restDescription",
        "name": "commentanalyzer",
        "version": "v1alpha1",
        "rootUrl": root_url,
        "baseUrl": root_url,
        "servicePath": "",
        "parameters": {"key": {"type": "string", "location": "query"}},
        "schemas": {
            name: {"id": name, "type": "object", "properties": {}}
            for name in ("AnalyzeCommentRequest", "AnalyzeCommentResponse")
        },
        "resources": {"comments": {"methods": {"analyze": method}}},
    }


def add_perspective_routes(app: FastAPI, predict: Predict, config: DetectorSettings, categories: Categories) -> None:
    """Add the routes that Perspective's clients call."""

    @app.post(f"/{ANALYZE_PATH}")
    async def analyze(request: Request, body: AnalyzeCommentRequest) -> Response:
        """Answer as Perspective does, with the model's classes as attributes."""
        text = _text_of(body, config)
        thresholds = _score_thresholds(body, categories)
        [prediction] = await predict(request, [text])
        languages_of_text = await asyncio.to_thread(likely_languages, text[:SAMPLE_CHARACTERS])
        detected = languages_of_text[:1] or [UNKNOWN_LANGUAGE]

        has_verdict = main_answer(prediction)["label"] is not None
        if not has_verdict and OTHER_LANGUAGE in prediction["flags"]:
            if not body.drop_unsupported_attributes:
                raise _language_error(next(iter(thresholds)), detected)
            thresholds = {name: value for name, value in thresholds.items() if name.lower() == UNCERTAIN}
        elif not has_verdict:
            _raise_for_no_verdict(config, text, prediction["flags"])

        languages = [body.languages] if isinstance(body.languages, str) else body.languages
        content = {
            "attributeScores": _attribute_scores(categories, thresholds, text, prediction),
            "languages": languages or detected,
            "detectedLanguages": detected,
            "clientToken": body.client_token,
            # An attribute that was not asked for could pass for an accusation, so this has a field of its own.
            "flags": None if has_verdict else prediction["flags"],
        }
        # Google leaves out the fields that are empty.
        return AsciiJSONResponse({key: value for key, value in content.items() if value})

    @app.get("/$discovery/rest", include_in_schema=False)
    async def discovery(request: Request) -> Response:
        """Describe the route to Google's client libraries, which build themselves from this."""
        return AsciiJSONResponse(_discovery_document(str(request.base_url)))
