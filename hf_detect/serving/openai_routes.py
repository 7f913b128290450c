"""OpenAI's moderation API: `POST /v1/moderations`."""

from typing import Literal
from uuid import uuid4

from fastapi import FastAPI, Request, Response
from pydantic import BaseModel, Field

from ..errors import InputError
from ..inference.formats.ranking import is_flagged
from ..inference.formats.wording import UNCERTAIN
from ..model.answers import Prediction, main_answer
from ..model.heads import Head
from .categories import Categories
from .responses import AsciiJSONResponse, Predict

BODY_SHAPE = 'Send JSON such as {"input": "a text"} or {"input": ["a text", ...]}, as Content-Type: application/json.'
# OpenAI's schema requires these in every result, and typed clients refuse one without them.
OPENAI_CATEGORIES = (
    "harassment",
    "harassment/threatening",
    "hate",
    "hate/threatening",
    "illicit",
    "illicit/violent",
    "self-harm",
    "self-harm/instructions",
    "self-harm/intent",
    "sexual",
    "sexual/minors",
    "violence",
    "violence/graphic",
)


class InputPart(BaseModel):
    """One part of a multi-modal input."""

    type: Literal["text", "image_url"]
    text: str | None = None


class ModerationRequest(BaseModel):
    """The body of `POST /v1/moderations`."""

    input: str | list[str] | list[InputPart] = Field(examples=[["The first text.", "The second text."]])
    model: str | None = Field(default=None, description="It has no effect, since the server has one model.")

    def texts(self) -> list[str]:
        """Return the texts that each get a result. The parts of a multi-modal input are one text."""
        if isinstance(self.input, str):
            return [self.input]
        texts = [entry for entry in self.input if isinstance(entry, str)]
        if len(texts) == len(self.input):
            return texts
        for part in self.input:
            if not isinstance(part, InputPart) or part.type != "text" or part.text is None:
                raise InputError('This model reads no images. Each part must be {"type": "text", "text": "a text"}.')
            texts.append(part.text)
        return ["\n".join(texts)]


def _moderation_result(main: Head, categories: Categories, prediction: Prediction) -> dict[str, object]:
    """Return a prediction as one of OpenAI's results. A category that was not scored applies to no input type."""
    answer = main_answer(prediction)
    predicted = dict.fromkeys(OPENAI_CATEGORIES, False)
    scores = dict.fromkeys(OPENAI_CATEGORIES, 0.0)
    input_types: dict[str, list[str]] = {name: [] for name in OPENAI_CATEGORIES}
    for name, category in categories.listed.items():
        predicted[name] = category.is_predicted(prediction)
        scores[name] = category.score(prediction)
        input_types[name] = ["text"] if answer["scores"] else []
    has_no_verdict = answer["label"] is None
    return {
        "flagged": is_flagged(main, answer),
        "categories": predicted | {UNCERTAIN: has_no_verdict},
        "category_scores": scores | {UNCERTAIN: float(has_no_verdict)},
        "category_applied_input_types": input_types | {UNCERTAIN: ["text"]},
        "flags": prediction["flags"],
    }


def add_openai_routes(app: FastAPI, predict: Predict, main: Head, categories: Categories, model_name: str) -> None:
    """Add the route that OpenAI's clients call."""

    @app.post("/v1/moderations")
    async def moderate(request: Request, body: ModerationRequest) -> Response:
        """Answer as OpenAI's moderation API does, with the model's classes as categories."""
        predictions = await predict(request, body.texts())
        results = [_moderation_result(main, categories, prediction) for prediction in predictions]
        return AsciiJSONResponse({"id": f"modr-{uuid4().hex}", "model": model_name, "results": results})
