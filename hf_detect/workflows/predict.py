"""`hf-detect predict`: checks that come before any model is loaded, and then the work."""

import logging
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from functools import partial
from pathlib import Path
from typing import Any

from ..claims import output_file
from ..data.io.outputs import check_format
from ..data.io.reader import open_source, read_as
from ..inference.journal import check_journal
from ..process_state import is_main_process

logger = logging.getLogger(__name__)

REPORT_SUFFIX = ".html"


def _as_document_of(file: str | list[Path], output: Path) -> list[Path]:
    """A report anywhere within a folder of documents would be read as one of them."""
    is_within = isinstance(file, str) and Path(file).expanduser().resolve() in output.resolve().parents
    return [output] if is_within and output.suffix.lower() == REPORT_SUFFIX else []


def predict(
    model: Sequence[str],
    file: str | list[Path],
    output: Path | None,
    text_column: str | None,
    id_column: str | None,
    windows: bool,
    spans: bool,
    as_document: bool,
    dtype: str,
    encoding: str | None,
    sheet: str | None,
    show: Callable[..., Any] | None,
) -> None:
    """Without `output`, predictions are printed: as JSON Lines, or by what `show` returns for the heads."""
    if as_document and isinstance(file, str) and not Path(file).expanduser().is_dir():
        file = [Path(file)]
    if output is not None:
        check_format(output, REPORT_SUFFIX)
    with ExitStack() as held:
        if output is not None and is_main_process():
            held.enter_context(output_file(output, inputs := [file, *_as_document_of(file, output)]))
            check_journal(output, inputs)
        source = held.enter_context(open_source(read_as(file, encoding, sheet)))
        if isinstance(file, str) and file.lower().endswith(".txt"):
            logger.warning("%s is read line by line. If it is one document, give --as_document.", file)
        from ..inference.ensemble import load_models
        from ..inference.predict_file import predict_file, print_json_lines
        from ..inference.processes import Processes
        from .printable import write_printable

        processes = Processes()
        scorer = load_models(model, processes.device, dtype)
        printer = show(scorer.config.heads) if show else print_json_lines
        if spans:
            scorer.check_scores_sentences()
        write = None
        if output is not None and output.suffix.lower() == REPORT_SUFFIX:
            write, spans = partial(write_printable, scorer, source.name, output), scorer.config.reads_tokens
            windows = not spans and len(scorer.folders) == 1
        predict_file(scorer, source, output, text_column, id_column, windows, processes, printer, spans, write)
