"""The processes of `accelerate launch`, as prediction needs them. A single process needs no torch."""

from typing import TypeVar

from ...errors import InputError
from ...utils.processes import is_distributed, is_launched, wait_for_main_process
from ..runtimes.base import Device, check_device

Item = TypeVar("Item")


class Processes:
    """The group of processes that divide a prediction job among them.

    Args:
        device: The device that the user named, if any. Each of several processes gets a separate one of that type.
        alone: Work as a single process, even under a launcher.

    Attributes:
        count: The number of processes.
        index: This process's rank.
        device: The device on which this process loads the model.
    """

    def __init__(self, device: str | None = None, *, alone: bool = False) -> None:
        check_device(device)
        self.count = 1
        self.index = 0
        self.device: Device = device
        if alone:
            return
        if is_distributed():
            import torch
            from accelerate import PartialState

            if device is not None and ":" in device:
                raise InputError(f"Several processes cannot share the device {device!r}. Leave out its number.")
            self._state = PartialState(cpu=device == "cpu" or not torch.accelerator.is_available())
            self.count = self._state.num_processes
            self.index = self._state.process_index
            self.device = self._state.device
        if is_launched():
            from ...utils.devices import share_cores

            share_cores()

    @property
    def is_main(self) -> bool:
        """Whether this is the process that writes the output."""
        return self.index == 0

    def gather(self, value: Item) -> list[Item]:
        """Return every process's `value`, in order of rank. All processes must call this."""
        if self.count == 1:
            return [value]
        from accelerate.utils import gather_object

        wait_for_main_process()  # it also writes the predictions, and replays those of an interrupted run
        return gather_object([value])

    def disconnect(self) -> None:
        """End the process group, so that the main process may take as long as it needs without a timeout."""
        if self.count > 1:
            self._state.destroy_process_group()
