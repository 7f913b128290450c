"""No padding at all: a batch's texts go through the backbone as one row, and attend only to themselves."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import torch
from torch import Tensor, nn
from transformers import AttentionInterface

from ...model.modeling import BERT_FAMILY
from .dropout import dropout as drop

ATTENTION_NAME = "hf_detect_packed"


def can_pack(backbone: Any) -> bool:
    return backbone.config.model_type in BERT_FAMILY and not backbone.config.is_decoder


def packed_attention(
    module: nn.Module,
    query: Tensor,
    key: Tensor,
    value: Tensor,
    attention_mask: None,
    *,
    scaling: float,
    dropout: float,
    text_lengths: list[int],
    last_attention: nn.Module,
    **_options: Any,
) -> tuple[Tensor, None]:
    outputs = []
    by_text = (states.squeeze(0).transpose(0, 1).split(text_lengths) for states in (query * scaling, key, value))
    for queries, keys, values in zip(*by_text, strict=True):
        if module is last_attention:
            queries = queries[:1]  # only the first token is pooled
        weights = torch.bmm(queries.transpose(0, 1), keys.permute(1, 2, 0)).softmax(-1)
        output = torch.bmm(drop(weights, dropout), values.transpose(0, 1))
        outputs.append(output.transpose(0, 1).expand(len(keys), -1, -1))
    return torch.cat(outputs)[None], None


AttentionInterface.register(ATTENTION_NAME, packed_attention)


@contextmanager
def packed(backbone: Any) -> Iterator[None]:
    """Make a BERT-like backbone pack its right-padded input, and return one first token for each text."""
    last = backbone.encoder.layer[-1].attention
    # RoBERTa numbers positions from after its padding id.
    first_position = getattr(backbone.embeddings, "padding_idx", -1) + 1
    positions = torch.empty(0)

    def pack(_module: nn.Module, _args: Any, inputs: dict[str, Any]) -> tuple[tuple[()], dict[str, Any]]:
        nonlocal positions
        real = inputs["attention_mask"].bool()
        positions = real.nonzero()[:, 1]
        return (), {
            "input_ids": inputs["input_ids"][real][None],
            "position_ids": positions[None] + first_position,
            "text_lengths": real.sum(-1).tolist(),
            "last_attention": last.self,
        }

    def unpack(_module: nn.Module, inputs: tuple[Tensor, ...]) -> tuple[Tensor, ...]:
        return tuple(hidden[0, positions == 0, None] for hidden in inputs)

    before = backbone.config._attn_implementation
    backbone.set_attn_implementation(ATTENTION_NAME)
    try:
        with (
            backbone.register_forward_pre_hook(pack, with_kwargs=True),
            last.output.register_forward_pre_hook(unpack, prepend=True),
        ):
            yield
    finally:
        backbone.set_attn_implementation(before)
