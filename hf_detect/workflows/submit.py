"""`hf-detect submit`: a shared task's official files."""

from collections.abc import Sequence
from glob import escape
from pathlib import Path

from ..claims import check_replaceable_files, output_file
from ..inference.ensemble import load_models
from ..locks import LOCK_FILE, locked
from ..tasks.exist import task as exist
from ..training.task import Task


def submit_file(task: Task, models: Sequence[str], file: str, output: Path, dtype: str) -> None:
    with output_file(output := task.submission_file(output), [file]):
        task.submit(load_models(models, dtype=dtype), file, output)


def submit_exist(
    models: Sequence[str], file: str, output: Path, dtype: str, team: str, run: int, sexist_model: str | None
) -> None:
    folder = exist.submission_folder(output, team)
    with locked(folder, folder / LOCK_FILE):
        check_replaceable_files(list(folder.glob(f"task1_?_????_{escape(team)}_{run}")), [file])
        exist.submit(load_models(models, dtype=dtype), file, output, team, run, sexist_model)
