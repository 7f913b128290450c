"""Which rows of a batch go through the backbone together."""

from collections.abc import Sequence

from ...inference.packing import CPU_PIECE_TOKENS
from ...model.scoring import PASS_COST, length_batches


def split_padded(lengths: Sequence[int], on_cpu: bool) -> list[list[int]]:
    """Pieces of like length. On a GPU, the batch size is the user's only limit on memory."""
    tokens = CPU_PIECE_TOKENS if on_cpu else max(lengths) * len(lengths)
    return length_batches(lengths, tokens, PASS_COST["cpu" if on_cpu else "gpu"])
