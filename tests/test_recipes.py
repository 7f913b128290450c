"""Every recipe, run as a script, against the other ways to train."""

import io
import runpy
import sys
from contextlib import redirect_stdout

import pandas
import pytest
from datasets import Dataset

import hf_detect
from hf_detect.inference.runtimes import packing
from tests.support.commands import ROOT, assert_same_weights, metrics_of, run, words
from tests.support.fake_endpoint import fake_endpoint
from tests.support.rows import machine_rows, read_jsonl, topic_rows, write_jsonl

RECIPES = sorted(path.stem for path in (ROOT / "recipes").glob("*.py") if path.stem != "demo")


@pytest.fixture
def launch(monkeypatch):
    def run_script(name, *arguments, **flags):
        monkeypatch.setattr(sys, "argv", words(name, *arguments, **flags))
        with redirect_stdout(io.StringIO()) as out:
            runpy.run_path(str(ROOT / f"recipes/{name}.py"), run_name="__main__")
        return out.getvalue()

    monkeypatch.setenv("THP_MEM_ALLOC_ENABLE", "0")
    monkeypatch.setattr(packing, "CPU_MICRO_BATCH_TOKENS", 64)
    return run_script


def test_the_demo_ends_with_verdicts_and_its_report(launch, backbone, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with fake_endpoint() as endpoint:
        printed = launch(
            "demo",
            endpoint=endpoint.url,
            model_name_or_path=backbone("roberta"),
            probe_layers=0,
            max_length=32,
            crops=1,
            cache=tmp_path,
        )
    assert printed.count("by a person") == printed.count("by a model") == 3
    assert (tmp_path / printed.split()[-1]).is_file()


def results_of(model):
    return {
        path.name: path.read_bytes()
        for path in (model / "results").rglob("*")
        if path.suffix in ("", ".jsonl") and path.is_file()
    }


@pytest.mark.parametrize("name", RECIPES)
def test_a_recipe_is_its_command(name, launch, pan_flags, exist_flags, tmp_path):
    flags = exist_flags if name == "exist" else pan_flags | {"test_file": pan_flags["dev_file"]}
    if name == "machine":
        files = enumerate(("train_file", "dev_file", "test_file"))
        flags |= {key: write_jsonl(tmp_path / f"{key}.jsonl", machine_rows(16, seed)) for seed, key in files}
    assert (
        launch(name, **flags, output_dir=tmp_path / "recipe")
        == run("train", name, **flags, output_dir=tmp_path / "command").out
    )
    assert_same_weights(tmp_path / "recipe", tmp_path / "command", tolerance=0)
    assert results_of(tmp_path / "recipe") == results_of(tmp_path / "command") != {}
    for arguments, status in ((["--help"], 0), (["--output_dir", tmp_path / "recipe"], 2)):
        with pytest.raises(SystemExit) as stopped:
            launch(name, *arguments)
        assert stopped.value.code == status


def test_a_recipe_trains_folds(launch, pan_flags, tmp_path):
    launch("pan", **pan_flags, folds=2, output_dir=tmp_path)
    assert metrics_of(tmp_path)["rows"] == 7
    assert sum(metrics_of(fold)["rows"] for fold in tmp_path.glob("fold-*")) == 43


@pytest.mark.parametrize("has_dev", [False, True])
def test_with_one_seed_every_way_to_train_gives_the_same_weights(has_dev, launch, backbone, tmp_path):
    rows = [row | {"tags": sorted(set(row["label"]) & set("ai"))} for row in topic_rows(52)]
    files = {"train_file": write_jsonl(tmp_path / "train.jsonl", rows[:40])}
    if has_dev:
        files["dev_file"] = write_jsonl(tmp_path / "dev.jsonl", rows[40:])
    options, model = {"label_columns": ["label", "tags"], "num_train_epochs": 2, "seed": 7}, backbone("roberta")
    run("train", "custom", model_name_or_path=model, **files, **options, output_dir=tmp_path / "command")
    launch("custom", model_name_or_path=model, **files, **options, output_dir=tmp_path / "recipe")
    frames = {name: pandas.DataFrame(read_jsonl(path)) for name, path in files.items()}
    hf_detect.train("custom", model_name_or_path=model, **frames, **options, output_dir=tmp_path / "function")
    datasets = dict(zip(("train_dataset", "eval_dataset"), map(Dataset.from_pandas, frames.values()), strict=False))
    trainer = hf_detect.DetectorTrainer(model, hf_detect.DetectorArguments(tmp_path / "trainer", **options), **datasets)
    trainer.train()
    trainer.save_model()

    def names(way):
        return sorted(path.relative_to(tmp_path / way) for path in (tmp_path / way).rglob("*"))

    for way in ("recipe", "function", "trainer"):
        assert_same_weights(tmp_path / "command", tmp_path / way, tolerance=0)
        assert (tmp_path / way / "config.json").read_text() == (tmp_path / "command/config.json").read_text()
        assert names(way) == names("command")
