"""What some backbones need, or allow, beyond a plain call."""

from collections.abc import Mapping
from inspect import signature
from typing import Any

import torch
from torch import Tensor, nn

from .configuration import DetectorConfig

# Backbones built like BERT: `encoder.layer[i].attention.output` begins the part of a layer that treats tokens alone.
BERT_FAMILY = {"bert", "roberta", "xlm-roberta"}
FIRST_TOKEN_ONLY = "first_token_only"
# The backbone's inputs that have one entry for each token, apart from the mask.
TOKEN_INPUTS = ("input_ids", "inputs_embeds", "token_type_ids", "position_ids", "global_attention_mask")


def inputs_of(backbone: Any) -> set[str]:
    return set(signature(backbone.forward).parameters)


def _cut_attended(_module: nn.Module, _args: Any, options: dict[str, Any], output: tuple) -> tuple:
    return (output[0][:, :1], *output[1:]) if options.get(FIRST_TOKEN_ONLY) else output


def _cut_residual(_module: nn.Module, inputs: tuple[Tensor, Tensor]) -> tuple[Tensor, Tensor]:
    attended, residual = inputs
    return attended, residual[:, : attended.shape[1]]


def prepare_backbone(backbone: Any) -> None:
    if hasattr(backbone, "pooler"):
        backbone.pooler = None  # DDP refuses parameters that get no gradient
    if backbone.config.model_type in BERT_FAMILY:
        # Where nothing reads the last layer's other tokens, they are most of its cost.
        attention = backbone.encoder.layer[-1].attention
        attention.self.register_forward_hook(_cut_attended, with_kwargs=True)
        attention.output.register_forward_pre_hook(_cut_residual)


def backbone_options(config: DetectorConfig, mask: Tensor, given: Mapping[str, Any]) -> dict[str, Any]:
    options: dict[str, Any] = {"use_cache": False} if hasattr(config.text_config, "use_cache") else {}
    options |= {"output_hidden_states": bool(config.pooled_layers), "return_dict": True}
    options |= {name: value for name, value in given.items() if value is not None and value is not False}
    if config.global_attention:
        first = (torch.arange(mask.shape[1], device=mask.device) == 0).to(mask.dtype).expand_as(mask)
        options.setdefault("global_attention_mask", first)
    if config.text_config.model_type in BERT_FAMILY and config.pooling == "first" and not config.reads_tokens:
        options[FIRST_TOKEN_ONLY] = not options["output_hidden_states"]
    return options
