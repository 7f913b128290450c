"""What the two ways of running a model, torch and ONNX Runtime, have in common."""

from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass
from importlib.util import find_spec
from typing import TYPE_CHECKING, TypeAlias

import numpy as np

from ...errors import InputError, quoted_list
from ...model.scoring import Batching, Forward

if TYPE_CHECKING:
    import torch

# A device, its name or a GPU's index. `None` stands for the best available one.
Device: TypeAlias = "torch.device | str | int | None"
# From a batch's ids, their baseline, its mask and each row's class to what each token adds to that class's log-odds.
Attribute = Callable[[np.ndarray, np.ndarray, np.ndarray, np.ndarray], np.ndarray]
# With a backbone narrower than this, a second thread only takes a core from reading and tokenising.
MIN_THREADED_WIDTH = 128
CPU_MEMORY_ADVICE = "Close other programs, or use a smaller model, such as one from `hf-detect export --int8`."
GPU_MEMORY_ADVICE = (
    "Close other programs that use the GPU, or run on the CPU: "
    'give --device cpu to `predict` or `serve`, or device="cpu" to `Detector.from_pretrained`.'
)


@dataclass(frozen=True)
class Runtime:
    """A loaded model's forward pass, and how to feed it.

    Attributes:
        forward: Maps a padded batch's token ids and attention mask to the model's outputs.
        batching: Groups windows into batches, given their lengths in tokens.
        precision: The name of the dtype that the model computes in.
        sharing_cores: Returns a context in which the model leaves cores free for reading and tokenising, if that is
            faster. It affects the entire process, so only a command that has the process to itself enters it.
        attribute: Computes integrated gradients, if the model has gradients.
    """

    forward: Forward
    batching: Batching
    precision: str
    sharing_cores: Callable[[], AbstractContextManager[object]] = nullcontext
    attribute: Attribute | None = None


def check_device(device: Device) -> None:
    """Raise an `InputError` if this machine does not have the device. The default and the CPU need no torch."""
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
