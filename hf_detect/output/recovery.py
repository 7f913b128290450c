"""Recognising our files by name and content, in a folder that has no manifest, such as a download."""

import re
from pathlib import Path

from .atomic import read_json_object, read_text_or_empty
from .checkpoints import list_checkpoints
from .model_files import (
    ANSWERS,
    CHECKPOINT_FILES,
    ENSEMBLE_FILE,
    FINGERPRINT_FILE,
    METRICS_FILE,
    REPORT_FILES,
    RESULT_FILES,
    TOKENIZER_FILES,
    UNEVALUATED,
    UNMERGED,
    WEIGHT_FILES,
)

OUR_CARD = re.compile(r"^- hf_detect$|\A\n## Calibration$", re.M)


def _has_keys(path: Path, *keys: str) -> bool:
    return set(keys) <= read_json_object(path).keys()


def is_our_metrics(path: Path) -> bool:
    """Return whether a file is a `metrics.json` of ours."""
    return _has_keys(path, "format_version", "heads", "rows")


def _is_detector(folder: Path) -> bool:
    return read_json_object(folder / "config.json").get("model_type") == "hf_detect"


def _holds_adapters(folder: Path) -> bool:
    return '"DetectorModel"' in read_text_or_empty(folder / "adapter_config.json")


def _code_files(folder: Path) -> list[str]:
    """Return the names of a model's two entry points, and of every file that they import."""
    names = ["modeling.py", "pipeline.py"]
    for name in names:
        imported = re.findall(r"^\s*from \.(\w+) import", read_text_or_empty(folder / name), re.M)
        names += {f"{module}.py" for module in imported} - set(names)
    if "DetectorPipeline" not in read_text_or_empty(folder / "pipeline.py"):
        names.remove("pipeline.py")
    return names


def _model_patterns(folder: Path) -> list[str]:
    is_export = not any(folder.glob("model*.safetensors"))
    weights = [name for name in WEIGHT_FILES if ("onnx" in name) == is_export]
    patterns = ["config.json", *TOKENIZER_FILES, *weights, *_code_files(folder)]
    if OUR_CARD.search(read_text_or_empty(folder / "README.md")):
        patterns.append("README.md")
    return patterns


def _patterns(folder: Path) -> list[str]:
    """Return glob patterns for the files that we must have written, given what the folder holds."""
    patterns = []
    if _is_detector(folder):
        patterns += _model_patterns(folder)
    if _has_keys(folder / ENSEMBLE_FILE, "format_version", "members"):
        patterns.append(ENSEMBLE_FILE)
    if _has_keys(folder / FINGERPRINT_FILE, "format_version", "run"):
        patterns.append(FINGERPRINT_FILE)
    if patterns:
        has_report = is_our_metrics(folder / METRICS_FILE)
        patterns += [name for name in RESULT_FILES if has_report or name not in REPORT_FILES]
        patterns += [pattern for of_task in ANSWERS.values() for pattern in of_task]
    for inner in (*list_checkpoints(folder), folder / UNMERGED):
        if (inner / FINGERPRINT_FILE).is_file() or _is_detector(inner) or _holds_adapters(inner):
            patterns += [f"{inner.name}/{pattern}" for pattern in CHECKPOINT_FILES]
    if (folder / UNEVALUATED).is_dir():
        patterns += [f"{UNEVALUATED}/{pattern}" for pattern in _patterns(folder / UNEVALUATED)]
    return patterns


def recognised_files(folder: Path) -> list[str]:
    """Return the paths, relative to the folder, of the files that are recognisably ours."""
    return [path.relative_to(folder).as_posix() for pattern in _patterns(folder) for path in folder.glob(pattern)]
