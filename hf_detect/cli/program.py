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
    """An exit whose status `main` returns. Other exits, such as that of `--help`, pass through `main`."""


class _ProgressBarHandler(logging.Handler):
    """Writes log records to standard error, above any progress bar."""

    def emit(self, record: logging.LogRecord) -> None:
        log(self.format(record))


@contextmanager
def _as_program() -> Iterator[None]:
    """Set up logging and signal handlers for the block, and turn a user's mistake or a signal into `_Stopped`."""
    logger = logging.getLogger("hf_detect")
    handler = _ProgressBarHandler()
    level = logger.level
    logger.addHandler(handler)
    logger.setLevel(logging.INFO if is_main_process() else logging.ERROR)
    received_signals: list[int] = []
    try:
        with (
            stopping_cleanly(received_signals),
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
        signal_number = received_signals[0] if received_signals else signal.SIGINT
        raise _Stopped(SIGNAL_STATUS + signal_number) from None
    finally:
        logger.removeHandler(handler)
        logger.setLevel(level)


@contextmanager
def recipe(task_name: str, flags: Sequence[str] | None = None) -> Iterator["Run"]:
    """Start a training script that takes the flags of `hf-detect train`, as in `with recipe("pan") as run:`.

    The block takes the run through its steps: `run.load()` reads the rows, `run.build_heads(...)` plans the heads,
    `run.folds(...)` yields what each `DetectorTrainer` needs, and `run.submit()` answers `--test_file`. The output
    folder is locked meanwhile. `recipes/pan.py` is a complete example.

    The script then ends as the command does: with a table of dev metrics, or, after a mistake in the flags or the
    files, with a message and exit status 2.

    Args:
        task_name: The task, as in `hf-detect train TASK`: `custom`, `pan`, `exist`, `machine`, or one that you defined.
        flags: The flags, as a list of words. By default the script's, `sys.argv[1:]`.

    Yields:
        The run. Its `model`, `task` and `args` are the starting model, the task and the `DetectorArguments`.
    """
    if flags is None:
        flags = sys.argv[1:]
    with _as_program():
        options = parse(["train", task_name, *flags])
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
    """Parse the arguments, run their command and print its result."""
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
        if vars(options).pop("trust_remote_code", False):
            from ..inference.model_folders import trust_remote_code_of

            trust_remote_code_of(options.model)
        command = getattr(commands, options.command)
        show_metrics(command(options), as_json=getattr(options, "json", False))


def main(argv: Sequence[str] | None = None) -> int:
    """Run an `hf-detect` command in this process, as in `main(["predict", "my-model", "rows.csv"])`.

    Results go to standard output, and progress and errors to standard error. A mistake is reported there too,
    and raises nothing. Only `--help` raises `SystemExit`.

    Args:
        argv: The words that would follow `hf-detect` in a shell. By default `sys.argv[1:]`.

    Returns:
        The exit status: 0 for success, 2 for a mistake in the flags or the files, and 128 plus the signal's number if
        a signal stopped the command (130 for Ctrl-C).
    """
    if argv is None and sys.argv[1:2] == ["predict"]:
        gc.set_threshold(PREDICT_GC_THRESHOLD)
        atexit.register(gc.freeze)
    try:
        with _as_program():
            _run(sys.argv[1:] if argv is None else argv)
    except _Stopped as stopped:
        return stopped.args[0]
    except BrokenPipeError:  # the reader has left, as `head` does
        if argv is None:  # this is the program itself, and Python would complain again as it exits
            os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
    return 0
