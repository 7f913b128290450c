"""Finding a finished model's folder, and reading what it records beside the weights."""

from collections.abc import Sequence
from hashlib import file_digest
from pathlib import Path
from typing import Any

import numpy as np

from ..errors import InputError, explain_light_install, first_line
from ..model.settings import MODEL_TYPE
from ..output.atomic import read_json_object
from ..output.model_files import ENSEMBLE_FILE, SEEN_RECORD, WEIGHT_FILES, model_files
from .classifier_configs import is_classifier

# Each file's name, size and time of modification.
FileStamps = set[tuple[str, int, int]]


def _download(name: str, only_config: bool = False) -> Path:
    """Download a model from the Hub, without its subfolders, and return its folder in the cache."""
    from huggingface_hub import hf_hub_download, snapshot_download
    from huggingface_hub.errors import HTTPError

    try:
        if only_config:
            return Path(hf_hub_download(name, "config.json")).parent
        return Path(snapshot_download(name, ignore_patterns=["*/*"]))
    except (OSError, ValueError, HTTPError) as error:
        raise InputError(
            f"The model {name!r} is no folder here, and the Hub does not give it: {first_line(error)}\n"
            "Check the name. For a private model, run `hf auth login`."
        ) from error


def read_config(name: str | Path) -> tuple[Path, dict[str, Any]]:
    """Return a model's folder and its `config.json`, or `{}` without one. From the Hub, nothing else is downloaded."""
    folder = Path(name).expanduser()
    if not folder.exists():
        folder = _download(str(name), only_config=True)
    return folder, read_json_object(folder / "config.json")


def find_model(name: str | Path) -> Path:
    """Return the folder of one finished detector. If `name` is not a local path, download it from the Hub.

    A transformers sequence classifier is converted to a detector, and the folder is then in our cache.
    """
    folder, config = read_config(name)
    if (folder / ENSEMBLE_FILE).exists():
        raise InputError(f"{name} holds several models, and this needs one. Name a fold, such as {folder / 'fold-1'}.")
    if config.get("model_type") == MODEL_TYPE:
        return folder if Path(name).expanduser().exists() else _download(str(name))
    if not is_classifier(config):
        raise InputError(
            f"{name} is not a finished detector, nor a transformers sequence classifier. Give one of those, such as "
            "the --output_dir of a run that has ended."
        )
    with explain_light_install():
        from .importing import imported

    return imported(str(name), folder, config)


def trust_remote_code_of(models: object) -> None:
    """Run the code that these models bring, if any, so that they load. `models` is a name, a folder, or several."""
    for name in models if isinstance(models, list | tuple) else [models]:
        if not isinstance(name, str | Path):
            continue
        _, config = read_config(name)
        if config.get("model_type") == MODEL_TYPE:
            config = config["text_config"] if config.get("pooling") == "classifier" else {}
        if config.get("auto_map"):
            from .importing import trust_code

            trust_code(str(name), config)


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
