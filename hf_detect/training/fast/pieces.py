"""Which rows of a batch go through the backbone together."""

import math
from collections.abc import Sequence

# On a CPU, products run at full speed from about this many tokens, and more only takes memory.
CPU_PIECE_TOKENS = 1024
# The fixed cost of one more pass, in tokens. The GPU's is an estimate, set high so that it seldom splits.
PASS_COST = {"cpu": 96, "gpu": 4096}


def split_packed(lengths: Sequence[int]) -> list[list[int]]:
    """Pieces with about equal numbers of tokens."""
    pieces: list[list[int]] = [[] for _ in range(min(len(lengths), math.ceil(sum(lengths) / CPU_PIECE_TOKENS)))]
    for row in sorted(range(len(lengths)), key=lambda row: -lengths[row]):
        min(pieces, key=lambda piece: sum(lengths[member] for member in piece)).append(row)
    return pieces


def split_padded(lengths: Sequence[int], on_cpu: bool) -> list[list[int]]:
    """Pieces of like length. A new one starts where that saves more padding than a pass costs."""
    order = sorted(range(len(lengths)), key=lambda row: -lengths[row])
    pieces = [[order[0]]]
    for position, row in enumerate(order[1:], 1):
        longest = lengths[pieces[-1][0]]
        saving = (longest - lengths[row]) * (len(order) - position)
        full = on_cpu and longest * (len(pieces[-1]) + 1) > CPU_PIECE_TOKENS
        if full or saving > PASS_COST["cpu" if on_cpu else "gpu"]:
            pieces.append([])
        pieces[-1].append(row)
    return pieces
