"""Ways to look at a release from outside, shared by the script that freezes one and the tests that compare with it.

They hook into argparse and transformers, and never into the package, so that its modules are free to move.
"""

import argparse
import inspect
from contextlib import contextmanager, suppress
from pathlib import Path
from types import SimpleNamespace
from unittest.mock import patch

from transformers import DefaultFlowCallback

from hf_detect import main


@contextmanager
def watched_training(interrupt_at=None):
    """Notes each step as `[folder's name, steps done]`, and presses Ctrl-C when the one asked for begins."""
    watched = SimpleNamespace(steps=[], args=None)

    def on_step_begin(_callback, args, state, _control, **_others):
        watched.args, step = args, [Path(args.output_dir).name, state.global_step]
        if step == interrupt_at:
            raise KeyboardInterrupt
        watched.steps.append(step)

    with patch.object(DefaultFlowCallback, "on_step_begin", on_step_begin):
        yield watched


def describe_action(action):
    facts = {
        "nargs": action.nargs,
        "type": action.type.__name__ if action.type in (int, float) else None,
        "choices": action.choices and list(action.choices),
        "required": action.required or None,
    }
    return {name: value for name, value in facts.items() if value is not None} | {"default": action.default}


def describe_command(*command):
    """Read from the parser that prints `--help`, since the text itself leaves out most defaults."""
    with patch.object(argparse.ArgumentParser, "print_help", autospec=True) as print_help, suppress(SystemExit):
        main([*command, "--help"])
    assert print_help.called, f"{command} is no command"
    actions = [action for action in print_help.call_args.args[0]._actions if action.dest != "help"]
    return {
        "positionals": [describe_action(action) for action in actions if not action.option_strings],
        "flags": {flag: describe_action(action) for action in actions for flag in action.option_strings},
    }


def describe_parameters(function):
    return {
        name: {"kind": parameter.kind.name}
        | ({} if parameter.default is parameter.empty else {"default": parameter.default})
        for name, parameter in inspect.signature(function).parameters.items()
    }
