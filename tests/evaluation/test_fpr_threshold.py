"""The false-positive threshold for each kind of writer, for short texts, and on texts without labels."""

import shutil
from random import Random

import numpy as np
import pytest
from transformers import pipeline

from hf_detect import Detector, calibrate, evaluate, train
from tests.support.commands import refused, run
from tests.support.rows import CUES, FILLER, read_json, write_csv

NATIVE, LEARNER, MACHINE = 0.3, 0.47, 0.7


def texts_with(cue_fraction, count, seed, words=120):
    """The more cue words, the more like a machine's."""
    random = Random(seed)
    return [
        " ".join(random.choice(CUES if random.random() < cue_fraction else FILLER) for _ in range(words))
        for _ in range(count)
    ]


def writers(seed, natives=300, learners=100):
    rows = [{"text": text, "Writer": "native"} for text in texts_with(NATIVE, natives, seed)]
    return rows + [{"text": text, "Writer": "learner"} for text in texts_with(LEARNER, learners, seed + 1)]


def flagged(detector, texts):
    return np.mean([row["heads"]["machine"]["label"] == "machine" for row in detector.predict(texts)])


@pytest.fixture(scope="module")
def model(tmp_path_factory, backbone):
    rows = [
        {"text": text, "label": label}
        for label, cue_fraction in enumerate((NATIVE, MACHINE))
        for text in texts_with(cue_fraction, 60, label)
    ]
    folder = tmp_path_factory.mktemp("cues") / "model"
    options = {"linear_probe": True, "mean_pooling": True, "output_dir": folder}
    train("machine", model_name_or_path=backbone("roberta"), train_file=rows, **options)
    return folder


@pytest.fixture(scope="module")
def strict(model):
    file = write_csv(model.parent / "writers.csv", writers(10))
    run("calibrate", model, file, "--all_negative", bound_by="writer", target_fpr=0.05, output=model.parent / "strict")
    return model.parent / "strict"


@pytest.mark.slow
def test_the_bound_holds_for_each_kind_of_writer_and_evaluate_says_where_one_does_not(model, strict, tmp_path):
    calibration = read_json(strict / "results/calibration.json")
    assert (calibration["bound_rows"], calibration["strictest"]) == (400, "learner")
    held_out = [row | {"label": 0} for row in writers(20, learners=300)]
    summary = evaluate(strict, held_out)
    assert summary["over_target"] == []
    assert [part["name"] for part in summary["slices"]["writer"]] == ["learner", "native"]
    of_machines = Detector.from_pretrained(strict).predict(texts_with(MACHINE, 50, 30))
    assert "human" not in [row["heads"]["machine"]["label"] for row in of_machines]

    calibrate(model, writers(10), output=tmp_path / "pooled", target_fpr=0.05, all_negative=True)
    file = write_csv(tmp_path / "held-out.csv", held_out)
    done = run("evaluate", tmp_path / "pooled", file, slice_by="writer", output=tmp_path / "report")
    assert "Over the target of 5.0% (writer: learner)" in done.err
    assert "writer: native" not in done.err
    assert "writer: learner" in (tmp_path / "report/report.html").read_text()


@pytest.mark.parametrize("words", [25, 60, 90])
def test_it_holds_for_short_texts_by_every_route(words, model, strict):
    texts = texts_with(LEARNER, 300, 40, words)
    rate = flagged(detector := Detector.from_pretrained(strict), texts)
    assert rate <= 0.05
    if words >= read_json(strict / "config.json")["scope"]["min_words"]:
        assert flagged(Detector.from_pretrained(model), texts) > 0.05
    assert evaluate(detector, [{"text": text, "label": 0} for text in texts])["false_positives"]["rate"] == rate
    answers = pipeline("text-classification", model=str(strict), trust_remote_code=True)(texts[:60])
    assert [answer["label"] for answer in answers] == [
        row["heads"]["machine"]["label"] for row in detector.predict(texts[:60])
    ]


def test_calibrating_again_keeps_the_kinds_of_writer_even_without_the_results(strict, tmp_path):
    downloaded = shutil.copytree(strict, tmp_path / "downloaded", ignore=shutil.ignore_patterns("results"))
    calibrate(downloaded, writers(10, 60, 60), output=tmp_path / "again", all_negative=True)
    assert read_json(tmp_path / "again/results/calibration.json")["strictest"] == "learner"


def test_a_text_unlike_the_calibration_rows_is_flagged(model, strict):
    detector, strange = (
        Detector.from_pretrained(strict),
        ["for (i = 0; i < 9; i++) x[i] = 1; " * 20, "Добрый день. " * 60],
    )
    usual = texts_with(LEARNER, 50, 50) + texts_with(NATIVE, 50, 51, words=70)
    assert ["unfamiliar" in row["flags"] for row in detector.predict(usual + strange)] == [False] * 100 + [True] * 2
    assert "unfamiliar" not in Detector.from_pretrained(model).predict(strange[0])[0]["flags"]


def test_with_labels_the_bound_is_by_writer_too(model, tmp_path):
    rows = [row | {"label": 0} for row in writers(10, 150, 150)]
    rows += [{"text": text, "label": 1} for text in texts_with(MACHINE, 60, 31)]
    detector = calibrate(model, rows, output=tmp_path / "model", target_fpr=0.05, bound_by="Writer")
    assert flagged(detector, texts_with(LEARNER, 300, 32)) <= 0.05
    assert flagged(detector, texts_with(MACHINE, 50, 30)) > 0.9


def test_what_cannot_give_the_bound_is_named(model, tmp_path):
    def message(rows, **flags):
        file = write_csv(tmp_path / "rows.csv", rows)
        return refused(
            "calibrate", model, file, "--all_negative", output=tmp_path / "out", **{"target_fpr": 0.05} | flags
        )

    assert "'learner' has 40 and needs 19 more." in (text := message(writers(1, 59, 40), bound_by="writer"))
    assert "native" not in text
    assert "gives 29. Add 30 more" in message([row | {"group": n // 2} for n, row in enumerate(writers(1, 58, 0))])
    assert "'school'" in message(writers(1), bound_by="school")
    assert "Other labels: 1 of 400" in message([row | {"label": int(n == 7)} for n, row in enumerate(writers(1))])
    assert "--target_fpr" in refused(
        "calibrate", model, tmp_path / "rows.csv", "--all_negative", output=tmp_path / "out"
    )
