"""Work that only the main process does, while the others wait for as long as it takes."""

from collections.abc import Callable
from typing import Any, TypeVar

from accelerate.utils import broadcast_object_list
from transformers import TrainerCallback, TrainingArguments

from ..errors import InputError, first_line
from ..process_state import wait_for_main_process

Result = TypeVar("Result")


def _from_main_process(outcome: Any) -> Any:
    wait_for_main_process()
    return broadcast_object_list([outcome])[0]


def on_main_process(args: TrainingArguments, work: Callable[[], Result]) -> Result:
    """Run `work` in the main process. Every process must call this, and gets its result, or raises if it failed."""
    if args.world_size == 1:
        return work()
    if args.process_index != 0:
        outcome = _from_main_process(None)
        if isinstance(outcome, Exception):
            raise outcome
        return outcome
    try:
        result = work()
    except (InputError, OSError) as error:
        _from_main_process(InputError(str(error)))  # a plain copy, since not every error can be pickled
        raise
    except Exception as error:
        _from_main_process(RuntimeError(f"The main process failed: {first_line(error)}"))
        raise
    _from_main_process(result)
    return result


class WaitForMainCallback(TrainerCallback):
    """Holds the next step back until the main process has dealt with a checkpoint, which it may be uploading."""

    def on_save(self, args: TrainingArguments, *_args: Any, **_others: Any) -> None:
        if args.world_size > 1:
            wait_for_main_process()
