import csv
from random import Random

import pytest
import requests
from openpyxl import load_workbook
from playwright.sync_api import expect

from hf_detect import Detector, calibrate
from tests.support.browser import browser_page, download, drop
from tests.support.commands import run
from tests.support.documents import write_docx, write_pdf, write_zip
from tests.support.rows import span_row, span_rows
from tests.support.server import serving

MIXED, HUMAN = (span_row(Random(1), authors) for authors in ("hhmmh", "hhhhh"))
FLAGGED, CLEARED = "Likely written by a machine, wholly or in part", "No clear sign of machine writing"
# Training gives a window no target unless at least half of it is a machine's.
MOSTLY_MACHINE = span_row(Random(1), "hmm")


@pytest.fixture(scope="module")
def calibrated_model(span_model, tmp_path_factory):
    folder = tmp_path_factory.mktemp("calibrated") / "model"
    calibrate(span_model, span_rows(200, seed=4), output=folder, threshold=0.5)
    return folder


@pytest.fixture(scope="module")
def span_server(calibrated_model):
    with serving(calibrated_model, max_texts=4) as started:
        yield started


def downloaded_rows(page, tmp_path):
    with download(page, tmp_path / "results.csv").open(encoding="utf-8-sig", newline="") as file:
        return list(csv.DictReader(file))


def test_sentences_are_served_to_those_who_ask(span_server, calibrated_model):
    [expected] = Detector.from_pretrained(calibrated_model).predict(MIXED["text"], spans=True)
    query = {"inputs": MIXED["text"], "parameters": {"spans": True}}
    [served] = requests.post(f"{span_server.url}/detect", json=query).json()
    assert served["spans"] == [pytest.approx(span, abs=1e-5) for span in expected["spans"]]
    assert "spans" not in requests.post(f"{span_server.url}/detect", json={"inputs": "a"}).json()[0]


def test_an_archive_past_a_limit_is_refused(span_server, tmp_path):
    large = write_docx(tmp_path / "a.docx", " " * (25 << 20)).read_bytes()
    for members, cause in (
        ({f"{n}.txt": "a" for n in range(5)}, "over 4 rows"),
        ({f"{n}.docx": large for n in range(3)}, "unpacks to over 64 MiB"),
    ):
        content = write_zip(tmp_path / "all.zip", members).read_bytes()
        assert cause in requests.post(f"{span_server.url}/documents?name=all.zip", data=content).json()["error"]


def test_our_report_in_a_zip_is_not_scored(span_server, span_model, tmp_path):
    (essays := tmp_path / "essays").mkdir()
    (essays / "ann.txt").write_text(HUMAN["text"])
    run("predict", span_model, essays, output=essays / "report.html")
    content = write_zip(tmp_path / "all.zip", {path.name: path.read_bytes() for path in essays.iterdir()}).read_bytes()
    answer = requests.post(f"{span_server.url}/documents?name=all.zip", data=content).text
    assert "all.zip/ann.txt" in answer and "report.html" not in answer


def test_the_page_marks_sentences_and_gives_each_document_a_row(span_server, tmp_path):
    folder = tmp_path / "essays"
    folder.mkdir()
    write_docx(folder / "ann.docx", f"<w:p><w:r><w:t>{MIXED['text']}</w:t></w:r></w:p>")
    (folder / "bo.txt").write_text(HUMAN["text"].replace(". ", ".\n"))
    write_pdf(folder / "cy.pdf", None)
    with (folder / "di.pdf").open("wb") as file:
        file.truncate(65 << 20)
    write_zip(folder / "late.zip", {"ed.md": MIXED["text"], "marks.csv": "a", ".DS_Store": ""})
    with browser_page() as (page, _):
        page.goto(span_server.url)
        page.locator("#file").set_input_files(sorted(folder.iterdir()))
        names = ["ann.docx", "bo.txt", "cy.pdf", "di.pdf", "late.zip/ed.md", "late.zip/marks.csv"]
        expect(page.locator(".row td:first-child")).to_have_text([names[row] for row in (0, 4, 1, 2, 3, 5)])
        expect(page.locator(".row td:nth-child(3)")).to_contain_text([FLAGGED, FLAGGED, CLEARED, *["No answer"] * 3])
        expect(page.locator(".row td:nth-child(4)")).to_contain_text(["scanned", "too large", "other kind of file"])
        saved = downloaded_rows(page, tmp_path)
        assert [row["id"] for row in saved] == names
        assert [row["machine.label"] for row in saved] == ["machine", "human", "", "", "machine", ""]
        assert [row["verdict"] for row in saved] == [
            FLAGGED,
            CLEARED,
            "Not judged",
            "Not judged",
            FLAGGED,
            "Not judged",
        ]

        page.locator("#file").set_input_files(folder / "bo.txt")
        expect(page.locator("#summary")).to_have_text("bo.txt: 1 document")
        page.locator("#file").set_input_files(write_zip(tmp_path / "one.zip", {"bo.txt": "a line\nanother line"}))
        expect(page.locator("#summary")).to_have_text("one.zip: 1 document")

        (dropped := tmp_path / "dropped" / ".git").mkdir(parents=True)
        for name in (".git/a.txt", "Thumbs.db", ".NET essay.txt"):
            (dropped.parent / name).write_text("an essay")
        data = {"items": [], "files": [str(dropped.parent)], "dragOperationsMask": 1}
        devtools = page.context.new_cdp_session(page)  # a script cannot make the drop of a folder
        for step in ("dragEnter", "dragOver", "drop"):
            devtools.send("Input.dispatchDragEvent", {"type": step, "x": 300, "y": 300, "data": data})
        expect(page.locator(".row td:first-child")).to_have_text(["dropped/.NET essay.txt"])

        page.get_by_label("one text to a line").check()
        page.locator("#file").set_input_files(folder / "bo.txt")
        expect(page.get_by_role("status")).to_contain_text("over 4 rows")

        page.get_by_label("Paste a text").fill(text := f"😀 {MOSTLY_MACHINE['text']}")
        page.get_by_role("button", name="Check", exact=True).click()
        expect(page.locator("#result .document")).to_have_text(text)
        [span] = MOSTLY_MACHINE["spans"]
        assert (
            " ".join(page.locator("#result mark").all_inner_texts())
            == MOSTLY_MACHINE["text"][span["start"] : span["end"]]
        )
    assert "cy.pdf" not in span_server.log()


def test_an_uncalibrated_model_gives_scores_and_no_verdict_on_authorship(span_model, tmp_path):
    [expected] = Detector.from_pretrained(span_model).predict(MIXED["text"])
    score = expected["heads"]["machine"]["scores"]["machine"]
    with serving(span_model) as server, browser_page() as (page, _):
        [served] = requests.post(f"{server.url}/detect", json={"inputs": MIXED["text"]}).json()
        assert served["heads"]["machine"]["label"] == "machine"
        page.goto(server.url)
        expect(page.locator("#promise")).to_contain_text("of 12 “human” texts")
        page.get_by_label("Paste a text").fill(MIXED["text"])
        page.get_by_role("button", name="Check", exact=True).click()
        expect(page.locator("#result h2")).to_have_text("No verdict")
        expect(page.locator("#result")).to_contain_text("hf-detect calibrate MODEL known")
        expect(page.locator("#result .bar")).to_have_count(2)

        drop(page, "ann.txt", MIXED["text"])
        expect(page.locator(".row td:nth-child(3)")).to_contain_text("No verdict · ")
        expect(page.locator(".details .document")).to_have_text(MIXED["text"])
        expect(page.locator("mark, .window, .chosen, .positive, #result button, .details button")).to_have_count(0)
        [row] = downloaded_rows(page, tmp_path)
        assert (row["verdict"], row["machine.label"], row["machine_share"]) == ("No verdict", "", "")
        assert float(row["machine.scores.machine"]) == pytest.approx(score, abs=1e-4)
        assert "hf-detect calibrate" in row["notes"]

        drop(page, "essays.csv", "text\n" + MIXED["text"])
        expect(page.locator("#summary")).to_have_text("essays.csv: 1 row")
        names, cells = load_workbook(download(page, tmp_path / "saved.xlsx")).active.values
        row = dict(zip(names, cells, strict=True))
        assert (row["machine (model)"], row["marked (model)"]) == ("no verdict", None)
        assert row["machine (score)"] == pytest.approx(score, abs=1e-3)
