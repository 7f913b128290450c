"""`hf-detect` as a program: its log, its exit status, and which of several processes does the work."""

import atexit
import gc
import logging
import os
import signal
import sys
from argparse import Namespace
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import TYPE_CHECKING

from ..errors import InputError, explain_full_disk, explain_light_install
from ..utils.processes import is_distributed, is_main_process, preserving_global_state
from ..utils.progress import log
from . import commands
from .parser import parse
from .signals import stopping_cleanly
from .terminal import show_metrics, show_trained

if TYPE_CHECKING:
    from ..workflows.train import Run

USER_MISTAKE = 2
# A shell gives this plus the signal's number for a program that the signal ended.
SIGNAL_STATUS = 128
# Large tensors in huge pages: on Linux, faulting in small ones took a fifth of a CPU training step.
TORCH_ENVIRONMENT = {"THP_MEM_ALLOC_ENABLE": "1"}
# Collecting garbage as often as Python likes, and once more at the exit, takes a quarter of a short `predict`.
PREDICT_GC_THRESHOLD = 100_000


class _Stopped(SystemExit):
    """Unlike argparse's own exit, `main` returns this one's status."""


class _AboveBars(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        log(self.format(record))


@contextmanager
def _as_program() -> Iterator[None]:
    logger, handler = logging.getLogger("hf_detect"), _AboveBars()
    level = logger.level
    logger.addHandler(handler)
    logger.setLevel(logging.INFO if is_main_process() else logging.ERROR)
    received: list[int] = []
    try:
        with (
            stopping_cleanly(received),
            preserving_global_state(),
            explain_full_disk("the output"),
            explain_light_install(),
        ):
            if "torch" not in sys.modules:  # torch reads it once, at its first allocation
                os.environ.update(TORCH_ENVIRONMENT | os.environ)
            yield
    except BrokenPipeError:
        raise
    except (InputError, OSError) as error:
        log(f"error: {error}")
        raise _Stopped(USER_MISTAKE) from None
    except KeyboardInterrupt:
        raise _Stopped(SIGNAL_STATUS + (received[0] if received else signal.SIGINT)) from None
    finally:
        logger.removeHandler(handler)
        logger.setLevel(level)


@contextmanager
def recipe(task_name: str, flags: Sequence[str] | None = None) -> Iterator["Run"]:
    """Parse the flags of `hf-detect train`, and yield the run for a script to take through its steps.

    The script then ends as the command does: with a table of dev figures, or for a mistake, a message and status 2.

    Args:
        flags: By default the script's own.
    """
    with _as_program():
        options = parse(["train", task_name, *(sys.argv[1:] if flags is None else flags)])
        with _training_run(options) as run:
            yield run


@contextmanager
def _training_run(options: Namespace) -> Iterator["Run"]:
    """Yield the run that the flags of `train` describe, and print its dev metrics once it has ended."""
    from ..workflows.train import Run

    with Run(options.task_name, options.settings) as run:
        yield run
    if run.args.process_index == 0:
        show_trained(run.output)


def _run(argv: Sequence[str]) -> None:
    options = parse(argv)
    if options.command == "train":
        with _training_run(options) as run:
            run.run_all_steps()
        return
    if is_distributed() and options.command in ("ablate", "audit", "build"):
        raise InputError(f"`{options.command}` runs in one process. Start it without `accelerate launch`.")
    if is_distributed() and options.command == "predict" and options.file == "-":
        raise InputError("Several processes cannot share standard input. Give the path of a file.")
    # Under `accelerate launch`, the other commands are left to the main process, so that only it writes.
    if is_main_process() or options.command == "predict":
        show_metrics(getattr(commands, options.command)(options), as_json=getattr(options, "json", False))


def main(argv: Sequence[str] | None = None) -> int:
    """Run `hf-detect` with these arguments, and return its exit status."""
    if argv is None and sys.argv[1:2] == ["predict"]:
        gc.set_threshold(PREDICT_GC_THRESHOLD)
        atexit.register(gc.freeze)
    try:
        with _as_program():
            _run(sys.argv[1:] if argv is None else argv)
    except _Stopped as stopped:
        return stopped.args[0]
    except BrokenPipeError:  # the reader has left, as `head` does
        if argv is None:  # we are the whole program, and Python would complain again as it exits
            os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
    return 0
