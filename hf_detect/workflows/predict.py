"""`hf-detect predict`: checks that come before any model is loaded, and then the work."""

import logging
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack
from dataclasses import replace
from functools import partial
from os import PathLike, fspath
from pathlib import Path
from typing import TYPE_CHECKING

from ..data.io.archives import SUFFIXES as ARCHIVE_SUFFIXES
from ..data.io.outputs import check_format
from ..data.io.reader import Data, LoneTextSource, Source, open_source, read_as
from ..errors import InputError
from ..inference.batch.journal import check_journal
from ..inference.model_folders import trust_remote_code_of
from ..model.answers import Prediction
from ..output.files import open_output_files
from ..settings.prediction import PredictOptions
from ..tasks.base import TASKS, Task
from ..utils.processes import is_main_process, preserving_global_state

# These take time to import, and a mistake in the flags or files should show at once.
if TYPE_CHECKING:
    from ..inference.batch.job import PredictionJob, Show
    from ..inference.batch.processes import Processes
    from ..inference.detector import Detector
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


@preserving_global_state()
def predict(
    model: "Detector | str | Path | Sequence[str | Path]",
    file: Data,
    *,
    output: str | Path | None = None,
    overwrite: bool = False,
    text_column: str | None = None,
    id_column: str | None = None,
    windows: bool = False,
    spans: bool = False,
    explain: bool = False,
    keep_columns: Sequence[str] | None = None,
    sort: bool = False,
    as_document: bool = False,
    device: str | None = None,
    dtype: str = "auto",
    trust_remote_code: bool = False,
    encoding: str | None = None,
    sheet: str | None = None,
    show: Callable[[Sequence["Head"]], "Show"] | None = None,
) -> list[Prediction] | None:
    """Predict a label and scores for every row of a file, as `hf-detect predict` does.

    With `output`, the rows are streamed, and a call that was interrupted resumes. For plain strings, and to load a
    model once for many calls, use `Detector.predict`.

    Args:
        model: A `Detector`, a finished model's folder or Hub name, or a list of models to average.
        file: The texts: a file of rows, a folder or zip of documents, a list of documents as `Path`s, a DataFrame, a
            Dataset, an Arrow table or a list of dicts. A string is a path.
        output: A .jsonl, .csv or .parquet file, an .xlsx sheet to review in, or an .html report.
        overwrite: Replace `output` even if hf_detect did not write it, or if it has been changed since.
        text_column, id_column, windows, spans, explain, keep_columns: As for `Detector.predict`.
        sort: Put the rows that most likely need action first.
        as_document: Read a .txt file as one document, and not as a text on each line.
        device: Where the model runs, such as `cpu` or `cuda:1`. By default a GPU, if there is one.
        dtype: The precision of the model: `float32`, `bfloat16`, or `auto` for bfloat16 where that is faster.
        trust_remote_code: Run the code that a classifier brings, if it needs any.
        encoding: The encoding of text files, such as `utf-8` or `cp1252`. By default it is guessed.
        sheet: The name or number of a workbook's sheet. By default the only one that holds rows.
        show: Without `output`, streams the predictions, which is how the command prints them. It takes the model's
            heads, and returns a function that is called with each batch of examples and their predictions.

    Returns:
        The predictions, as `Detector.predict` gives them, or `None` if they went to `output` or `show`.
    """
    if trust_remote_code:
        trust_remote_code_of(model)
    kept = [keep_columns] if isinstance(keep_columns, str) else keep_columns
    options = PredictOptions(text_column, id_column, windows, spans, explain, None if kept is None else [*kept], sort)
    if isinstance(file, Iterator):  # the rows are read twice
        file = list(file)
    if as_document and isinstance(file, str | PathLike) and not _is_collection(fspath(file)):
        file = [Path(file)]
    if output is not None:
        output = Path(output).expanduser()
        _check_output_format(output, options)
    with ExitStack() as held:
        output_files = None
        if output is not None and is_main_process():
            output_files = held.enter_context(open_output_files([output], [file], overwrite))
            check_journal(output, [file])
        source = held.enter_context(open_source(read_as(file, encoding, sheet, as_document=True)))
        from ..inference.batch.processes import Processes
        from ..inference.detector import Detector, scorer_of

        if isinstance(model, Detector) and device is not None:
            raise InputError("This detector is loaded already. To choose a device, give its folder.")
        processes = Processes(device)
        scorer = scorer_of(model, dtype, processes.device)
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
        elif output is not None:
            job.write(output, write, output_files)
        elif show is not None:
            job.show(show(scorer.config.heads))
        else:
            predictions: list[Prediction] = []
            job.show(lambda _examples, batch: predictions.extend(batch))
            return predictions
    return None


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
