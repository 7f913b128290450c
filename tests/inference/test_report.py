from random import Random

import pytest
from lxml import html

from hf_detect import calibrate
from tests.support.commands import refused, run
from tests.support.rows import machine_rows, span_row, topic_rows, write_jsonl

MIXED, HUMAN = (span_row(Random(1), authors) for authors in ("hhmmh", "hhhhh"))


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


def test_each_document_gets_its_verdict_its_marks_and_the_error_rate(span_model, essays, tmp_path):
    ann, bo, cy = pages(span_model, essays, tmp_path / "report.html")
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
    assert "of 12 “human” texts" in bo.text_content()
    assert "has not been calibrated" in bo.text_content()


def test_a_calibrated_model_gives_its_bound(span_model, essays, tmp_path):
    calibrate(span_model, machine_rows(200, seed=4), output=tmp_path / "model", target_fpr=0.1)
    assert (
        "accuse at most 10.0% of “human” texts"
        in pages(tmp_path / "model", essays, tmp_path / "a.html")[0].text_content()
    )


def test_any_model_and_any_rows_give_a_report(topic_model, tmp_path):
    rows = topic_rows(3, seed=6)
    rows[1]["text"] = " ".join([rows[1]["text"]] * 20)
    articles = pages(topic_model, write_jsonl(tmp_path / "rows.jsonl", rows), tmp_path / "report.html")
    assert [page.find_class("text")[0].text_content() for page in articles] == [row["text"] for row in rows]
    assert [page.find(".//mark") is not None for page in articles] == [False, True, False]


def test_a_report_never_replaces_a_document(span_model, essays):
    (essay := essays / "year 9/di.html").write_text("<p>Mine.</p>")
    assert "input" in refused("predict", span_model, essays, output=essay)
    assert "input" in refused("predict", span_model, essay, essays / "year 9/bo.txt", output=essay)
    assert essay.read_text() == "<p>Mine.</p>"
