"""Watching a training run from outside, for the scripts that freeze a release and the tests that compare with it.

It hooks into transformers, and never into the package, so that its modules are free to move.
"""

from contextlib import contextmanager
from pathlib import Path
from types import SimpleNamespace
from unittest.mock import patch

from transformers import DefaultFlowCallback


@contextmanager
def watched_training(interrupt_at=None):
    """Notes each step as `[folder's name, steps done]`, and presses Ctrl-C when the one asked for begins."""
    watched = SimpleNamespace(steps=[])

    def on_step_begin(_callback, args, state, _control, **_others):
        step = [Path(args.output_dir).name, state.global_step]
        if step == interrupt_at:
            raise KeyboardInterrupt
        watched.steps.append(step)

    with patch.object(DefaultFlowCallback, "on_step_begin", on_step_begin):
        yield watched
