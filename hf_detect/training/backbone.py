"""The settings of a new detector that follow from its backbone: the pooling and the window's length."""

import math

import torch
from transformers import AutoModel, PreTrainedConfig, PreTrainedModel, PreTrainedTokenizerBase
from transformers.models.auto.modeling_auto import MODEL_FOR_CAUSAL_LM_MAPPING_NAMES, MODEL_FOR_MASKED_LM_MAPPING_NAMES

from ..errors import InputError
from ..model.backbones import inputs_of, token_limit
from ..model.stock_classifiers import classifier_class, detach_last_layer
from ..settings.training import TrainingSettings

DEFAULT_WINDOW = 512
MIN_WINDOW = 8


def check_backbone(name: str, config: PreTrainedConfig, tokenizer: PreTrainedTokenizerBase) -> None:
    """Raise an `InputError` unless the backbone is a text encoder or decoder with a usable fast tokenizer."""
    if config.is_encoder_decoder or not hasattr(config, "hidden_size") or not hasattr(tokenizer, "backend_tokenizer"):
        raise InputError(f"The backbone {name!r} must be a text encoder or decoder with a fast tokenizer.")
    if len(tokenizer) <= len(tokenizer.all_special_ids):
        raise InputError(f"The backbone {name!r} has no tokenizer files. Save its tokenizer beside it.")


def _meta_model(config: PreTrainedConfig) -> PreTrainedModel:
    """Return the backbone on the meta device, where its layers can be inspected but take no memory."""
    with torch.device("meta"):
        return AutoModel.from_config(config)


def is_decoder(config: PreTrainedConfig) -> bool:
    """Return whether a backbone's tokens attend only to earlier ones."""
    if getattr(config, "is_decoder", False):
        return True
    model_type = config.model_type
    return model_type in MODEL_FOR_CAUSAL_LM_MAPPING_NAMES and model_type not in MODEL_FOR_MASKED_LM_MAPPING_NAMES


def _probe_layers(settings: TrainingSettings, depth: int) -> list[int]:
    """Return the layers that a linear probe reads, of a backbone with `depth` layers."""
    # By default the middle of each third of the backbone, which together do better than its last layer.
    layers = set(settings.probe_layers) or {math.ceil(depth * sixths / 6) for sixths in (1, 3, 5)}
    if max(layers) > depth:
        raise InputError(f"--probe_layers has {max(layers)}, and the backbone has {depth} layers.")
    return sorted(layers)


def pooling_fields(settings: TrainingSettings, config: PreTrainedConfig) -> dict[str, object]:
    """Return the `DetectorConfig` fields that say how the backbone's hidden states are pooled for the heads."""
    fields: dict[str, object] = {"global_attention": "global_attention_mask" in inputs_of(_meta_model(config))}
    if settings.mean_pooling:
        fields["pooling"] = "mean"
    elif settings.linear_probe:
        fields["pooling"] = "start_and_rest"
    else:
        fields["pooling"] = "last" if is_decoder(config) else "first"
    if settings.linear_probe:
        fields["pooled_layers"] = _probe_layers(settings, config.num_hidden_layers)
    return fields


def classifier_fields(config: PreTrainedConfig) -> dict[str, object]:
    """Return the `DetectorConfig` fields under which a sequence classifier's own head pools for the new heads."""
    with torch.device("meta"):
        last_layer = detach_last_layer(classifier_class(config)._from_config(config))
    return {"pooling": "classifier", "classifier_width": last_layer.in_features}


def window_length(name: str, config: PreTrainedConfig, tokenizer_limit: float, max_length: int | None) -> int:
    """Return the number of tokens in a window, and raise an `InputError` if the backbone cannot take that many.

    Without `max_length` it is `DEFAULT_WINDOW`, or the backbone's limit if that is lower.
    """
    limit = token_limit(_meta_model(config), tokenizer_limit)
    length = max_length or min(DEFAULT_WINDOW, limit)
    if not MIN_WINDOW <= length <= limit:
        raise InputError(f"--max_length is {length}, and {name!r} takes from {MIN_WINDOW} to {limit} tokens.")
    return int(length)
