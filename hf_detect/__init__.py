"""Fine-tune, calibrate and publish text detectors on the Hugging Face stack.

The names in `__all__` and the `hf-detect` command are the public interface. Everything else may change.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from . import tasks as _tasks  # noqa: F401  # enters each task under the name by which a saved model finds it
from .utils.unasked_requests import switch_off_telemetry as _switch_off_telemetry

_switch_off_telemetry()

if TYPE_CHECKING:
    from .cli.program import main, recipe
    from .errors import InputError
    from .inference.detector import Detector
    from .model.configuration import DetectorConfig
    from .model.modeling import DetectorModel
    from .tasks.base import Task
    from .tasks.evaluate_metrics import ExistMetric, PanMetric
    from .training.arguments import DetectorArguments
    from .training.trainer import DetectorTrainer
    from .workflows.ablation.runs import ablate
    from .workflows.audit import audit
    from .workflows.augment import augment
    from .workflows.building.steps import build
    from .workflows.calibrate import calibrate
    from .workflows.compare import compare
    from .workflows.evaluate import evaluate
    from .workflows.export import export
    from .workflows.inspect import inspect
    from .workflows.label import label
    from .workflows.mirror import mirror
    from .workflows.predict import predict
    from .workflows.score import score
    from .workflows.submit import submit
    from .workflows.train import train

__all__ = [
    "Detector",
    "DetectorArguments",
    "DetectorConfig",
    "DetectorModel",
    "DetectorTrainer",
    "ExistMetric",
    "InputError",
    "PanMetric",
    "Task",
    "ablate",
    "audit",
    "augment",
    "build",
    "calibrate",
    "compare",
    "evaluate",
    "export",
    "inspect",
    "label",
    "main",
    "mirror",
    "predict",
    "recipe",
    "score",
    "submit",
    "train",
]

# Imported on first use, so that `--help` and `score` start without torch.
_MODULES = {
    "Detector": ".inference.detector",
    "DetectorArguments": ".training.arguments",
    "DetectorConfig": ".model.configuration",
    "DetectorModel": ".model.modeling",
    "DetectorTrainer": ".training.trainer",
    "ExistMetric": ".tasks.evaluate_metrics",
    "InputError": ".errors",
    "PanMetric": ".tasks.evaluate_metrics",
    "Task": ".tasks.base",
    "ablate": ".workflows.ablation.runs",
    "audit": ".workflows.audit",
    "augment": ".workflows.augment",
    "build": ".workflows.building.steps",
    "calibrate": ".workflows.calibrate",
    "compare": ".workflows.compare",
    "evaluate": ".workflows.evaluate",
    "export": ".workflows.export",
    "inspect": ".workflows.inspect",
    "label": ".workflows.label",
    "main": ".cli.program",
    "mirror": ".workflows.mirror",
    "predict": ".workflows.predict",
    "recipe": ".cli.program",
    "score": ".workflows.score",
    "submit": ".workflows.submit",
    "train": ".workflows.train",
}


def __getattr__(name: str) -> Any:
    if name not in _MODULES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(_MODULES[name], __name__), name)


def __dir__() -> list[str]:
    return [*globals(), *__all__]
