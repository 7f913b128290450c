"""From a backbone's name to a model that is ready to train, and back to one set of plain weights."""

import math
from importlib.util import find_spec
from typing import Any

import torch
from peft import LoraConfig, PeftModel, get_peft_model, get_peft_model_state_dict, set_peft_model_state_dict
from transformers import AutoConfig, AutoModel, AutoTokenizer, BitsAndBytesConfig
from transformers.models.auto.modeling_auto import MODEL_FOR_CAUSAL_LM_MAPPING_NAMES, MODEL_FOR_MASKED_LM_MAPPING_NAMES

from ..errors import InputError, listed, missing_extra
from ..model.configuration import DetectorConfig
from ..model.modeling import DetectorModel
from ..pretrained import loading
from .settings import Settings

DEFAULT_WINDOW = 512
MIN_WINDOW = 8
LORA_DROPOUT = 0.05


def _pooling(settings: Settings, config: Any) -> dict[str, Any]:
    if settings.linear_probe:
        # The middle of each third of the backbone, which together do better than its last layer.
        layers = {math.ceil(config.num_hidden_layers * sixths / 6) for sixths in (1, 3, 5)}
        return {"pooling": "start_and_rest", "pooled_layers": sorted(layers)}
    if settings.mean_pooling:
        return {"pooling": "mean"}
    kind = config.model_type
    decoder = kind in MODEL_FOR_CAUSAL_LM_MAPPING_NAMES and kind not in MODEL_FOR_MASKED_LM_MAPPING_NAMES
    return {"pooling": "last" if decoder or getattr(config, "is_decoder", False) else "first"}


def describe_backbone(settings: Settings) -> tuple[dict[str, Any], Any]:
    """The `DetectorConfig` fields that follow from the backbone, and its tokenizer. Loads no weights."""
    name = settings.model_name_or_path
    if settings.load_in_4bit and find_spec("bitsandbytes") is None:
        raise missing_extra("--load_in_4bit", "qlora")
    with loading(name, "backbone"):
        config = AutoConfig.from_pretrained(name, trust_remote_code=False)
        tokenizer = AutoTokenizer.from_pretrained(name, trust_remote_code=False)
    if config.is_encoder_decoder or not hasattr(config, "hidden_size") or not hasattr(tokenizer, "backend_tokenizer"):
        raise InputError(f"The backbone {name!r} must be a text encoder or decoder with a fast tokenizer.")
    if len(tokenizer) <= len(tokenizer.all_special_ids):
        raise InputError(f"The backbone {name!r} has no tokenizer files. Save its tokenizer beside it.")

    with torch.device("meta"):
        embeddings = getattr(AutoModel.from_config(config), "embeddings", None)
    # RoBERTa and its kin number positions from after their padding id.
    skipped = getattr(getattr(embeddings, "position_embeddings", None), "padding_idx", None)
    positions = getattr(config, "max_position_embeddings", None) or tokenizer.model_max_length
    limit = positions if skipped is None else positions - skipped - 1
    length = settings.max_length or min(DEFAULT_WINDOW, limit)
    if not MIN_WINDOW <= length <= limit:
        raise InputError(f"--max_length is {length}, and {name!r} takes from {MIN_WINDOW} to {limit} tokens.")
    return {"text_config": config, "window_length": length, **_pooling(settings, config)}, tokenizer


def _load(name: str, config: DetectorConfig, **options: Any) -> DetectorModel:
    with loading(name, "backbone"):
        backbone, report = AutoModel.from_pretrained(name, output_loading_info=True, **options)
    if missing := sorted(key for key in report["missing_keys"] if not key.startswith("pooler.")):
        raise InputError(f"The backbone {name!r} lacks the weights {listed(missing, 3)}. Download or save it again.")
    return DetectorModel.from_backbone(backbone, config)


def build_model(settings: Settings, config: DetectorConfig, args: Any) -> DetectorModel | PeftModel:
    # Weights that are trained stay in float32, whatever precision the products use.
    options: dict[str, Any] = {"dtype": torch.bfloat16 if settings.use_peft and args.bf16 else torch.float32}
    if settings.load_in_4bit:
        options["device_map"] = {"": args.device}
        options["quantization_config"] = BitsAndBytesConfig(
            load_in_4bit=True,
            bnb_4bit_quant_type="nf4",
            bnb_4bit_use_double_quant=True,
            bnb_4bit_compute_dtype=options["dtype"],
        )
    model = _load(settings.model_name_or_path, config, **options)
    if not settings.use_peft:
        return model
    model.is_loaded_in_4bit = settings.load_in_4bit  # peft looks for this on the outer model
    lora = LoraConfig(
        r=settings.lora_r,
        lora_alpha=settings.lora_alpha,
        lora_dropout=LORA_DROPOUT,
        target_modules="all-linear",
        exclude_modules=["classifier"],
        modules_to_save=["classifier"],
    )
    return get_peft_model(model, lora)


def plain_model(model: DetectorModel | PeftModel, backbone_name: str) -> DetectorModel:
    """Merge adapters into a fresh float32 backbone: in 16 or 4 bits, rounding would lose much of what they learnt."""
    if not isinstance(model, PeftModel):
        return model
    fresh = get_peft_model(_load(backbone_name, model.config, dtype=torch.float32), model.peft_config["default"])
    set_peft_model_state_dict(fresh, get_peft_model_state_dict(model, save_embedding_layers=False))
    return fresh.merge_and_unload()
