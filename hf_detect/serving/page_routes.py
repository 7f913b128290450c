"""The page, and the routes that only it uses. None of them keeps anything."""

import asyncio
import tempfile
from pathlib import Path
from typing import Any

from fastapi import FastAPI, Request, Response
from fastapi.responses import FileResponse
from fastapi.staticfiles import StaticFiles
from pydantic import Base64Bytes, BaseModel

from ..data.io.reader import Text
from ..errors import InputError
from ..inference import wording
from ..inference.detector import Detector, scorer_of
from ..inference.passages import MARKED_ABOVE
from ..inference.repeats import answer_of_row
from ..inference.scorer import Scorer
from ..inference.urgency import urgency
from ..model.context import context_of
from ..training.task import TASKS, Task
from ..workflows.printable import error_rate
from .answering import naming_main_head, while_connected
from .batcher import Batcher
from .limits import MAX_BODY_BYTES, MAX_DOCUMENT_BYTES, Limits
from .uploads import read_documents, read_upload, results_csv, reviewed_sheet, sheet_outlook, unread_document

PAGE = Path(__file__).with_name("page")
PAGE_POLICY = "default-src 'none'; script-src 'self'; style-src 'self'; connect-src 'self'; img-src data:"
XLSX = "application/vnd.openxmlformats-officedocument.spreadsheetml.sheet"


class Review(BaseModel):
    file: Base64Bytes
    suffix: str
    column: str = ""
    predictions: list[dict[str, Any]]
    decisions: dict[int, str | list[str]]


def _about(scorer: Scorer) -> dict[str, Any]:
    config, main = scorer.config, scorer.config.heads[0]
    short, errors = main.fitted.accuse_short_below or (), error_rate(scorer)
    return {
        "flags": wording.FLAG_WORDS,
        "verdicts": TASKS.get(config.task, Task).verdicts,
        "innocent": main.negative_label,
        "classes": main.classes,
        "tags": main.takes(2),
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

    async def answer_rows(request: Request, items: list[Text], **more: Any) -> Response:
        texts, config = [item.text for item in items], scorer_of(detector).config
        answers = await while_connected(request, batcher.predict(texts, windows=True, spans=config.reads_tokens))
        predictions = [answer_of_row(item, own) | {"id": item.id} for item, own in zip(items, answers, strict=True)]
        content = {
            "texts": texts,
            "contexts": list(map(context_of, texts)),
            # A browser would round a long number.
            "predictions": [prediction | {"id": str(prediction["id"])} for prediction in predictions],
            "urgency": [urgency(config.heads[0], prediction) for prediction in predictions],
            "csv": await asyncio.to_thread(results_csv, config, items, predictions),
        }
        return naming_main_head(content | more, predictions)

    async def read_table(content: bytes, suffix: str, column: str) -> tuple[list[Text], list[str]]:
        async with one_file_at_a_time:
            return await asyncio.to_thread(read_upload, content, suffix, column, scorer_of(detector), limits.max_texts)

    @app.post("/file", include_in_schema=False)
    async def score_file(request: Request, suffix: str, column: str = "") -> Response:
        items, warnings = await read_table(await request.body(), suffix, column)
        fits_sheet, notes = await asyncio.to_thread(sheet_outlook, scorer := scorer_of(detector), column, items)
        row, wanted = items[0].row, [column] if column.strip() else scorer.text_columns
        columns = {"columns": list(row.values), "column": row.column(*wanted)}
        return await answer_rows(request, items, warnings=warnings + notes, fitsSheet=fits_sheet, **columns)

    @app.post("/sheet", include_in_schema=False, max_body_size=MAX_DOCUMENT_BYTES)
    async def sheet(review: Review) -> Response:
        """The file comes again, along with its answers and the reviewer's decisions."""
        if len(review.file) > MAX_BODY_BYTES:
            raise InputError(f"The file is over {MAX_BODY_BYTES >> 20} MiB.")
        items, _ = await read_table(review.file, review.suffix, review.column)
        given = (scorer_of(detector), review.column, items, review.predictions, review.decisions)
        return Response(await asyncio.to_thread(reviewed_sheet, *given), media_type=XLSX)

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

    @app.get("/about", include_in_schema=False)
    async def about() -> dict[str, Any]:
        """What the page needs to put answers into words."""
        return _about(scorer_of(detector))

    @app.get("/", include_in_schema=False)
    async def page() -> Response:
        return FileResponse(PAGE / "index.html", headers={"Content-Security-Policy": PAGE_POLICY})
