"""What the two ways of running a model, torch and ONNX Runtime, have in common."""

from dataclasses import dataclass
from typing import Any

from ..model.scoring import Batching, Forward

# A `torch.device` or its name. `None` is the best at hand.
Device = Any


@dataclass(frozen=True)
class Runtime:
    forward: Forward
    batching: Batching
    precision: str
    device_type: str
