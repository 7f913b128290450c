"""Tables as users save them: the page's choices, and the workbook that comes back."""

import base64
import io
import re
from datetime import datetime
from zipfile import ZipFile

import pytest
import requests
from openpyxl import Workbook, load_workbook
from openpyxl.styles import Font
from openpyxl.worksheet.table import Table
from playwright.sync_api import expect

from hf_detect import evaluate
from tests.support.browser import download, drop, press, shown_decisions

KEY = ("", "sesame")


def workbook_of(**sheets):
    workbook = Workbook()
    workbook.remove(workbook.active)
    for title, rows in sheets.items():
        sheet = workbook.create_sheet(title)
        for row in rows:
            sheet.append(row)
    return workbook


def saved(workbook, results=()):
    """Return the workbook's bytes. `results` are those of its formulas, in order, as a type and a value."""
    workbook.save(plain := io.BytesIO())
    results = iter(results)

    def with_result(match):
        kind, value = next(results)
        return f' t="{kind}">{match[1]}<v>{value}</v>'

    with ZipFile(plain) as source, ZipFile(output := io.BytesIO(), "w") as target:
        for name in source.namelist():
            target.writestr(name, re.sub(r">(<f>[^<]*</f>)<v ?(/>|></v>)", with_result, source.read(name).decode()))
    return output.getvalue()


def scored(server, content, suffix, **choices):
    return requests.post(f"{server.url}/file", params={"suffix": suffix} | choices, data=content, auth=KEY).json()


def reviewed(server, content, decisions, **choices):
    predictions = scored(server, content, ".xlsx", **choices)["predictions"]
    body = {"file": base64.b64encode(content).decode(), "choices": {"suffix": ".xlsx"} | choices}
    body |= {"predictions": predictions, "decisions": decisions}
    response = requests.post(f"{server.url}/sheet", json=body, auth=KEY)
    assert response.status_code == 200 and "X-Rows-Alone" not in response.headers
    return response.content


def expect_texts(page, texts):
    expect(page.locator(".row")).to_have_count(len(texts))
    for text in texts:
        expect(page.locator(".row td:nth-child(2)", has_text=text)).to_have_count(1)
    assert "--" not in page.inner_text("body")


def test_a_sheet_is_picked_and_the_users_ids_and_columns_are_shown(tab, tmp_path):
    header = ["Author", "Comment ID", "text"]
    june = [header, ["ann", "c-17", "apple"], ["bo", "c-18", "candle"]]
    drop(tab, "both.xlsx", saved(workbook_of(May=[header, ["cy", "c-1", "river"]], June=june)))
    expect(tab.get_by_role("status")).to_have_text("The file has several sheets. Pick one under “Sheet”.")
    tab.get_by_label("Sheet").select_option("June")
    expect_texts(tab, ["apple", "candle"])
    expect(tab.locator("th").first).to_have_text("Comment ID")
    tab.get_by_label("Your decision on c-18").select_option("light")
    tab.get_by_text("candle").click()
    expect(tab.locator(".details dl > *")).to_have_text(["Author", "bo"])
    workbook = load_workbook(download(tab, tmp_path / "saved.xlsx"))
    assert [row[-1] for row in workbook["June"].values] == ["label", None, "light"]
    assert list(workbook["May"].values) == [tuple(header), ("cy", "c-1", "river")]

    tab.get_by_label("Column of the ids").select_option("Author")
    tab.get_by_role("button", name="Use it").click()
    expect(tab.locator("th").first).to_have_text("Author")
    assert shown_decisions(tab) == {"bo": "light"}


def test_an_encoding_is_picked(tab):
    drop(tab, "mixed.csv", ("text\n" + "niño café über\n" * 200).encode() + b"it\x92s\n")
    expect(tab.get_by_role("status")).to_contain_text(re.compile("line 202.*pick its “Encoding” above"))
    expect(tab.get_by_label("Encoding")).to_be_focused()
    drop(tab, "mac.csv", "text\nel niño\nun café\n".encode("mac_roman"))
    expect(tab.locator("#choices")).to_contain_text("mac.csv")
    assert "--" not in tab.inner_text("body")
    tab.get_by_label("Encoding").select_option("mac_roman")
    expect_texts(tab, ["el niño", "un café"])


def test_a_table_without_a_header_keeps_every_row(tab, topic_model, tmp_path):
    drop(tab, "bare.csv", '7;an apple, a pear\n8;"a candle"\n')
    expect(tab.get_by_label("It has a header row")).not_to_be_checked()
    tab.get_by_label("Column of the texts").select_option(label="Column B: an apple, a pear")
    tab.get_by_role("button", name="Use it").click()
    expect_texts(tab, ["an apple, a pear", "a candle"])
    press(tab, "1", "2")
    assert list(shown_decisions(tab)) in (["row 1", "row 2"], ["row 2", "row 1"])
    assert evaluate(topic_model, download(tab, tmp_path / "saved.xlsx"))["rows"] == 2

    drop(tab, "words.csv", "apple\ncandle\n")  # this could be a header
    expect(tab.get_by_role("status")).to_contain_text("untick “It has a header row”")
    tab.get_by_label("It has a header row").uncheck()
    expect_texts(tab, ["apple", "candle"])


@pytest.mark.parametrize(
    ("content", "choices", "texts"),
    [
        (
            "an apple, a pear, a plum\nthe road, wet\n\ncandle\n",
            {},
            ["an apple, a pear, a plum", "the road, wet", "candle"],
        ),
        ('"two\nlines here"\nthe road\n', {}, ["two\nlines here", "the road"]),
        ("1\ta, b\n2\tc, d\textra\n", {"column": "Column B", "has_header": False}, ["a, b", "c, d"]),
        ("When,What did you think of the course on the whole?\n1,fine\n", {"has_header": True}, None),
    ],
)
def test_rows_and_columns_of_unusual_tables(content, choices, texts, guarded):
    answer = scored(guarded, content, ".csv", **choices)
    if texts is None:
        question = answer["form"]["columns"][1][0]
        answer, texts = scored(guarded, content, ".csv", column=question), ["fine"]
    assert answer["texts"] == texts


def test_stray_quotes_swallow_no_row_of_a_table_without_a_header(guarded):
    answer = scored(
        guarded, '1,"an apple\n2,a road\n3,a candle"\n4,a pear\n', ".csv", has_header=False, column="Column B"
    )
    assert "a quote opens here" in answer["error"]


@pytest.mark.parametrize(
    ("suffix", "content"),
    [
        (".csv", b"text\n\xff\xfe\x81\x8d\n"),
        (".csv", "text\nel año pasado\n".encode("cp1252")),
        (".csv", b"Comment\napple\n"),
        (".csv", b'id,text\n1,"apple\n2,road\n3,candle"\n'),
        (".jsonl", b'{"body": "apple"}'),
        (".jsonl", b'{"id": 1, "text": "apple"}\n{"text": "road"}'),
        (".txt", b"id\ttext\n1\tapple\n"),
    ],
)
def test_no_message_asks_for_a_flag(suffix, content, guarded):
    answer = scored(guarded, content, suffix)
    messages = [answer["error"]] if "error" in answer else answer["warnings"]
    assert messages and not re.search(r"--\w", " ".join(messages))


def test_a_workbook_comes_back_intact_and_can_be_trained_on_and_dropped_again(tab, topic_model, tmp_path):
    rows = [["May"], ["id", "text", "due"], [1, "apple", "=TODAY()"], [], [2, '="the "&Notes!A1', "=1>0"]]
    workbook = workbook_of(Notes=[["road"], ["=1/0"]], Posts=rows)
    posts = workbook["Posts"]
    posts["A3"].hyperlink, posts["B3"].font = "https://forum.example/1", Font(italic=True)
    posts["C3"].number_format, posts.auto_filter.ref = "yyyy-mm-dd", "A2:C5"
    posts.column_dimensions.group("D", "Z", hidden=True)
    results = [("e", "#DIV/0!"), ("n", 46143), ("str", "the road &amp; more"), ("b", 1)]
    drop(tab, "posts.xlsx", saved(workbook, results))
    tab.get_by_label("Your decision on 1").select_option("fruit")
    tab.get_by_label("Your decision on 2").select_option("road")
    drop(tab, "first.xlsx", download(tab, tmp_path / "first.xlsx").read_bytes())
    expect(tab.locator("#summary")).to_have_text("first.xlsx, Posts: 2 rows")
    expect_texts(tab, ["apple", "the road & more"])
    assert shown_decisions(tab) == {"1": "fruit", "2": "road"}

    path = download(tab, tmp_path / "second.xlsx")
    workbook, values = load_workbook(path), load_workbook(path, data_only=True)
    posts = workbook["Posts"]
    assert list(workbook["Notes"].values) == [("road",), ("=1/0",)] and values["Notes"]["A2"].value == "#DIV/0!"
    assert [list(row[:3]) for row in posts.values] == [row + [None] * (3 - len(row)) for row in rows]
    assert [cell.value for cell in values["Posts"]["C"][2:]] == [datetime(2026, 5, 1), None, True]
    assert posts["A3"].hyperlink.target == "https://forum.example/1" and posts["B3"].font.italic
    assert [cell.value for cell in posts[2][3:]] == [
        "label (model)",
        "label (score)",
        "why (model)",
        "notes (model)",
        "label",
    ]
    assert posts.auto_filter.ref == "A2:H5"
    assert not any(column.hidden for column in posts.column_dimensions.values())
    assert [choices.formula1 for choices in posts.data_validations.dataValidation] == ['"fruit,light,road"']
    assert evaluate(topic_model, path)["rows"] == 2


def test_an_excel_table_takes_in_the_new_columns_and_a_users_column_keeps_its_cells(guarded):
    workbook = workbook_of(Posts=[[None, "text", "label (score)", "label"], [None, "=apple", 7, "road"], [3, "candle"]])
    workbook["Posts"]["B2"].data_type = "s"
    workbook["Posts"].add_table(Table(displayName="Posts", ref="B1:D3"))
    posts = load_workbook(io.BytesIO(reviewed(guarded, saved(workbook), {1: "light"})))["Posts"]
    header, *rows = posts.values
    assert header[:6] == (None, "text", "label (score) before", "label", "label (model)", "label (score)")
    assert [row[:4] for row in rows] == [(None, "=apple", 7, "road"), (3, "candle", None, "light")]
    assert posts["B2"].data_type == "s"
    table = posts.tables["Posts"]
    assert (table.ref, table.autoFilter.ref, table.column_names) == ("B1:H3", "B1:H3", list(header[1:]))


def test_a_workbook_without_a_header_gets_its_answers_on_a_new_sheet(guarded):
    workbook = workbook_of(Posts=[["an apple a day"], ["the long road"]])
    workbook["Posts"]["A1"].hyperlink = "https://forum.example/1"
    content = reviewed(guarded, saved(workbook), {0: "fruit"})
    assert load_workbook(io.BytesIO(content))["Posts"]["A1"].hyperlink.target == "https://forum.example/1"
    again = scored(guarded, content, ".xlsx")
    assert again["texts"] == ["an apple a day", "the long road"]
    assert [row["decision"] for row in again["rows"]] == [["fruit"], None]


def test_decisions_get_out_of_a_workbook_that_cannot_be_edited(tab, tmp_path):
    with ZipFile(io.BytesIO(saved(workbook_of(Posts=[["text"], ["apple"]])))) as source:
        parts = {name: source.read(name) for name in source.namelist()}
    link = b'</sheetData><hyperlinks><hyperlink ref="not a cell" location="A1"/></hyperlinks>'
    with ZipFile(content := io.BytesIO(), "w") as target:
        for name, part in parts.items():
            target.writestr(name, part.replace(b"</sheetData>", link))
    drop(tab, "odd.xlsx", content.getvalue())
    tab.get_by_label("Your decision on row 2").select_option("road")
    assert [row[-1] for row in load_workbook(download(tab, tmp_path / "saved.xlsx")).active.values] == ["label", "road"]
    expect(tab.get_by_role("status")).to_contain_text("not its links or other sheets")
