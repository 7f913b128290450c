"""Running `hf-detect` as a user does."""

import io
import os
import subprocess
import sys
from contextlib import redirect_stderr, redirect_stdout
from pathlib import Path
from types import SimpleNamespace

import torch
from safetensors.torch import load_file

from hf_detect import DetectorArguments, main
from hf_detect.cli.parser import parse
from hf_detect.tasks.options import resolve_options

from .rows import read_json

ROOT = Path(__file__).parents[2]


def words(*arguments, **flags):
    result = list(map(str, arguments))
    for name, value in flags.items():
        result += [f"--{name}", *map(str, value if isinstance(value, list) else [value])]
    return result


def run(*arguments, status=0, **flags):
    out, err = io.StringIO(), io.StringIO()
    with redirect_stdout(out), redirect_stderr(err):
        returned = main(words(*arguments, **flags))
    assert returned == status, err.getvalue()[-3000:]
    return SimpleNamespace(out=out.getvalue(), err=err.getvalue())


def refused(*arguments, **flags):
    """The message of a command that must fail as a user's mistake."""
    return run(*arguments, status=2, **flags).err.rsplit("error: ", 1)[1]


def training_arguments(task, *flags):
    """What the flags of `hf-detect train` come to."""
    arguments = DetectorArguments(**resolve_options(task, parse(words("train", task, *flags)).settings).arguments)
    arguments.check_conflicts()
    return arguments


def python(*arguments, env=None, **options):
    command = [sys.executable, *map(str, arguments)]
    done = subprocess.run(command, capture_output=True, text=True, env=os.environ | (env or {}), timeout=600, **options)
    assert done.returncode == 0, done.stderr[-4000:]
    return done


def metrics_of(model):
    return read_json(model / "results" / "metrics.json")


def training_log(model):
    last = max(model.glob("checkpoint-*"), key=lambda path: int(path.name.split("-")[1]))
    return read_json(last / "trainer_state.json")["log_history"]


def logged(model, key):
    return [entry[key] for entry in training_log(model) if key in entry]


def assert_same_weights(first, second, tolerance=1e-5):
    weights = [load_file(model / "model.safetensors") for model in (first, second)]
    torch.testing.assert_close(*weights, atol=tolerance, rtol=0)


def main_scores(predictions):
    return torch.tensor([list(next(iter(row["heads"].values()))["scores"].values()) for row in predictions])
