"""What some backbones need, or allow, beyond a plain call."""

from collections.abc import Mapping
from inspect import signature

import torch
from torch import Tensor, nn
from transformers import PreTrainedModel

from .configuration import DetectorConfig

# Backbones built like BERT: from `encoder.layer[i].attention.output` on, a layer treats each token by itself.
BERT_FAMILY = {"bert", "roberta", "xlm-roberta"}
# A keyword argument of ours, which such a backbone passes down to its attention modules.
FIRST_TOKEN_ONLY = "first_token_only"
# The backbone's inputs that have one entry for each token, apart from the mask.
TOKEN_INPUTS = ("input_ids", "inputs_embeds", "token_type_ids", "position_ids", "global_attention_mask")


def inputs_of(backbone: PreTrainedModel) -> set[str]:
    """Return the names of the parameters of a backbone's `forward`."""
    return set(signature(backbone.forward).parameters)


def token_limit(backbone: PreTrainedModel, tokenizer_limit: float) -> float:
    """Return the most tokens that a backbone takes at once."""
    # A backbone with relative positions states no number of them, or as XLNet does, -1.
    positions = getattr(backbone.config, "max_position_embeddings", None) or 0
    limit = positions if positions > 0 else tokenizer_limit
    # RoBERTa and related models number their positions from after the padding id.
    position_embeddings = getattr(getattr(backbone, "embeddings", None), "position_embeddings", None)
    padding_id = getattr(position_embeddings, "padding_idx", None)
    return limit if padding_id is None else limit - padding_id - 1


def _keep_first_token(_module: nn.Module, _args: tuple, options: Mapping[str, object], output: tuple) -> tuple:
    """Drop all tokens but the first from self-attention's output, if the call asks for that. This is a forward hook."""
    if not options.get(FIRST_TOKEN_ONLY):
        return output
    return (output[0][:, :1], *output[1:])


def _trim_residual(_module: nn.Module, inputs: tuple[Tensor, Tensor]) -> tuple[Tensor, Tensor]:
    """Trim the residual to the tokens that `_keep_first_token` left. This is a forward pre-hook."""
    attended, residual = inputs
    return attended, residual[:, : attended.shape[1]]


def prepare_backbone(backbone: PreTrainedModel) -> None:
    """Remove a backbone's pooler, and let a BERT-like one compute only the first token of its last layer."""
    if hasattr(backbone, "pooler"):
        backbone.pooler = None  # DDP refuses parameters that get no gradient
    if backbone.config.model_type in BERT_FAMILY:
        # Where nothing reads the last layer's other tokens, they are most of its cost.
        attention = backbone.encoder.layer[-1].attention
        attention.self.register_forward_hook(_keep_first_token, with_kwargs=True)
        attention.output.register_forward_pre_hook(_trim_residual)


def backbone_options(config: DetectorConfig, mask: Tensor, given: Mapping[str, object]) -> dict[str, object]:
    """Return the keyword arguments for one call of the backbone. Entries of `given` count unless `None` or `False`."""
    options: dict[str, object] = {"output_hidden_states": bool(config.pooled_layers), "return_dict": True}
    if hasattr(config.text_config, "use_cache"):
        options["use_cache"] = False
    options |= {name: value for name, value in given.items() if value is not None and value is not False}
    if config.global_attention:
        is_first_token = torch.arange(mask.shape[1], device=mask.device) == 0
        options.setdefault("global_attention_mask", is_first_token.to(mask.dtype).expand_as(mask))
    if config.text_config.model_type in BERT_FAMILY and config.pooling == "first" and not config.reads_tokens:
        options[FIRST_TOKEN_ONLY] = not options["output_hidden_states"]
    return options
