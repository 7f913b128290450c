"""A record of the texts that training and checkpoint selection saw, as hashes. It is never pushed."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np

from ..data.reader import Text
from ..data.splits import text_hashes
from ..model_folder import SEEN_RECORD


def record_seen(folder: Path, texts: Sequence[Text]) -> None:
    (folder / SEEN_RECORD).parent.mkdir(exist_ok=True)
    np.save(folder / SEEN_RECORD, np.unique(text_hashes(texts)))


def was_seen(folders: Sequence[Path], texts: Sequence[Text]) -> np.ndarray | None:
    """Whether any of these models saw each text. `None` where they have no record, as after a download."""
    records = [np.load(folder / SEEN_RECORD) for folder in folders if (folder / SEEN_RECORD).is_file()]
    return np.isin(text_hashes(texts), np.concatenate(records)) if records else None
