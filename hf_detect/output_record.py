"""The digests of the output files that we have written, by which we know one that nobody has changed.

They are kept with the caches and not beside the outputs, whose folders are often handed in as they are.
"""

from hashlib import file_digest
from pathlib import Path

from .files import SCRATCH_SUFFIX
from .locks import LOCK_FILE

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
    """Return whether a file among documents is a report of ours, or one that we keep while we write an output."""
    if path.name.endswith(LOCK_FILE) or path.parent.name.endswith(SCRATCH_SUFFIX):
        return True
    if Path(path.name.removesuffix(".partial")).suffix.lower() not in OUTPUT_SUFFIXES:
        return False
    return path.suffix == ".partial" or is_unchanged_output(path)
