import re

import numpy as np
import pytest
import torch
from transformers import AutoModel, AutoTokenizer, pipeline

from hf_detect import Detector
from hf_detect.data.labels.gold import Gold
from hf_detect.evaluation.calibration import fit_temperature, fit_thresholds
from hf_detect.evaluation.fpr_threshold import fit_fpr_threshold
from hf_detect.evaluation.metrics import Outcome
from hf_detect.model.stored_heads import KINDS
from tests.support.commands import main_scores, refused, run
from tests.support.rows import exist_items, pan_rows, read_json, read_jsonl, write_json, write_jsonl

HUMAN = "fully human-written"


@pytest.fixture(scope="module")
def calibrated(pan_model, tmp_path_factory):
    folder = tmp_path_factory.mktemp("calibrated")
    rows = write_jsonl(folder / "rows.jsonl", pan_rows(1400, seed=7, noise=0.3))
    run("calibrate", pan_model, rows, output=folder / "model", target_fpr=0.1, negative_label=HUMAN.upper())
    return folder / "model"


@pytest.mark.parametrize("kind", ["single", "binary", "multi"])
def test_temperature_recovers_a_known_overconfidence(kind):
    head = KINDS[kind]("head", ["a", "b"])
    logits = torch.randn(200, head.width, generator=torch.Generator().manual_seed(0), dtype=torch.float64)
    truth = {
        "single": logits.softmax(-1),
        "multi": logits.sigmoid(),
        "binary": torch.cat([-logits, logits], 1).sigmoid(),
    }
    assert fit_temperature(head, Gold(truth[kind].numpy(), truth[kind].numpy()), 2.5 * logits) == pytest.approx(
        2.5, 1e-3
    )


def test_thresholds_fall_midway_at_the_best_f1():
    scores = np.array([[0.1, 0.9], [0.2, 0.8], [0.3, 0.7], [0.4, 0.6]])
    gold = np.array([[False, False], [False, False], [True, False], [True, False]])
    assert fit_thresholds(Outcome(None, gold, None, scores, None)) == pytest.approx([0.25, 0.5])


@pytest.mark.parametrize(("rows", "target"), [(59, 0.05), (299, 0.01), (1000, 0.05)])
def test_the_bound_fails_about_one_time_in_twenty(rows, target):
    """For uniform scores, the threshold is itself the true false-positive rate."""
    random = np.random.default_rng(0)
    assert 0.025 < np.mean([fit_fpr_threshold(random.random(rows), target) > target for _ in range(2000)]) < 0.062


def test_false_positives_fall_under_the_target_on_new_rows(pan_model, calibrated, tmp_path):
    rows = write_jsonl(tmp_path / "rows.jsonl", pan_rows(1400, seed=8, noise=0.3))
    for name, model in (("before", pan_model), ("after", calibrated)):
        run("evaluate", model, rows, output=tmp_path / name)
    before, after = (read_json(tmp_path / name / "metrics.json") for name in ("before", "after"))
    assert after["false_positives"]["rate"] < 0.1 < before["false_positives"]["rate"]
    assert 0 < after["uncertain_share"] < 1
    assert "holds only for text like" in (calibrated / "README.md").read_text()


def test_every_route_gives_the_calibrated_answer(pan_model, calibrated, tmp_path):
    texts = [row["text"] for row in pan_rows(70, seed=9)]
    predictions = Detector.from_pretrained(calibrated).predict(texts)
    labels = [row["heads"]["authorship"]["label"] for row in predictions]
    assert [label is None for label in labels] == ["uncertain" in row["flags"] for row in predictions]
    assert {None, HUMAN} < set(labels)
    assert not torch.allclose(main_scores(predictions), main_scores(Detector.from_pretrained(pan_model).predict(texts)))

    answers = pipeline("text-classification", model=str(calibrated), trust_remote_code=True)(texts)
    assert [answer["label"] for answer in answers] == labels
    inputs = AutoTokenizer.from_pretrained(calibrated, trust_remote_code=True)(texts, padding=True, return_tensors="pt")
    logits = AutoModel.from_pretrained(calibrated, trust_remote_code=True)(**inputs).logits
    torch.testing.assert_close(logits.softmax(-1), main_scores(predictions), atol=1e-5, rtol=0)

    source = write_jsonl(tmp_path / "test.jsonl", [{"id": key, "text": text} for key, text in enumerate(texts)])
    assert f"{labels.count(None)} uncertain" in run("submit", "pan", calibrated, source, output=tmp_path / "out").err
    classes = list(predictions[0]["heads"]["authorship"]["scores"])
    top_classes = main_scores(predictions).argmax(-1).tolist()
    expected = [top if label is None else classes.index(label) for label, top in zip(labels, top_classes, strict=True)]
    assert [row["label"] for row in read_jsonl(tmp_path / "out")] == expected


def test_it_says_how_many_more_rows_it_takes_and_that_many_do(pan_model, tmp_path):
    rows, flags = pan_rows(140, seed=7), {"output": tmp_path / "model", "target_fpr": 0.05}
    error = refused("calibrate", pan_model, write_jsonl(tmp_path / "rows.jsonl", rows), **flags)
    assert "takes 59" in error
    assert not flags["output"].exists()
    more = [row for row in pan_rows(700, seed=8) if row["label"] == 0][: int(re.search(r"Add (\d+) more", error)[1])]
    run("calibrate", pan_model, write_jsonl(tmp_path / "rows.jsonl", rows + more), **flags)
    assert read_json(flags["output"] / "results" / "calibration.json")["bound_rows"] >= 59


def test_rows_that_training_or_selection_saw_are_not_used(pan_model, tmp_path):
    for name in ("train.jsonl", "dev.jsonl"):
        assert "Only 0 unseen" in refused("calibrate", pan_model, pan_model.parent / name, output=tmp_path / "model")
    assert "already exists" in refused("calibrate", pan_model, pan_model.parent / "dev.jsonl", output=pan_model)


def test_each_head_gets_a_temperature_and_each_tag_a_threshold(exist_model, tmp_path):
    run(
        "calibrate",
        exist_model,
        write_json(tmp_path / "rows.json", exist_items(120, seed=4)),
        output=tmp_path / "model",
    )
    heads = read_json(tmp_path / "model" / "config.json")["head_list"]
    assert len({head["temperature"] for head in heads} - {1.0}) >= 2
    assert len(set(heads[2]["thresholds"])) >= 3
