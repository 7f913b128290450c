"""`hf-detect submit`: a shared task's official files."""

import logging
from collections.abc import Sequence
from pathlib import Path

from ..inference.ensemble import load_models
from ..output.files import open_output_files
from ..output.inputs import check_not_inputs
from ..tasks.base import Task
from ..tasks.exist import task as exist

logger = logging.getLogger(__name__)


def submit_file(task: Task, models: Sequence[str], file: str, output: Path, overwrite: bool, dtype: str) -> None:
    """Write the submission of a task that has one file, with the answers of one model or the average of several."""
    output = task.submission_file(output)
    with open_output_files([output], [file], overwrite) as files, files.writing() as scratch:
        task.submit(load_models(models, dtype=dtype), file, scratch / output.name)


def submit_exist(
    models: Sequence[str],
    file: str,
    output: Path,
    overwrite: bool,
    dtype: str,
    team: str,
    run: int,
    sexist_model: str | None,
) -> None:
    """Write EXIST's submission, which is a folder with a hard and a soft file for each of the model's subtasks.

    Args:
        sexist_model: The model that says NO for a three-class model of subtask 1.2.
    """
    folder = exist.submission_folder(output, team)
    check_not_inputs(folder.glob("task1_*"), [file])
    scorer = load_models(models, dtype=dtype)
    paths = [folder / name for name in exist.submission_names(scorer, team, run)]
    with open_output_files(paths, [file], overwrite) as files, files.writing() as scratch:
        exist.submit(scorer, file, scratch, team, run, sexist_model)
    logger.info("The submission is in %s.", folder)
