"""The page, and the routes that only it uses. None of them keeps anything."""

import asyncio
import logging
import tempfile
from pathlib import Path
from typing import Annotated, Any, cast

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
from ..inference.formats.ranking import review_priority
from ..inference.formats.report import error_rate
from ..inference.formats.sheet import USE_CSV, Decision
from ..inference.scorer import Scorer
from ..inference.sentences import MARKED_ABOVE
from ..model.answers import Prediction
from ..model.context import context_of
from ..settings.serving import MAX_BODY_BYTES, MAX_DOCUMENT_BYTES, Limits
from ..tasks.base import TASKS, Task
from .batcher import Batcher
from .responses import naming_main_head, while_connected
from .review import Review
from .tables import Choices, Table, read_table
from .uploads import read_documents, results_csv, unread_document

logger = logging.getLogger(__name__)

PAGE = Path(__file__).with_name("page")
PAGE_POLICY = "default-src 'none'; script-src 'self'; style-src 'self'; connect-src 'self'; img-src data:"
XLSX = "application/vnd.openxmlformats-officedocument.spreadsheetml.sheet"


class Reviewed(BaseModel):
    """The file comes again, along with its answers and the decisions that were made on the page."""

    file: Base64Bytes
    choices: Choices
    predictions: list[dict[str, Any]]
    decisions: dict[int, Decision]


def _for_review(scorer: Scorer, table: Table) -> dict[str, Any]:
    """Return what the page shows of a table beside the answers. Without a digest, the table takes no decisions."""
    about_table = {"form": table.form.model_dump(), "warnings": table.warnings}
    try:
        review = Review(scorer, table)
    except InputError as error:
        warning = str(error).replace(USE_CSV, "So the download is a CSV file, and takes no decisions.")
        return about_table | {"warnings": [*table.warnings, warning]}
    return about_table | {"digest": review.digest(), "rows": review.rows()}


def _download(scorer: Scorer, table: Table, reviewed: Reviewed) -> Response:
    review = Review(scorer, table)
    queue = review.rows_alone(cast(list[Prediction], reviewed.predictions), reviewed.decisions)
    if table.form.sheet is None:
        return Response(queue, media_type=XLSX)
    try:
        return Response(review.in_workbook(queue, reviewed.decisions), media_type=XLSX)
    except Exception as error:
        # openpyxl reads the cells of some workbooks whose other parts it cannot load. The decisions must still get out.
        logger.warning("A workbook could not be edited (%s), so its download has its rows alone.", type(error).__name__)
        return Response(queue, media_type=XLSX, headers={"X-Rows-Alone": "1"})


def _about(scorer: Scorer) -> dict[str, Any]:
    config, main = scorer.config, scorer.config.main_head
    short, errors = main.fitted.accuse_short_below or (), error_rate(scorer)
    return {
        "flags": wording.FLAG_WORDS,
        "verdicts": TASKS.get(config.task, Task).verdicts,
        "innocent": main.negative_label,
        "classes": main.classes,
        "tags": main.is_multi_label,
        "outside": {head.name: head.outside for head in config.heads},
        "doesNotApply": wording.DOES_NOT_APPLY,
        "context": config.context_columns,
        "spans": config.reads_tokens,
        "markedAbove": MARKED_ABOVE,
        "accuseAbove": None if main.fitted.accuse_below is None else 1 - main.fitted.accuse_below,
        "accuseShortAbove": [[words, 1 - bound] for words, bound in short],
        "promise": {name: errors.get(name) for name in ("target", "precision")},
        "maxBytes": MAX_DOCUMENT_BYTES,
    }


def add_page(app: FastAPI, detector: Detector, batcher: Batcher, limits: Limits) -> None:
    one_file_at_a_time = asyncio.Lock()
    app.mount("/page", StaticFiles(directory=PAGE))

    async def answer_rows(request: Request, items: list[Example], **more: Any) -> Response:
        texts, config = [item.text for item in items], scorer_of(detector).config
        answers = await while_connected(request, batcher.predict(texts, windows=True, spans=config.reads_tokens))
        predictions = [answer_of_row(item, own) | {"id": item.id} for item, own in zip(items, answers, strict=True)]
        content = {
            "texts": texts,
            "contexts": list(map(context_of, texts)),
            # A browser would round a long number.
            "predictions": [prediction | {"id": str(prediction["id"])} for prediction in predictions],
            "urgency": [review_priority(config.main_head, prediction) for prediction in predictions],
            "csv": await asyncio.to_thread(results_csv, config, items, predictions),
        }
        return naming_main_head(content | more, predictions)

    async def table_in(content: bytes, choices: Choices) -> Table:
        async with one_file_at_a_time:
            return await asyncio.to_thread(read_table, content, choices, scorer_of(detector), limits.max_texts)

    @app.post("/file", include_in_schema=False)
    async def score_file(request: Request, choices: Annotated[Choices, Query()]) -> Response:
        table = await table_in(await request.body(), choices)
        for_review = await asyncio.to_thread(_for_review, scorer_of(detector), table)
        return await answer_rows(request, table.items, **for_review)

    @app.post("/sheet", include_in_schema=False, max_body_size=MAX_DOCUMENT_BYTES)
    async def sheet(reviewed: Reviewed) -> Response:
        if len(reviewed.file) > MAX_BODY_BYTES:
            raise InputError(f"The file is over {MAX_BODY_BYTES >> 20} MiB.")
        table = await table_in(reviewed.file, reviewed.choices)
        async with one_file_at_a_time:  # a whole workbook is held in memory
            return await asyncio.to_thread(_download, scorer_of(detector), table, reviewed)

    @app.post("/documents", include_in_schema=False, max_body_size=MAX_DOCUMENT_BYTES)
    async def score_documents(request: Request, name: str, too_large: bool = False) -> Response:
        """One document, or a zip of them. The page does not send one that is `too_large`, and still needs its row."""
        with tempfile.TemporaryFile() as content:
            async for chunk in request.stream():
                content.write(chunk)
            if too_large:
                return await answer_rows(request, [unread_document(name, "too_large")])
            async with one_file_at_a_time:  # PDFium is not safe in several threads
                items = await asyncio.to_thread(read_documents, content, name, limits.max_texts)
        return await answer_rows(request, items)

    @app.post("/hidden", include_in_schema=False)
    async def hidden(names: list[str]) -> list[bool]:
        """Which entries of a dropped folder are the system's, by the rule that `predict` follows."""
        return [is_hidden(name) for name in names]

    @app.get("/about", include_in_schema=False)
    async def about() -> dict[str, Any]:
        """What the page needs to put answers into words."""
        return _about(scorer_of(detector))

    @app.get("/", include_in_schema=False)
    async def page() -> Response:
        return FileResponse(PAGE / "index.html", headers={"Content-Security-Policy": PAGE_POLICY})
