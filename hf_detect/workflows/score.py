"""`hf-detect score`: the official metrics of a shared task's submission. It needs no torch."""

from os import PathLike

from ..data.io.memory import memory_rows
from ..data.io.reader import Data, read_as
from ..errors import InputError, quoted_list
from ..tasks.base import task_named
from ..tasks.exist import scoring as exist_scoring
from ..tasks.exist.files import SUBTASKS
from ..utils.processes import preserving_global_state


class _NamedTable(list):
    """The records of a table in memory. The scorers' messages name their inputs, and must not quote all the rows."""

    def __init__(self, data: Data, name: str) -> None:
        super().__init__(row.values for row in memory_rows(data, name))
        self._name = name

    def __str__(self) -> str:
        return self._name


def _input(data: Data, name: str, encoding: str | None, sheet: str | None) -> Data:
    return read_as(data, encoding, sheet) if isinstance(data, str | PathLike) else _NamedTable(data, name)


@preserving_global_state()
def score(
    task_name: str,
    gold: Data,
    pred: Data,
    *,
    task: str | None = None,
    allow_missing: bool = False,
    encoding: str | None = None,
    sheet: str | None = None,
) -> dict[str, float]:
    """Score a shared task's submission by the official metrics, as `hf-detect score` does.

    Args:
        task_name: The shared task: `pan`, `machine`, `exist`, or one of your own that has a submission.
        gold: The true labels: a file, or a table in memory with that file's columns.
        pred: The submission, likewise.
        task: EXIST: the subtask, such as `"1.1"`. By default the files tell it.
        allow_missing: EXIST: score the rows that the submission lacks as the organisers do, and raise no error.
        encoding: The encoding of text files, such as `utf-8` or `cp1252`. By default it is guessed.
        sheet: The name or number of a workbook's sheet. By default the only one that holds rows.

    Returns:
        Each official metric by its name.
    """
    task_type = task_named(task_name)
    if task_name != "exist" and (allow_missing or task):
        raise InputError("--allow_missing and --task are for EXIST. Leave them out.")
    subtask = None if task is None else str(task)
    if subtask is not None and subtask not in SUBTASKS:
        raise InputError(f"--task must be one of {quoted_list(SUBTASKS)}.")
    gold = _input(gold, "the gold table", encoding, sheet)
    pred = _input(pred, "the submission", encoding, sheet)
    if task_name == "exist":
        return exist_scoring.score(gold, pred, subtask, allow_missing)
    return task_type().score(gold, pred)
