"""Which rows of a batch go through the backbone together."""

import heapq
import math
from collections.abc import Sequence

from ..model.scoring import PASS_COST, length_batches

# On a CPU, products run at full speed from about this many tokens, and more only takes memory.
CPU_PIECE_TOKENS = 1024


def split_packed(lengths: Sequence[int]) -> list[list[int]]:
    """Pieces with about equal numbers of tokens."""
    pieces: list[list[int]] = [[] for _ in range(min(len(lengths), math.ceil(sum(lengths) / CPU_PIECE_TOKENS)))]
    loads = [(0, index) for index in range(len(pieces))]
    for row in sorted(range(len(lengths)), key=lambda row: -lengths[row]):
        tokens, lightest = loads[0]
        pieces[lightest].append(row)
        heapq.heapreplace(loads, (tokens + lengths[row], lightest))
    return pieces


def split_padded(lengths: Sequence[int], on_cpu: bool) -> list[list[int]]:
    """Pieces of like length. On a GPU, the batch size is the user's only limit on memory."""
    tokens = CPU_PIECE_TOKENS if on_cpu else max(lengths) * len(lengths)
    return length_batches(lengths, tokens, PASS_COST["cpu" if on_cpu else "gpu"])
