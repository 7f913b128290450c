"""`hf-detect submit`: a shared task's official files."""

import logging
from collections.abc import Sequence
from os import fspath
from pathlib import Path

from ..data.io.reader import Data, read_as
from ..inference.detector import Detector, scorer_of
from ..output.files import open_output_files
from ..output.inputs import check_not_inputs
from ..tasks.base import task_named
from ..tasks.exist import task as exist
from ..tasks.exist.files import DEFAULT_TEAM
from ..utils.processes import preserving_global_state

logger = logging.getLogger(__name__)


@preserving_global_state()
def submit(
    task_name: str,
    model: Detector | str | Path | Sequence[str | Path],
    file: Data,
    *,
    output: str | Path,
    overwrite: bool = False,
    team: str = DEFAULT_TEAM,
    run: int = 1,
    task1_1_model: str | Path | None = None,
    dtype: str = "auto",
    encoding: str | None = None,
    sheet: str | None = None,
) -> Path:
    """Write a shared task's official submission, as `hf-detect submit` does.

    Args:
        task_name: The shared task: `pan`, `machine`, `exist`, or one of your own that has a submission.
        model: A `Detector`, a finished model's folder or Hub name, or a list of models to average.
        file: The official test rows: a file, or a table in memory with that file's columns.
        output: For `pan` the file, for `machine` the file or its folder, and for `exist` the folder that will hold the
            submission's.
        overwrite: Replace an output even if hf_detect did not write it, or if it has been changed since.
        team: EXIST: the team's name.
        run: EXIST: the run's number, from 1 to 3.
        task1_1_model: EXIST: the folder or Hub name of the model that says NO for a three-class model of subtask 1.2.
        dtype: The precision of the model: `float32`, `bfloat16`, or `auto` for bfloat16 where that is faster.
        encoding: The encoding of text files, such as `utf-8` or `cp1252`. By default it is guessed.
        sheet: The name or number of a workbook's sheet. By default the only one that holds rows.

    Returns:
        The submission's file. For EXIST it is a folder, with a hard and a soft file for each of the model's subtasks.
    """
    output = Path(output).expanduser()
    file = read_as(file, encoding, sheet)
    if task_name != "exist":
        task = task_named(task_name)()
        output = task.submission_file(output)
        with open_output_files([output], [file], overwrite) as files, files.writing() as scratch:
            task.submit(scorer_of(model, dtype), file, scratch / output.name)
        return output

    folder = exist.submission_folder(output, team)
    check_not_inputs(folder.glob("task1_*"), [file])
    scorer = scorer_of(model, dtype)
    sexist_model = None if task1_1_model is None else fspath(task1_1_model)
    paths = [folder / name for name in exist.submission_names(scorer, team, run)]
    with open_output_files(paths, [file], overwrite) as files, files.writing() as scratch:
        exist.submit(scorer, file, scratch, team, run, sexist_model)
    logger.info("The submission is in %s.", folder)
    return folder
