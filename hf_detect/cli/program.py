"""`hf-detect` as a program: its log, its exit status, and which of several processes does the work."""

import atexit
import gc
import logging
import os
import signal
import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import TYPE_CHECKING

from ..errors import InputError, naming_full_disk, naming_light_install
from ..process_state import is_main_process, is_one_of_several, leaving_no_trace
from ..progress import tell
from ..training.task import TASKS
from . import commands
from .parser import build_parser
from .signals import stopping_cleanly
from .terminal import show_figures, show_trained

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
        tell(self.format(record))


@contextmanager
def _as_program() -> Iterator[None]:
    logger, handler = logging.getLogger("hf_detect"), _AboveBars()
    level = logger.level
    logger.addHandler(handler)
    logger.setLevel(logging.INFO if is_main_process() else logging.ERROR)
    received: list[int] = []
    try:
        with stopping_cleanly(received), leaving_no_trace(), naming_full_disk("the output"), naming_light_install():
            if "torch" not in sys.modules:  # torch reads it once, at its first allocation
                os.environ.update(TORCH_ENVIRONMENT | os.environ)
            yield
    except BrokenPipeError:
        raise
    except (InputError, OSError) as error:
        tell(f"error: {error}")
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
    flags = list(sys.argv[1:] if flags is None else flags)
    # Training has its own parser, which needs torch. The common one serves only its --help.
    if {"-h", "--help"} & set(flags):
        build_parser().parse_args(["train", task_name, "--help"])
    with _as_program():
        from ..workflows.options import parse_flags
        from ..workflows.train import Run

        with Run(task_name, parse_flags(task_name, flags)) as run:
            yield run
        if run.args.process_index == 0:
            show_trained(run.output)


def _run(argv: list[str]) -> None:
    if argv[:1] == ["train"] and argv[1:2] and argv[1] in TASKS:
        with recipe(argv[1], argv[2:]) as run:
            run.take_every_step()
        return
    if argv[:1] in (["ablate"], ["audit"], ["build"], ["inspect"]):
        options, flags = build_parser().parse_known_args(argv)
        options.flags = flags
    else:
        options = build_parser().parse_args(argv)
    with _as_program():
        if is_one_of_several() and options.command in ("ablate", "audit", "build"):
            raise InputError(f"`{options.command}` runs in one process. Start it without `accelerate launch`.")
        if is_one_of_several() and options.command == "predict" and options.file == "-":
            raise InputError("Several processes cannot share standard input. Give the path of a file.")
        # Under `accelerate launch`, the other commands are left to the main process, so that only it writes.
        if is_main_process() or options.command == "predict":
            show_figures(getattr(commands, options.command)(options), as_json=getattr(options, "json", False))


def main(argv: Sequence[str] | None = None) -> int:
    """Run `hf-detect` with these arguments, and return its exit status."""
    if argv is None and sys.argv[1:2] == ["predict"]:
        gc.set_threshold(PREDICT_GC_THRESHOLD)
        atexit.register(gc.freeze)
    try:
        _run(list(sys.argv[1:] if argv is None else argv))
    except _Stopped as stopped:
        return stopped.args[0]
    except BrokenPipeError:  # the reader has left, as `head` does
        if argv is None:  # we are the whole program, and Python would complain again as it exits
            os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
    return 0
