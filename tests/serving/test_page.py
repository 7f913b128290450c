import csv
import re

import pytest
from openpyxl import load_workbook
from playwright.sync_api import expect

from hf_detect import Detector, calibrate
from hf_detect.model.texts import for_length
from tests.support.browser import DROP, browser_page, download, drop, shown_decisions
from tests.support.rows import pan_rows, read_json, topic_rows
from tests.support.server import serving

MARKUP = '<img src=x onerror="document.title=1"><script>document.title=1</script>'


@pytest.fixture
def page(server):
    with browser_page() as (opened, requested):
        opened.goto(server.url)
        yield opened
        assert all(address.startswith((server.url, "data:", "blob:")) for address in requested)


def check(page, text):
    page.get_by_label("Paste a text").fill(text)
    page.get_by_role("button", name="Check", exact=True).click()
    expect(page.locator("#result h2")).to_be_visible()


@pytest.fixture(scope="module")
def long_model(topic_model, tmp_path_factory):
    """Its scope reaches to texts of over 600 words."""
    rows = topic_rows(120, seed=2)
    rows = [row | {"text": " ".join([row["text"]] * (1 + index % 50))} for index, row in enumerate(rows)]
    folder = tmp_path_factory.mktemp("long") / "model"
    calibrate(topic_model, rows, output=folder, threshold=0.7)
    return folder


@pytest.fixture(scope="module")
def long_server(long_model):
    with serving(long_model) as started:
        yield started


def test_what_was_not_judged_is_grey(span_model):
    with serving(span_model) as server, browser_page() as (page, _):
        page.goto(server.url)
        check(page, "😀 The river runs under a stone.\n> A quotation.\nThe morning is green.")
        expect(page.locator("#result .left-out")).to_have_text(["> A quotation."])
        expect(page.locator("#result")).to_contain_text("22% of this text")


def hold_explanations(page):
    """Keep the page's requests for words from the server, and return the function that lets them all through."""
    held = []
    is_holding = True

    def release():
        nonlocal is_holding
        is_holding = False
        for route in held:
            route.continue_()

    page.route("**/words", lambda route: held.append(route) if is_holding else route.continue_())
    return release


def test_a_long_text_gets_bars_and_is_shaded_only_if_it_is_flagged(long_server, long_model):
    detector, rows = Detector.from_pretrained(long_model), topic_rows(90)
    fruit, road = (" ".join(row["text"] for row in rows[first::3]) for first in range(2))
    flagged = f"😀 {MARKUP} {fruit[:300]} {road}"
    cleared = " ".join([rows[0]["text"]] * 20)
    expected, of_cleared = detector.predict([flagged, cleared], windows=True)
    with browser_page() as (page, _):
        page.goto(long_server.url)
        expect(page.locator("#promise")).to_contain_text("set by hand, and promises no error rate")
        check(page, flagged)
        expect(page.get_by_text("evidence, not proof")).to_be_visible()
        expect(page.locator("#result h2")).to_have_text("label: road")
        widths = page.locator(".fill").evaluate_all("bars => bars.map(bar => bar.style.width)")
        scores = sorted(expected["heads"]["label"]["scores"].values(), reverse=True)
        assert [float(width[:-1]) / 100 for width in widths] == pytest.approx(scores, abs=1e-4)
        parts = page.locator(".window").evaluate_all("all => all.map(w => [w.lastChild.data, w.style.background])")
        assert [part for part, _ in parts] == [
            flagged[window["start"] : window["end"]] for window in expected["windows"]
        ]
        assert len({shade for _, shade in parts}) > 1
        assert (page.locator("#result img, #result script").count(), page.title()) == (0, "Check a text")

        page.get_by_label("Paste a text").fill("another text")
        expect(page.locator("#result")).to_be_empty()
        check(page, cleared)
        assert of_cleared["heads"]["label"]["label"] == "fruit" and len(of_cleared["windows"]) > 1
        assert not page.locator(".window").count()


def test_marking_the_words_of_a_long_text_shows_progress_and_ends_with_marks(long_server, guarded):
    fruit, road = (row["text"] + "." for row in topic_rows(2))
    half = [fruit] * (160 // len(fruit.split()))
    text = " ".join([*half, road, *half] * 2)
    assert len(text.split()) >= 600
    with browser_page(http_credentials={"username": "", "password": "sesame"}) as (page, _):
        for server, verdict, marks in ((long_server, "label: road", "mark"), (guarded, "No verdict", ".neutral mark")):
            page.goto(server.url)
            release = hold_explanations(page)
            check(page, text)
            expect(page.locator("#result h2")).to_have_text(verdict)
            expect(page.locator("mark")).to_have_count(0)
            page.get_by_role("button", name="Mark the words").click()
            expect(page.get_by_role("progressbar", name="Marking the words")).to_be_visible()
            release()
            expect(page.locator(marks).first).to_be_visible(timeout=20_000)
            marked = page.locator(marks).all_inner_texts()
            assert "bridge" in marked and set(marked) <= set(road.split())
            expect(page.get_by_role("progressbar")).to_have_count(0)
        expect(page.locator("#result")).to_contain_text("far shorter or longer")
        expect(page.locator("#result")).not_to_contain_text("too weak")
        expect(page.locator(".window")).to_have_count(0)


def test_a_download_just_after_a_drop_has_the_words_of_every_flagged_row(long_server, tmp_path):
    texts = [row["text"] for row in topic_rows(18, seed=8)]
    texts.append(" ".join([texts[0]] * 20 + [texts[1]]))
    assert len(texts[-1]) > 1000
    with browser_page() as (page, _):
        page.goto(long_server.url)
        release = hold_explanations(page)
        drop(page, "posts.csv", "\n".join(["text", *texts]))
        expect(page.locator(".row")).to_have_count(19)
        flagged_count = page.locator(".positive").count()
        page.get_by_role("button", name="Download the results").click()
        expect(page.locator("#preparing")).to_contain_text(f"0 of {flagged_count}")
        with page.expect_download():
            page.get_by_role("button", name="Do not wait").click()
        expect(page.get_by_role("status")).to_contain_text(f"no “why” for {flagged_count} rows")

        with page.expect_download() as started:
            page.get_by_role("button", name="Download the results").click()
            release()
        started.value.save_as(tmp_path / "saved.xlsx")
    _, *rows = load_workbook(tmp_path / "saved.xlsx").active.values
    is_flagged = [verdict in ("road", "light") for _, verdict, *_ in rows]
    assert sum(is_flagged) == flagged_count > 8 and is_flagged[-1]
    assert [bool(why) for _, _, _, why, *_ in rows] == is_flagged


def test_flags_are_in_plain_words(page, served_model, tmp_path):
    texts = [row["text"] for row in pan_rows(70, seed=9)]
    predictions = Detector.from_pretrained(served_model).predict(texts)
    text = next(text for text, row in zip(texts, predictions, strict=True) if row["flags"] == ["uncertain", "short"])
    check(page, text)
    expect(page.locator("#result h2")).to_have_text("Uncertain")
    expect(page.locator("#result")).to_contain_text("too weak to accuse")
    expect(page.locator("#result")).to_contain_text("very short")
    note = page.locator("#result .note").first.inner_text()
    sentence = r"Its score against “.*” is ([\d.]+)%, and .*accuses only over ([\d.]+)%, so that at most 10% of [^%]*$"
    score, threshold = map(float, re.search(sentence, note).groups())
    fitted = read_json(served_model / "config.json")["head_list"][0]
    accuse_below = for_length(fitted.get("accuse_short_below") or (), text, fitted["accuse_below"])
    assert score < threshold == pytest.approx(100 * (1 - accuse_below), abs=0.5)

    drop(page, "doubt.txt", text)
    expect(page.locator(".details .document")).to_have_text(text)
    with download(page, tmp_path / "results.csv").open(encoding="utf-8-sig", newline="") as file:
        assert [row["verdict"] for row in csv.DictReader(file)] == ["Uncertain"]
    expect(page.locator("mark, progress:visible, #result button, .details button")).to_have_count(0)
    check(page, " ")
    expect(page.locator("#result")).to_contain_text("no text to judge")


def test_a_file_is_scored_and_its_results_downloaded(page, served_model, tmp_path):
    rows = [["007", "apple niño apple"], ["<b>x</b>", MARKUP], ["9", "=1+1"], ["10", ""]]
    with (source := tmp_path / "essays.CSV").open("w", encoding="utf-16", newline="") as file:
        csv.writer(file, delimiter=";").writerows([["Essays of May"], ["ID", "Text"], *rows])
    page.locator("#file").set_input_files(source)
    expect(page.locator(".row")).to_have_count(4)
    assert sorted(page.locator(".row td:first-child").all_inner_texts()) == sorted(key for key, _ in rows)
    page.get_by_text("onerror").click()
    expect(page.locator(".details")).to_contain_text("<img src=x")
    assert (page.locator("body img, tbody b").count(), page.title()) == (0, "Check a text")

    check(page, "another text")
    page.evaluate(DROP, ["posts.csv", "body\napple"])
    expect(page.get_by_role("status")).to_contain_text("found 'body'")
    with page.expect_download() as download:  # neither has taken the results away
        page.get_by_text("Download the results").click()
    download.value.save_as(tmp_path / "saved.xlsx")
    saved = list(load_workbook(tmp_path / "saved.xlsx", data_only=True).active.values)[2:]
    assert [[cell or "" for cell in row[:2]] for row in saved] == rows
    expected = Detector.from_pretrained(served_model).predict([text for _, text in rows[:3]])
    assert [row[2] for row in saved[:3]] == [row["heads"]["authorship"]["label"] or "uncertain" for row in expected]
    page.get_by_role("button", name="Use it").click()
    expect(page.locator("#summary")).to_have_text("posts.csv: 1 row")


def test_a_files_error_outlasts_the_check_of_a_pasted_text(page):
    status = page.get_by_role("status")
    release = hold_explanations(page)
    check(page, "another text")
    drop(page, "posts.csv", "body\napple")
    expect(status).to_contain_text("found 'body'")
    expect(status).to_contain_text("Checking…")
    release()
    expect(status).not_to_contain_text("Checking…")
    page.get_by_label("Paste a text").fill("a third text")
    expect(page.locator("#result")).to_be_empty()
    expect(status).to_contain_text("found 'body'")


def test_the_openapi_page_needs_no_other_host(page, server):
    page.goto(f"{server.url}/docs")
    expect(page.get_by_text("/detect", exact=True)).to_be_visible()


def test_the_key_is_the_pages_password_and_a_multi_label_head_shows(exist_model, tmp_path):
    with (
        serving(exist_model, api_key="sesame") as server,
        browser_page(http_credentials={"username": "", "password": "sesame"}) as (page, _),
    ):
        page.goto(server.url)
        check(page, text := "apple apple river apple stone")
        heads = Detector.from_pretrained(exist_model).predict(text)[0]["heads"]
        chosen = page.locator(".head").last.locator(".chosen > :first-child").all_inner_texts()
        expect(page.locator(".head").last).to_contain_text("does not apply")
        assert sorted(chosen) == sorted(heads["task1_3"]["label"])

        drop(page, "new.csv", "text\napple\n")
        page.get_by_label("Your decision on line 2").select_option("YES")
        drop(page, "saved.xlsx", download(page, tmp_path / "saved.xlsx").read_bytes())
        expect(page.locator("#summary")).to_contain_text("saved.xlsx")
        assert shown_decisions(page) == {"row 2": "YES"}
