"""After a kill at any point, the user's files are as they were, and the same command ends well."""

import os
import random
import shutil
import signal
import time

import pytest
import torch
from transformers import TrainerCallback

from hf_detect import train
from tests.released.observe import watched_training
from tests.support.commands import refused, run
from tests.support.kills import contents, die, in_child, kill_at, put, watched
from tests.support.rows import pan_rows, write_jsonl

pytestmark = pytest.mark.usefixtures("pan_model")  # it leaves nothing for a forked child to import

USERS = ("notes.txt", "results/table.csv", "checkpoint-best/weights.bin", ".writing/draft.md")
SAME_BYTES = (".safetensors", ".onnx", ".data", ".jsonl", "config.json", ".npy")


def survives_kills(command, folder, kills):
    """KILLS=1000 in the environment tries every point."""

    def start():
        shutil.rmtree(folder, ignore_errors=True)
        return put(folder, *USERS)

    def outcome():
        return {name: name.endswith(SAME_BYTES) and data for name, data in contents(folder).items()}

    start()
    points, unbroken = watched(command, folder), outcome()
    # Once its manifest says so, a run has ended and only lets go of its lock.
    last = max((index for index, point in enumerate(points) if point == "os.rename .hf_detect.json"), default=None)
    numbers = range(1, len(points) + 1 if last is None else last + 2)
    for number in random.Random(13).sample(numbers, min(len(numbers), int(os.environ.get("KILLS", kills)))):
        users = start()
        assert watched(command, folder, lambda reached, number=number: len(reached) == number) is None
        assert users.items() <= contents(folder).items()
        command()
        assert users.items() <= contents(folder).items()
        recovered = outcome()
        differing = [name for name in recovered | unbroken if recovered.get(name) != unbroken.get(name)]
        assert not differing, points[:number][-3:]


@pytest.fixture
def flags(pan_flags, tmp_path):
    return pan_flags | {"test_file": pan_flags["dev_file"], "output_dir": tmp_path / "out"}


@pytest.mark.parametrize(
    ("more", "kills"),
    [
        ({"max_steps": 4, "save_total_limit": 1}, 3),
        ({"folds": 2, "max_steps": 1}, 1),
    ],
)
def test_train(more, kills, flags):
    survives_kills(lambda: run("train", "pan", **flags | more), flags["output_dir"], kills)


def test_calibrate(pan_model, tmp_path):
    rows = write_jsonl(tmp_path / "rows.jsonl", pan_rows(120, seed=2))
    survives_kills(lambda: run("calibrate", pan_model, rows, output=tmp_path / "out"), tmp_path / "out", 2)


@pytest.mark.slow
def test_export(pan_model, pan_flags, tmp_path, monkeypatch):
    traced, trace = [], torch.onnx.export

    def trace_once(*args, **options):
        traced[:] = traced or [trace(*args, **options)]
        return traced[0]

    monkeypatch.setattr(torch.onnx, "export", trace_once)
    flags = {"check_file": pan_flags["dev_file"], "output": tmp_path / "out"}
    run("export", pan_model, **flags)  # traces here, once for all children
    survives_kills(lambda: run("export", pan_model, **flags), tmp_path / "out", 2)


def test_predict(pan_model, pan_flags, tmp_path):
    output = tmp_path / "out" / "answers.jsonl"
    survives_kills(lambda: run("predict", pan_model, pan_flags["dev_file"], output=output), output.parent, 3)


def test_a_kill_before_the_test_file_is_answered_costs_no_step(flags):
    out = flags["output_dir"]
    kill_at("os.rename results/submission.jsonl", lambda: run("train", "pan", **flags, max_steps=2), out)
    assert "'seed'" in refused("train", "pan", **flags, max_steps=2, seed=1)
    with watched_training() as seen:
        assert "Resuming the interrupted run" in run("train", "pan", **flags, max_steps=2).err
    assert seen.steps == []
    assert (out / "results/submission.jsonl").exists()
    assert "finished model" in refused("train", "pan", **flags, max_steps=2)


def test_folds_start_again_over_a_half_moved_one(pan_flags, tmp_path):
    flags = pan_flags | {"output_dir": tmp_path, "folds": 2, "overwrite_output_dir": True, "max_steps": 1}
    kill_at("os.rename fold-1/config.json", lambda: run("train", "pan", **flags), flags["output_dir"])
    run("train", "pan", **flags)


def test_another_run_is_refused_by_what_changed(pan_flags, tmp_path):
    flags = pan_flags | {"output_dir": (out := tmp_path / "out"), "save_steps": 1}
    heavier = '[{"name": "label", "weight": 2}]'
    kill_at(2, lambda: run("train", "custom", **flags), out)
    other_dev = {"dev_file": write_jsonl(tmp_path / "dev.jsonl", pan_rows(7, seed=5))}
    for resume in ({}, {"resume_from_checkpoint": "last"}):
        assert "'dev rows'" in refused("train", "custom", **flags | other_dev | resume)
        assert "'head weights and losses'" in refused("train", "custom", **flags | resume, heads=heavier)
    assert "'num_train_epochs'" in refused("train", "custom", **flags | {"num_train_epochs": 2})
    assert "without folds" in refused("train", "custom", **flags, folds=2)

    added = put(out, "checkpoint-1/notes.txt")
    with watched_training() as seen:
        run("train", "custom", **flags, save_total_limit=1)
    assert seen.steps == [["out", 2]]
    assert added.items() <= contents(out).items()


def test_the_loaders_of_a_killed_run_do_not_keep_its_lock(flags, tmp_path):
    class LeaveAWorker(TrainerCallback):
        def on_step_begin(self, *_args, **_others):
            if not (worker := os.fork()):  # as a DataLoader makes them
                (tmp_path / "ready").touch()
                time.sleep(60)
                os._exit(0)
            (tmp_path / "pid").write_text(str(worker))
            while not (tmp_path / "ready").exists():
                time.sleep(0.01)
            die()

    assert in_child(lambda: train("pan", **flags, callbacks=[LeaveAWorker])) is None
    try:
        run("train", "pan", **flags)
    finally:
        os.kill(int((tmp_path / "pid").read_text()), signal.SIGKILL)
