"""No padding at all: a batch's texts go through the backbone as one row, and attend only to themselves."""

import heapq
import math
import threading
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from typing import Any

import torch
from torch import Tensor, nn
from transformers import AttentionInterface

from ..model.backbones import BERT_FAMILY, FIRST_TOKEN_ONLY, TOKEN_INPUTS

ATTENTION_NAME = "hf_detect_packed"
# On a CPU, products run at full speed from about this many tokens, and more only takes memory.
CPU_PIECE_TOKENS = 1024

Dropout = Callable[[Tensor, float], Tensor]


def can_pack(backbone: Any) -> bool:
    return backbone.config.model_type in BERT_FAMILY and not backbone.config.is_decoder


def split_packed(lengths: Sequence[int]) -> list[list[int]]:
    """Pieces with about equal numbers of tokens."""
    pieces: list[list[int]] = [[] for _ in range(min(len(lengths), math.ceil(sum(lengths) / CPU_PIECE_TOKENS)))]
    loads = [(0, index) for index in range(len(pieces))]
    for row in sorted(range(len(lengths)), key=lambda row: -lengths[row]):
        tokens, lightest = loads[0]
        pieces[lightest].append(row)
        heapq.heapreplace(loads, (tokens + lengths[row], lightest))
    return pieces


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
    first_token_attention: nn.Module | None,
    drop: Dropout,
    **_options: Any,
) -> tuple[Tensor, None]:
    outputs = []
    by_text = (states.squeeze(0).transpose(0, 1).split(text_lengths) for states in (query * scaling, key, value))
    for queries, keys, values in zip(*by_text, strict=True):
        if module is first_token_attention:
            queries = queries[:1]  # only the first token is pooled
        queries, keys, values = (states.transpose(0, 1) for states in (queries, keys, values))
        if module.training:
            output = torch.bmm(drop(torch.bmm(queries, keys.mT).softmax(-1), dropout), values)
        else:
            output = nn.functional.scaled_dot_product_attention(queries[None], keys[None], values[None], scale=1)[0]
        outputs.append(output.transpose(0, 1).expand(keys.shape[1], -1, -1))
    return torch.cat(outputs)[None], None


AttentionInterface.register(ATTENTION_NAME, packed_attention)


def _position_ids(embeddings: Any, ids: Tensor | None, real: Tensor) -> Tensor:
    """RoBERTa counts from after its padding id, and skips that id even where a text spells it out."""
    positions = torch.arange(real.shape[1]).expand_as(real)
    if not hasattr(embeddings, "create_position_ids_from_input_ids"):
        return positions
    if ids is None:
        return positions + embeddings.padding_idx + 1
    return embeddings.create_position_ids_from_input_ids(ids, embeddings.padding_idx)


def packed(backbone: Any, drop: Dropout = nn.functional.dropout) -> ExitStack:
    """Make a BERT-like backbone pack its right-padded input, and unpack the tokens that are read.

    Closing the result undoes that.
    """
    last = backbone.encoder.layer[-1].attention
    batch = threading.local()  # one model may be called from several threads

    def pack(_module: nn.Module, _args: Any, inputs: dict[str, Any]) -> tuple[tuple[()], dict[str, Any]]:
        if inputs.get("output_attentions"):
            raise ValueError("Packed texts have no attention maps. Train with fast_path=False.")
        batch.real = real = inputs["attention_mask"].bool()
        batch.first_only = inputs.get(FIRST_TOKEN_ONLY, False)
        inputs = {"position_ids": _position_ids(backbone.embeddings, inputs.get("input_ids"), real)} | inputs
        return (), {
            **{name: inputs[name][real][None] for name in TOKEN_INPUTS if name in inputs},
            "text_lengths": real.sum(-1).tolist(),
            "first_token_attention": last.self if batch.first_only else None,
            "drop": drop,
            "output_hidden_states": inputs.get("output_hidden_states", False),
        }

    def unpack_first(_module: nn.Module, inputs: tuple[Tensor, ...]) -> tuple[Tensor, ...]:
        if not batch.first_only:
            return inputs
        first_tokens = batch.real.nonzero()[:, 1] == 0
        return tuple(hidden[0, first_tokens, None] for hidden in inputs)

    def padded(hidden: Tensor) -> Tensor:
        return hidden.new_zeros(*batch.real.shape, hidden.shape[-1]).index_put((batch.real,), hidden[0])

    def unpack_all(_module: nn.Module, _args: Any, output: Any) -> None:
        if not batch.first_only:
            output.last_hidden_state = padded(output.last_hidden_state)
        if output.hidden_states:
            output.hidden_states = tuple(map(padded, output.hidden_states))

    undo = ExitStack()
    undo.callback(backbone.set_attn_implementation, backbone.config._attn_implementation)
    backbone.set_attn_implementation(ATTENTION_NAME)
    undo.enter_context(backbone.register_forward_pre_hook(pack, with_kwargs=True))
    undo.enter_context(last.output.register_forward_pre_hook(unpack_first, prepend=True))
    undo.enter_context(backbone.register_forward_hook(unpack_all))
    return undo
