"""Our files in a folder that has no ledger, such as a download, known by their names and content."""

import json
import re
from contextlib import suppress
from pathlib import Path
from typing import Any

from .model_folder import (
    ANSWERS,
    CHECKPOINT_FILES,
    ENSEMBLE_FILE,
    FIGURES,
    RESULT_FILES,
    RUN_RECORD,
    TOKENIZER_FILES,
    UNJUDGED,
    UNMERGED,
    WEIGHT_FILES,
    checkpoints,
)

CARD = re.compile(r"^- hf_detect$|\A\n## Calibration$", re.M)


def _text(path: Path) -> str:
    with suppress(OSError), path.open(encoding="utf-8", errors="replace") as file:
        return file.read(1 << 26)
    return ""


def stored(path: Path) -> dict[str, Any]:
    """A JSON object, or an empty one for any other file."""
    with suppress(ValueError, RecursionError):
        if isinstance(content := json.loads(_text(path)), dict):
            return content
    return {}


def is_our_metrics(path: Path) -> bool:
    return {"format_version", "heads", "rows"} <= stored(path).keys()


def _is_detector(folder: Path) -> bool:
    return stored(folder / "config.json").get("model_type") == "hf_detect"


def _holds_adapters(folder: Path) -> bool:
    return '"DetectorModel"' in _text(folder / "adapter_config.json")


def _code(folder: Path) -> list[str]:
    """The files that its entry points import."""
    names = ["modeling.py", "pipeline.py"]
    for name in names:
        imported = re.findall(r"^\s*from \.(\w+) import", _text(folder / name), re.M)
        names += {f"{module}.py" for module in imported} - set(names)
    return names if "DetectorPipeline" in _text(folder / "pipeline.py") else names[:1] + names[2:]


def _patterns(folder: Path) -> list[str]:
    patterns = []
    is_ensemble = {"format_version", "members"} <= stored(folder / ENSEMBLE_FILE).keys()
    if is_detector := _is_detector(folder):
        is_export = not any(folder.glob("model*.safetensors"))
        weights = [name for name in WEIGHT_FILES if ("onnx" in name) == is_export]
        patterns += ["config.json", *TOKENIZER_FILES, *weights, *_code(folder)]
        patterns += ["README.md"] * bool(CARD.search(_text(folder / "README.md")))
    if is_folds := {"format_version", "run"} <= stored(folder / RUN_RECORD).keys():
        patterns.append(RUN_RECORD)
    if is_detector or is_ensemble or is_folds:
        has_figures = is_our_metrics(folder / FIGURES[0])
        patterns += [ENSEMBLE_FILE] * is_ensemble + [own for own in RESULT_FILES if has_figures or own not in FIGURES]
        patterns += [pattern for own in ANSWERS.values() for pattern in own]
    for inner in (*checkpoints(folder), folder / UNMERGED):
        if (inner / RUN_RECORD).is_file() or _is_detector(inner) or _holds_adapters(inner):
            patterns += [f"{inner.name}/{pattern}" for pattern in CHECKPOINT_FILES]
    if (folder / UNJUDGED).is_dir():
        patterns += [f"{UNJUDGED}/{pattern}" for pattern in _patterns(folder / UNJUDGED)]
    return patterns


def recognised_files(folder: Path) -> list[str]:
    return [path.relative_to(folder).as_posix() for pattern in _patterns(folder) for path in folder.glob(pattern)]
