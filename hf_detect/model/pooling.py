"""From a right-padded batch's hidden states to one embedding for each text."""

from typing import Any

import torch
from torch import Tensor

from .configuration import DetectorConfig

# About a sentence. Where a machine continues a human's text, the start differs from the rest.
START_TOKENS = 30


def _start_and_rest(attention_mask: Tensor) -> Tensor:
    """Weights that average a window's start, at most a third of it, and its rest. Neither part is ever empty."""
    lengths = attention_mask.sum(-1, keepdim=True)
    # The first token is left out where there is another: its state is of another kind, and in decoders far larger.
    positions, last = torch.arange(attention_mask.shape[1], device=attention_mask.device), lengths - 1
    cut = (lengths // 3).clamp(1, START_TOKENS)
    start = (positions >= last.clamp_max(1)) & (positions <= cut)
    rest = positions >= last.minimum(cut + 1)
    parts = torch.stack([start, rest], dim=1).float() * attention_mask[:, None]
    return parts / parts.sum(-1, keepdim=True)


def _whole(attention_mask: Tensor) -> Tensor:
    """The same for all of a window."""
    positions = torch.arange(attention_mask.shape[1], device=attention_mask.device)
    part = (positions >= (attention_mask.sum(-1, keepdim=True) - 1).clamp_max(1)).float() * attention_mask
    return (part / part.sum(-1, keepdim=True))[:, None]


def token_states(config: DetectorConfig, output: Any) -> Tensor:
    """What a head reads of each token."""
    if config.pooled_layers:
        return torch.cat([output.hidden_states[layer] for layer in config.pooled_layers], dim=-1)
    return output.hidden_states[-1] if output.hidden_states else output.last_hidden_state


def pool(config: DetectorConfig, output: Any, attention_mask: Tensor) -> Tensor:
    if config.pooled_layers:
        weights = _start_and_rest(attention_mask) if config.pooling == "start_and_rest" else _whole(attention_mask)
        means = [weights @ output.hidden_states[layer].float() for layer in config.pooled_layers]
        return torch.cat(means, dim=1).flatten(1)
    hidden = output.last_hidden_state
    if config.pooling == "first":
        return hidden[:, 0]
    if config.pooling == "mean":
        return (hidden.float() * attention_mask[..., None]).sum(1) / attention_mask.sum(1, keepdim=True)
    return hidden[torch.arange(hidden.shape[0], device=hidden.device), attention_mask.sum(-1) - 1]
