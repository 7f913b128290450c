"""`hf-detect predict`: checks that come before any model is loaded, and then the work."""

import logging
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

from ..data.io.archives import SUFFIXES as ARCHIVE_SUFFIXES
from ..data.io.outputs import check_format
from ..data.io.reader import LoneTextSource, Source, open_source, read_as
from ..errors import InputError
from ..inference.batch.journal import check_journal
from ..output.files import open_output_files
from ..settings.prediction import PredictOptions
from ..tasks.base import TASKS, Task
from ..utils.processes import is_main_process

# These take time to import, and a mistake in the flags or files should show at once.
if TYPE_CHECKING:
    from ..inference.batch.job import PredictionJob, Show
    from ..inference.batch.processes import Processes
    from ..inference.formats.sheet import Sheet
    from ..inference.formats.tables import Stream
    from ..inference.scorer import Scorer
    from ..model.heads import Head

logger = logging.getLogger(__name__)

REPORT_SUFFIX = ".html"
SHEET_SUFFIX = ".xlsx"
NO_NEGATIVE_CLASS = (
    "This model has no negative class, so the least sure answers come first. "
    "To put the most suspect first, name that class with `calibrate --negative_label`."
)

# Writes the answered rows to a file.
Writer = Callable[[Path, "Stream"], None]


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
    show: Callable[[Sequence["Head"]], "Show"] | None,
) -> None:
    """Answer every row of a file, into `output` or else to standard output.

    Args:
        model: One or more finished models, which are averaged.
        show: Takes the model's heads, and returns the function that prints each batch of examples and predictions.
            Without it, they are printed as JSON Lines.
    """
    if as_document and isinstance(file, str) and not _is_collection(file):
        file = [Path(file)]
    if output is not None:
        _check_output_format(output, options)
    with ExitStack() as held:
        output_files = None
        if output is not None and is_main_process():
            output_files = held.enter_context(open_output_files([output], [file], overwrite))
            check_journal(output, [file])
        source = held.enter_context(open_source(read_as(file, encoding, sheet, as_document=True)))
        from ..inference.batch.job import print_json_lines
        from ..inference.batch.processes import Processes
        from ..inference.ensemble import load_models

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

        job, write = _plan_job(scorer, source, options, processes, output)
        if not processes.is_main:
            job.help_main_process()
        elif output is None:
            job.show(show(scorer.config.heads) if show else print_json_lines)
        else:
            job.write(output, write, output_files)


def _is_collection(file: str) -> bool:
    """Return whether a path is a folder or an archive."""
    return Path(file).expanduser().is_dir() or file.lower().endswith(ARCHIVE_SUFFIXES)


def _check_output_format(output: Path, options: PredictOptions) -> None:
    """Raise an `InputError` if the output's format is unknown, or has no place for something that is asked for."""
    check_format(output, SHEET_SUFFIX, REPORT_SUFFIX)
    suffix = output.suffix.lower()
    if suffix == REPORT_SUFFIX and (options.explain or options.keep_columns is not None):
        raise InputError("A report has no place for --explain or --keep_columns. Write an .xlsx sheet.")
    if suffix == SHEET_SUFFIX and options.windows:
        raise InputError("A sheet has no place for --windows. Write a .jsonl file.")


def _plan_job(
    scorer: "Scorer", source: Source, options: PredictOptions, processes: "Processes", output: Path | None
) -> tuple["PredictionJob", Writer | None]:
    """Return the job that fits the output's format, and for a report or a sheet, the function that writes it."""
    from ..inference.batch.job import PredictionJob
    from ..inference.formats.ranking import ranks_by_uncertainty

    if options.sort and ranks_by_uncertainty(scorer.config.main_head):
        logger.warning(NO_NEGATIVE_CLASS)
    suffix = output.suffix.lower() if output else None
    if suffix == REPORT_SUFFIX:
        return _plan_report(scorer, source, options, processes)
    if suffix == SHEET_SUFFIX:
        return _plan_sheet(scorer, source, options, processes)
    return PredictionJob(scorer, source, options, processes), None


def _plan_report(
    scorer: "Scorer", source: Source, options: PredictOptions, processes: "Processes"
) -> tuple["PredictionJob", Writer]:
    """Return a job that scores the parts of each text, and the function that writes its answers as a report."""
    from ..inference.batch.job import PredictionJob
    from ..inference.formats.report import write_report

    scores_sentences = scorer.config.reads_tokens
    options = replace(options, spans=scores_sentences, windows=not scores_sentences and len(scorer.folders) == 1)
    verdicts = TASKS.get(scorer.config.task, Task).verdicts
    return PredictionJob(scorer, source, options, processes), partial(write_report, scorer, verdicts, source.name)


def _plan_sheet(
    scorer: "Scorer", source: Source, options: PredictOptions, processes: "Processes"
) -> tuple["PredictionJob", Writer]:
    """Return a job whose first pass checks that the rows fit into a sheet, and the function that writes that sheet."""
    from ..inference.batch.job import PredictionJob

    sheet = sheet_for(scorer, options.text_column, options.keep_columns, options.sort)
    for note in sheet.text_column_warnings():
        logger.warning("%s", note)

    def write(path: Path, answered: "Stream") -> None:
        sheet.write(path, answered(), list(options.model_outputs))

    return PredictionJob(scorer, source, options, processes, [sheet.observe]), write


def sheet_for(scorer: "Scorer", text_column: str | None, kept: Sequence[str] | None, is_sorted: bool) -> "Sheet":
    """Return an empty review sheet for this model, with the label column that its task reads in training.

    Args:
        kept: The input's columns to keep, as `--keep_columns` gives them.
    """
    from ..inference.formats.sheet import Sheet

    config = scorer.config
    task_type = TASKS.get(config.task)
    label_column = task_type().label_columns(config.heads, config.label_layout or {})[0] if task_type else "label"
    columns = [text_column] if text_column else scorer.text_columns
    return Sheet(config, label_column, (task_type or Task).verdicts, columns, kept, is_sorted)
