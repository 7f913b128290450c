import re

import numpy as np
import pytest
from sklearn.metrics import average_precision_score

import hf_detect
from hf_detect.evaluation.precision_threshold import ThresholdCurve
from tests.support.commands import main_scores, refused, run
from tests.support.rows import pan_rows, write_jsonl


@pytest.mark.parametrize(("rows", "target"), [(150, 0.7), (600, 0.8), (600, 0.9)])
def test_a_granted_precision_holds_at_its_confidence(rows, target):
    """A row with P(negative) = s is positive with probability 1 - s, so a threshold t has the precision 1 - t / 2."""
    random, held = np.random.default_rng(0), []
    for _ in range(300):
        scores = random.uniform(0, 0.7, rows).round(3)
        curve = ThresholdCurve.of(scores, random.random(rows) > scores)
        try:
            held.append(1 - curve.thresholds[curve.loosest_for(target)] / 2 >= target)
        except hf_detect.InputError as error:
            assert curve.loosest_for(float(re.search(r"they can is (0\.\d+)", str(error))[1])) >= 0
    assert len(held) > 20 and len(held) - sum(held) <= 0.05 * 300


def test_it_is_stored_honoured_and_reported(pan_model, tmp_path):
    file = write_jsonl(tmp_path / "rows.jsonl", pan_rows(700, seed=7, noise=0.6))
    assert "The best that they can is 0." in refused(
        "calibrate", pan_model, file, target_precision=0.999, output=tmp_path / "m"
    )
    assert "either" in refused(
        "calibrate", pan_model, file, target_precision=0.5, target_fpr=0.1, output=tmp_path / "m"
    )
    rows = pan_rows(300, seed=8, noise=0.6)
    run("calibrate", pan_model, file, target_precision=(target := 0.75), output=tmp_path / "m")
    after = hf_detect.evaluate(tmp_path / "m", rows, output=tmp_path / "report")
    predictions = hf_detect.Detector.from_pretrained(tmp_path / "m").predict(rows)
    flagged_as_set = np.array(
        [row["heads"]["authorship"]["label"] not in (None, "fully human-written") for row in predictions]
    )
    positive, scores = np.array([row["label"] > 0 for row in rows]), 1 - main_scores(predictions)[:, 0].numpy()
    assert after["precision"] == positive[flagged_as_set].mean() >= after["target_precision"] == target
    assert after["as_set"]["flagged"] == pytest.approx(1000 * flagged_as_set.mean())
    assert after["average_precision"] == pytest.approx(average_precision_score(positive, scores), abs=1e-4)
    in_scope = np.array([{"unfamiliar", "other_language"}.isdisjoint(row["flags"]) for row in predictions])
    for threshold in after["thresholds"]:
        flagged = (scores > threshold["score"]) & in_scope
        counts = [flagged, flagged & positive, flagged & ~positive, ~flagged & positive]
        written = [threshold[name] for name in ("flagged", "caught", "wrongly_flagged", "missed")]
        assert written == pytest.approx([1000 * rows.mean() for rows in counts])
    report = (tmp_path / "report/report.html").read_text()
    assert f"Precision and recall, area {after['average_precision']:.3f}" in report
    assert "keeps the precision over 75%" in (tmp_path / "m/README.md").read_text()


def test_a_threshold_is_raised_where_weak_flags_are_often_wrong(pan_model, tmp_path):
    detector, rows = hf_detect.Detector.from_pretrained(pan_model), pan_rows(700, seed=7)
    negative_scores = main_scores(detector.predict(rows))[:, 0]
    rows = [
        row | {"label": int(score < negative_scores.quantile(0.4))}
        for row, score in zip(rows, negative_scores, strict=True)
    ]
    strict = hf_detect.calibrate(detector, rows, output=tmp_path / "m", target_precision=0.9)
    before, after = (hf_detect.evaluate(model, rows) for model in (detector, strict))
    assert before["precision"] < 0.7 and 0.9 < after["precision"] < 0.97 and after["caught"]["rate"] == 1
