"""The formats that were new, or at a new version, in 250289b, opened through the public interface alone."""

import re
import shutil
import sqlite3
from contextlib import closing
from pathlib import Path

import httpx2
import pytest

from hf_detect import Detector
from tests.released.comparing import assert_same_predictions
from tests.released.observe import watched_training
from tests.support.commands import assert_same_weights, refused, run
from tests.support.rows import read_jsonl

COMMIT = "250289b"
RUNS = ("context", "spans", "student", "folds")


@pytest.fixture(autouse=True)
def no_requests(monkeypatch):
    monkeypatch.setattr(
        httpx2.HTTPTransport, "handle_request", lambda *_: pytest.fail("A cached answer was asked for.")
    )


def assert_same_answers(model, frozen, tolerance):
    predictions = Detector.from_pretrained(model, dtype="float32").predict(frozen["rows"], spans=frozen["spans"])
    assert_same_predictions(predictions, frozen["predictions"], tolerance)


def assert_same_models(ours, frozen):
    for folder in [fold.name for fold in Path(frozen).glob("fold-*")] or ["."]:
        assert_same_weights(Path(ours, folder), Path(frozen, folder))


@pytest.mark.parametrize("model", ["context", "spans", "bounded", "onnx", "built/model", "teacher"])
def test_a_model_gives_the_same_answers(model, released, expected):
    assert_same_answers(released / model, expected["models"][model], 1e-4)


@pytest.mark.parametrize("name", RUNS)
def test_the_same_command_resumes_an_interrupted_run(name, workplace, expected):
    frozen = expected["runs"][name]
    with watched_training() as watched:
        run(*frozen["command"].split(), output_dir=f"stopped-{name}")
    assert watched.steps == frozen["steps"]
    assert_same_models(f"stopped-{name}", name)


def test_a_run_of_a_trainers_subclass_is_not_taken_over_unasked(workplace, expected):
    Path("stopped-context/.hf_detect.json").unlink()  # it would notice the edit
    for path in Path("stopped-context").rglob("hf_detect_run.json"):
        path.write_text(re.sub(r'("trainer code": ")\w+', r"\1other", path.read_text()))
    message = refused(*expected["runs"]["context"]["command"].split(), output_dir="stopped-context")
    assert "a trainer whose code may have changed" in message


@pytest.mark.parametrize("name", RUNS)
def test_with_the_changelogs_flags_each_task_trains_to_the_releases_weights(name, workplace, expected):
    _, task, *flags = expected["runs"][name]["command"].split()
    earlier = "--learning_rate 2e-5 --mean_pooling false --fit_thresholds false --all_windows false --dev_fraction 0.1"
    run(
        "train",
        task,
        *earlier.split(),
        *["--metric_for_best_model", "mean_macro_f1"] * (task in ("custom", "machine")),
        *flags,
        output_dir="again",
    )
    assert_same_models("again", name)


def test_the_manifest_tells_the_releases_files_from_an_edit(workplace, expected):
    command = [*expected["runs"]["context"]["command"].split(), "--overwrite_output_dir"]
    shutil.copytree("context", "edited")
    with Path("edited/README.md").open("a") as card:
        card.write("My own note.\n")
    assert "README.md" in refused(*command, output_dir="edited")
    run(*command, output_dir="context")


def test_the_teachers_cached_scores_are_used(workplace, expected):
    def cached():
        with closing(sqlite3.connect("cache/teachers.sqlite")) as database:
            return database.execute("SELECT rowid, * FROM variants").fetchall()

    before = cached()
    run(*expected["runs"]["student"]["command"].split(), output_dir="stopped-student")
    assert cached() == before != []


def test_the_cached_mirrors_are_used(workplace, expected):
    run(*expected["build"]["mirror"].split(), output="again.jsonl")
    assert read_jsonl(Path("again.jsonl")) == read_jsonl(Path("mirrors.jsonl"))


@pytest.mark.parametrize("folder", ["built", "stopped-build"])
def test_a_build_resumes_without_training_again(folder, workplace, expected):
    weights = Path(folder, "uncalibrated/model.safetensors")
    written = weights.stat().st_mtime_ns
    printed = run(*expected["build"]["command"].split(), output=folder).out
    assert printed.splitlines()[1].split()[:2] == expected["build"]["printed"].splitlines()[0].split()
    assert weights.stat().st_mtime_ns == written
    assert_same_answers(f"{folder}/model", expected["models"]["built/model"], 1e-4)
