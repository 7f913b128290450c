import json
from collections import Counter

import pytest

import hf_detect
from hf_detect.workflows import train
from hf_detect.workflows.building import steps
from tests.support.commands import run
from tests.support.fake_endpoint import fake_endpoint, human_rows
from tests.support.rows import read_jsonl, write_jsonl

PARTS = ("train", "calibration", "test")


@pytest.fixture
def build(backbone, tmp_path):
    with fake_endpoint() as endpoint:

        def command(*words, rows=None, **flags):
            defaults = {"generator": "writer", "endpoint": endpoint.url, "cache": tmp_path, "output": tmp_path / "out"}
            defaults |= {"model_name_or_path": backbone("roberta"), "probe_layers": 0, "max_length": 48}
            flags = {name: own for name, own in (defaults | {"target_fpr": 0.2} | flags).items() if own is not None}
            return run("build", write_jsonl(tmp_path / "archive.jsonl", rows or human_rows(80)), *words, **flags)

        command.endpoint = endpoint
        yield command


def parts_in(folder):
    return {name: read_jsonl(folder / "rows" / f"{name}.jsonl") for name in PARTS}


def test_it_ends_in_a_calibrated_detector_that_is_tested_on_strangers(build, tmp_path):
    rows = [row | {"writer": "ab"[n % 4 == 0], "group": n // 2} for n, row in enumerate(human_rows(160))]
    done = build(rows=[*rows, {"id": "blank", "text": " "}], generator=["first", "second"], bound_by="writer")
    parts = parts_in(tmp_path / "out")
    humans = [row["id"] for own in parts.values() for row in own if row["model"] == "human"]
    assert sorted(humans) == sorted(row["id"] for row in rows) and "Left out for an empty text: 1 of 161" in done.err
    assert max(Counter(group for own in parts.values() for group in {row["group"] for row in own}).values()) == 1
    writers = [{row["model"] for row in parts[name]} for name in PARTS]
    assert writers == [{"human", "first"}, {"human"}, {"human", "first", "second"}]
    assert json.loads((tmp_path / "out/model/results/calibration.json").read_text())["bound_by"] == "writer"

    mirrors = [row for row in parts["test"] if row["model"] == "second"]
    answers = hf_detect.Detector.from_pretrained(tmp_path / "out/model").predict(mirrors)
    caught = sum(answer["heads"]["machine"]["label"] == "machine" for answer in answers) / len(mirrors)
    assert caught > 0.8 and f"caught of second     {caught:.4f}" in done.out
    assert (tmp_path / "out/report/report.html").exists()


def test_it_goes_on_at_the_step_where_it_stopped(build, tmp_path, monkeypatch):
    def interrupt(*_, **__):
        raise KeyboardInterrupt

    assert int(build("--dry_run").out.split("requests")[1].split()[0]) == 32 and not build.endpoint.requests
    # Each step in turn is interrupted, and those before it may not run again.
    order = [(steps, "mirror_rows"), (train, "Run"), (steps, "calibrate"), (steps, "evaluate")]
    for stop in range(len(order)):
        with monkeypatch.context() as patch:
            patch.setattr(*order[stop], interrupt)
            for done in order[: max(0, stop - 1)]:
                patch.setattr(*done, None)
            build(status=130)
    finished = build().out
    for done in order:
        monkeypatch.setattr(*done, None)
    assert build().out == finished
    assert "other texts or settings" in build(seed=1, status=2).err
    assert "other texts or settings" in build(rows=human_rows(81), status=2).err


def test_it_goes_on_from_a_detector_and_samples_a_large_archive(build, tmp_path):
    build()
    start = {"model_name_or_path": tmp_path / "out/model", "probe_layers": None, "max_length": None}
    done = build(rows=human_rows(200, seed=1), output=tmp_path / "next", max_texts=70, **start)
    assert "Going on from" in done.err and "A random 70 of the 200 texts" in done.err
    assert sum(row["model"] == "human" for own in parts_in(tmp_path / "next").values() for row in own) == 70


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ({"target_fpr": 0.02}, "takes 149 unrelated texts, and training 25 others. There are 80"),
        ({"bound_by": "writer"}, "'b' needs 8 more"),
        ({"bound_by": "model"}, "Rename the column"),
        ({"probe_layers": 9}, "--probe_layers has 9"),
        ({"probe_penaltie": 1}, "meant 'probe_penalty'"),
        ({"folds": 2}, "sets '--folds' itself"),
    ],
)
def test_a_mistake_shows_before_any_request(flags, message, build, tmp_path):
    rows = [row | {"writer": "ab"[n < 6]} for n, row in enumerate(human_rows(80))]
    assert message in build(rows=rows, status=2, **flags).err
    assert not build.endpoint.requests and not (tmp_path / "out").exists()


def test_the_model_reads_the_column_that_the_archive_has_its_texts_in(build, tmp_path):
    build(rows=[{"text": "A title", "body": row["text"]} for row in human_rows(80)], text_column="body")
    [answer] = hf_detect.Detector.from_pretrained(tmp_path / "out/model").predict([{"text": "A title", "body": ""}])
    assert answer["flags"] == ["empty"]
    assert "lies among the documents" in run("build", tmp_path, generator="a", output=tmp_path / "b", status=2).err


def test_a_folder_of_the_users_own_is_left_alone(build, tmp_path):
    (tmp_path / "out/rows").mkdir(parents=True)
    (own := tmp_path / "out/rows/train.jsonl").write_text("mine")
    assert "holds 'rows'" in build(status=2).err and own.read_text() == "mine"
