"""The processes of `accelerate launch`, as prediction needs them. Alone, each call is trivial and needs no torch."""

from typing import TypeVar

from ...errors import InputError
from ...utils.processes import is_distributed, is_launched, wait_for_main_process
from ..runtimes.base import Device, check_device

Item = TypeVar("Item")


class Processes:
    """`device` is the one that the user named, if any. Each of several processes gets its own of that type."""

    def __init__(self, device: str | None = None, *, alone: bool = False) -> None:
        check_device(device)
        self.count, self.index = 1, 0
        self.device: Device = device
        if alone:
            return
        if is_distributed():
            import torch
            from accelerate import PartialState

            if device is not None and ":" in device:
                raise InputError(f"Several processes cannot share the device {device!r}. Leave out its number.")
            self._state = state = PartialState(cpu=device == "cpu" or not torch.accelerator.is_available())
            self.count, self.index, self.device = state.num_processes, state.process_index, state.device
        if is_launched():
            from ...utils.devices import share_cores

            share_cores()

    @property
    def is_main(self) -> bool:
        return self.index == 0

    def gather(self, own: Item) -> list[Item]:
        """Every process's item, the main one's first."""
        if self.count == 1:
            return [own]
        from accelerate.utils import gather_object

        wait_for_main_process()  # which also writes the answers, and replays those of an interrupted run
        return gather_object([own])

    def part(self) -> None:
        """After this, the main process may take as long as it needs."""
        if self.count > 1:
            self._state.destroy_process_group()
