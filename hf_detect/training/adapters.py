"""LoRA and other adapters, put onto the model for training."""

from copy import deepcopy
from importlib.util import find_spec
from typing import Any

import torch
from peft import LoraConfig, PeftModel, get_peft_model
from peft.utils import TRANSFORMERS_MODELS_TO_LORA_TARGET_MODULES_MAPPING as LORA_TARGETS
from transformers import BitsAndBytesConfig

from ..errors import InputError, missing_extra
from ..model.modeling import DetectorModel
from ..utils.devices import prevent_4bit_repacking
from ..utils.unasked_requests import without_hub_kernels
from .arguments import DetectorArguments
from .starting_point import StartingPoint

LORA_DROPOUT = 0.05
ALL_LINEAR = "all-linear"


def adapter_config(args: DetectorArguments, given: Any, backbone_type: str) -> Any:
    """A copy of the given config, or the one that `--use_peft` stands for, which also trains the heads."""
    if given is None and not args.use_peft:
        return None
    lora = {"r": args.lora_r, "lora_alpha": args.lora_alpha, "lora_dropout": LORA_DROPOUT}
    config = deepcopy(given) or LoraConfig(**lora, target_modules=ALL_LINEAR)
    if config.is_prompt_learning or not hasattr(config, "target_modules"):
        raise InputError(
            f"A finished detector has plain weights, and {type(config).__name__} cannot be merged into those."
        )
    if config.target_modules is None:  # peft would look them up by the detector's type, and not the backbone's
        config.target_modules = (isinstance(config, LoraConfig) and LORA_TARGETS.get(backbone_type)) or ALL_LINEAR
    if hasattr(config, "exclude_modules") and config.target_modules == ALL_LINEAR and not config.exclude_modules:
        config.exclude_modules = {"classifier"}
    config.task_type, config.inference_mode = None, False
    config.modules_to_save = list(dict.fromkeys([*(config.modules_to_save or []), "classifier"]))
    return config


def loading_options(args: DetectorArguments, start: StartingPoint, adapters: bool) -> dict[str, Any]:
    # Weights that are trained stay in float32, whatever precision the products use.
    options: dict[str, Any] = {"dtype": torch.bfloat16 if adapters and args.bf16 else torch.float32}
    if not args.load_in_4bit:
        return options
    if find_spec("bitsandbytes") is None:
        raise missing_extra("--load_in_4bit", "qlora")
    if start.loaded is not None:
        raise InputError("load_in_4bit needs the model's name, since weights are quantised as they are loaded.")
    return options | four_bit_options(args.device, options["dtype"])


def four_bit_options(device: torch.device, compute_dtype: torch.dtype) -> dict[str, Any]:
    """Return the options of `from_pretrained` that load a backbone for QLoRA."""
    quantization = BitsAndBytesConfig(
        load_in_4bit=True,
        bnb_4bit_quant_type="nf4",
        bnb_4bit_use_double_quant=True,
        bnb_4bit_compute_dtype=compute_dtype,
    )
    return {"device_map": {"": device}, "quantization_config": quantization}


def is_quantized(model: Any) -> bool:
    return any(type(layer).__module__.startswith("bitsandbytes") for layer in model.modules())


def with_adapters(model: DetectorModel, config: Any) -> PeftModel:
    # peft looks for these on the outer model.
    model.is_loaded_in_8bit = getattr(model.backbone, "is_loaded_in_8bit", False)
    model.is_loaded_in_4bit = is_quantized(model) and not model.is_loaded_in_8bit
    prevent_4bit_repacking(model)
    with without_hub_kernels():  # peft imports bitsandbytes
        return get_peft_model(model, config)
