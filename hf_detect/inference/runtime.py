"""What the two ways of running a model, torch and ONNX Runtime, have in common."""

from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass
from typing import Any

from ..model.scoring import Batching, Forward

# A `torch.device` or its name. `None` is the best at hand.
Device = Any
# With a backbone narrower than this, a second thread only takes a core from reading and tokenising.
MIN_THREADED_WIDTH = 128


@dataclass(frozen=True)
class Runtime:
    forward: Forward
    batching: Batching
    precision: str
    # For a command that has the process to itself.
    sharing_cores: Callable[[], AbstractContextManager[Any]] = nullcontext
