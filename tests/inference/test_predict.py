import csv
import errno
import json
import shutil
import time

import pytest
import torch
from pyarrow import parquet
from transformers import pipeline

from hf_detect import Detector, InputError
from hf_detect.inference.batch.journal import Journal
from tests.support.commands import main_scores, refused, run, words
from tests.support.documents import write_zip
from tests.support.forking import forked
from tests.support.rows import pan_rows, read_json, read_jsonl, write_csv, write_json, write_jsonl

LONG_ENOUGH = "apple river stone " * 8


@pytest.fixture
def many(tmp_path):
    return write_jsonl(tmp_path / "many.jsonl", pan_rows(1300, seed=2))


def test_command_detector_and_pipeline_agree_and_flag_what_cannot_be_scored(pan_model, tmp_path):
    texts = [LONG_ENOUGH, "", " \u200b\n", None, "three words only", "bridge river " * 2500, "half \ud83d emoji"]
    source = write_jsonl(tmp_path / "rows.jsonl", [{"text": text} for text in texts])
    run("predict", pan_model, source, output=tmp_path / "out.jsonl")
    predictions = read_jsonl(tmp_path / "out.jsonl")
    assert predictions == Detector.from_pretrained(pan_model).predict(texts)
    assert predictions == list(map(json.loads, run("predict", pan_model, source).out.splitlines()))
    too_long = ["uncertain", "unusual_length", "windowed"]
    assert [row["flags"] for row in predictions] == [[], *[["empty"]] * 3, ["short"], too_long, ["short"]]
    assert predictions[1]["heads"]["authorship"] == {"label": None, "scores": {}}
    answers = pipeline("text-classification", model=str(pan_model), trust_remote_code=True)(texts)
    assert [answer["label"] for answer in answers] == [row["heads"]["authorship"]["label"] for row in predictions]


def test_every_window_counts_and_each_has_its_range(pan_model):
    detector, text = Detector.from_pretrained(pan_model), "apple river stone  " * 25 + "\n" + "engine green niño " * 200
    (prediction,) = detector.predict(text, windows=True)
    windows = prediction["windows"]
    assert "".join(text[window["start"] : window["end"]] for window in windows) == text
    first, later, whole = main_scores([windows[0], windows[4], prediction]).argmax(-1)
    assert first != later == whole
    torch.testing.assert_close(main_scores(windows[:1]), main_scores(detector.predict(text[: windows[0]["end"]])))


def test_detector_refuses_what_is_no_text(pan_model):
    detector = Detector.from_pretrained(pan_model)
    assert detector.predict([]) == []
    for texts, message in (([["a"]], "must be a string"), (["a" * 5_000_001], "limit")):
        with pytest.raises(InputError, match=message):
            detector.predict(texts)


def test_bfloat16_stays_close_to_float32(pan_model):
    texts = [row["text"] for row in pan_rows(20)]
    exact, rounded = (
        Detector.from_pretrained(pan_model, dtype=dtype).predict(texts) for dtype in ("float32", "bfloat16")
    )
    assert 0 < (main_scores(exact) - main_scores(rounded)).abs().max() < 0.05


def test_csv_is_safe_to_open_and_the_other_formats_keep_ids_exactly(pan_model, tmp_path):
    ids = ["=cmd|' /C calc'!A0", "+1+1", "@SUM(A1)", "-2+3", " =1", "007", "-5", "a;=1"]
    source = write_csv(tmp_path / "rows.csv", [{"key": key, "body": LONG_ENOUGH} for key in ids])
    for suffix in ("csv", "parquet", "jsonl"):
        run("predict", pan_model, source, output=tmp_path / f"out.{suffix}", id_column="key", text_column="body")
    with (tmp_path / "out.csv").open(newline="") as file:
        rows = list(csv.DictReader(file))
    assert [row["id"] for row in rows] == [f"'{key}" for key in ids[:5]] + ids[5:]
    table, lines = parquet.read_table(tmp_path / "out.parquet").to_pylist(), read_jsonl(tmp_path / "out.jsonl")
    assert [row["id"] for row in table] == [row["id"] for row in lines] == ids
    column, score = "human.scores.yes", lines[0]["heads"]["human"]["scores"]["yes"]
    assert float(rows[0][column]) == table[0][column] == score


def test_a_fault_late_in_the_input_leaves_an_earlier_output_alone(pan_model, many, tmp_path):
    (output := tmp_path / "out.jsonl").write_text("good")
    many.write_text(many.read_text() + "{broken\n")
    assert "line 1301" in refused("predict", pan_model, many, "--overwrite", output=output)
    assert output.read_text() == "good"
    assert "is the input file" in refused("predict", pan_model, many, output=many)


@pytest.mark.slow
def test_a_killed_run_resumes_and_writes_the_file_of_an_uninterrupted_one(pan_model, tmp_path):
    source, output = write_jsonl(tmp_path / "rows.jsonl", pan_rows(8000)), tmp_path / "out.csv"
    partial = tmp_path / "out.csv.partial"
    with forked("hf_detect", *words("predict", pan_model, source, output=output)) as (process, _):
        while process.is_alive() and not (partial.exists() and partial.read_bytes().count(b"\n") > 1):
            time.sleep(0.01)
    assert not output.exists()
    assert "Resuming after" in run("predict", pan_model, source, output=output).err
    run("predict", pan_model, source, output=tmp_path / "unbroken.csv")
    assert output.read_bytes() == (tmp_path / "unbroken.csv").read_bytes()
    assert not partial.exists()


@pytest.mark.parametrize("change", [None, "input", "model"])
def test_after_a_full_disk_it_resumes_unless_something_changed(change, pan_model, many, tmp_path, monkeypatch):
    model, output, append = shutil.copytree(pan_model, tmp_path / "model"), tmp_path / "out.jsonl", Journal.append

    def fill_up(journal, predictions):
        append(journal, predictions)
        if predictions[0]["id"]:
            journal.path.write_bytes(journal.path.read_bytes()[:-100])
            raise OSError(errno.ENOSPC, "No space left on device")

    with monkeypatch.context() as patch:
        patch.setattr(Journal, "append", fill_up)
        assert "No space left" in refused("predict", model, many, output=output)
    assert not output.exists()
    if change == "input":
        many.write_text(many.read_text().replace("apple", "engine"))
    if change == "model":
        write_json(model / "config.json", read_json(model / "config.json") | {"min_words": 1})
    assert ("Starting again" if change else "Resuming after 512") in run("predict", model, many, output=output).err
    assert read_jsonl(output) == Detector.from_pretrained(model).predict(row["text"] for row in read_jsonl(many))


def test_a_lone_essay_is_one_document_to_an_authorship_model(pan_model, topic_model, tmp_path):
    lines = [row["text"] for row in pan_rows(3)]
    (essay := tmp_path / "essay.txt").write_text("\n".join(lines))
    [whole] = Detector.from_pretrained(pan_model).predict([" ".join(lines)])
    for file in (essay, write_zip(tmp_path / "essay.zip", {"essay.txt": essay.read_text()})):
        [answer] = map(json.loads, run("predict", pan_model, file).out.splitlines())
        assert answer["id"].endswith("essay.txt") and answer["heads"] == whole["heads"]
        assert Detector.from_pretrained(pan_model).predict(file) == [answer]
        by_line = run("predict", topic_model, file)
        assert len(by_line.out.splitlines()) == 3 and "--as_document" in by_line.err
        assert len(run("predict", topic_model, file, "--as_document").out.splitlines()) == 1
