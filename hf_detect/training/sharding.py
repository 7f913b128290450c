"""What FSDP needs to be told, and what DeepSpeed may not do, so that a run reaches its end."""

import os
from typing import Any

from accelerate.utils import parse_flag_from_env
from accelerate.utils.deepspeed import HfDeepSpeedConfig
from transformers.modeling_layers import GradientCheckpointingLayer

from ..errors import InputError


def prepare_sharding(accelerator: Any, model: Any) -> None:
    fsdp = getattr(accelerator.state, "fsdp_plugin", None)
    if fsdp and fsdp.transformer_cls_names_to_wrap is None:
        # The default also wraps BERT's embeddings, and Accelerate then fails as it shards their table again.
        layers = {type(own).__name__ for own in model.modules() if isinstance(own, GradientCheckpointingLayer)}
        fsdp.transformer_cls_names_to_wrap = sorted(layers) or None


def refuse_zero3(deepspeed_config: dict[str, Any] | str | None) -> None:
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
