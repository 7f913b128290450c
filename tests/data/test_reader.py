import csv
import io
import json
import re
import sys

import pyarrow
import pytest
from datasets import ClassLabel, Dataset
from hypothesis import given
from hypothesis import strategies as st
from openpyxl import Workbook
from pyarrow import parquet

from hf_detect import InputError
from hf_detect.data.io import text_files
from hf_detect.data.io.reader import read_texts

ROWS = [
    ("007", "¿Qué año es, niño? Él dijo “sí”; mañana."),
    ("1e5", 'Two lines,\r\nwith "quotes" | and\ttabs '),
    ("NA", "null"),
    ("None", ""),
]
RECORDS = [{"id": key, "text": text} for key, text in ROWS]


def read(path, content=None):
    if content is not None:
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
    return [(item.id, item.text) for item in read_texts(str(path), ["text"])]


def table(rows, separator=","):
    csv.writer(buffer := io.StringIO(), delimiter=separator).writerows(rows)
    return buffer.getvalue()


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-be", "cp1252"])
@pytest.mark.parametrize("separator", ",;\t|")
def test_a_table_as_people_save_it(encoding, separator, tmp_path):
    rows = [["Export, by month"], [], [" ID", "Text ", ""], *ROWS[:2], ["", "", ""], [], *ROWS[2:], []]
    assert read(tmp_path / "rows.CSV", table(rows, separator).encode(encoding)) == ROWS


@pytest.mark.parametrize(
    ("text", "encoding"),
    [
        ("Привет, как у тебя дела сегодня? Всё хорошо.", "cp1251"),
        ("año", "cp1252"),
        ("It’s “fine” – the café charges €5 for a crème brûlée.", "cp1252"),
        ("😀😀😀 \u200b\u200b ｆｕｌｌ Ã© ░▒▓", "utf-8"),
        ("ок", "utf-8"),
        ("你好", "utf-8"),
    ],
)
def test_short_files_in_other_alphabets(text, encoding, tmp_path):
    assert read(tmp_path / "rows.csv", table([["id", "text"], ["1", text]]).encode(encoding)) == [("1", text)]


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16"])
def test_a_sample_that_ends_inside_a_character_does_not_change_the_encoding(encoding, tmp_path, monkeypatch):
    text = "the niño 😀 said é" * 20
    for size in range(100, 130):
        monkeypatch.setattr(text_files, "SAMPLE_BYTES", size)
        assert read(tmp_path / "rows.csv", f"text\n{text}".encode(encoding)) == [(0, text)]


def test_letters_that_first_come_after_the_sample_are_read_as_utf_8_or_refused(tmp_path, monkeypatch):
    monkeypatch.setattr(text_files, "SAMPLE_BYTES", 1000)
    content = "text\n" + "This is a plain line of English\n" * 500 + "niño"
    assert read(tmp_path / "rows.csv", content)[-1] == (500, "niño")
    with pytest.raises(InputError, match="Save the file as UTF-8"):
        read(tmp_path / "rows.csv", content.encode("cp1252"))


@given(st.lists(st.text(st.characters(codec="utf-8"), max_size=30), min_size=1, max_size=6), st.sampled_from(",;\t"))
def test_any_text_comes_back_as_written(tmp_path_factory, texts, separator):
    rows, folder = [(f"r{number}", text) for number, text in enumerate(texts)], tmp_path_factory.mktemp("any")
    assert read(folder / "rows.csv", table([("id", "text"), *rows], separator)) == rows
    lines = (json.dumps({"id": key, "text": text}, ensure_ascii=False) for key, text in rows)
    assert read(folder / "rows.jsonl", "\n".join(lines)) == rows


@pytest.mark.parametrize("name", ["rows.json", "rows.jsonl", "rows"])
@pytest.mark.parametrize(
    "content",
    [
        "\r\n\r\n".join(map(json.dumps, RECORDS)),
        json.dumps(RECORDS),
        json.dumps(RECORDS, indent=2),
        json.dumps({key: {"Text": text} for key, text in ROWS}, indent=1),
    ],
    ids=["lines", "array", "indented", "keyed"],
)
def test_json_in_each_layout(name, content, tmp_path):
    assert read(tmp_path / name, content.encode("utf-8-sig")) == ROWS


def test_parquet_and_excel(tmp_path):
    parquet.write_table(pyarrow.Table.from_pylist(RECORDS), tmp_path / "rows.parquet")
    assert read(tmp_path / "rows.parquet") == ROWS
    workbook, rows = Workbook(), [ROWS[0], *ROWS[2:], (12, "number")]
    workbook.active.append(["Notes on this export"])
    sheet = workbook.create_sheet("data")
    for cells in [["Title"], [], [None, "ID", "TEXT"], *([None, *row] for row in rows), [None]]:
        sheet.append(cells)
    workbook.save(tmp_path / "rows.xlsx")
    assert read(tmp_path / "rows.xlsx") == rows
    workbook.copy_worksheet(sheet)
    workbook.save(tmp_path / "rows.xlsx")
    with pytest.raises(InputError, match="sheets 'data', 'data Copy'"):
        read(tmp_path / "rows.xlsx")


def test_plain_text_one_column_and_standard_input(tmp_path, monkeypatch):
    expected = [(0, "One, two; three"), (1, ""), (2, "four")]
    assert read(tmp_path / "rows.txt", "One, two; three\r\n\r\nfour\r\n") == expected
    assert read(tmp_path / "rows.csv", 'text\nOne, two; three\n""\n\nfour\n') == expected
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(table([("id", "text"), *ROWS]).encode())))
    assert read("-") == ROWS


def test_a_space_typed_after_every_separator(tmp_path):
    assert read(tmp_path / "rows.csv", 'text, id\n"one, two", "a b"\nthree, 7\n') == [
        ("a b", "one, two"),
        ("7", "three"),
    ]


def test_a_data_set_gives_its_class_names(tmp_path):
    dataset = Dataset.from_dict({"text": ["a", "b"], "label": [1, 0]}).cast_column(
        "label", ClassLabel(names=["x", "y"])
    )
    dataset.to_parquet(tmp_path / "train.parquet")
    assert [item.row.get("label") for item in read_texts(f"hub:{tmp_path}:train", ["text"])] == ["y", "x"]
    with pytest.raises(InputError, match="cannot be loaded"):
        read_texts(f"hub:{tmp_path}:dev", ["text"])


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("a.csv", "id;body\n1;x", "no column 'text'; found 'id', 'body'.*--text_column"),
        ("a.csv", "id,text\n1,one, two", "line 2: more cells"),
        ("a.csv", 'id,text\n1,"open\n2,next\n', "line 2: broken quotes"),
        ("a.csv", "text,text\na,b", "more than once"),
        ("a.csv", "TEXT,Text\na,b", "could both be"),
        ("a.jsonl", '{"text": "a"}\n{"text": "b", "text": "c"}', "line 2: the key 'text' is repeated"),
        ("a.jsonl", '{"text": "a"}\n{"text": ["b"]}', "line 2: the text is a list"),
        ("a.jsonl", '{"text": "a"}\n{"text": "b", "id": 0}', "line 2: this row has an id"),
        ("a.jsonl", '{"text": "a", "x": ' + "[" * 40 + "]" * 40 + "}", "32 levels"),
        ("a.json", "[" * 100_000, "32 levels"),
        ("a.txt", "a" * 5_000_001, "line 1: .*limit is 5,000,000"),
        ("a.xlsx", "not a workbook", "not a readable .xlsx"),
        ("a.parquet", "not a table", "not a readable Parquet"),
    ],
    ids=lambda value: value[:20],
)
def test_faults_name_the_file_and_the_place(name, content, message, tmp_path):
    with pytest.raises(InputError, match=f"{re.escape(name)}.*{message}"):
        read(tmp_path / name, content)
