"""For two processes: train while each job of the main process outlasts the process group's timeout.

The arguments are a folder and the options of `train` as JSON. Each process writes down what it saw.
"""

import json
import sys
import time
from datetime import timedelta
from pathlib import Path

import torch

from hf_detect import InputError, train
from hf_detect.training import distillation, linear_probe, preprocessing, saving
from hf_detect.training.callbacks.checkpoints import CheckpointCallback
from hf_detect.workflows import folds
from hf_detect.workflows.answers import TestAnswers
from tests.support.quick import skip_slow_steps

TIMEOUT_SECONDS = 3


class Upload(CheckpointCallback):
    """Stands in for the callback that pushes checkpoints."""

    def on_checkpoint(self, checkpoint):
        pass


JOBS = [
    (preprocessing, "augment_rows"),
    (distillation, "_teacher_logits"),
    (linear_probe, "_fit_heads"),
    (Upload, "on_checkpoint"),
    (saving.ModelSaver, "_write"),
    (folds.Folds, "join"),
    (TestAnswers, "write"),
]


def slow_at_first(owner, name):
    job = getattr(owner, name)

    def slow(*args, **options):
        if name not in slowed:
            slowed.append(name)
            time.sleep(TIMEOUT_SECONDS + 0.5)
        return job(*args, **options)

    setattr(owner, name, slow)


def fail(*_args):
    raise InputError("No translator.")


folder, options, slowed = Path(sys.argv[1]), json.loads(sys.argv[2]), []
teacher = options.pop("teacher")
skip_slow_steps()
torch.distributed.init_process_group("gloo")
train("pan", **options, output_dir=folder / "warm-up")  # imports take longer than the timeout
torch.distributed.barrier()
torch.distributed.group.WORLD.set_timeout(timedelta(seconds=TIMEOUT_SECONDS))
for job in JOBS:
    slow_at_first(*job)

train("pan", **options, teacher=teacher, callbacks=[Upload], output_dir=folder / "student")
has_student = (folder / "student/config.json").exists()
train("pan", **options, linear_probe=True, folds=2, test_file=options["dev_file"], output_dir=folder / "folds")
has_answers = (folder / "folds/results/submission.jsonl").exists()

preprocessing.augment_rows = fail
try:
    train("pan", **options, output_dir=folder / "failed")
except InputError as error:
    seen = {"slowed": len(slowed), "has_student": has_student, "has_answers": has_answers, "error": str(error)}
    (folder / f"{torch.distributed.get_rank()}.json").write_text(json.dumps(seen))
