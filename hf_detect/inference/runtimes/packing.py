"""Sequence packing: a batch's texts go through the backbone as one unpadded row, and each attends only to itself."""

import heapq
import math
import threading
from collections.abc import Sequence
from contextlib import ExitStack
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from transformers import PreTrainedModel
from transformers.modeling_outputs import BaseModelOutput

from ...model.backbones import BERT_FAMILY, FIRST_TOKEN_ONLY, TOKEN_INPUTS
from ...model.scoring import Batching
from .packed_attention import ATTENTION_NAME, Dropout, PackedTexts

# On a CPU, matrix multiplications run at full speed from about this many tokens, and more only takes memory.
CPU_MICRO_BATCH_TOKENS = 1024
# A backbone whose hidden size is below this gets larger micro-batches, by up to this factor. Otherwise the fixed
# cost of a forward pass would take most of the time.
NARROW_WIDTH = 512
MAX_SIZE_FACTOR = 8


def can_pack(backbone: PreTrainedModel) -> bool:
    """Return whether `packed` supports this backbone."""
    return (
        backbone.config.model_type in BERT_FAMILY and not backbone.config.is_decoder and backbone.base_model is backbone
    )


def split_packed(lengths: Sequence[int]) -> list[list[int]]:
    """Split a training batch into micro-batches with about equal numbers of tokens, and return their row indices."""
    count = min(len(lengths), math.ceil(sum(lengths) / CPU_MICRO_BATCH_TOKENS))
    micro_batches: list[list[int]] = [[] for _ in range(count)]
    loads = [(0, index) for index in range(count)]  # a heap of each micro-batch's number of tokens and index
    for row in sorted(range(len(lengths)), key=lambda row: -lengths[row]):
        tokens, lightest = loads[0]
        micro_batches[lightest].append(row)
        heapq.heapreplace(loads, (tokens + lengths[row], lightest))
    return micro_batches


def packed_batching(width: int) -> Batching:
    """Return the batching for prediction with a packed backbone whose hidden size is `width`.

    It puts texts of similar length together, since neighbours of equal length share one call of attention.
    """
    tokens = CPU_MICRO_BATCH_TOKENS * min(MAX_SIZE_FACTOR, max(1, NARROW_WIDTH // width))

    def split(lengths: Sequence[int]) -> list[list[int]]:
        """Sort the texts by length, cut them into micro-batches of about `tokens` tokens, and return their indices."""
        if not lengths:
            return []
        order = np.argsort(lengths, kind="stable")
        total = sum(lengths)
        batch_count = math.ceil(total / tokens)
        # Lay the sorted texts end to end, and cut that into equal parts. A text goes to the part with its last token.
        last_tokens = np.cumsum(np.take(lengths, order)) - 1
        batch_of_row = last_tokens * batch_count // total
        return [rows.tolist() for rows in np.split(order, np.flatnonzero(np.diff(batch_of_row)) + 1)]

    return split


def _position_ids(backbone: PreTrainedModel, ids: Tensor | None, mask: Tensor) -> Tensor:
    """Return the position ids that the backbone would give to a padded batch.

    RoBERTa counts from after its padding id, and skips that id even where a text spells it out.
    """
    embeddings = backbone.embeddings
    positions = torch.arange(mask.shape[1], device=mask.device).expand_as(mask)
    if not hasattr(embeddings, "create_position_ids_from_input_ids"):
        return positions
    if ids is None:
        return positions + embeddings.padding_idx + 1
    return embeddings.create_position_ids_from_input_ids(ids, embeddings.padding_idx)


def _flash_options(lengths: Tensor) -> dict[str, object]:
    """Return the arguments that tell FlashAttention where texts begin, as `DataCollatorWithFlattening` gives them."""
    edges = nn.functional.pad(lengths.cumsum(0), (1, 0)).int()
    longest = int(lengths.max())
    return {"cu_seq_lens_q": edges, "cu_seq_lens_k": edges, "max_length_q": longest, "max_length_k": longest}


def packed(backbone: PreTrainedModel, drop: Dropout = nn.functional.dropout, flash: bool = False) -> ExitStack:
    """Make a BERT-like backbone pack its right-padded input, and unpack the tokens that are read.

    With `flash` its texts attend through transformers' FlashAttention. Closing the result undoes it all.
    """
    last_attention = backbone.encoder.layer[-1].attention
    batch = threading.local()  # one model may be called from several threads

    def pack(_module: nn.Module, _args: object, inputs: dict[str, Any]) -> tuple[tuple[()], dict[str, object]]:
        """Replace the backbone's padded inputs with one row of all real tokens, and keep the mask for unpacking."""
        if inputs.get("output_attentions"):
            raise ValueError("Packed texts have no attention maps. Train with fast_path=False.")
        mask = inputs["attention_mask"].bool()
        batch.mask = mask
        batch.first_only = inputs.get(FIRST_TOKEN_ONLY, False)
        inputs = {"position_ids": _position_ids(backbone, inputs.get("input_ids"), mask)} | inputs
        lengths = mask.sum(-1)
        packed_inputs = {name: inputs[name][mask][None] for name in TOKEN_INPUTS if name in inputs}
        if flash:
            packed_inputs |= _flash_options(lengths)
        else:
            packed_inputs["first_token_attention"] = last_attention.self if batch.first_only else None
            packed_inputs["drop"] = drop
            packed_inputs["packed_texts"] = PackedTexts(lengths)
        packed_inputs["output_hidden_states"] = inputs.get("output_hidden_states", False)
        return (), packed_inputs

    def unpack_first(_module: nn.Module, inputs: tuple[Tensor, ...]) -> tuple[Tensor, ...]:
        """Keep only each text's first token for the rest of the last layer, if no other token is read."""
        if not batch.first_only:
            return inputs
        first_tokens = batch.mask.nonzero()[:, 1] == 0
        return tuple(hidden[0, first_tokens, None] for hidden in inputs)

    def pad(hidden: Tensor) -> Tensor:
        """Return packed hidden states in the shape of the padded batch, with zeros at the padding."""
        return hidden.new_zeros(*batch.mask.shape, hidden.shape[-1]).index_put((batch.mask,), hidden[0])

    def unpack_all(_module: nn.Module, _args: object, output: BaseModelOutput) -> None:
        """Give the backbone's output the padded shape that its caller expects."""
        if not batch.first_only:
            output.last_hidden_state = pad(output.last_hidden_state)
        if output.hidden_states:
            output.hidden_states = tuple(map(pad, output.hidden_states))

    undo = ExitStack()
    undo.callback(backbone.set_attn_implementation, backbone.config._attn_implementation)
    backbone.set_attn_implementation("flash_attention_2" if flash else ATTENTION_NAME)
    undo.enter_context(backbone.register_forward_pre_hook(pack, with_kwargs=True))
    undo.enter_context(last_attention.output.register_forward_pre_hook(unpack_first, prepend=True))
    undo.enter_context(backbone.register_forward_hook(unpack_all))
    return undo
