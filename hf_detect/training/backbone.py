"""What a new detector's config takes from its backbone."""

import math
from typing import Any

import torch
from transformers import AutoModel
from transformers.models.auto.modeling_auto import MODEL_FOR_CAUSAL_LM_MAPPING_NAMES, MODEL_FOR_MASKED_LM_MAPPING_NAMES

from ..errors import InputError
from ..model.backbones import inputs_of
from ..settings.training import TrainingSettings

DEFAULT_WINDOW = 512
MIN_WINDOW = 8


def check_backbone(name: str, config: Any, tokenizer: Any) -> None:
    if config.is_encoder_decoder or not hasattr(config, "hidden_size") or not hasattr(tokenizer, "backend_tokenizer"):
        raise InputError(f"The backbone {name!r} must be a text encoder or decoder with a fast tokenizer.")
    if len(tokenizer) <= len(tokenizer.all_special_ids):
        raise InputError(f"The backbone {name!r} has no tokenizer files. Save its tokenizer beside it.")


def _skeleton(config: Any) -> Any:
    with torch.device("meta"):
        return AutoModel.from_config(config)


def reading_of(settings: TrainingSettings, config: Any) -> dict[str, Any]:
    """The config's fields that say which of the backbone's states the heads read."""
    reading = {"global_attention": "global_attention_mask" in inputs_of(_skeleton(config))}
    if settings.linear_probe:
        # The middle of each third of the backbone, which together do better than its last layer.
        depth = config.num_hidden_layers
        layers = set(settings.probe_layers) or {math.ceil(depth * sixths / 6) for sixths in (1, 3, 5)}
        if max(layers) > depth:
            raise InputError(f"--probe_layers has {max(layers)}, and the backbone has {depth} layers.")
        return reading | {
            "pooling": "mean" if settings.mean_pooling else "start_and_rest",
            "pooled_layers": sorted(layers),
        }
    if settings.mean_pooling:
        return reading | {"pooling": "mean"}
    kind = config.model_type
    decoder = kind in MODEL_FOR_CAUSAL_LM_MAPPING_NAMES and kind not in MODEL_FOR_MASKED_LM_MAPPING_NAMES
    return reading | {"pooling": "last" if decoder or getattr(config, "is_decoder", False) else "first"}


def window_length(name: str, config: Any, tokenizer_limit: float, wanted: int | None) -> int:
    # RoBERTa and its kin number positions from after their padding id.
    positions_layer = getattr(getattr(_skeleton(config), "embeddings", None), "position_embeddings", None)
    skipped = getattr(positions_layer, "padding_idx", None)
    # A backbone with relative positions states no number of them, or as XLNet does, -1.
    positions = max(getattr(config, "max_position_embeddings", None) or 0, 0) or tokenizer_limit
    limit = positions if skipped is None else positions - skipped - 1
    length = wanted or min(DEFAULT_WINDOW, limit)
    if not MIN_WINDOW <= length <= limit:
        raise InputError(f"--max_length is {length}, and {name!r} takes from {MIN_WINDOW} to {limit} tokens.")
    return int(length)
