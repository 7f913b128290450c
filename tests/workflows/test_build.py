import json
import shutil
from collections import Counter

import pytest

import hf_detect
from hf_detect.workflows import train
from hf_detect.workflows.building import steps
from tests.support.commands import run
from tests.support.fake_endpoint import error, fake_endpoint, human_rows, obedient
from tests.support.rows import read_jsonl, write_jsonl

PARTS = ("train", "calibration", "test")


@pytest.fixture
def build(backbone, tmp_path):
    with fake_endpoint() as endpoint:

        def command(*words, rows=None, **flags):
            defaults = {"generator": "writer", "endpoint": endpoint.url, "cache": tmp_path, "output": tmp_path / "out"}
            defaults |= {"model_name_or_path": backbone("roberta"), "probe_layers": 0, "max_length": 48}
            flags = {
                name: value for name, value in (defaults | {"target_fpr": 0.2} | flags).items() if value is not None
            }
            return run("build", write_jsonl(tmp_path / "archive.jsonl", rows or human_rows(80)), *words, **flags)

        command.endpoint = endpoint
        yield command


def parts_in(folder):
    return {name: read_jsonl(folder / "rows" / f"{name}.jsonl") for name in PARTS}


def test_it_ends_in_a_calibrated_detector_that_is_tested_on_an_unseen_generator(build, tmp_path):
    rows = [row | {"writer": "ab"[n % 4 == 0], "group": n // 2} for n, row in enumerate(human_rows(160))]
    done = build(rows=[*rows, {"id": "blank", "text": " "}], generator=["first", "second"], bound_by="writer")
    parts = parts_in(tmp_path / "out")
    humans = {row["id"]: row["text"] for part in parts.values() for row in part if row["model"] == "human"}
    assert humans == {str(number): row["text"] for number, row in enumerate(rows, 1)}
    assert "Left out for an empty text: 1 of 161" in done.err
    assert max(Counter(group for part in parts.values() for group in {row["group"] for row in part}).values()) == 1
    writers = [{row["model"] for row in parts[name]} for name in PARTS]
    assert writers == [{"human", "first"}, {"human"}, {"human", "first", "second"}]
    assert json.loads((tmp_path / "out/model/results/calibration.json").read_text())["bound_by"] == "writer"

    mirrors = [row for row in parts["test"] if row["model"] == "second"]
    answers = hf_detect.Detector.from_pretrained(tmp_path / "out/model").predict(mirrors)
    recall = sum(answer["heads"]["machine"]["label"] == "machine" for answer in answers) / len(mirrors)
    assert recall > 0.8 and f"recall on second {recall:.4f}" in " ".join(done.out.split())
    assert (tmp_path / "out/report/report.html").exists()


def test_it_resumes_at_the_step_where_it_stopped(build, tmp_path, monkeypatch):
    def interrupt(*_, **__):
        raise KeyboardInterrupt

    assert int(build("--dry_run").out.split("requests")[1].split()[0]) == 32 and not build.endpoint.requests
    # Each step in turn is interrupted, and those before it may not run again.
    order = [(steps, "mirror_rows"), (train, "Run"), (steps, "write_calibrated"), (steps, "evaluate")]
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


@pytest.mark.slow
def test_it_warm_starts_from_a_detector_and_samples_a_large_archive(build, tmp_path):
    build()
    start = {"model_name_or_path": tmp_path / "out/model", "probe_layers": None, "max_length": None}
    done = build(rows=human_rows(200, seed=1), output=tmp_path / "next", max_texts=70, **start)
    assert "Continuing from" in done.err and "A random 70 of the 200 texts" in done.err
    assert sum(row["model"] == "human" for part in parts_in(tmp_path / "next").values() for row in part) == 70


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


def test_a_users_folder_is_left_alone(build, tmp_path):
    (tmp_path / "out/rows").mkdir(parents=True)
    users_file = tmp_path / "out/rows/train.jsonl"
    users_file.write_text("mine")
    assert "holds 'rows'" in build(status=2).err and users_file.read_text() == "mine"


@pytest.fixture
def rows_only(build, monkeypatch):
    """`build`, interrupted once its rows are written."""

    def interrupt(*_, **__):
        raise KeyboardInterrupt

    monkeypatch.setattr(steps, "train_unless_finished", interrupt)
    return lambda **flags: build(**{"status": 130} | flags)


@pytest.mark.parametrize("answered", [8, 24, 30])
def test_a_failed_request_leaves_the_step_open(answered, build, rows_only, tmp_path):
    endpoint, no_credit = build.endpoint, error(400, "Your credit balance is too low")
    endpoint.answer = lambda prompt: obedient(prompt) if len(endpoint.requests) <= answered else no_credit
    for _ in range(2):
        assert "credit balance is too low" in rows_only(status=2).err
        assert not (tmp_path / "out").exists()
    endpoint.answer = obedient
    rows_only()
    assert sum(row["label"] for rows in parts_in(tmp_path / "out").values() for row in rows) == 32
    assert len(endpoint.answered) == 32


@pytest.mark.parametrize(("refusing", "counts"), [("first", "4 of 26"), ("second", "2 of 6")])
def test_too_few_mirrors_stop_it_and_leave_the_folder_free(refusing, counts, build, rows_only):
    endpoint, left = build.endpoint, list(range(int(counts[0])))

    def mostly_refuse(prompt):
        if endpoint.requests[-1].json["model"] != refusing:
            return obedient(prompt)
        if left:
            left.pop()
            return obedient(prompt)
        return "I cannot help with that."

    endpoint.answer = mostly_refuse
    assert f"'{refusing}' mirrored only {counts} texts" in rows_only(generator=["first", "second"], status=2).err
    rows_only(generator="third")


def test_a_filtered_text_does_not_block_it(build, rows_only, tmp_path):
    filtered = error(400, "Stopped.", code="content_filter")
    build.endpoint.answer = lambda prompt: filtered if "Forbidden" in prompt else obedient(prompt)
    rows = [row | {"text": "Forbidden. " * (n % 8 == 0) + row["text"]} for n, row in enumerate(human_rows(80))]
    assert "dropped: refusal" in rows_only(rows=rows).err
    train_rows = parts_in(tmp_path / "out")["train"]
    allowed = [row["id"] for row in train_rows if not row["label"] and "Forbidden" not in row["text"]]
    assert [row["id"].split("/")[0] for row in train_rows if row["label"]] == allowed and len(allowed) < 26


def test_its_folder_keeps_no_id_group_name_or_other_column(build, tmp_path):
    private = {"label": "SECRET", "email": "SECRET@example.org", "lang": "SECRET"}
    rows = [
        row | private | {"id": f"SECRET {n}", "group": f"SECRET {n // 2}", "about": {"writer": "a", "name": "SECRET"}}
        for n, row in enumerate(human_rows(160))
    ]
    build(rows=rows, bound_by="about.writer")
    files = [path for path in (tmp_path / "out").rglob("*") if path.is_file()]
    assert [path for path in files if b"SECRET" in path.read_bytes()] == []
    parts = parts_in(tmp_path / "out")
    ours = {"id", "text", "label", "model", "group", "kind"}
    assert [set(parts[name][0]) for name in PARTS] == [ours, ours | {"about.writer"}, ours | {"about.writer"}]
    for row in (row for part in parts.values() for row in part):
        number = int(row["id"].split("/")[0])
        assert row["group"] == (number if number % 2 else number - 1)


def test_a_column_that_training_is_told_to_read_is_kept(rows_only, tmp_path):
    rows = [row | {"Pupil": f"SECRET {n % 3}", "lang": "en"} for n, row in enumerate(human_rows(80))]
    config = tmp_path / "config.yaml"
    config.write_text("{contrastive_column: pupil, contrastive_weight: 0.1, augment: [aeda]}")
    rows_only(rows=rows, config=config, probe_layers=None)
    kept = parts_in(tmp_path / "out")["train"]
    pairs = {(row["pupil"], rows[int(row["id"].split("/")[0]) - 1]["Pupil"]) for row in kept}
    assert len(pairs) == len(dict(pairs)) == 3 and "SECRET" not in json.dumps(kept)
    assert {row["lang"] for row in kept} == {"en"}


@pytest.mark.slow
def test_it_replaces_no_file_that_a_person_changed_or_added(build, rows_only, tmp_path, monkeypatch):
    out = tmp_path / "out"
    rows_only()
    monkeypatch.undo()
    (out / "rows/test.jsonl").unlink()
    with (out / "build.json").open("a") as record:
        record.write("\n\n")
    record = (out / "build.json").read_text()
    for name in ("uncalibrated/README.md", "model/README.md", "report/report.html", "report/metrics.json"):
        mine = out / name
        mine.parent.mkdir(exist_ok=True)
        mine.write_text("mine")
        assert mine.name in build(status=2).err and mine.read_text() == "mine"
        mine.unlink()
    assert (out / "build.json").read_text() == record


@pytest.mark.parametrize(
    ("probe_layers", "digest"),
    [
        (0, "af2ccda17ff9b2dab6feaead4e1b1f2aaa46f228f746b41bc41c06299256d5ab"),
        (None, "3057c7960238cfc26856acb7bb6671b7ffd7ad0f7e1ac56e95d1a61ef6994eb5"),
    ],
)
def test_it_resumes_from_the_rows_of_the_first_release(probe_layers, digest, build, backbone, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    shutil.copytree(backbone("roberta", num_hidden_layers=8), "backbone")
    rows = [row | {"email": "a@example.org"} for row in human_rows(80)]
    # That release recorded this digest, kept every column, and could stop after the first file.
    write_jsonl(tmp_path / "build.json", [{"format_version": 1, "job": digest}])
    made = hf_detect.mirror(rows[:26], generator="writer", endpoint=build.endpoint.url, cache=tmp_path).rows
    (tmp_path / "rows").mkdir()
    flags = {"rows": rows, "model_name_or_path": "backbone", "probe_layers": probe_layers, "output": tmp_path}

    write_jsonl(tmp_path / "rows/train.jsonl", made[:14] + made[14::2])
    assert "mirrored only 7 of 26 texts" in build(status=2, **flags).err
    write_jsonl(tmp_path / "rows/train.jsonl", made)
    assert "roc_auc" in build(**flags).out
    assert parts_in(tmp_path)["train"] == made
