"""Adding LoRA or other adapters to a model, and loading its backbone in 4 bits for QLoRA."""

from copy import deepcopy
from importlib.util import find_spec

import torch
from peft import LoraConfig, PeftConfig, PeftModel, get_peft_model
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


def adapter_config(args: DetectorArguments, given: PeftConfig | None, backbone_type: str) -> PeftConfig | None:
    """Return the config of the adapters to train, or `None` for full fine-tuning.

    It is a copy of `given`, or else the LoRA config that `--use_peft` stands for. Either way the heads are trained too.
    """
    if given is not None:
        config = deepcopy(given)
    elif args.use_peft:
        config = LoraConfig(
            r=args.lora_r, lora_alpha=args.lora_alpha, lora_dropout=LORA_DROPOUT, target_modules=ALL_LINEAR
        )
    else:
        return None
    if config.is_prompt_learning or not hasattr(config, "target_modules"):
        raise InputError(
            f"A finished detector has plain weights, and {type(config).__name__} cannot be merged into those."
        )
    if config.target_modules is None:  # peft would look them up by the detector's type, and not the backbone's
        default_targets = LORA_TARGETS.get(backbone_type) if isinstance(config, LoraConfig) else None
        config.target_modules = default_targets or ALL_LINEAR
    if hasattr(config, "exclude_modules") and config.target_modules == ALL_LINEAR and not config.exclude_modules:
        config.exclude_modules = {"classifier"}
    config.task_type = None
    config.inference_mode = False
    config.modules_to_save = list(dict.fromkeys([*(config.modules_to_save or []), "classifier"]))
    return config


def loading_options(args: DetectorArguments, start: StartingPoint, has_adapters: bool) -> dict[str, object]:
    """Return the options of `from_pretrained` with which the model is loaded for training."""
    # Weights that are trained stay in float32, whatever precision the matrix multiplications use.
    dtype = torch.bfloat16 if has_adapters and args.bf16 else torch.float32
    if not args.load_in_4bit:
        return {"dtype": dtype}
    if find_spec("bitsandbytes") is None:
        raise missing_extra("--load_in_4bit", "qlora")
    if start.loaded is not None:
        raise InputError("load_in_4bit needs the model's name, since weights are quantised as they are loaded.")
    return {"dtype": dtype, **four_bit_options(args.device, dtype)}


def four_bit_options(device: torch.device, compute_dtype: torch.dtype) -> dict[str, object]:
    """Return the options of `from_pretrained` that load a backbone for QLoRA."""
    quantization = BitsAndBytesConfig(
        load_in_4bit=True,
        bnb_4bit_quant_type="nf4",
        bnb_4bit_use_double_quant=True,
        bnb_4bit_compute_dtype=compute_dtype,
    )
    return {"device_map": {"": device}, "quantization_config": quantization}


def is_quantized(model: torch.nn.Module) -> bool:
    """Return whether any layer of the model is one of bitsandbytes' quantised layers."""
    return any(type(layer).__module__.startswith("bitsandbytes") for layer in model.modules())


def with_adapters(model: DetectorModel, config: PeftConfig) -> PeftModel:
    """Return the model wrapped by peft, with new adapters."""
    # peft looks for these on the outer model.
    model.is_loaded_in_8bit = getattr(model.backbone, "is_loaded_in_8bit", False)
    model.is_loaded_in_4bit = is_quantized(model) and not model.is_loaded_in_8bit
    prevent_4bit_repacking(model)
    with without_hub_kernels():  # peft imports bitsandbytes
        return get_peft_model(model, config)
