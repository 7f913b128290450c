"""Taking a folder for a model that is made from another, by `calibrate` or `export`."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from .copied_card import adopt_card
from .errors import InputError
from .ledger import owning
from .model_folder import FINISHED_FILES, RESULT_FILES

DERIVING = {"command": "calibrate or export"}


@contextmanager
def new_model(folder: Path, inputs: Sequence[object]) -> Iterator[Path]:
    """Yield a scratch folder, whose content moves into `folder` if the block succeeds."""
    with owning(folder, inputs) as ledger:
        if ledger.unfinished != DERIVING and ledger.present(ledger.files):
            raise InputError(f"{folder} already exists, and holds a model or a run. Give --output a new folder.")
        ledger.check_may_go([*ledger.present(FINISHED_FILES), *RESULT_FILES, *ledger.files])
        with ledger.scratch() as scratch:
            yield scratch
            adopt_card(scratch, folder.resolve().name)
            ledger.place(scratch, stale=list(ledger.files), job=DERIVING)
