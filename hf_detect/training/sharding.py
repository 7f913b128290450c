"""What FSDP and DeepSpeed need to be told, so that a run reaches its end."""

from typing import Any

from transformers.modeling_layers import GradientCheckpointingLayer

from ..errors import InputError

GATHER_ON_SAVE = "zero_optimization.stage3_gather_16bit_weights_on_model_save"


def prepare_sharding(accelerator: Any, model: Any) -> None:
    fsdp = getattr(accelerator.state, "fsdp_plugin", None)
    if fsdp and fsdp.transformer_cls_names_to_wrap is None:
        # The default also wraps BERT's embeddings, and Accelerate then fails as it shards their table again.
        layers = {type(own).__name__ for own in model.modules() if isinstance(own, GradientCheckpointingLayer)}
        fsdp.transformer_cls_names_to_wrap = sorted(layers) or None
    deepspeed = getattr(accelerator.state, "deepspeed_plugin", None)
    if deepspeed and deepspeed.zero_stage == 3 and not deepspeed.get_value(GATHER_ON_SAVE):
        raise InputError(f"Under ZeRO-3, the model can be saved only with {GATHER_ON_SAVE} in the DeepSpeed config.")
