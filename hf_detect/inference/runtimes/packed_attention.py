"""Attention within each text of a packed row, as a function of transformers' `AttentionInterface`."""

import math
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from functools import cached_property
from itertools import groupby
from typing import NamedTuple

import torch
from torch import Tensor, nn
from transformers import AttentionInterface

ATTENTION_NAME = "hf_detect_packed"
# With gradients in bf16, a call of attention costs more than a little padding. Texts are then padded to a multiple
# of this many tokens, so that few calls serve them all.
LENGTH_STEP = 16

Dropout = Callable[[Tensor, float], Tensor]


class Padding(NamedTuple):
    """The texts of a packed row as groups, each of which is a padded batch. The groups lie end to end.

    Attributes:
        masks: For each group, a mask of shape `(texts, length)` that is true at the padding.
        tokens: For each place in the groups, the index of its token in the row. Padding repeats the text's last one.
        places: For each token of the row, the index of its place in the groups.
    """

    masks: list[Tensor]
    tokens: Tensor
    places: Tensor


class PackedTexts:
    """The number of tokens of each text in a packed row, and the padded groups that all layers share."""

    def __init__(self, lengths: Tensor) -> None:
        self.lengths = lengths

    @cached_property
    def padding(self) -> Padding:
        """The texts in groups of similar length."""
        texts_by_length = defaultdict(list)
        for text, length in enumerate(self.lengths.tolist()):
            texts_by_length[math.ceil(length / LENGTH_STEP) * LENGTH_STEP].append(text)
        ends = self.lengths.cumsum(0)[:, None]
        starts = ends - self.lengths[:, None]
        masks = []
        group_tokens = []
        for length, texts in texts_by_length.items():
            indices = starts[texts] + torch.arange(length, device=starts.device)
            masks.append(indices >= ends[texts])
            group_tokens.append(indices.clamp_max(ends[texts] - 1).flatten())
        tokens = torch.cat(group_tokens)
        real_places = torch.cat([~mask.flatten() for mask in masks]).nonzero()[:, 0]
        return Padding(masks, tokens, real_places[tokens[real_places].argsort()])


def _batches(shapes: Sequence[Sequence[int]], *states: Tensor) -> Iterator[list[Tensor]]:
    """Cut states of shape `(tokens, heads, head size)` into groups with these numbers of texts and lengths.

    Yields each group's part of all the states, in the shape `(texts, heads, length, head size)`.
    """
    sizes = [count * length for count, length in shapes]
    for shape, *parts in zip(shapes, *(tensor.split(sizes) for tensor in states), strict=True):
        yield [part.unflatten(0, shape).transpose(1, 2) for part in parts]


def _as_tokens(output: Tensor, length: int) -> Tensor:
    """Return a group's output in the shape `(tokens, heads, head size)`. A lone first token fills its whole text."""
    return output.transpose(1, 2).expand(-1, length, -1, -1).flatten(0, 1)


def _attention_with_padding(
    states: Sequence[Tensor], padding: Padding, queried: slice, scaling: float, dropout: float, drop: Dropout
) -> Tensor:
    """Compute attention on the padded groups, and return its output in the order of the packed row.

    Args:
        states: The queries, keys and values, each of shape `(tokens, heads, head size)`.
        queried: The tokens of each text whose output is needed.
    """
    masks, tokens, places = padding
    groups = _batches([mask.shape for mask in masks], *(tensor.index_select(0, tokens) for tensor in states))
    outputs = []
    for mask, (queries, keys, values) in zip(masks, groups, strict=True):
        count, heads, length, _ = keys.shape
        bias = keys.new_zeros(count, heads, length).masked_fill_(mask[:, None], -math.inf).view(-1, 1, length)
        scores = bias.baddbmm(queries[:, :, queried].flatten(0, 1), keys.flatten(0, 1).mT, alpha=scaling)
        output = drop(scores.softmax(-1), dropout).bmm(values.flatten(0, 1))
        outputs.append(_as_tokens(output.unflatten(0, (count, heads)), length))
    return torch.cat(outputs).index_select(0, places)


def packed_attention(
    module: nn.Module,
    query: Tensor,
    key: Tensor,
    value: Tensor,
    attention_mask: None,
    *,
    scaling: float,
    dropout: float,
    packed_texts: PackedTexts,
    first_token_attention: nn.Module | None,
    drop: Dropout,
    **_options: object,
) -> tuple[Tensor, None]:
    """Compute attention within each text of a packed row.

    Args:
        query, key, value: Of shape `(1, heads, tokens, head size)`.
        first_token_attention: The attention module, if any, whose output is needed only for each text's first token.
        drop: The dropout function for the attention weights.
    """
    states = [tensor.squeeze(0).transpose(0, 1) for tensor in (query, key, value)]
    queried = slice(1 if module is first_token_attention else None)
    needs_gradients = module.training or query.requires_grad
    if needs_gradients and query.dtype != torch.float32:
        return _attention_with_padding(states, packed_texts.padding, queried, scaling, dropout, drop)[None], None

    # Neighbouring texts of equal length are an ordinary batch without padding.
    shapes = [(len(list(texts)), length) for length, texts in groupby(packed_texts.lengths.tolist())]
    outputs = []
    for queries, keys, values in _batches(shapes, *states):
        if needs_gradients:  # on a CPU, the fused kernel is slow to go backward
            output = drop((queries[:, :, queried] * scaling @ keys.mT).softmax(-1), dropout) @ values
        else:
            output = nn.functional.scaled_dot_product_attention(queries[:, :, queried], keys, values, scale=scaling)
        outputs.append(_as_tokens(output, keys.shape[2]))
    return torch.cat(outputs)[None], None


AttentionInterface.register(ATTENTION_NAME, packed_attention)
