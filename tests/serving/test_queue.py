import csv
import shutil
import subprocess

import pytest
from openpyxl import load_workbook
from playwright.sync_api import expect

from hf_detect import Detector, evaluate, train
from tests.support.browser import DROP, browser_page, download, drop, press
from tests.support.rows import pan_rows, topic_rows
from tests.support.server import serving

TEXTS = [row["text"] for row in topic_rows(6, seed=4)]
TABLE = [["ref", "Comment", "note"], *([f"0{n}", text, "=1+1"] for n, text in enumerate(TEXTS))]
TABLE.insert(3, [])
CONTENT = "Comments of May\n" + "".join(";".join(row) + "\n" for row in TABLE)
CONTRAST = """() => {
  const light = (colour) => colour.match(/\\d+/g).slice(0, 3).reduce((sum, channel) => sum + +channel, 0) / 765;
  const { color, backgroundColor } = getComputedStyle(document.body);
  return light(color) - light(backgroundColor);
}"""


def read_back(path):
    """By Gnumeric where it is installed."""
    if not shutil.which("ssconvert"):
        return [[cell or "" for cell in row] for row in load_workbook(path).active.values]
    subprocess.run(["ssconvert", path, path.with_suffix(".csv")], check=True, capture_output=True)
    with path.with_suffix(".csv").open(newline="", encoding="utf-8") as file:
        return list(csv.reader(file))


@pytest.mark.parametrize(("width", "scheme"), [(390, "light"), (390, "dark"), (1280, "dark"), (1280, "light")])
def test_a_dropped_sheet_is_reviewed_by_keyboard_alone(width, scheme, guarded, topic_model, tmp_path):
    expected = Detector.from_pretrained(topic_model).predict(TEXTS, explain=True)
    answers = [prediction["heads"]["label"] for prediction in expected]
    group = {None: 1, "fruit": 2}  # after the flagged
    order = sorted(range(6), key=lambda row: (group.get(answers[row]["label"], 0), answers[row]["scores"]["fruit"]))
    options = {"viewport": {"width": width, "height": 800}, "color_scheme": scheme}
    with browser_page(http_credentials={"username": "", "password": "sesame"}, **options) as (page, _):
        page.goto(guarded.url)
        page.evaluate(DROP, ["may.csv", CONTENT])
        expect(page.get_by_label("Column of the texts")).to_be_focused()
        for key in ("ArrowDown", "Tab", "Enter"):
            page.keyboard.press(key)
        expect(page.locator(".row td:nth-child(2)")).to_have_text([TEXTS[row] for row in order])
        expect(page.locator("#warnings")).to_contain_text("read as a title")
        top = expected[order[0]]
        expect(page.locator(".row td:nth-child(3)").first).to_contain_text(f"label: {top['heads']['label']['label']}")
        word = max(top["explanation"], key=lambda word: word["weight"])
        expect(page.locator(".row").first.locator("mark")).to_contain_text(
            [TEXTS[order[0]][word["start"] : word["end"]]]
        )

        for key in ("a", "1", "3", "ArrowUp", "0", "j", "2", "Enter"):
            page.keyboard.press(key)
        expect(page.locator(".details .bar")).to_have_count(3)
        assert page.evaluate("document.documentElement.scrollWidth") <= width
        assert page.evaluate(CONTRAST) * (1 if scheme == "dark" else -1) > 0.7
        page.get_by_label("Paste a text").press("x")
        page.locator(".row[tabindex='0']").focus()
        page.keyboard.press("Shift+Tab")
        with page.expect_download() as started:
            page.keyboard.press("Enter")
        started.value.save_as(path := tmp_path / started.value.suggested_filename)

    title, *rows = read_back(path)
    assert title[0] == "Comments of May" and [row[:3] for row in rows] == [row or [""] * 3 for row in TABLE]
    decided = {row[0]: row[-1] for row in rows[1:] if row[-1]}
    assert decided == {f"0{order[0]}": top["heads"]["label"]["label"], f"0{order[1]}": "fruit", f"0{order[3]}": "light"}


def test_decisions_on_tags_are_one_vote_for_a_model_that_learnt_from_votes(backbone, tmp_path):
    rows = [{"text": text, "label": [["a", "b"][: n % 3], ["a"]]} for n, text in enumerate(TEXTS * 2)]
    flags = {"model_name_or_path": backbone("roberta"), "linear_probe": True, "output_dir": tmp_path / "m"}
    detector = train("custom", train_file=rows, dev_file=rows, **flags)
    with serving(tmp_path / "m") as server, browser_page() as (page, _):
        page.goto(server.url)
        page.evaluate(DROP, ["long.csv", "text\n" + "a" * 40_000])
        expect(page.locator("#warnings")).to_contain_text("takes no decisions")
        page.evaluate(DROP, ["new.csv", "\n".join(["text", *TEXTS])])
        expect(page.locator(".row")).to_have_count(6)
        for key in ("1", "2", "j", "1", "1"):
            page.keyboard.press(key)
        drop(page, "saved.xlsx", download(page, tmp_path / "saved.xlsx").read_bytes())
        expect(page.locator("#summary")).to_have_text("saved.xlsx: 6 rows")
        expect(page.locator("#decided")).to_have_text("2 of 6 decided")
        expect(page.locator(".row label:has(:checked)")).to_have_text(["a", "b", "no tag"])
        press(page, "j", "j", "1", "Delete")
        download(page, tmp_path / "saved.xlsx")
    metrics = evaluate(detector, tmp_path / "saved.xlsx")
    assert (metrics["rows"], [entry["support"] for entry in metrics["heads"]["label"]["classes"]]) == (2, [1, 1])


def test_a_row_without_a_verdict_comes_between_the_flagged_and_the_cleared(guarded):
    fruit, road = (row["text"] for row in topic_rows(2, seed=6))
    with browser_page(http_credentials={"username": "", "password": "sesame"}) as (page, _):
        page.goto(guarded.url)
        drop(page, "posts.csv", "\n".join(["text", fruit, "Это яблоко лежит на столе у окна", road]))
        expect(page.locator(".row td:nth-child(3)")).to_contain_text(["label: road", "No verdict", "label: fruit"])
        expect(page.locator(".row td:nth-child(4)").nth(1)).to_contain_text("other language")
        expect(page.locator(".positive")).to_have_count(1)


def test_a_wrong_key_gets_a_sentence(guarded):
    with browser_page(http_credentials={"username": "", "password": "wrong"}) as (page, _):
        page.goto(guarded.url)
        assert page.inner_text("body").startswith("This page needs its API key.")


@pytest.mark.parametrize("scheme", ["light", "dark"])
def test_the_report_fits_a_phone(scheme, served_model, tmp_path):
    evaluate(served_model, pan_rows(140, seed=3), output=tmp_path)
    with browser_page(viewport={"width": 390, "height": 800}, color_scheme=scheme) as (page, _):
        page.goto((tmp_path / "report.html").as_uri())
        assert page.evaluate("document.documentElement.scrollWidth") <= 390
        assert page.locator(".scroll").evaluate_all("all => all.every(box => box.scrollWidth <= box.clientWidth)")
        assert page.evaluate(CONTRAST) * (1 if scheme == "dark" else -1) > 0.7
