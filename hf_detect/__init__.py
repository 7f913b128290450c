"""Fine-tune, calibrate and publish text detectors on the Hugging Face stack.

The names in `__all__` and the `hf-detect` command are the public interface. Everything else may change.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from .cli import main
    from .data.augmentation import augment
    from .errors import InputError
    from .inference.detector import Detector
    from .tasks.evaluate_metrics import ExistMetric, PanMetric

__all__ = ["Detector", "ExistMetric", "InputError", "PanMetric", "augment", "main"]

# Imported on first use, so that `--help` and `score` start without torch.
_MODULES = {
    "Detector": ".inference.detector",
    "ExistMetric": ".tasks.evaluate_metrics",
    "InputError": ".errors",
    "PanMetric": ".tasks.evaluate_metrics",
    "augment": ".data.augmentation",
    "main": ".cli",
}


def __getattr__(name: str) -> Any:
    if name not in _MODULES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(_MODULES[name], __name__), name)
