"""The names of the files that make up a model's folder."""

import shutil
from fnmatch import fnmatchcase
from pathlib import Path

ONNX_FILE = "model.onnx"
# Where transformers.js and Text Embeddings Inference look for the graph of a stock classifier.
STOCK_ONNX_FILE = Path("onnx", ONNX_FILE)
ENSEMBLE_FILE = "ensemble.json"
FINGERPRINT_FILE = "hf_detect_run.json"
METRICS_FILE = Path("results", "metrics.json")
CALIBRATION_FILE = Path("results", "calibration.json")
EXPORT_FILE = Path("results", "export.json")
SEEN_RECORD = Path("results", "seen-v1.npy")
CALIBRATED_RECORD = Path("results", "calibrated-v1.npy")
# Where weights wait when something fails after training. Neither is left behind otherwise.
UNMERGED = "unmerged-adapters"
UNEVALUATED = "unjudged-model"
# Without these, a folder does not load or resume, so they are written last and deleted first.
COMPLETION_MARKERS = ("config.json", ENSEMBLE_FILE, FINGERPRINT_FILE)

# The rest are patterns for `glob`.
WEIGHT_FILES = (
    *("model.safetensors", "model-[0-9]*-of-[0-9]*.safetensors", "model.safetensors.index.json"),
    *(ONNX_FILE, f"{ONNX_FILE}.data"),
)
TOKENIZER_FILES = ("tokenizer.json", "tokenizer_config.json")
CODE_FILES = tuple(path.name for path in (Path(__file__).parents[1] / "model").glob("[!_]*.py"))
MODEL_FILES = ("README.md", "config.json", *TOKENIZER_FILES, *CODE_FILES, *WEIGHT_FILES)
REPORT_FILES = (METRICS_FILE.as_posix(), "results/report.html")
RECORD_FILES = (SEEN_RECORD.as_posix(), CALIBRATED_RECORD.as_posix(), CALIBRATION_FILE.as_posix())
RESULT_FILES = (*REPORT_FILES, *RECORD_FILES, EXPORT_FILE.as_posix())
FINISHED_FILES = (*MODEL_FILES, ENSEMBLE_FILE, *RESULT_FILES)
# What `--test_file` writes for the tasks whose folders may have no manifest.
ANSWERS = {
    "pan": ("results/submission.jsonl",),
    "exist": ("results/exist2025_hfdetect/task1_[123]_????_hfdetect_1",),
    "custom": ("results/predictions.jsonl", "results/predictions.jsonl.partial"),
}
CHECKPOINT_FILES = (
    *MODEL_FILES,
    *("adapter_config.json", "adapter_model.safetensors", FINGERPRINT_FILE, "trainer_state.json", "training_args.bin"),
    *("optimizer.pt", "scheduler.pt", "scaler.pt", "rng_state*.pth"),
    *(".tmp??????", ".*.writing"),  # safetensors' and our own, until they are complete
    *("optimizer.bin", "pytorch_model_fsdp.bin", "*_0/*.distcp", "*_0/.metadata"),  # FSDP's
    *("global_step*/*.pt", "latest", "zero_to_fp32.py"),  # DeepSpeed's
)


def fold_names(count: int) -> list[str]:
    """Return the names of the folders of a run with this many folds."""
    return [f"fold-{number}" for number in range(1, count + 1)]


def matches(name: str, patterns: tuple[str, ...]) -> bool:
    """Return whether a file's name matches any of these glob patterns."""
    return any(fnmatchcase(name, pattern) for pattern in patterns)


def has_model(folder: Path) -> bool:
    """Return whether a folder holds a model or an ensemble that loads."""
    return (folder / "config.json").exists() or (folder / ENSEMBLE_FILE).exists()


def has_evaluated_model(folder: Path) -> bool:
    """Return whether a folder holds a model with its metrics. A model whose evaluation failed is kept without them."""
    return has_model(folder) and (folder / METRICS_FILE).exists()


def model_files(folder: Path) -> list[str]:
    """Return the names of the files that make up the model in a folder, which are those that a push uploads."""
    return sorted(path.name for path in folder.iterdir() if matches(path.name, MODEL_FILES))


def copy_model(source: Path, target: Path, names: list[str]) -> None:
    """Copy these files, and whichever records of training and of calibration there are."""
    (target / SEEN_RECORD).parent.mkdir()
    for name in (*names, *RECORD_FILES):
        if (source / name).is_file():
            shutil.copyfile(source / name, target / name)
