"""The tricks that suit a run. Each is attached for its length, and then removed."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

from peft import PeftModel
from torch import Tensor

from ..fast.dropout import cheap_dropout
from ..fast.embeddings import train_used_rows
from ..fast.packing import can_pack, packed
from ..fast.pieces import split_packed, split_padded


class FastPath:
    def __init__(self, model: Any, args: Any, enabled: bool) -> None:
        self.backbone = (model.get_base_model() if isinstance(model, PeftModel) else model).backbone
        self.pooling = model.config.pooling
        self.enabled, self.on_cpu = enabled and not args.torch_compile, args.device.type == "cpu"
        self.packs = self.enabled and self.on_cpu and can_pack(self.backbone)

    @contextmanager
    def applied(self, train_dataset: Any) -> Iterator[None]:
        with ExitStack() as stack:
            if self.enabled:
                stack.enter_context(train_used_rows(self.backbone.get_input_embeddings(), train_dataset))
            if self.enabled and self.on_cpu:
                stack.enter_context(cheap_dropout(self.backbone))
            if self.packs:
                stack.enter_context(packed(self.backbone, self.pooling))
            yield

    def pieces(self, batch: dict[str, Tensor]) -> list[dict[str, Tensor]]:
        """Divide a right-padded batch into parts that each take a forward and a backward pass."""
        if not self.enabled:
            return [batch]
        lengths = batch["attention_mask"].sum(-1).tolist()
        pieces = []
        for rows in split_packed(lengths) if self.packs else split_padded(lengths, self.on_cpu):
            longest = max(lengths[row] for row in rows)
            tokens = {name: batch[name][rows, :longest] for name in ("input_ids", "attention_mask")}
            pieces.append({**tokens, "labels": batch["labels"][rows]})
        return pieces
