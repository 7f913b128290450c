"""`hf-detect predict`: checks that come before any model is loaded, and then the work."""

import logging
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

from ..data.io.archives import SUFFIXES as ARCHIVE_SUFFIXES
from ..data.io.outputs import check_format
from ..data.io.reader import LoneTextSource, open_source, read_as
from ..errors import InputError
from ..inference.batch.journal import check_journal
from ..output.files import open_output_files
from ..settings.prediction import PredictOptions
from ..tasks.base import TASKS, Task
from ..utils.processes import is_main_process

if TYPE_CHECKING:
    from ..inference.formats.sheet import Sheet
    from ..inference.scorer import Scorer

logger = logging.getLogger(__name__)

REPORT_SUFFIX, SHEET_SUFFIX = ".html", ".xlsx"
NO_INNOCENT_CLASS = (
    "This model has no innocent class, so the least sure answers come first. "
    "To put the most suspect first, name that class with `calibrate --negative_label`."
)


def sheet_for(scorer: "Scorer", text_column: str | None, kept: Sequence[str] | None, is_sorted: bool) -> "Sheet":
    from ..inference.formats.sheet import Sheet

    config = scorer.config
    task = TASKS.get(config.task)
    label_column = task().label_columns(config.heads, config.label_layout or {})[0] if task else "label"
    columns = [text_column] if text_column else scorer.text_columns
    return Sheet(config, label_column, (task or Task).verdicts, columns, kept, is_sorted)


def predict(
    model: Sequence[str],
    file: str | list[Path],
    output: Path | None,
    overwrite: bool,
    options: PredictOptions,
    as_document: bool,
    dtype: str,
    device: str | None,
    encoding: str | None,
    sheet: str | None,
    show: Callable[..., Any] | None,
) -> None:
    """Without `output`, predictions are printed: as JSON Lines, or by what `show` returns for the heads."""
    if as_document and isinstance(file, str):
        is_collection = Path(file).expanduser().is_dir() or file.lower().endswith(ARCHIVE_SUFFIXES)
        file = file if is_collection else [Path(file)]
    if output is not None:
        check_format(output, SHEET_SUFFIX, REPORT_SUFFIX)
    suffix = output.suffix.lower() if output else None
    if suffix == REPORT_SUFFIX and (options.explain or options.keep_columns is not None):
        raise InputError("A report has no place for --explain or --keep_columns. Write an .xlsx sheet.")
    if suffix == SHEET_SUFFIX and options.windows:
        raise InputError("A sheet has no place for --windows. Write a .jsonl file.")
    with ExitStack() as held:
        claimed = None
        if output is not None and is_main_process():
            claimed = held.enter_context(open_output_files([output], [file], overwrite))
            check_journal(output, [file])
        source = held.enter_context(open_source(read_as(file, encoding, sheet, as_document=True)))
        from ..inference.batch.job import PredictionJob, print_json_lines
        from ..inference.batch.processes import Processes
        from ..inference.ensemble import load_models
        from ..inference.formats.ranking import ranks_by_uncertainty

        processes = Processes(device)
        scorer = load_models(model, processes.device, dtype)
        scorer.check_options(options)
        if isinstance(source, LoneTextSource) and not as_document:
            if scorer.reads_documents:
                logger.info("Running text in %s is read as one document. For a text to a line, pipe it to `-`.", file)
            else:
                logger.warning("%s is read line by line. If it is one document, give --as_document.", file)
                source = held.enter_context(open_source(read_as(file, encoding, sheet)))
        held.enter_context(scorer.runtime.sharing_cores())
        if options.sort and ranks_by_uncertainty(scorer.config.main_head):
            logger.warning(NO_INNOCENT_CLASS)
        write: Any = None
        notes = []
        if suffix == REPORT_SUFFIX:
            from ..inference.formats.report import write_report

            write = partial(write_report, scorer, TASKS.get(scorer.config.task, Task).verdicts, source.name)
            spans = scorer.config.reads_tokens
            options = replace(options, spans=spans, windows=not spans and len(scorer.folders) == 1)
        if suffix == SHEET_SUFFIX:
            queue = sheet_for(scorer, options.text_column, options.keep_columns, options.sort)
            for note in queue.renaming_note():
                logger.warning("%s", note)
            write, notes = (
                lambda path, answered: queue.write(path, answered(), list(options.model_outputs)),
                [queue.note],
            )
        job = PredictionJob(scorer, source, options, processes, notes)
        if not processes.is_main:
            job.help_main_process()
        elif output is None:
            job.show(show(scorer.config.heads) if show else print_json_lines)
        else:
            job.write(output, write, claimed)
