from html.parser import HTMLParser

import numpy as np
import pytest
from sklearn.metrics import confusion_matrix, recall_score

from hf_detect import Detector
from hf_detect.tasks.pan.task import CLASSES
from tests.support.browser import browser_page
from tests.support.commands import main_scores, metrics_of, run
from tests.support.rows import pan_rows, read_json, write_jsonl

MARKUP = "<script>alert(1)</script><img src=x>"


class Page(HTMLParser):
    def __init__(self, path):
        super().__init__()
        self.tags, self.attributes, self.text = [], set(), ""
        self.feed(path.read_text(encoding="utf-8"))

    def handle_starttag(self, tag, attributes):
        self.tags.append(tag)
        self.attributes |= {name for name, _ in attributes}

    def handle_data(self, data):
        self.text += data


def test_metrics_are_those_of_the_predictions(pan_model, tmp_path):
    rows = [row | {"source": "ab"[number % 2]} for number, row in enumerate(pan_rows(210, seed=3, noise=0.3))]
    run("evaluate", pan_model, write_jsonl(tmp_path / "rows.jsonl", rows), output=tmp_path, slice_by="Source")
    metrics = read_json(tmp_path / "metrics.json")
    scores = main_scores(Detector.from_pretrained(pan_model).predict([row["text"] for row in rows])).numpy()
    gold, answers = np.array([row["label"] for row in rows]), scores.argmax(-1)

    assert metrics["macro_recall"] == pytest.approx(recall_score(gold, answers, average="macro"))
    assert metrics["heads"]["authorship"]["confusion"] == confusion_matrix(gold, answers).tolist()
    accuracy = (gold == answers).mean()
    margin = 1.96 * np.sqrt(accuracy * (1 - accuracy) / len(gold))
    interval = metrics["heads"]["authorship"]["intervals"]["accuracy"]
    assert interval == pytest.approx([accuracy - margin, accuracy + margin], abs=0.012)
    for start, part in enumerate(metrics["slices"]["Source"]):
        assert part["false_positives"]["rate"] == pytest.approx((answers[start::2][gold[start::2] == 0] != 0).mean())
    assert sum(part["rows"] for part in metrics["slices"]["length in words"]) == 210
    gaps, bins = scores.max(-1) - (gold == answers), (scores.max(-1) * 10).astype(int)
    expected_error = sum(abs(gaps[bins == index].sum()) for index in range(10)) / 210
    assert metrics["reliability"]["calibration_error"] == pytest.approx(expected_error, abs=1e-5)


def test_markup_stays_text_and_the_page_loads_nothing(pan_model, tmp_path):
    rows = [{"text": f"apple apple apple {MARKUP}", "label": label, "source": MARKUP} for label in range(6)]
    run("evaluate", pan_model, write_jsonl(tmp_path / "rows.jsonl", rows), output=tmp_path, slice_by="source")
    page = Page(tmp_path / "report.html")
    assert page.text.count(MARKUP) == 1 + 5
    assert not {"script", "img", "link"} & set(page.tags)
    assert not {"src", "href"} & page.attributes
    assert MARKUP not in (tmp_path / "metrics.json").read_text().replace(f'"name": "{MARKUP}"', "")

    with browser_page() as (browser, requested):
        browser.goto(address := (tmp_path / "report.html").as_uri())
        assert browser.inner_text("body").count(MARKUP) == 1 + 5
        assert requested == [address]


def test_training_ends_with_a_report_and_a_card_of_the_same_numbers(pan_model):
    page, card = Page(pan_model / "results" / "report.html"), (pan_model / "README.md").read_text()
    for section in ("Train, 420 texts", "Dev, 70 texts", "without the override", "calibration error", CLASSES[4]):
        assert section in page.text
    rate = f"{metrics_of(pan_model)['false_positives']['rate']:.1%}"
    assert f"Falsely accused{rate}" in page.text
    assert f"another class to {rate} of the 20 dev rows" in card
