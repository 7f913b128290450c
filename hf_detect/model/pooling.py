"""From a right-padded batch's hidden states to one embedding for each text."""

import torch
from torch import Tensor
from transformers.modeling_outputs import BaseModelOutput

from .configuration import DetectorConfig

# About a sentence. Where a machine continues a human's text, the start differs from the rest.
START_TOKENS = 30


def _start_and_rest_weights(attention_mask: Tensor) -> Tensor:
    """Return weights of the shape `(batch, 2, tokens)` that average the start of each window, and its rest.

    The start is at most a third of the window, and neither part is ever empty. The first token is left out unless it
    is the only one: its state is of another kind, and in decoders far larger.
    """
    lengths = attention_mask.sum(-1, keepdim=True)
    positions = torch.arange(attention_mask.shape[1], device=attention_mask.device)
    last = lengths - 1
    end_of_start = (lengths // 3).clamp(1, START_TOKENS)
    in_start = (positions >= last.clamp_max(1)) & (positions <= end_of_start)
    in_rest = positions >= last.minimum(end_of_start + 1)
    weights = torch.stack([in_start, in_rest], dim=1).float() * attention_mask[:, None]
    return weights / weights.sum(-1, keepdim=True)


def _mean_weights(attention_mask: Tensor) -> Tensor:
    """Return weights of the shape `(batch, 1, tokens)` that average each window.

    The first token is left out unless it is the only one.
    """
    positions = torch.arange(attention_mask.shape[1], device=attention_mask.device)
    last = attention_mask.sum(-1, keepdim=True) - 1
    weights = (positions >= last.clamp_max(1)).float() * attention_mask
    return (weights / weights.sum(-1, keepdim=True))[:, None]


def token_states(config: DetectorConfig, output: BaseModelOutput) -> Tensor:
    """Return the features of each token: its states in `config.pooled_layers` side by side, or in the last layer."""
    if config.pooled_layers:
        return torch.cat([output.hidden_states[layer] for layer in config.pooled_layers], dim=-1)
    return output.hidden_states[-1] if output.hidden_states else output.last_hidden_state


def pool(config: DetectorConfig, output: BaseModelOutput, attention_mask: Tensor) -> Tensor:
    """Return each text's embedding, of the size `config.embedding_size`, pooled as `config.pooling` says."""
    if config.pooling == "classifier":
        return output.logits  # which are the input of the layer that was removed
    if config.pooled_layers:
        if config.pooling == "start_and_rest":
            weights = _start_and_rest_weights(attention_mask)
        else:
            weights = _mean_weights(attention_mask)
        means = [weights @ output.hidden_states[layer].float() for layer in config.pooled_layers]
        return torch.cat(means, dim=1).flatten(1)
    hidden = output.last_hidden_state
    if config.pooling == "first":
        return hidden[:, 0]
    if config.pooling == "mean":
        return (hidden.float() * attention_mask[..., None]).sum(1) / attention_mask.sum(1, keepdim=True)
    return hidden[torch.arange(hidden.shape[0], device=hidden.device), attention_mask.sum(-1) - 1]
