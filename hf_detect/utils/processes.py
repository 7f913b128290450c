"""This process's role in a distributed run, and restoring its global state after a library call."""

import csv
import os
import random
import sys
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

LONGEST_PAUSE_SECONDS = 0.1


def is_distributed() -> bool:
    """Return whether this process is one of several that a launcher started."""
    return int(os.environ.get("WORLD_SIZE", 1)) > 1


def is_launched() -> bool:
    """Return whether `accelerate launch` or `torchrun` started this process."""
    return "ACCELERATE_MIXED_PRECISION" in os.environ or "LOCAL_WORLD_SIZE" in os.environ


def is_main_process() -> bool:
    """Return whether this is the only process, or the one of rank 0."""
    return not is_distributed() or os.environ.get("RANK", "0") == "0"


def wait_for_main_process() -> None:
    """Wait, without a time limit, until the main process has made this call as often as this process has.

    A collective operation would fail after the process group's timeout, so this polls the group's key-value store.
    If the main process dies, the store or the launcher ends the wait.
    """
    from torch import distributed

    store = distributed.group.WORLD.get_group_store()  # type: ignore[union-attr]
    prefix = f"hf_detect/{os.environ.get('TORCHELASTIC_RESTART_COUNT', 0)}/calls"  # a store outlives a restart
    calls = store.add(f"{prefix}/{distributed.get_rank()}", 1)
    pause = 0.001
    while store.add(f"{prefix}/0", 0) < calls:
        time.sleep(pause)
        pause = min(1.2 * pause, LONGEST_PAUSE_SECONDS)


def _restore_environment(before: dict[str, str]) -> None:
    for name in os.environ.keys() - before.keys():
        del os.environ[name]
    os.environ.update({name: value for name, value in before.items() if os.environ.get(name) != value})


def _restore_determinism(before: bool) -> None:
    import torch

    if torch.are_deterministic_algorithms_enabled() != before:  # setting it imports the compiler
        torch.use_deterministic_algorithms(before)


@contextmanager
def preserving_global_state() -> Iterator[None]:
    """Undo what Trainer and Accelerate set for the whole process, in the libraries that the caller has imported."""
    with ExitStack() as undo:
        undo.callback(_restore_environment, dict(os.environ))
        undo.callback(csv.field_size_limit, csv.field_size_limit())
        undo.callback(random.setstate, random.getstate())
        if numpy := sys.modules.get("numpy"):
            undo.callback(numpy.random.set_state, numpy.random.get_state())
        if torch := sys.modules.get("torch"):
            undo.callback(torch.set_rng_state, torch.get_rng_state())
            undo.callback(_restore_determinism, torch.are_deterministic_algorithms_enabled())
            for name in ("deterministic", "benchmark"):
                undo.callback(setattr, torch.backends.cudnn, name, getattr(torch.backends.cudnn, name))
            undo.callback(torch.set_num_threads, torch.get_num_threads())
        if logging := sys.modules.get("transformers.utils.logging"):
            undo.callback(logging.set_verbosity, logging.get_verbosity())
        yield
