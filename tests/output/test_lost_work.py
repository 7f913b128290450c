"""We replace or delete only files that we wrote, and never an input."""

import json
import os
import resource
import shutil
import sys
import tarfile
from functools import partial

import pytest
from transformers import TrainerCallback

from hf_detect import DetectorModel, InputError, train
from tests.released.observe import watched_training
from tests.support.commands import ROOT, refused, run
from tests.support.kills import contents, in_child, put
from tests.support.rows import pan_rows, read_json, write_jsonl

FLAG = {"overwrite_output_dir": True}


@pytest.fixture(scope="module")
def finished(pan_flags, tmp_path_factory):
    out = tmp_path_factory.mktemp("finished") / "model"
    run("train", "pan", **pan_flags, test_file=pan_flags["dev_file"], output_dir=out)
    return out


@pytest.fixture
def model(finished, tmp_path):
    return shutil.copytree(finished, tmp_path / "model")


def refused_at_once(folder, *arguments, **flags):
    before = contents(folder)
    with watched_training() as seen:
        message = refused(*arguments, **flags)
    assert seen.steps == []
    assert contents(folder) == before
    return message


@pytest.mark.parametrize(
    "name",
    [
        *("README.md", "pipeline.py", "config.json", "model.onnx", "results/metrics.json", "results"),
        *("checkpoint-5/notes.txt", "results/submission.jsonl", "unjudged-model/notes.txt", "fold-1/rows.csv"),
    ],
)
def test_a_users_file_with_one_of_our_names_is_refused(name, pan_flags, tmp_path):
    put(tmp_path, name, *["results/table.csv"] * (name != "results"))
    flags = pan_flags | {"test_file": pan_flags["dev_file"], "output_dir": tmp_path}
    for more in [{"folds": 2}, {"folds": 2} | FLAG, *[{}, FLAG] * ("fold" not in name)]:
        assert repr(name) in refused_at_once(tmp_path, "train", "pan", **flags | more)
    if name in ("README.md", "config.json", "model.onnx", "results/metrics.json"):
        assert name in refused_at_once(tmp_path, "calibrate", "model", "rows.csv", output=tmp_path)
        assert name in refused_at_once(tmp_path, "export", "model", output=tmp_path)


@pytest.mark.parametrize("name", ["README.md", "heads.py", "results/submission.jsonl", "checkpoint-3/notes.txt"])
def test_what_the_user_edited_or_added_is_refused_with_the_flag_too(name, model, pan_flags):
    put(model, name)
    assert repr(name) in refused_at_once(model, "train", "pan", **pan_flags | FLAG, output_dir=model)


def test_a_file_that_comes_in_the_way_during_training_costs_neither_it_nor_the_model(pan_flags, tmp_path):
    class Meanwhile(TrainerCallback):
        def on_train_end(self, *_args, **_others):
            put(tmp_path, "README.md")

    with pytest.raises(InputError, match=r"README\.md.*safe in .*unjudged-model"):
        train("pan", **pan_flags, output_dir=tmp_path, callbacks=[Meanwhile])
    assert (tmp_path / "README.md").read_text() == "my own README.md\n"
    run("predict", tmp_path / "unjudged-model", pan_flags["dev_file"])


def test_the_flag_leaves_nothing_stale_and_all_of_the_users(finished, model, pan_flags, tmp_path):
    calibrated = tmp_path / "calibrated"
    run("calibrate", model, write_jsonl(tmp_path / "rows.jsonl", pan_rows(120, seed=2)), output=calibrated)
    for folder in (model, calibrated):
        users = put(folder, "notes.txt", "results/table.csv", "checkpoint-best/weights.bin", "fold-1/rows.csv")
        run("train", "pan", **pan_flags | FLAG, output_dir=folder)
        assert users.items() <= contents(folder).items()
        assert contents(folder).keys() - users.keys() == contents(finished).keys() - {"results/submission.jsonl"}


@pytest.mark.parametrize("name", ["pan", "ensemble", "stopped-lora"])
def test_the_flag_replaces_folders_that_have_no_manifest(name, finished, pan_flags, tmp_path):
    with tarfile.open(ROOT / "tests/released/9133b8e.tar.xz") as archive:
        archive.extractall(
            tmp_path, [member for member in archive if member.name.startswith(f"{name}/")], filter="data"
        )
    flags = pan_flags | {"test_file": pan_flags["dev_file"], "output_dir": (out := tmp_path / name)}
    put(out, "losses.py")
    assert "'losses.py'" in refused_at_once(out, "train", "pan", **flags | FLAG)
    (out / "losses.py").unlink()
    assert "--overwrite_output_dir" in refused_at_once(out, "train", "pan", **flags)
    run("train", "pan", **flags | FLAG)
    assert contents(out).keys() == contents(finished).keys()


def test_a_newer_manifest_stops_writing_but_not_reading(model, pan_flags):
    manifest = model / ".hf_detect.json"
    manifest.write_text(json.dumps(read_json(manifest) | {"format_version": 2}))
    assert "Upgrade" in refused_at_once(model, "train", "pan", **pan_flags | FLAG, output_dir=model)
    run("predict", model, pan_flags["dev_file"])


def test_training_never_replaces_an_input(model, pan_flags, tmp_path):
    answers = model / "results/submission.jsonl"
    (tmp_path / "hard.jsonl").hardlink_to(answers)
    (tmp_path / "soft.jsonl").symlink_to(answers)
    for inputs in [
        {"model_name_or_path": model},
        {"model_name_or_path": model / "checkpoint-3"},
        {"train_file": answers},
        {"dev_file": tmp_path / "hard.jsonl"},
        {"test_file": tmp_path / "soft.jsonl"},
    ]:
        assert "input" in refused_at_once(model, "train", "pan", **pan_flags | FLAG | inputs, output_dir=model)


def test_an_output_file_is_never_an_input_nor_part_of_a_model(model, tmp_path, monkeypatch):
    rows = write_jsonl(tmp_path / "in.jsonl", pan_rows(7))
    (link := tmp_path / "link.jsonl").hardlink_to(rows)
    for command in (["predict", model], ["submit", "pan", model], ["augment"]):
        assert "input" in refused_at_once(tmp_path, *command, rows, output=link)
        with rows.open() as redirected:
            monkeypatch.setattr(sys, "stdin", redirected)
            assert "standard input" in refused_at_once(tmp_path, *command, "-", output=rows)
    for name in ("config.json", "results/metrics.json", "checkpoint-3/optimizer.pt", ".hf_detect.json"):
        assert "part of a model" in refused_at_once(tmp_path, "submit", "pan", model, rows, output=model / name)
    put(tmp_path, name := "exist2025_a/task1_1_hard_a_1")
    assert "input" in refused_at_once(tmp_path, "submit", "exist", model, tmp_path / name, team="a", output=tmp_path)

    put(tmp_path, "out.csv.partial")
    assert "out.csv.partial" in refused_at_once(tmp_path, "predict", model, rows, output=tmp_path / "out.csv")
    (tmp_path / "out.csv.partial").unlink()
    run("predict", model, rows, output=tmp_path / "out.csv")
    assert not list(tmp_path.glob(".*"))


def test_an_evaluation_replaces_only_an_earlier_one(model, pan_flags, tmp_path):
    command = ("evaluate", model, pan_flags["dev_file"])
    assert "part of a model" in refused_at_once(model, *command, output=model / "results")
    for name in ("metrics.json", "report.html"):
        put(tmp_path, f"{name}s/{name}")
        assert name in refused_at_once(tmp_path, *command, output=tmp_path / f"{name}s")
    for _ in range(2):
        run(*command, output=tmp_path / "report")
    assert contents(tmp_path / "report").keys() == {"metrics.json", "report.html"}


def test_a_second_owner_is_refused_at_once(finished, pan_flags, tmp_path, trainer_for):
    out, messages = tmp_path / "out", []

    def others():
        return [
            refused("train", "pan", **pan_flags | FLAG, seed=1, output_dir=out),
            refused("train", "pan", **pan_flags, folds=2, output_dir=out),
            refused("calibrate", finished, "rows.csv", output=out),
            refused("export", finished, output=out),
            refused("ablate", "study.yaml", output=out),
            str(pytest.raises(InputError, trainer_for().train).value),
            str(pytest.raises(InputError, trainer_for().save_model).value),
        ]

    class Meanwhile(TrainerCallback):
        def on_train_begin(self, *_args, **_others):
            messages.extend(in_child(others))

    train("pan", **pan_flags, output_dir=out, callbacks=[Meanwhile])
    assert ["Another run is writing" in message for message in messages] == [True] * 7
    assert contents(out)["model.safetensors"] == contents(finished)["model.safetensors"]
    assert [path.name for path in out.rglob(".*")] == [".hf_detect.json"]


def test_a_trainer_does_not_replace_a_model_that_came_after_its_training(trainer_for, tmp_path):
    first, second = (trainer_for(save_strategy="no", seed=seed) for seed in (1, 2))
    first.train()
    second.save_model()
    with pytest.raises(InputError, match="finished model"):
        first.save_model()


def test_a_full_disk_is_a_mistake_with_a_way_on(finished, pan_flags, tmp_path):
    def with_no_room_for(name):
        room = (finished / "checkpoint-3" / name).stat().st_size - 1000
        resource.setrlimit(resource.RLIMIT_FSIZE, (room, room))
        return refused("train", "pan", **pan_flags, output_dir=tmp_path)

    for name in ("model.safetensors", "optimizer.pt"):  # each library has an error of its own
        assert "run the same command again" in in_child(partial(with_no_room_for, name))
    run("train", "pan", **pan_flags, output_dir=tmp_path)
    assert contents(tmp_path)["model.safetensors"] == contents(finished)["model.safetensors"]


def test_files_get_the_umasks_mode(pan_flags, tmp_path):
    before = os.umask(0o027)
    try:
        run("train", "pan", **pan_flags, use_peft=True, output_dir=tmp_path / "model")
        DetectorModel.from_pretrained(tmp_path / "model").save_pretrained(tmp_path / "again")
    finally:
        os.umask(before)
    assert {path.stat().st_mode & 0o777 for path in tmp_path.rglob("*") if path.is_file()} == {0o640}
