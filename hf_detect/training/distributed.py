"""Training in several processes: work that only the main one does, and what FSDP and DeepSpeed need."""

import os
from collections.abc import Callable, Mapping
from typing import Any, TypeVar

from accelerate import Accelerator
from accelerate.utils import broadcast_object_list, parse_flag_from_env
from accelerate.utils.deepspeed import HfDeepSpeedConfig
from torch import nn
from transformers import TrainerCallback, TrainingArguments
from transformers.modeling_layers import GradientCheckpointingLayer

from ..errors import InputError, first_line
from ..utils.processes import wait_for_main_process

Result = TypeVar("Result")


def _from_main_process(outcome: object) -> Any:
    """Return the main process's `outcome` in every process, however long that process takes to call this."""
    wait_for_main_process()
    return broadcast_object_list([outcome])[0]


def on_main_process(args: TrainingArguments, work: Callable[[], Result]) -> Result:
    """Run `work` in the main process. Every process must call this, and gets its result, or raises if it failed."""
    if args.world_size == 1:
        return work()
    if args.process_index != 0:
        outcome = _from_main_process(None)
        if isinstance(outcome, Exception):
            raise outcome
        return outcome
    try:
        result = work()
    except (InputError, OSError) as error:
        _from_main_process(InputError(str(error)))  # a plain copy, since not every error can be pickled
        raise
    except Exception as error:
        _from_main_process(RuntimeError(f"The main process failed: {first_line(error)}"))
        raise
    _from_main_process(result)
    return result


class WaitForMainCallback(TrainerCallback):
    """Holds the next step back until the main process has dealt with a checkpoint, which it may be uploading."""

    def on_save(self, args: TrainingArguments, *_args: object, **_others: object) -> None:
        if args.world_size > 1:
            wait_for_main_process()


def prepare_sharding(accelerator: Accelerator, model: nn.Module) -> None:
    """Have FSDP wrap the transformer layers alone, unless its config names the classes to wrap."""
    fsdp = getattr(accelerator.state, "fsdp_plugin", None)
    if fsdp and fsdp.transformer_cls_names_to_wrap is None:
        # The default also wraps BERT's embeddings, and Accelerate then fails as it shards their table again.
        layers = {type(layer).__name__ for layer in model.modules() if isinstance(layer, GradientCheckpointingLayer)}
        fsdp.transformer_cls_names_to_wrap = sorted(layers) or None


def refuse_zero3(deepspeed_config: Mapping[str, object] | str | None) -> None:
    """Refuse ZeRO-3, whether `--deepspeed` or the config of `accelerate launch` asks for it.

    It makes loading any model a step that all processes must take, and we load models in the main process alone.
    """
    is_zero3 = False
    if not deepspeed_config and parse_flag_from_env("ACCELERATE_USE_DEEPSPEED"):
        is_zero3 = os.environ.get("ACCELERATE_DEEPSPEED_ZERO_STAGE") == "3"
        deepspeed_config = os.environ.get("ACCELERATE_DEEPSPEED_CONFIG_FILE")
    if deepspeed_config and deepspeed_config != "none":
        try:
            is_zero3 |= HfDeepSpeedConfig(deepspeed_config).is_zero3()
        except ValueError as error:
            raise InputError(f"The DeepSpeed config {deepspeed_config!r} is neither JSON nor a JSON file.") from error
    if is_zero3:
        raise InputError(
            "DeepSpeed's ZeRO stage 3 is not supported. To shard the weights, use --fsdp; or else set the stage to 2."
        )
