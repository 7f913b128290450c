"""The tricks that suit a run. Each is attached for its length, and then removed."""

from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from typing import Any

from peft import PeftModel

from ...inference.runtimes.packing import CPU_PIECE_TOKENS, can_pack, packed, split_packed
from ...model.scoring import PASS_COST, length_batches
from ...utils.devices import has_flash_attention
from ..batches import TOKEN_LABELS, Batch, take_rows
from .dropout import cheap_dropout, dropout
from .embeddings import train_used_rows


class FastPath:
    def __init__(self, args: Any, enabled: bool) -> None:
        self.enabled, self.on_cpu = enabled and not args.torch_compile, args.device.type == "cpu"
        self._trains_backbone, self._packs = not args.linear_probe, False
        self._has_flash = has_flash_attention(args.device.type, args.mixed_precision)
        # A card recomputes layers in a thread of its own, which does not know how the batch was packed.
        self._has_flash &= not args.activation_checkpointing

    @contextmanager
    def applied(self, model: Any, train_dataset: Any, has_optimizer: bool = False) -> Iterator[None]:
        """An optimiser that exists already cannot get the copy of the used rows."""
        backbone = (model.get_base_model() if isinstance(model, PeftModel) else model).backbone
        self._packs = self.enabled and (self.on_cpu or self._has_flash) and can_pack(backbone)
        with ExitStack() as stack:
            if self.enabled and self._trains_backbone and not has_optimizer:
                stack.enter_context(train_used_rows(backbone.get_input_embeddings(), train_dataset))
            if self.enabled and self.on_cpu:
                stack.enter_context(cheap_dropout(backbone))
            if self._packs:
                stack.enter_context(packed(backbone, dropout, self._has_flash))
            yield

    def pieces(self, batch: Batch) -> list[Batch]:
        """Divide a right-padded batch into parts that each take a forward and a backward pass."""
        if not self.enabled or (self._packs and self._has_flash):
            return [batch]
        lengths = batch["attention_mask"].sum(-1).tolist()
        pieces = []
        for rows in split_packed(lengths) if self._packs else split_padded(lengths, self.on_cpu):
            piece, longest = take_rows(batch, rows), max(lengths[row] for row in rows)
            by_token = piece.keys() & {"input_ids", "attention_mask", TOKEN_LABELS}
            pieces.append(piece | {name: piece[name][:, :longest] for name in by_token})
        return pieces


def split_padded(lengths: Sequence[int], on_cpu: bool) -> list[list[int]]:
    """Pieces of like length. On a GPU, the batch size is the user's only limit on memory."""
    tokens = CPU_PIECE_TOKENS if on_cpu else max(lengths) * len(lengths)
    return length_batches(lengths, tokens, PASS_COST["cpu" if on_cpu else "gpu"])
