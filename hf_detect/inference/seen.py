"""A record of the texts that training and checkpoint selection saw, as hashes. It is never pushed."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np

from ..data.io.reader import Text
from ..data.splits import text_hashes
from ..model_folder import SEEN_RECORD


def record_seen(folder: Path, texts: Sequence[Text], earlier: np.ndarray | None) -> None:
    (folder / SEEN_RECORD).parent.mkdir(exist_ok=True)
    hashes = text_hashes(texts)
    np.save(folder / SEEN_RECORD, np.unique(hashes) if earlier is None else np.union1d(hashes, earlier))


def read_seen(folders: Sequence[Path]) -> np.ndarray | None:
    """`None` where these models have no record, as after a download."""
    records = [np.load(folder / SEEN_RECORD) for folder in folders if (folder / SEEN_RECORD).is_file()]
    return np.concatenate(records) if records else None


def was_seen(folders: Sequence[Path], texts: Sequence[Text]) -> np.ndarray | None:
    """Whether any of these models saw each text, or `None` if they have no record."""
    seen = read_seen(folders)
    return None if seen is None else np.isin(text_hashes(texts), seen)
