"""A record of the texts that training and checkpoint selection saw, as hashes. It is never pushed."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np

from ..output.model_files import SEEN_RECORD


def record_seen(folder: Path, hashes: np.ndarray) -> None:
    """Store the `text_hashes` of all that a model has seen."""
    (folder / SEEN_RECORD).parent.mkdir(exist_ok=True)
    np.save(folder / SEEN_RECORD, hashes)


def read_seen(folders: Sequence[Path]) -> np.ndarray | None:
    """`None` where these models have no record, as after a download."""
    records = [np.load(folder / SEEN_RECORD) for folder in folders if (folder / SEEN_RECORD).is_file()]
    return np.concatenate(records) if records else None
