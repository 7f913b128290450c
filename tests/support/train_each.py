"""For two processes: train a PAN model for each set of options in a JSON object. Those named fsdp are sharded."""

import json
import sys

from accelerate import DistributedType, PartialState
from accelerate.state import AcceleratorState
from torch.distributed.fsdp import FSDPModule
from transformers import TrainerCallback

from hf_detect import train
from tests.support.quick import skip_slow_steps

set_up = AcceleratorState.__init__


def allowing_fsdp(state, *args, fsdp_plugin=None, **options):
    """Torch shards on CPUs too, though Accelerate offers that on accelerators only."""
    set_up(state, *args, fsdp_plugin=fsdp_plugin, **options)
    if fsdp_plugin is not None:
        state.fsdp_plugin = fsdp_plugin
        state.distributed_type = PartialState._shared_state["distributed_type"] = DistributedType.FSDP


class CheckSharded(TrainerCallback):
    def on_train_begin(self, args, state, control, model, **_others):
        assert isinstance(model, FSDPModule) == bool(args.fsdp)


AcceleratorState.__init__ = allowing_fsdp
skip_slow_steps()
for name, options in json.loads(sys.argv[1]).items():
    train(
        "pan", **options, fsdp=name.startswith("fsdp") or None, per_device_train_batch_size=8, callbacks=[CheckSharded]
    )
