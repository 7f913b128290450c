"""The digests of the output files that we have written, by which we know one that nobody has changed.

They are kept with the caches and not beside the outputs, whose folders are often handed in as they are.
"""

from hashlib import file_digest
from pathlib import Path

FORMAT_VERSION = 1
OUTPUT_SUFFIXES = (".html", ".csv", ".json", ".jsonl", ".parquet", ".xlsx")


def _entry(path: Path) -> Path:
    """Return the empty file whose presence says that we wrote this content. Processes need no lock to add one."""
    from huggingface_hub.constants import HF_HOME

    with path.open("rb") as file:
        digest = file_digest(file, "sha256").hexdigest()
    return Path(HF_HOME, "hf_detect", f"outputs-v{FORMAT_VERSION}", digest)


def record_output(path: Path) -> None:
    entry = _entry(path)
    entry.parent.mkdir(parents=True, exist_ok=True)
    if not entry.exists():
        entry.touch()


def is_unchanged_output(path: Path) -> bool:
    try:
        return _entry(path).exists()
    except OSError:
        return False


def is_our_file(path: Path) -> bool:
    """Return whether a file among documents is an unchanged output of ours, or an unfinished prediction."""
    if Path(path.name.removesuffix(".partial")).suffix.lower() not in OUTPUT_SUFFIXES:
        return False
    return path.suffix == ".partial" or (path.is_file() and is_unchanged_output(path))
