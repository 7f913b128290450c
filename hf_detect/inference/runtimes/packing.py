"""No padding at all: a batch's texts go through the backbone as one row, and attend only to themselves."""

import heapq
import math
import threading
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from itertools import groupby
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from transformers import AttentionInterface

from ...model.backbones import BERT_FAMILY, FIRST_TOKEN_ONLY, TOKEN_INPUTS
from ...model.scoring import Batching

ATTENTION_NAME = "hf_detect_packed"
# On a CPU, products run at full speed from about this many tokens, and more only takes memory.
CPU_PIECE_TOKENS = 1024
# A backbone narrower than this takes more at a time, or the fixed cost of a pass would be most of it.
PIECE_WIDTH, MAX_PIECE_FACTOR = 512, 8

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


def packed_batching(width: int) -> Batching:
    """For prediction: pieces of like length, since texts of one length attend in one call."""
    tokens = CPU_PIECE_TOKENS * min(MAX_PIECE_FACTOR, max(1, PIECE_WIDTH // width))

    def split(lengths: Sequence[int]) -> list[list[int]]:
        if not lengths:
            return []
        order, total = np.argsort(lengths, kind="stable"), sum(lengths)
        pieces = (np.cumsum(np.take(lengths, order)) - 1) * math.ceil(total / tokens) // total
        return [rows.tolist() for rows in np.split(order, np.flatnonzero(np.diff(pieces)) + 1)]

    return split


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
    outputs, runs = [], [(length, len(list(texts))) for length, texts in groupby(text_lengths)]
    by_run = (states.squeeze(0).transpose(0, 1).split(list(map(math.prod, runs))) for states in (query, key, value))
    for (length, count), *states in zip(runs, *by_run, strict=True):
        queries, keys, values = (own.unflatten(0, (count, length)).transpose(1, 2) for own in states)
        if module is first_token_attention:
            queries = queries[:, :, :1]  # only the first token is pooled
        if module.training:
            output = drop((queries * scaling @ keys.mT).softmax(-1), dropout) @ values
        else:
            output = nn.functional.scaled_dot_product_attention(queries, keys, values, scale=scaling)
        outputs.append(output.transpose(1, 2).expand(-1, length, -1, -1).flatten(0, 1))
    return torch.cat(outputs)[None], None


AttentionInterface.register(ATTENTION_NAME, packed_attention)


def _position_ids(embeddings: Any, ids: Tensor | None, real: Tensor) -> Tensor:
    """RoBERTa counts from after its padding id, and skips that id even where a text spells it out."""
    positions = torch.arange(real.shape[1], device=real.device).expand_as(real)
    if not hasattr(embeddings, "create_position_ids_from_input_ids"):
        return positions
    if ids is None:
        return positions + embeddings.padding_idx + 1
    return embeddings.create_position_ids_from_input_ids(ids, embeddings.padding_idx)


def _flash_options(lengths: Tensor) -> dict[str, Any]:
    """As `DataCollatorWithFlattening` gives them."""
    edges, longest = nn.functional.pad(lengths.cumsum(0), (1, 0)).int(), int(lengths.max())
    return {"cu_seq_lens_q": edges, "cu_seq_lens_k": edges, "max_length_q": longest, "max_length_k": longest}


def packed(backbone: Any, drop: Dropout = nn.functional.dropout, flash: bool = False) -> ExitStack:
    """Make a BERT-like backbone pack its right-padded input, and unpack the tokens that are read.

    With `flash` its texts attend through transformers' FlashAttention. Closing the result undoes it all.
    """
    last = backbone.encoder.layer[-1].attention
    batch = threading.local()  # one model may be called from several threads

    def pack(_module: nn.Module, _args: Any, inputs: dict[str, Any]) -> tuple[tuple[()], dict[str, Any]]:
        if inputs.get("output_attentions"):
            raise ValueError("Packed texts have no attention maps. Train with fast_path=False.")
        batch.real = real = inputs["attention_mask"].bool()
        batch.first_only = inputs.get(FIRST_TOKEN_ONLY, False)
        inputs = {"position_ids": _position_ids(backbone.embeddings, inputs.get("input_ids"), real)} | inputs
        lengths = real.sum(-1)
        ours = {"first_token_attention": last.self if batch.first_only else None, "drop": drop}
        return (), {
            **{name: inputs[name][real][None] for name in TOKEN_INPUTS if name in inputs},
            **(_flash_options(lengths) if flash else ours | {"text_lengths": lengths.tolist()}),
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
    backbone.set_attn_implementation("flash_attention_2" if flash else ATTENTION_NAME)
    undo.enter_context(backbone.register_forward_pre_hook(pack, with_kwargs=True))
    undo.enter_context(last.output.register_forward_pre_hook(unpack_first, prepend=True))
    undo.enter_context(backbone.register_forward_hook(unpack_all))
    return undo
