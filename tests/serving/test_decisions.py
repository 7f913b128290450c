"""A reviewer's decisions are never lost, or changed unasked."""

import json
import re

import pytest
import requests
from openpyxl import load_workbook
from playwright.sync_api import expect

from tests.support.browser import download, drop, press, shown_decisions
from tests.support.rows import topic_rows

TEXTS = [row["text"] for row in topic_rows(40, seed=4)]


def table(rows=4):
    return "id,text\n" + "".join(f"pupil{number},{text}\n" for number, text in enumerate(TEXTS[:rows]))


def open_table(page, name="class7b.csv", content=None):
    """Return the rows' ids, in the order of the queue."""
    drop(page, name, content or table())
    expect(page.locator("#summary")).to_contain_text(name)
    return page.locator(".row td:first-child").all_inner_texts()


def test_decisions_outlive_the_page_without_texts_ids_or_names_and_can_be_cleared(tab, guarded):
    tab.on("dialog", lambda dialog: dialog.accept())
    ids = open_table(tab)
    press(tab, "1", "2")
    expect(tab.locator("#decided")).to_have_text("2 of 4 decided")
    decided = shown_decisions(tab)
    assert list(decided) == ids[:2]
    for key, value in tab.evaluate("Object.entries(localStorage)"):
        assert re.fullmatch(r"hf-detect/decisions/v1/[0-9a-f]{64}/\d", key)
        assert json.loads(value)[0] in decided.values()

    tab.reload()
    expect(tab.locator("#stored")).to_contain_text("2 decisions on 1 file")
    open_table(tab, "other.csv", table(3))
    assert shown_decisions(tab) == {}
    press(tab, "3")
    open_table(tab, "renamed.csv")
    assert shown_decisions(tab) == decided

    page = tab.context.new_page()
    tab.close()
    page.on("dialog", lambda dialog: dialog.accept())
    page.goto(guarded.url)
    open_table(page)
    assert shown_decisions(page) == decided
    page.get_by_role("button", name="Clear my decisions").click()
    expect(page.locator("#decided")).to_have_text("0 of 4 decided")
    expect(page.locator("#stored")).to_contain_text("1 decision on 1 file")
    page.get_by_role("button", name="Clear all decisions").click()
    expect(page.locator("#stored")).to_be_hidden()
    assert page.evaluate("localStorage.length") == 0


def test_two_tabs_share_their_decisions(tab, guarded):
    other = tab.context.new_page()
    other.goto(guarded.url)
    ids, _ = open_table(tab), open_table(other)
    press(tab, "1")
    press(other, "j", "2")
    for page in (tab, other):
        expect(page.locator("#decided")).to_have_text("2 of 4 decided")
        assert list(shown_decisions(page)) == ids[:2]


def test_decisions_are_kept_apart_by_column_and_by_question_but_not_by_encoding(guarded, server):
    def digest(served, **choices):
        options = {"data": "text,other\napple,niño\n".encode(), "auth": ("", "sesame")}
        return requests.post(f"{served.url}/file", params={"suffix": ".csv"} | choices, **options).json()["digest"]

    assert digest(guarded) == digest(guarded, column="text", id_column="other", encoding="cp1252")
    headerless = digest(guarded, has_header=False, column="Column A")
    assert len({digest(guarded), digest(guarded, column="other"), headerless, digest(server)}) == 4


@pytest.mark.parametrize(
    "script",
    [
        "Storage.prototype.setItem = () => { throw new DOMException('', 'QuotaExceededError'); }",
        "Object.defineProperty(window, 'localStorage', { get() { throw new DOMException('', 'SecurityError'); } })",
    ],
    ids=["full", "blocked"],
)
def test_a_browser_that_cannot_store_says_so_and_still_downloads(script, tab, tmp_path):
    tab.add_init_script(script)
    tab.reload()
    open_table(tab)
    press(tab, "1")
    expect(tab.get_by_role("alert")).to_contain_text("cannot keep your decisions")
    sheet = load_workbook(download(tab, tmp_path / "saved.xlsx")).active
    assert [row[-1] for row in sheet.values if row[-1]] == ["label", "fruit"]


def test_a_sheets_decisions_are_shown_and_a_round_adds_no_column(tab, tmp_path):
    labels = ["Road ", "", "ask the author", "light"]
    rows = "".join(f"{number},{TEXTS[number]},{label}\n" for number, label in enumerate(labels))
    open_table(tab, content="id,text,Label\n" + rows)
    assert shown_decisions(tab) == {"0": "road", "3": "light"}
    expect(tab.locator("#decided")).to_have_text("2 of 4 decided")
    expect(tab.get_by_text("In the file: ask the author")).to_be_visible()
    first = download(tab, tmp_path / "first.xlsx")

    open_table(tab, "first.xlsx", first.read_bytes())
    assert shown_decisions(tab) == {"0": "road", "3": "light"}
    tab.get_by_label("Your decision on 1").select_option("fruit")
    tab.get_by_label("Your decision on 3").select_option("")
    expect(tab.get_by_text("In the file: light")).to_be_visible()
    header, *saved = load_workbook(download(tab, tmp_path / "second.xlsx")).active.values
    assert header == next(load_workbook(first).active.values)
    assert [row[2] for row in saved] == ["Road ", "fruit", "ask the author", None]


def test_a_tasks_spelling_of_labels_is_shown(server):
    answer = requests.post(f"{server.url}/file?suffix=.csv", data="text,label\napple,0\napple,\napple,9").json()
    assert [row["decision"] for row in answer["rows"]] == [["fully human-written"], None, None]


def test_zero_undoes_the_last_decision_and_down_only_moves(tab):
    ids = open_table(tab)
    press(tab, "j", "3", "k", "k", "1", "0")  # the `1` has moved on to the row that was decided first
    assert shown_decisions(tab) == {ids[1]: "road"}
    expect(tab.locator(".row").first).to_be_focused()
    press(tab, "j", "2", "0")
    assert shown_decisions(tab) == {ids[1]: "road"}
    press(tab, "Delete")
    assert shown_decisions(tab) == {}

    choice = tab.get_by_label(f"Your decision on {ids[2]}")
    choice.focus()
    choice.select_option("fruit")
    press(tab, "ArrowDown")
    expect(tab.locator(".row").nth(3)).to_be_focused()
    choice.focus()  # as after a click that chose nothing new
    press(tab, "ArrowDown")
    expect(tab.locator(".row").nth(3)).to_be_focused()
    assert shown_decisions(tab) == {ids[2]: "fruit"}


@pytest.mark.parametrize(("name", "route"), [("next.csv", "file"), ("essay.md", "documents")])
def test_deciding_while_another_file_loads_is_asked_about(name, route, tab):
    ids, held = open_table(tab), []
    tab.route(f"**/{route}?*", lambda request: held.append(request))
    with tab.expect_request(f"**/{route}?*"):
        drop(tab, name, table(2))
    tab.get_by_label(f"Your decision on {ids[0]}").select_option("road")
    with tab.expect_event("dialog") as asked:
        tab.once("dialog", lambda dialog: dialog.dismiss())
        held[0].continue_()
    assert "class7b.csv have not been downloaded" in asked.value.message
    expect(tab.get_by_role("status")).to_be_empty()
    expect(tab.locator("#choices")).to_contain_text("class7b.csv")
    assert shown_decisions(tab) == {ids[0]: "road"}


def test_a_failed_download_is_seen_from_the_last_row(tab):
    open_table(tab, content=table(40))
    tab.locator(".row").last.focus()
    tab.route("**/sheet", lambda route: route.abort())
    tab.get_by_role("button", name="Download the results").click()
    expect(tab.get_by_role("status")).to_have_text("The server cannot be reached.")
    expect(tab.get_by_role("status")).to_be_in_viewport(ratio=1)
    expect(tab.locator(".row").last).to_be_in_viewport()
