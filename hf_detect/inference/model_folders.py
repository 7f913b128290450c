"""Finding a finished model's folder, and reading what it records beside the weights."""

import json
from collections.abc import Sequence
from hashlib import file_digest
from pathlib import Path

import numpy as np

from ..errors import InputError, first_line
from ..model.settings import MODEL_TYPE
from ..output.model_files import ENSEMBLE_FILE, SEEN_RECORD, WEIGHT_FILES, model_files

# Each file's name, size and time of modification.
FileStamps = set[tuple[str, int, int]]


def _download(name: str) -> Path:
    """Download a model from the Hub, without its subfolders, and return its folder in the cache."""
    from huggingface_hub import snapshot_download
    from huggingface_hub.errors import HTTPError

    try:
        return Path(snapshot_download(name, ignore_patterns=["*/*"]))
    except (OSError, ValueError, HTTPError) as error:
        raise InputError(
            f"The model {name!r} is no folder here, and the Hub does not give it: {first_line(error)}\n"
            "Check the name. For a private model, run `hf auth login`."
        ) from error


def find_model(name: str | Path) -> Path:
    """Return the folder of one finished detector. If `name` is not a local path, download it from the Hub."""
    folder = Path(name).expanduser()
    if not folder.exists():
        folder = _download(str(name))
    if (folder / ENSEMBLE_FILE).exists():
        raise InputError(f"{name} holds several models, and this needs one. Name a fold, such as {folder / 'fold-1'}.")
    try:
        is_detector = json.loads((folder / "config.json").read_bytes())["model_type"] == MODEL_TYPE
    except (OSError, ValueError, KeyError):
        is_detector = False
    if not is_detector:
        raise InputError(f"{name} is not a finished detector. Give the --output_dir of a run that has ended.")
    return folder


def file_stamps(folder: Path) -> FileStamps:
    """Return stamps of a model's config and weights, which reveal a change without reading the files."""
    paths = (path for pattern in ("config.json", *WEIGHT_FILES) for path in folder.glob(pattern))
    return {(path.name, path.stat().st_size, path.stat().st_mtime_ns) for path in paths}


def model_digest(folder: Path) -> dict[str, str]:
    """Return the SHA-256 of each of a model's files except the model card, by file name."""
    digests = {}
    for name in model_files(folder):
        if name != "README.md":
            with (folder / name).open("rb") as file:
                digests[name] = file_digest(file, "sha256").hexdigest()
    return digests


def record_seen(folder: Path, hashes: np.ndarray) -> None:
    """Store the `text_hashes` of the texts that a model has seen, for later checks of leakage."""
    (folder / SEEN_RECORD).parent.mkdir(exist_ok=True)
    np.save(folder / SEEN_RECORD, hashes)


def read_seen(folders: Sequence[Path], record: Path = SEEN_RECORD) -> np.ndarray | None:
    """Return the hashes of the texts that these models have seen, or `None` without a record, as after a download.

    Args:
        record: The file to read, which by default is that of training.
    """
    records = [np.load(folder / record) for folder in folders if (folder / record).is_file()]
    return np.concatenate(records) if records else None
