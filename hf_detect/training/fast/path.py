"""Choosing the optimisations that suit a run, and applying them while it lasts."""

from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager

from datasets import Dataset
from peft import PeftModel

from ...inference.runtimes.packing import CPU_MICRO_BATCH_TOKENS, can_pack, packed, split_packed
from ...model.modeling import DetectorModel
from ...model.scoring import PASS_COST, length_batches
from ...utils.devices import has_flash_attention
from ..arguments import DetectorArguments
from ..batches import TOKEN_LABELS, Batch, take_rows
from .dropout import cheap_dropout, dropout
from .embeddings import train_used_rows
from .memory import keep_freed_memory
from .precision import bf16_hidden_states


class FastPath:
    """Speeds up training: by packing or micro-batches, cheaper dropout, reused memory and fewer trained embeddings.

    Attributes:
        enabled: Whether it does anything. It does not under `torch_compile`.
    """

    def __init__(self, args: DetectorArguments, enabled: bool) -> None:
        self.enabled = enabled and not args.torch_compile
        self._on_cpu = args.device.type == "cpu"
        self._trains_backbone = not args.linear_probe
        self._in_bf16 = args.mixed_precision == "bf16"
        self._packs = False
        # A GPU recomputes checkpointed layers in another thread, which does not know how the batch was packed.
        self._has_flash = (
            has_flash_attention(args.device.type, args.mixed_precision) and not args.activation_checkpointing
        )

    @contextmanager
    def applied(
        self, model: DetectorModel | PeftModel, train_dataset: Dataset, has_optimizer: bool = False
    ) -> Iterator[None]:
        """Apply the optimisations to the model's backbone for the length of the block.

        Args:
            has_optimizer: An optimiser exists already, so it cannot get the copy of the used embedding rows.
        """
        if isinstance(model, PeftModel):
            model = model.get_base_model()
        backbone = model.backbone
        self._packs = self.enabled and (self._on_cpu or self._has_flash) and can_pack(backbone)
        with ExitStack() as stack:
            if self.enabled and self._trains_backbone and not has_optimizer:
                stack.enter_context(train_used_rows(backbone.get_input_embeddings(), train_dataset))
            if self.enabled and self._on_cpu:
                stack.enter_context(cheap_dropout(backbone))
                stack.enter_context(keep_freed_memory())
            if self._packs:
                stack.enter_context(packed(backbone, dropout, self._has_flash))
            if self._packs and self._on_cpu and self._in_bf16 and self._trains_backbone:
                stack.enter_context(bf16_hidden_states(backbone))
            yield

    def micro_batches(self, batch: Batch) -> list[Batch]:
        """Divide a right-padded batch into micro-batches, each of which takes a forward and a backward pass."""
        if not self.enabled or (self._packs and self._has_flash):
            return [batch]
        lengths = batch["attention_mask"].sum(-1).tolist()
        row_groups = split_packed(lengths) if self._packs else split_padded(lengths, self._on_cpu)
        micro_batches = []
        for rows in row_groups:
            micro_batch = take_rows(batch, rows)
            longest = max(lengths[row] for row in rows)
            for name in ("input_ids", "attention_mask", TOKEN_LABELS):
                if name in micro_batch:
                    micro_batch[name] = micro_batch[name][:, :longest]
            micro_batches.append(micro_batch)
        return micro_batches


def split_padded(lengths: Sequence[int], on_cpu: bool) -> list[list[int]]:
    """Return the row indices of micro-batches whose texts have similar lengths, and so need little padding."""
    # On a GPU, the user's batch size is the only limit on memory.
    tokens = CPU_MICRO_BATCH_TOKENS if on_cpu else max(lengths) * len(lengths)
    return length_batches(lengths, tokens, PASS_COST["cpu" if on_cpu else "gpu"])
