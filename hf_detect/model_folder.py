"""The files that make up a finished model, and writing them as a whole."""

import re
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

ONNX_FILE = "model.onnx"
ENSEMBLE_FILE = "ensemble.json"
METRICS_FILE = Path("results", "metrics.json")
SEEN_RECORD = Path("results", "seen-v1.npy")
WEIGHTS = re.compile(r"model(-\d+-of-\d+)?\.safetensors(\.index\.json)?|model\.onnx(\.data)?")
DESCRIPTION = {"README.md", "config.json", "tokenizer.json", "tokenizer_config.json"}


def is_finished(folder: Path) -> bool:
    return (folder / "config.json").exists() or (folder / ENSEMBLE_FILE).exists()


def is_evaluated(folder: Path) -> bool:
    """A model whose final evaluation failed is kept, but has no figures."""
    return is_finished(folder) and (folder / METRICS_FILE).exists()


def model_files(folder: Path) -> list[str]:
    known = DESCRIPTION | {path.name for path in Path(__file__).with_name("model").glob("*.py")}
    return sorted(path.name for path in folder.iterdir() if path.name in known or WEIGHTS.fullmatch(path.name))


def copy_model(source: Path, target: Path, names: list[str]) -> None:
    """Copy these files, and the record of what training saw if there is one."""
    (target / SEEN_RECORD).parent.mkdir()
    for name in (*map(Path, names), SEEN_RECORD):
        if (source / name).is_file():
            shutil.copyfile(source / name, target / name)


@contextmanager
def whole_model(folder: Path) -> Iterator[Path]:
    """Yield a scratch folder whose content moves into `folder` if the block succeeds.

    A folder without config.json does not load, so that file is the first to go and the last to arrive.
    """
    scratch = folder / ".writing"
    shutil.rmtree(scratch, ignore_errors=True)
    scratch.mkdir(parents=True)
    try:
        yield scratch
        weights = [path for path in folder.iterdir() if WEIGHTS.fullmatch(path.name)]
        for old in [folder / "config.json", folder / ENSEMBLE_FILE, *weights]:
            old.unlink(missing_ok=True)
        written = [path for path in scratch.rglob("*") if path.is_file()]
        for path in sorted(written, key=lambda path: path.name == "config.json"):
            target = folder / path.relative_to(scratch)
            target.parent.mkdir(parents=True, exist_ok=True)
            path.replace(target)
    finally:
        shutil.rmtree(scratch, ignore_errors=True)
