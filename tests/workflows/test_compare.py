import json
import shutil

import numpy as np
import pytest

import hf_detect
from hf_detect.evaluation.metrics import Outcome
from hf_detect.evaluation.paired_bootstrap import paired_differences
from hf_detect.model.single_label import SingleLabelHead
from tests.support.commands import refused, run
from tests.support.rows import read_jsonl, topic_rows, write_jsonl


@pytest.fixture(scope="module")
def poor_model(backbone, tmp_path_factory):
    """It has learnt two classes the wrong way round, and lists them in another order."""
    from datasets import ClassLabel, Dataset

    rows = Dataset.from_list(topic_rows(90, seed=3, topics=("road", "fruit", "light")))
    rows = rows.cast_column("label", ClassLabel(names=["road", "light", "fruit"]))
    options = {"model_name_or_path": backbone("roberta"), "linear_probe": True}
    hf_detect.train("custom", train_file=rows, output_dir=(folder := tmp_path_factory.mktemp("poor")), **options)
    return folder


def test_a_model_differs_from_itself_by_nothing(topic_model, tmp_path):
    file = write_jsonl(tmp_path / "rows.jsonl", topic_rows(60))
    done = run("compare", topic_model, topic_model, file, "--json", output=tmp_path / "parted.csv")
    assert all(metric["difference"] == 0 and metric["interval"] == [0, 0] for metric in json.loads(done.out).values())
    assert "seen by model A" in done.err and "seen by model B" in done.err
    assert (tmp_path / "parted.csv").read_text().strip() == '"id","label","a","b","text"'
    assert "the same answer on every row" in run("compare", topic_model, topic_model, file).out


def test_its_metrics_are_those_of_evaluate_and_it_names_the_rows_where_they_disagree(topic_model, poor_model, tmp_path):
    file = write_jsonl(tmp_path / "rows.jsonl", rows := topic_rows(60, seed=9))
    compared = hf_detect.compare(poor_model, topic_model, rows)
    for key, model in (("a", poor_model), ("b", topic_model)):
        evaluated = hf_detect.evaluate(model, rows, negative_label="fruit")
        evaluated |= {
            "false_positive_rate": evaluated["false_positives"]["rate"],
            "caught": evaluated["caught"]["rate"],
        }
        assert {name: compared[name][key] for name in compared} == pytest.approx(
            {name: evaluated[name] for name in compared}
        )
    done = run("compare", poor_model, topic_model, file, output=tmp_path / "parted.jsonl")
    assert (
        "B is better: its macro F1" in done.out
        and "its false-positive rate is lower" in done.out
        and "seen" not in done.err
    )
    answers = (hf_detect.Detector.from_pretrained(model).predict(rows) for model in (poor_model, topic_model))
    labels = [
        [answer["heads"]["label"]["label"] or "uncertain" for answer in pair] for pair in zip(*answers, strict=True)
    ]
    parted = {row["id"]: [row["a"], row["b"]] for row in read_jsonl(tmp_path / "parted.jsonl")}
    assert parted == {key: pair for key, pair in enumerate(labels) if pair[0] != pair[1]}
    assert "B is worse" in run("compare", topic_model, poor_model, file).out
    assert "too few" in run("compare", topic_model, poor_model, write_jsonl(file, rows[:9])).out


def test_a_threshold_that_lowers_recall_shows_in_the_verdict(topic_model, tmp_path):
    config = json.loads((strict := shutil.copytree(topic_model, tmp_path / "strict") / "config.json").read_text())
    config["head_list"][0]["accuse_below"] = 0.0
    strict.write_text(json.dumps(config))
    file = write_jsonl(tmp_path / "rows.jsonl", topic_rows(60, seed=9))
    assert "its recall is lower" in run("compare", topic_model, strict.parent, file).out


def test_rows_without_a_verdict_are_counted_and_are_no_disagreement(topic_model, poor_model, tmp_path):
    long = [{"text": f"{row['text']} " * 20, "label": row["label"]} for row in topic_rows(6, seed=9)]
    file = write_jsonl(tmp_path / "rows.jsonl", long)
    printed = run("compare", poor_model, topic_model.with_name("plain"), file, negative_label="fruit").out
    assert all(f"{name} gives no verdict on 6 of 6 rows: unusual_length 6." in printed for name in "AB")
    assert "the same answer on every row" in printed
    compared = hf_detect.compare(poor_model, topic_model, long)
    assert [compared[name]["b"] for name in ("caught", "false_positive_rate", "uncertain_share")] == [0, 0, 1]


def test_models_of_other_classes_are_refused(topic_model, pan_model, tmp_path):
    assert "must match" in refused("compare", topic_model, pan_model, write_jsonl(tmp_path / "a.jsonl", topic_rows(9)))


def equal_models(random, rows, copies=1):
    guilty = random.random(rows) < 0.3
    shared = 2 * guilty - 1 + random.normal(0, 0.8, rows)
    for _ in range(2):
        score = np.repeat(1 / (1 + np.exp(-shared - random.normal(0, 0.6, rows))), copies)
        gold, scores = np.repeat(np.column_stack([~guilty, guilty]), copies, 0), np.column_stack([1 - score, score])
        yield Outcome(np.arange(len(score)), gold, scores > 0.5, scores, np.zeros(len(score), dtype=bool))


def test_between_equal_models_one_interval_in_twenty_leaves_out_zero_though_rows_repeat(monkeypatch):
    monkeypatch.setattr("hf_detect.evaluation.paired_bootstrap.RESAMPLES", 300)
    random, groups = np.random.default_rng(0), np.repeat(np.arange(150), 2)
    head = SingleLabelHead("label", ["innocent", "guilty"], negative_label="innocent")
    trials = [paired_differences(*equal_models(random, 150, copies=2), head, groups) for _ in range(400)]
    for name in ("macro_f1", "roc_auc"):
        assert 0.03 <= np.mean([np.prod(trial[name]["interval"]) > 0 for trial in trials]) <= 0.07
