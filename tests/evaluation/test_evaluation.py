import re
import shlex
from html.parser import HTMLParser
from unittest import mock

import numpy as np
import pytest
from scipy.stats import binomtest
from sklearn.metrics import confusion_matrix, recall_score, roc_auc_score

from hf_detect import Detector, calibrate, compare, evaluate, train
from hf_detect.tasks.pan.task import CLASSES
from tests.support.browser import browser_page
from tests.support.commands import main_scores, metrics_of, run
from tests.support.rows import pan_rows, read_json, topic_rows, write_jsonl

MARKUP = "<script>alert(1)</script><img src=x>"

RUSSIAN = "яблоко лежит под зелёным камнем у реки"
LONG = " ".join(["the green apple under a stone"] * 30)


class Page(HTMLParser):
    """A report's tags, attributes and text, and under `rows` each table row's cells, by the text of the first."""

    def __init__(self, path):
        super().__init__()
        self.tags, self.attributes, self.text = [], set(), ""
        html = path.read_text(encoding="utf-8")
        self.feed(html)
        self.rows = {}
        for row in re.findall(r"(?s)<tr.*?</tr>", html):
            cells = [" ".join(re.sub("<.*?>", "", cell).split()) for cell in re.findall(r"(?s)<td.*?</td>", row)]
            if cells:
                self.rows[cells[0]] = cells[1:]

    def handle_starttag(self, tag, attributes):
        self.tags.append(tag)
        self.attributes |= {name for name, _ in attributes}

    def handle_data(self, data):
        self.text += data


def interval(count, rows):
    low, high = binomtest(int(count), int(rows)).proportion_ci()
    return f"{low:.1%} to {high:.1%}"


def labels_of(model, rows):
    return [next(iter(row["heads"].values()))["label"] for row in Detector.from_pretrained(model).predict(rows)]


def tag_rows(count, seed):
    return [row | {"label": [] if row["label"] == "fruit" else [row["label"]]} for row in topic_rows(count, seed)]


@pytest.fixture(scope="module")
def tag_model(backbone, tmp_path_factory):
    folder = tmp_path_factory.mktemp("tags")
    options = {"model_name_or_path": backbone("roberta"), "linear_probe": True, "output_dir": folder}
    train("custom", train_file=tag_rows(90, 0), dev_file=tag_rows(18, 1), **options)
    return folder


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
    for part in metrics["slices"]["Source"]:
        start = [row["source"] for row in rows].index(part["name"])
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


def test_no_rate_or_count_from_few_rows_stands_without_its_interval(topic_model, tmp_path):
    rows = topic_rows(16, seed=4, topics=("fruit", "road"))
    model = topic_model.with_name("plain")
    assert labels_of(model, rows) == [row["label"] for row in rows]
    printed = run(
        "evaluate", model, write_jsonl(tmp_path / "rows.jsonl", rows), negative_label="fruit", output=tmp_path
    )
    page = Page(tmp_path / "report.html")
    # None of 8 is 0 to 36.9%, and all of 16 is 79.4 to 100%.
    all_of_8 = "100.0% 63.1% to 100.0%"
    assert page.rows["As it is set"] == [
        "500 247 to 753",
        "500 315 to 500",
        "0 0 to 185",
        "0 0 to 185",
        "0 0 to 206",
        all_of_8,
    ]
    assert page.rows["1fruit"][:4] == ["8", all_of_8, all_of_8, "100.0% 77.3% to 100.0%"]
    assert all(f"{name}100.0%79.4% to 100.0%" in page.text for name in ("Accuracy", "Micro F1"))
    assert "100.0% to 100.0%" not in page.text
    assert re.search(r"false_positive_rate +0\.0000  0\.0000 to 0\.3694\n", printed.out)


def test_a_class_with_no_rows_has_dashes_and_a_slice_of_one_class_has_no_f1(topic_model, tmp_path):
    rows = [row | {"kind": row["label"]} for row in topic_rows(16, seed=4, topics=("fruit", "road"))]
    rows[2]["label"] = "road"
    rows[2]["kind"] = "road"
    model = topic_model.with_name("plain")
    evaluate(model, rows, negative_label="fruit", slice_by="kind", output=tmp_path / "flags")
    table = Page(tmp_path / "flags/report.html").rows
    assert table["2light"] == ["0", *"––––––"]
    assert table["fruit all “fruit”"] == ["7", "–", mock.ANY, "–", "–", f"0.0% of 7 {interval(0, 7)}"]
    assert table["road all “road”"] == ["9", "–", "–", mock.ANY, f"88.9% of 9 {interval(8, 9)}", "–"]

    evaluate(model, rows, slice_by="kind", output=tmp_path / "classes")
    assert Page(tmp_path / "classes/report.html").rows["road all “road”"] == ["9", f"88.9% {interval(8, 9)}", *"–––"]


def test_the_table_of_thresholds_shows_what_the_reports_command_would_flag(pan_model, tmp_path):
    file = write_jsonl(tmp_path / "calibration.jsonl", pan_rows(60, seed=7))
    rows = [*pan_rows(96, seed=8, noise=0.3), *({"text": text, "label": 1} for text in [RUSSIAN, LONG] * 2)]
    is_positive = np.array([row["label"] > 0 for row in rows])
    calibrate(pan_model, file, threshold=0.3, output=tmp_path / "loose")
    printed = run(
        "evaluate", tmp_path / "loose", write_jsonl(tmp_path / "rows.jsonl", rows), output=tmp_path / "report"
    )
    page = Page(tmp_path / "report/report.html")
    assert "Threshold0.3promises no error rate" in page.text
    assert re.search(r"\nrecall +0\.\d{4} .*\nfalse_positive_rate .*\nthreshold +0\.3000\n", printed.out)
    assert page.rows["As it is set"] == page.rows["0.3"]
    assert all(f"calibrate MODEL FILE --target_{name} 0." in page.text for name in ("fpr", "precision", "recall"))

    paths = {"MODEL": pan_model, "FILE": file, "NEW_MODEL": tmp_path / "strict"}
    command = re.search(r"hf-detect (calibrate .* --threshold 0\.8 .*)", page.text)[1]
    run(*(paths.get(word, word) for word in shlex.split(command)))
    stored = {counts["score"]: counts for counts in read_json(tmp_path / "report/metrics.json")["thresholds"]}
    for threshold, model in ((0.3, "loose"), (0.8, "strict")):
        labels = np.array(labels_of(tmp_path / model, rows))
        is_cleared = labels == CLASSES[0]
        is_flagged = np.isin(labels, CLASSES[1:])
        assert is_flagged.any() and not (is_flagged | is_cleared)[-4:].any()
        masks = [is_flagged, is_flagged & is_positive, is_flagged & ~is_positive, is_cleared & is_positive]
        expected = [10 * mask.sum() for mask in (*masks, ~is_flagged & ~is_cleared)]
        assert [float(cell.split()[0]) for cell in page.rows[str(threshold)][:5]] == expected
        assert stored[threshold]["flagged"] == expected[0]


def test_rows_outside_the_scope_are_counted_with_their_reasons_and_neither_cleared_nor_flagged(topic_model, tmp_path):
    rows = topic_rows(16, seed=4, topics=("fruit", "road"))
    rows += [{"text": RUSSIAN, "label": "fruit"}, {"text": RUSSIAN, "label": "road"}, {"text": LONG, "label": "fruit"}]
    file = write_jsonl(tmp_path / "rows.jsonl", rows)
    printed = run("evaluate", topic_model.with_name("plain"), file, negative_label="fruit", output=tmp_path).out
    reasons = {"other_language": 2, "unusual_length": 1}
    assert read_json(tmp_path / "metrics.json")["no_verdict"] == {"rows": 3, "negative_rows": 2, "reasons": reasons}
    assert re.search(r"\nrecall +0\.8889 ", printed)
    assert re.search(r"no_verdict +3\nno_verdict_other_language +2\nno_verdict_unusual_length +1\n", printed)
    page = Page(tmp_path / "report.html")
    assert f"No verdict15.8%{interval(3, 19)}" in page.text
    assert page.rows["in another language (other_language)"] == ["2"]
    assert page.rows["1fruit"][2] == f"80.0% {interval(8, 10)}"
    assert (page.rows["1fruit"][4:], page.rows["3road"][4:]) == (["8", "0", "0", "2"], ["0", "0", "8", "1"])


def test_a_target_for_recall_stands_beside_the_recall(topic_model, tmp_path):
    calibrate(topic_model, topic_rows(90, seed=5), target_recall=0.7, output=tmp_path / "model")
    rows = topic_rows(30, seed=6)
    labels = labels_of(tmp_path / "model", rows)
    caught = sum(
        label not in (None, "fruit") for label, row in zip(labels, rows, strict=True) if row["label"] != "fruit"
    )
    printed = run(
        "evaluate", tmp_path / "model", write_jsonl(tmp_path / "rows.jsonl", rows), output=tmp_path / "report"
    )
    assert re.search(rf"\nrecall +{caught / 20:.4f} .*\ntarget_recall +0\.7000\n", printed.out)
    page = Page(tmp_path / "report/report.html")
    assert f"Caught{caught / 20:.1%}{interval(caught, 20)}the target is 70.0%" in page.text
    flags = [row["flags"] for row in Detector.from_pretrained(tmp_path / "model").predict(rows)]
    in_scope = flags.count(["uncertain"])
    assert page.rows["too suspect to clear, and not over the threshold (weak_evidence)"] == [str(in_scope)]
    assert f"{labels.count(None)} of the 30 rows are neither flagged nor cleared" in page.text


def test_for_tags_a_false_positive_is_any_tag_on_a_row_that_has_none(tag_model, tmp_path):
    rows = [*tag_rows(30, 2), {"text": "bridge the river bridge bridge", "label": []}, {"text": RUSSIAN, "label": []}]
    predictions = Detector.from_pretrained(tag_model).predict(rows)
    is_positive = np.array([bool(row["label"]) for row in rows])
    wrong = np.array([bool(row["heads"]["label"]["label"]) for row in predictions])[~is_positive].sum()
    assert wrong
    evaluate(tag_model, rows, output=tmp_path)
    text = Page(tmp_path / "report.html").text
    assert f"Falsely accused{wrong / 12:.1%}{interval(wrong, 12)}" in text
    assert f"ROC curve, area {roc_auc_score(is_positive, main_scores(predictions).amax(-1)):.3f}" in text
    assert "12 rows with no tag" in text and "None" not in text and "--negative_label" not in text
    compared = compare(tag_model, tag_model, rows)
    assert (compared["false_positive_rate"]["a"], compared["uncertain_share"]["a"]) == (wrong / 12, 1 / 32)
    assert "of the 6 dev rows that have none" in (tag_model / "README.md").read_text()
    assert evaluate(tag_model, rows[-2:])["only_class"] == "(no tag)"


def test_the_card_of_a_model_that_flags_gives_its_scope(pan_model, tag_model, topic_model):
    for model in (pan_model, tag_model):
        scope = read_json(model / "config.json")["scope"]
        card = (model / "README.md").read_text()
        assert f"| Languages | {', '.join(scope['languages'])} |\n| Scripts | Latin |" in card
        assert f"| Length | 1 to {scope['max_words']} words |" in card
        assert "`label` is null" in card
    assert "Scope" not in (topic_model.with_name("plain") / "README.md").read_text()


def test_folds_count_the_rows_that_the_fold_which_left_them_out_gives_no_verdict_on(backbone, tmp_path):
    rows = [*tag_rows(40, 0), {"text": RUSSIAN, "label": []}]
    options = {"model_name_or_path": backbone("roberta"), "linear_probe": True}
    train("custom", train_file=rows, folds=2, output_dir=tmp_path, **options)
    by_fold = {fold: metrics_of(fold)["no_verdict"]["rows"] for fold in tmp_path.glob("fold-*")}
    assert metrics_of(tmp_path)["no_verdict"]["reasons"] == {"other_language": sum(by_fold.values())}
    fold, count = max(by_fold.items(), key=lambda pair: pair[1])
    assert f"no verdict on {count} of these rows: {count} in another language." in (fold / "README.md").read_text()
