"""Taking an `--output`: its lock, and the checks that come before any long work."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from .errors import InputError
from .inputs import check_not_inputs
from .ledger import LEDGER_FILE, Ledger, owning
from .locks import LOCK_FILE, locked
from .model_folder import (
    CHECKPOINT_FILES,
    ENSEMBLE_FILE,
    FINISHED_FILES,
    RESULT_FILES,
    RUN_RECORD,
    is_finished,
    matches,
)
from .unlisted import is_our_metrics

DERIVING = {"command": "calibrate or export"}


def _is_part_of_model(path: Path) -> bool:
    folder = path.parent
    if matches(f"{folder.name}/{path.name}", RESULT_FILES):
        return f"{folder.name}/{path.name}" in Ledger(folder.parent).files
    holds_model = is_finished(folder) or (folder / RUN_RECORD).exists()
    return path.name == LEDGER_FILE or (holds_model and matches(path.name, (*CHECKPOINT_FILES, ENSEMBLE_FILE)))


def check_replaceable_files(paths: Sequence[Path], inputs: Sequence[object]) -> None:
    check_not_inputs(paths, inputs)
    for path in filter(Path.exists, paths):
        if path.is_dir():
            raise InputError(f"{path} is a folder. Give --output the name of a file.")
        if _is_part_of_model(path.resolve()):
            raise InputError(f"{path} is part of a model. Choose another --output.")


@contextmanager
def output_file(output: Path, inputs: Sequence[object]) -> Iterator[None]:
    """The user named this very file, so it may be replaced."""
    check_replaceable_files([output], inputs)
    with locked(output, output.with_name(f".{output.name}{LOCK_FILE}")):
        yield


@contextmanager
def evaluation_folder(folder: Path, inputs: Sequence[object]) -> Iterator[None]:
    """An earlier evaluation may be replaced."""
    if folder.is_file():
        raise InputError(f"--output {folder} is a file. Name a folder.")
    metrics, report = folder / "metrics.json", folder / "report.html"
    with locked(folder, folder / f".{metrics.name}{LOCK_FILE}"):
        check_replaceable_files([metrics, report], inputs)
        if (taken := next(filter(Path.exists, (metrics, report)), None)) and not is_our_metrics(metrics):
            raise InputError(f"{taken} is not from an earlier evaluation. Move it away, or choose another --output.")
        yield


@contextmanager
def new_model(folder: Path, inputs: Sequence[object]) -> Iterator[Path]:
    """Yield a scratch folder, whose content moves into `folder` if the block succeeds."""
    with owning(folder, inputs) as ledger:
        if ledger.unfinished != DERIVING and ledger.present(ledger.files):
            raise InputError(f"{folder} already exists, and holds a model or a run. Give --output a new folder.")
        ledger.check_may_go([*ledger.present(FINISHED_FILES), *RESULT_FILES, *ledger.files])
        with ledger.scratch() as scratch:
            yield scratch
            ledger.place(scratch, stale=list(ledger.files), job=DERIVING)
