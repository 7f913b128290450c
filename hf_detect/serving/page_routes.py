"""The page, and the routes that only it uses. None of them keeps any state."""

import asyncio
import logging
import tempfile
from pathlib import Path
from typing import Annotated, cast

from fastapi import FastAPI, Query, Request, Response
from fastapi.responses import FileResponse
from fastapi.staticfiles import StaticFiles
from pydantic import Base64Bytes, BaseModel

from ..data.io.file_names import is_hidden
from ..data.io.reader import Example
from ..errors import InputError
from ..inference.batch.repeats import answer_of_row
from ..inference.detector import Detector, scorer_of
from ..inference.formats import wording
from ..inference.formats.promise import promise_of
from ..inference.formats.ranking import review_priority
from ..inference.formats.sheet import USE_CSV, Decision
from ..inference.formats.verdicts import Verdicts, as_shown
from ..inference.scorer import Scorer
from ..model.answers import Prediction
from ..model.context import context_of, in_context, joined_context
from ..settings.prediction import PredictOptions
from ..settings.serving import MAX_BODY_BYTES, MAX_DOCUMENT_BYTES, Limits
from ..tasks.base import TASKS, Task
from .batcher import Batcher
from .responses import response_with_main_head, while_connected
from .review import Review
from .tables import Choices, Table, read_table
from .uploads import read_documents, results_csv, unreadable_document

logger = logging.getLogger(__name__)

PAGE = Path(__file__).with_name("page")
PAGE_POLICY = "default-src 'none'; script-src 'self'; style-src 'self'; connect-src 'self'; img-src data:"
XLSX = "application/vnd.openxmlformats-officedocument.spreadsheetml.sheet"


class TextRequest(BaseModel):
    """A text that the page sends, with what came before it if that is known."""

    text: str
    context: str | None = None

    def with_context(self) -> str:
        """Return the text as the model reads it."""
        return in_context(self.text, None if self.context is None else joined_context([self.context]))


class SheetRequest(BaseModel):
    """The body of `POST /sheet`: the file again, with its predictions and the decisions that were made on the page."""

    file: Base64Bytes
    choices: Choices
    predictions: list[dict[str, object]]
    decisions: dict[int, Decision]


def _describe_table(scorer: Scorer, table: Table) -> dict[str, object]:
    """Return what the page shows of a table beside the predictions. Without a digest, the table takes no decisions."""
    form = table.form.model_dump()
    try:
        review = Review(scorer, table)
    except InputError as error:
        warning = str(error).replace(USE_CSV, "So the download is a CSV file, and takes no decisions.")
        return {"form": form, "warnings": [*table.warnings, warning]}
    return {"form": form, "warnings": table.warnings, "digest": review.digest(), "rows": review.rows()}


def _workbook_response(scorer: Scorer, table: Table, body: SheetRequest) -> Response:
    """Return the reviewed table as a workbook: the user's, edited, if they dropped one, and otherwise a new one."""
    review = Review(scorer, table)
    new_workbook = review.new_workbook(cast(list[Prediction], body.predictions), body.decisions)
    if table.form.sheet is None:
        return Response(new_workbook, media_type=XLSX)
    try:
        return Response(review.edited_workbook(new_workbook, body.decisions), media_type=XLSX)
    except Exception as error:
        # openpyxl reads the cells of some workbooks whose other parts it cannot load. The decisions must still get out.
        logger.warning("A workbook could not be edited (%s), so its download has its rows alone.", type(error).__name__)
        return Response(new_workbook, media_type=XLSX, headers={"X-Rows-Alone": "1"})


def _describe_model(verdicts: Verdicts) -> dict[str, object]:
    """Return the body of `GET /about`."""
    config = verdicts.config
    head = config.main_head
    return {
        "promise": verdicts.promise.paragraph,
        "classWords": verdicts.class_words,
        "classes": head.classes,
        "tags": head.is_multi_label,
        "outside": {other.name: other.outside for other in config.heads},
        "doesNotApply": wording.DOES_NOT_APPLY,
        "context": config.context_columns,
        "spans": config.reads_tokens,
        "maxBytes": MAX_DOCUMENT_BYTES,
    }


def add_page(app: FastAPI, detector: Detector, batcher: Batcher, limits: Limits) -> None:
    """Add the page, its static files and its routes to the app."""
    scorer = scorer_of(detector)
    config = scorer.config
    verdicts = Verdicts(config, TASKS.get(config.task, Task).verdicts, promise_of(scorer))
    page_options = PredictOptions(windows=True, spans=config.reads_tokens)
    one_file_at_a_time = asyncio.Lock()
    app.mount("/page", StaticFiles(directory=PAGE))

    async def score_examples(request: Request, examples: list[Example], **table_fields: object) -> Response:
        """Score the examples, and return all that the page needs to list them."""
        texts = [example.text for example in examples]
        answers = await while_connected(request, batcher.predict(texts, page_options))
        answers = [
            answer_of_row(example, answer) | {"id": example.id}
            for example, answer in zip(examples, answers, strict=True)
        ]

        def describe() -> dict[str, object]:
            predictions = [as_shown(config, answer) for answer in answers]
            row_verdicts = list(map(verdicts.of, texts, predictions))
            return {
                "texts": texts,
                "contexts": list(map(context_of, texts)),
                # A browser would round a long number.
                "predictions": [prediction | {"id": str(prediction["id"])} for prediction in predictions],
                "verdicts": row_verdicts,
                "urgency": [review_priority(config.main_head, answer) for answer in answers],
                "csv": results_csv(config, examples, predictions, row_verdicts),
            }

        return response_with_main_head(await asyncio.to_thread(describe) | table_fields, answers)

    def texts_of(body: list[TextRequest]) -> list[str]:
        if len(body) > limits.max_texts:
            raise InputError(f"The request has {len(body):,} texts, and the limit is {limits.max_texts:,}.")
        if not config.context_columns and any(entry.context is not None for entry in body):
            raise InputError("This model reads no context.")
        return [entry.with_context() for entry in body]

    async def load_table(content: bytes, choices: Choices) -> Table:
        async with one_file_at_a_time:
            return await asyncio.to_thread(read_table, content, choices, scorer, limits.max_texts)

    @app.post("/text", include_in_schema=False)
    async def score_text(request: Request, body: TextRequest) -> Response:
        """Score a pasted text."""
        [text] = texts_of([body])
        [answer] = await while_connected(request, batcher.predict([text], page_options))
        content = {"prediction": as_shown(config, answer), "verdict": verdicts.of(text, answer)}
        return response_with_main_head(content, [answer])

    @app.post("/words", include_in_schema=False)
    async def words(request: Request, body: list[TextRequest]) -> Response:
        """Return each text's explanation, and the character ranges to mark in it."""
        answers = await while_connected(request, batcher.predict(texts_of(body), PredictOptions(explain=True)))
        content = [
            {"explanation": answer["explanation"], "ranges": sorted(wording.strongest_ranges(answer))}
            for answer in answers
        ]
        return response_with_main_head(content, answers)

    @app.post("/file", include_in_schema=False)
    async def score_file(request: Request, choices: Annotated[Choices, Query()]) -> Response:
        """Score the table in the request's body."""
        table = await load_table(await request.body(), choices)
        table_fields = await asyncio.to_thread(_describe_table, scorer, table)
        return await score_examples(request, table.examples, **table_fields)

    @app.post("/sheet", include_in_schema=False, max_body_size=MAX_DOCUMENT_BYTES)
    async def sheet(body: SheetRequest) -> Response:
        """Return a table as a workbook that holds the predictions and the reviewer's decisions."""
        if len(body.file) > MAX_BODY_BYTES:
            raise InputError(f"The file is over {MAX_BODY_BYTES >> 20} MiB.")
        table = await load_table(body.file, body.choices)
        async with one_file_at_a_time:  # the entire workbook is held in memory
            return await asyncio.to_thread(_workbook_response, scorer, table, body)

    @app.post("/documents", include_in_schema=False, max_body_size=MAX_DOCUMENT_BYTES)
    async def score_documents(request: Request, name: str, too_large: bool = False) -> Response:
        """Score one document, or a zip of them. The page does not send one that is `too_large`, but needs its row."""
        with tempfile.TemporaryFile() as content:
            async for chunk in request.stream():
                content.write(chunk)
            if too_large:
                return await score_examples(request, [unreadable_document(name, "too_large")])
            async with one_file_at_a_time:  # PDFium is not thread-safe
                examples = await asyncio.to_thread(read_documents, content, name, limits.max_texts)
        return await score_examples(request, examples)

    @app.post("/hidden", include_in_schema=False)
    async def hidden(names: list[str]) -> list[bool]:
        """Return for each name in a dropped folder whether it is a system file, which `predict` would skip too."""
        return [is_hidden(name) for name in names]

    @app.get("/about", include_in_schema=False)
    async def about() -> dict[str, object]:
        """Return what the page needs to know of the model."""
        return _describe_model(verdicts)

    @app.get("/", include_in_schema=False)
    async def page() -> Response:
        """Return the page, which may load nothing from another host."""
        return FileResponse(PAGE / "index.html", headers={"Content-Security-Policy": PAGE_POLICY})
