"""The processes of `accelerate launch`, as prediction needs them. Alone, each call is trivial."""

import os
from typing import TypeVar

import torch
from accelerate import PartialState
from accelerate.utils import gather_object

from ..devices import share_cores

Item = TypeVar("Item")


class Processes:
    def __init__(self, alone: bool = False) -> None:
        self.count, self.index, self.device = 1, 0, None
        if not alone and int(os.environ.get("WORLD_SIZE", 1)) > 1:
            self._state = state = PartialState(cpu=not torch.accelerator.is_available())
            self.count, self.index, self.device = state.num_processes, state.process_index, state.device
        share_cores()

    @property
    def is_main(self) -> bool:
        return self.index == 0

    def gather(self, own: Item) -> list[Item]:
        """Every process's item, the main one's first."""
        return gather_object([own]) if self.count > 1 else [own]

    def part(self) -> None:
        """After this, the main process may take as long as it needs."""
        if self.count > 1:
            self._state.destroy_process_group()
