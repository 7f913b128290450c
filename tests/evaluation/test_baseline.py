"""Every run says whether it was worth it."""

import random

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from hf_detect.evaluation.classification import ranking_metrics
from tests.support.commands import metrics_of, refused, run
from tests.support.rows import FILLER, read_json, topic_rows, write_csv, write_json

NO_AND_YES = ("NO", "NO", "NO", "YES")


def guesswork(count, seed):
    rng = random.Random(seed)
    return [{"text": " ".join(rng.choices(FILLER, k=10)), "label": NO_AND_YES[row % 4]} for row in range(count)]


@pytest.fixture
def train(backbone, tmp_path):
    def command(rows, **flags):
        file = write_csv(tmp_path / "train.csv", rows)
        return run(
            "train",
            "custom",
            model_name_or_path=backbone("roberta"),
            train_file=file,
            **flags,
            output_dir=tmp_path / "out",
        )

    return command


@pytest.mark.parametrize("flags", [{}, {"folds": 2}])
def test_the_baselines_stand_beside_the_model_everywhere(train, tmp_path, flags):
    done = train(topic_rows(80, topics=NO_AND_YES), **flags)
    metrics = metrics_of(tmp_path / "out")
    tfidf, majority = metrics["baseline"], metrics["baseline"]["majority"]
    assert (tfidf["macro_f1"], tfidf["label_accuracy"], tfidf["caught"]["rate"]) == (1, 1, 1)
    assert (majority["macro_f1"], majority["accuracy"]) == (pytest.approx(3 / 7), 0.75)
    printed = {line.split()[0]: line.split()[1:] for line in done.out.splitlines()}
    assert printed["model"] == ["95%", "interval", "TF-IDF", "majority"]
    low, high = metrics["heads"]["label"]["intervals"]["macro_f1"]
    assert printed["macro_f1"] == [f"{metrics['macro_f1']:.4f}", f"{low:.4f}", "to", f"{high:.4f}", "1.0000", "0.4286"]
    assert all(printed[name][2] == "to" for name in ("accuracy", "roc_auc", "recall", "false_positive_rate"))
    assert done.err.splitlines()[-1].startswith("Next: ") and metrics["collapse"] is None
    assert (
        '<td class="name">The majority class</td><td>42.9%</td>' in (tmp_path / "out/results/report.html").read_text()
    )
    card = tmp_path / "out" / ("fold-1" if flags else "") / "README.md"
    assert "| Baseline: TF-IDF |" in card.read_text()


def test_a_model_that_only_guesses_says_so_last_and_gets_no_promise(train, tmp_path):
    last_line = train(guesswork(120, seed=0)).err.splitlines()[-1]
    problem = "The model does not clearly beat the majority class on 120 held-out rows."
    assert last_line.startswith(problem) and "Label more rows" in last_line
    assert all(problem in (tmp_path / "out" / name).read_text() for name in ("README.md", "results/report.html"))
    rows = guesswork(160, seed=1)
    labelled = write_csv(tmp_path / "labelled.csv", rows)
    negatives = write_csv(tmp_path / "negatives.csv", [row for row in rows if row["label"] == "NO"])
    flags = {"target_fpr": 0.2, "output": tmp_path / "calibrated"}
    assert "No error rate is promised" in refused("calibrate", tmp_path / "out", labelled, **flags)
    assert problem in refused("calibrate", tmp_path / "out", negatives, "--all_negative", **flags)
    run("calibrate", tmp_path / "out", labelled, output=tmp_path / "copy")
    assert problem in refused("calibrate", tmp_path / "copy", negatives, "--all_negative", **flags)
    config = read_json(tmp_path / "out/config.json")
    write_json(tmp_path / "out/config.json", config | {"collapse": None})  # as from an earlier release
    assert "on 160 held-out rows" in refused("calibrate", tmp_path / "out", labelled, **flags)
    assert not (tmp_path / "calibrated/config.json").exists()


def test_a_class_that_is_never_given_is_named_and_a_threshold_that_mends_it_is_accepted(train, tmp_path):
    done = train(topic_rows(80, topics=NO_AND_YES), probe_penalty=50, fit_thresholds=False)
    assert done.err.splitlines()[-1].startswith("The model never answers 'YES' on 80 held-out rows. TF-IDF does learn")
    rows = write_csv(tmp_path / "more.csv", topic_rows(120, seed=1, topics=NO_AND_YES))
    run("calibrate", tmp_path / "out", rows, target_fpr=0.1, output=tmp_path / "calibrated")


@given(st.integers(1, 40), st.integers(1, 40), st.integers())
def test_the_interval_of_the_auc_holds_it_and_has_a_width(positives, negatives, seed):
    rng = np.random.default_rng(seed % 1000)
    gold = np.arange(positives + negatives) < positives
    metrics = ranking_metrics(gold, rng.normal(size=len(gold)) + gold * rng.integers(0, 9))
    low, high = metrics["roc_auc_interval"]
    assert 0 <= low <= metrics["roc_auc"] <= high <= 1 and high - low > 0.03
