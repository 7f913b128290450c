import shutil
from random import Random

import pytest
from lxml import html

from hf_detect import Detector, calibrate, train
from tests.support.commands import refused, run
from tests.support.rows import read_json, span_row, span_rows, topic_rows, write_json, write_jsonl

MIXED, HUMAN = (span_row(Random(1), authors) for authors in ("hhmmh", "hhhhh"))
ROAD = topic_rows(2, seed=6)[1]["text"]


@pytest.fixture
def essays(tmp_path):
    (folder := tmp_path / "essays" / "year 9").mkdir(parents=True)
    (folder / "<i>ann.txt").write_text(MIXED["text"])
    (folder / "bo.txt").write_text(HUMAN["text"].replace(" ", " <b> ", 1))
    (folder / "cy.pdf").write_text("no PDF")
    return folder.parent


def pages(model, source, output):
    run("predict", model, source, output=output)
    return html.parse(output).findall(".//article")


def pages_of_texts(model, texts, tmp_path, *flags):
    rows = write_jsonl(tmp_path / "rows.jsonl", [{"text": text} for text in texts])
    run("predict", model, rows, "--overwrite", *flags, output=tmp_path / "report.html")
    return html.parse(tmp_path / "report.html").findall(".//article")


def error_rate_of(model, tmp_path):
    [page] = pages_of_texts(model, [ROAD], tmp_path)
    return page.find_class("caution")[0][0].text_content().removeprefix("How often this model is wrong. ")


def test_each_document_gets_its_verdict_and_its_marks(span_model, essays, tmp_path):
    calibrate(span_model, span_rows(200, seed=4), output=tmp_path / "model", threshold=0.5)
    ann, bo, cy = pages(tmp_path / "model", essays, tmp_path / "report.html")
    assert [page.findtext("h2") for page in (ann, bo, cy)] == ["year 9/<i>ann.txt", "year 9/bo.txt", "year 9/cy.pdf"]
    assert [page.findtext("div/p/b") for page in (ann, bo, cy)] == [
        "Likely written by a machine, wholly or in part",
        "No clear sign of machine writing",
        "Not judged",
    ]
    [span] = MIXED["spans"]
    assert " ".join(mark.text for mark in ann.iter("mark")) == MIXED["text"][span["start"] : span["end"]]
    assert ann.find_class("text")[0].text_content() == MIXED["text"]
    assert bo.find_class("text")[0].text == (essays / "year 9/bo.txt").read_text()
    assert "damaged" in cy.text_content()
    assert "set by hand, and promises no error rate" in bo.text_content()
    assert "set aside" not in bo.text_content()


def test_an_uncalibrated_model_gives_scores_and_no_verdict_on_authorship(span_model, essays, tmp_path):
    ann, bo, cy = pages(span_model, essays, tmp_path / "report.html")
    assert [page.findtext("div/p/b") for page in (ann, bo, cy)] == ["No verdict", "No verdict", "Not judged"]
    [prediction] = Detector.from_pretrained(span_model).predict(MIXED["text"])
    answer = prediction["heads"]["machine"]
    assert answer["label"] == "machine"
    score = answer["scores"]["machine"]
    assert f"against “human”: {'over 99%' if score > 0.995 else format(score, '.0%')}" in ann.text_content()
    assert "hf-detect calibrate MODEL known --all_negative --target_fpr 0.05" in ann.text_content()
    assert "of 12 “human” texts" in bo.text_content()
    assert "has not been calibrated" in bo.text_content()
    report = (tmp_path / "report.html").read_text()
    assert not any(sign in report for sign in ("Likely written", "No clear sign", "<mark", "sentence", 'accused"'))


@pytest.mark.parametrize(
    ("target", "start"),
    [
        ({"target_fpr": 0.1}, "It is set to accuse at most 10.0% of “fruit” texts, at 95% confidence."),
        ({"target_precision": 0.8}, "It is set so that at least 80.0% of the texts that it accuses are not “fruit”"),
        ({"target_recall": 0.825}, "It is set to catch at least 82.5% of the texts that are not “fruit”"),
    ],
)
def test_each_kind_of_threshold_gives_its_own_promise(target, start, topic_model, tmp_path):
    calibrate(topic_model, topic_rows(150, seed=2), output=tmp_path / "model", **target)
    assert error_rate_of(tmp_path / "model", tmp_path).startswith(start)


def test_an_int8_export_of_an_earlier_release_promises_nothing(topic_model, tmp_path):
    model = shutil.copytree(topic_model, tmp_path / "model")
    write_json(model / "results/export.json", {"int8": False})
    assert error_rate_of(model, tmp_path).startswith("It is set to accuse at most 20.0% of “fruit” texts")
    write_json(model / "results/export.json", {"int8": True})
    assert error_rate_of(model, tmp_path).startswith("Its threshold was set before it was quantised, and promises no")


def test_agreement_with_a_teacher_is_not_an_error_rate(topic_model, backbone, tmp_path):
    texts = [{"text": row["text"]} for row in topic_rows(90, seed=3)]
    student = tmp_path / "student"
    options = {"model_name_or_path": backbone("roberta"), "max_steps": 1, "output_dir": student}
    train("custom", teacher=topic_model, unlabelled_file=texts, **options)
    metrics = read_json(student / "results/metrics.json")
    assert metrics["false_positives"]["rows"]
    records = {
        name: (student / name).read_bytes() for name in ("results/metrics.json", "README.md", "results/report.html")
    }
    del metrics["labels_are_teachers"]  # as earlier releases wrote it
    for kept in (*records, None):  # any one record is enough
        write_json(student / "results/metrics.json", metrics)
        (student / "README.md").write_text("")
        (student / "results/report.html").write_text("")
        if kept:
            (student / kept).write_bytes(records[kept])
        assert error_rate_of(student, tmp_path).startswith("That has not been measured" if kept else "In training")


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("results/calibration.json", '{"machine_temperature": 2}'),
        ("README.md", "The figures and thresholds are those of the 4-bit model that was trained, and not of these"),
    ],
)
def test_the_error_rate_of_training_goes_when_the_scores_change(name, content, span_model, tmp_path):
    model = shutil.copytree(span_model, tmp_path / "model", ignore=shutil.ignore_patterns("checkpoint-*"))
    (model / name).write_text(content)
    assert error_rate_of(model, tmp_path).startswith("That has not been measured for “human” texts.")


def test_a_text_outside_the_scope_gets_its_reason_and_comes_before_the_cleared(topic_model, tmp_path):
    texts = [topic_rows(1, seed=6)[0]["text"], " ".join([ROAD] * 20), ROAD]
    flagged, too_long, cleared = pages_of_texts(topic_model, texts, tmp_path, "--sort")
    assert [page.findtext("div/p/b") for page in (flagged, too_long, cleared)] == ["road", "No verdict", "fruit"]
    assert [page.find_class("text")[0].text_content() for page in (cleared, too_long, flagged)] == texts
    assert "far shorter or longer" in too_long.text_content()
    assert "too weak" not in too_long.text_content()
    assert too_long.find(".//mark") is None


def test_only_a_flagged_text_has_its_windows_marked(topic_model, tmp_path):
    rows = topic_rows(90, seed=2)
    long_rows = [row | {"text": " ".join([row["text"]] * (1 + index % 30))} for index, row in enumerate(rows)]
    calibrate(topic_model, long_rows, output=tmp_path / "model", threshold=0.7)
    texts = [" ".join([row["text"]] * copies) for row, copies in zip(rows, (20, 20, 1), strict=False)]
    articles = pages_of_texts(tmp_path / "model", texts, tmp_path)
    assert [page.find_class("text")[0].text_content() for page in articles] == texts
    assert [page.find(".//mark") is not None for page in articles] == [False, True, False]


def test_a_tag_is_a_flag(backbone, tmp_path):
    rows = topic_rows(240, topics=([], ["road"], ["light"]))
    options = {"model_name_or_path": backbone("roberta"), "linear_probe": True, "mean_pooling": True}
    detector = train("custom", train_file=rows[:120], output_dir=tmp_path / "plain", **options)
    calibrate(detector, rows[120:], output=tmp_path / "model", target_fpr=0.2)
    articles = pages_of_texts(tmp_path / "model", [rows[0]["text"], rows[1]["text"]], tmp_path, "--sort")
    assert [page.findtext("div/p/b") for page in articles] == ["road", "No tag"]
    assert [bool(page.find_class("accused")) for page in articles] == [True, False]
    assert "accuse at most 20.0% of texts that should get no tag" in articles[0].text_content()


def test_a_report_never_replaces_a_document(span_model, essays):
    (essay := essays / "year 9/di.html").write_text("<p>Mine.</p>")
    assert "input" in refused("predict", span_model, essays, output=essay)
    assert "input" in refused("predict", span_model, essay, essays / "year 9/bo.txt", output=essay)
    assert essay.read_text() == "<p>Mine.</p>"


def test_a_document_that_is_partly_read_is_not_cleared(span_model, tmp_path):
    calibrate(span_model, span_rows(120, seed=4), output=tmp_path / "model", threshold=0.5)
    (folder := tmp_path / "essays").mkdir()
    long_aside = f"<aside>{HUMAN['text'] * 3}</aside>"
    for name, text, beside in [
        ("a", HUMAN["text"], ""),
        ("b", HUMAN["text"], f"<p hidden>{MIXED['text']}</p>"),
        ("c", HUMAN["text"], long_aside),
        ("d", MIXED["text"], long_aside),
    ]:
        (folder / f"{name}.html").write_text(f"<main><p>{text}</p></main>{beside}")
    answers = Detector.from_pretrained(tmp_path / "model").predict(folder)
    assert [answer["heads"]["machine"]["label"] for answer in answers] == ["human", "human", None, "machine"]
    notes = [{"hidden_text", "partly_read"} & set(answer["flags"]) for answer in answers]
    assert notes == [set(), {"hidden_text"}, {"partly_read"}, {"partly_read"}]
    for queue in (tmp_path / "queue.xlsx", tmp_path / "queue.csv"):
        run("predict", tmp_path / "model", folder, "--keep_columns", output=queue)
        again = Detector.from_pretrained(tmp_path / "model").predict(queue)
        assert [answer["flags"] for answer in again] == [answer["flags"] for answer in answers]
    partly_read = pages(tmp_path / "model", folder, tmp_path / "report.html")[2]
    assert partly_read.findtext("div/p/b") == "No verdict"
    assert "could not be read" in partly_read.text_content()
