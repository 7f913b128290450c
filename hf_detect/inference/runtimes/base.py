"""What the two ways of running a model, torch and ONNX Runtime, have in common."""

from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass
from importlib.util import find_spec
from typing import Any

from ...errors import InputError, quoted_list
from ...model.scoring import Batching, Forward

# A `torch.device` or its name. `None` is the best at hand.
Device = Any
# With a backbone narrower than this, a second thread only takes a core from reading and tokenising.
MIN_THREADED_WIDTH = 128
CPU_MEMORY_ADVICE = "Close other programs, or use a smaller model, such as one from `hf-detect export --int8`."
GPU_MEMORY_ADVICE = (
    "Close other programs that use the GPU, or run on the CPU: "
    'give --device cpu to `predict` or `serve`, or device="cpu" to `Detector.from_pretrained`.'
)


@dataclass(frozen=True)
class Runtime:
    forward: Forward
    batching: Batching
    precision: str
    # For a command that has the process to itself.
    sharing_cores: Callable[[], AbstractContextManager[Any]] = nullcontext


def check_device(device: Device) -> None:
    """Refuse a device that this machine does not have. The default and the CPU need no torch."""
    if device is None or str(device) in ("cpu", "cpu:0"):
        return
    gpus = []
    if find_spec("torch") is not None:
        from ...utils.devices import accelerator_names

        gpus = accelerator_names()
    name = f"{gpus[0]}:{device}" if gpus and isinstance(device, int) else str(device)
    if name not in gpus:
        raise InputError(
            f"The device {str(device)!r} is not available here. Choose from {quoted_list(['cpu', *gpus])}."
        )
