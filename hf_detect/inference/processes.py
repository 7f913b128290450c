"""The processes of `accelerate launch`, as prediction needs them. Alone, each call is trivial and needs no torch."""

from typing import TypeVar

from ..process_state import is_launched, is_one_of_several

Item = TypeVar("Item")


class Processes:
    def __init__(self, alone: bool = False) -> None:
        self.count, self.index, self.device = 1, 0, None
        if alone:
            return
        if is_one_of_several():
            import torch
            from accelerate import PartialState

            self._state = state = PartialState(cpu=not torch.accelerator.is_available())
            self.count, self.index, self.device = state.num_processes, state.process_index, state.device
        if is_launched():
            from ..devices import share_cores

            share_cores()

    @property
    def is_main(self) -> bool:
        return self.index == 0

    def gather(self, own: Item) -> list[Item]:
        """Every process's item, the main one's first."""
        if self.count == 1:
            return [own]
        from accelerate.utils import gather_object

        return gather_object([own])

    def part(self) -> None:
        """After this, the main process may take as long as it needs."""
        if self.count > 1:
            self._state.destroy_process_group()
