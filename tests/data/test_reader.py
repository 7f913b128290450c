import bz2
import csv
import gzip
import io
import json
import re
import sys
import tracemalloc
from zipfile import ZIP_DEFLATED, ZipFile

import pyarrow
import pytest
from datasets import ClassLabel, Dataset
from hypothesis import given
from hypothesis import strategies as st
from openpyxl import Workbook
from pyarrow import parquet

from hf_detect import InputError
from hf_detect.data.io import archives, text_files
from hf_detect.data.io.reader import read_as, read_examples
from tests.support.commands import refused, run
from tests.support.rows import read_jsonl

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
    return [(example.id, example.text) for example in read_examples(str(path), ["text"])]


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
        ("这是关于花园小屋的留言，今天天气很好", "gbk"),
        ("這是關於花園小屋的留言，今天天氣很好", "big5"),
        ("今日はとても良い天気ですね", "cp932"),
        ("오늘 날씨가 정말 좋네요", "cp949"),
        ("Dziękuję, wszystko w porządku", "cp1250"),
        ("Καλημέρα, τι κάνεις σήμερα;", "cp1253"),
        ("مرحبا، كيف حالك اليوم؟", "cp1256"),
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
    workbook["data Copy"].append([None, "x", "more"])
    workbook.save(tmp_path / "rows.xlsx")
    assert [len(read_examples(read_as(tmp_path / "rows.xlsx", None, sheet), ["text"])) for sheet in ("DATA", 3)] == [
        4,
        5,
    ]
    with pytest.raises(InputError, match="no sheet 'rows'"):
        read_examples(read_as(tmp_path / "rows.xlsx", None, "rows"), ["text"])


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
    assert [example.row.get("label") for example in read_examples(f"hub:{tmp_path}:train", ["text"])] == ["y", "x"]
    with pytest.raises(InputError, match="cannot be loaded"):
        read_examples(f"hub:{tmp_path}:dev", ["text"])


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("a.csv", "id;body\n1;x", "no column 'text'; found 'id', 'body'.*--text_column"),
        ("a.csv", "id,type,body\n1,text,the roof\n2,image,a photo", "no column 'text'; found 'id', 'type', 'body'"),
        ("a.csv", "type;body\nimage;a photo\ntext;the roof", "no column 'text'; found 'type', 'body'"),
        ("a.csv", "id,type\n\n1,text\n\n2,image", "no column 'text'; found 'id', 'type'"),
        ("a.csv", "word\nfirst\ntext\nlast", "no column 'text'.*below rows"),
        ("a.pkl", "anything", "not in a format that is read here"),
        ("a.csv.gz", b"\x1f\x8b and no more", "cannot be unpacked"),
        ("a.csv.gz", gzip.compress(b"text\n" + b"row\n" * 999, mtime=0)[:-9], "cannot be unpacked"),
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
    ids=lambda value: str(value[:20]),
)
def test_faults_name_the_file_and_the_place(name, content, message, tmp_path):
    with pytest.raises(InputError, match=f"{re.escape(name)}.*{message}"):
        read(tmp_path / name, content)


@pytest.mark.parametrize("first", ["Call, text, or email us today", "Call,text,or email"])
def test_a_txt_file_is_lines_whatever_its_first_one_holds(first, tmp_path):
    lines = [first, "The roof leaks", "Well, I never, said she"]
    assert read(tmp_path / "comments.txt", "\n".join(lines)) == list(enumerate(lines))


@pytest.mark.parametrize("separator", ",\t")
def test_a_table_that_a_spreadsheet_saved_as_txt_is_read_and_announced(separator, tmp_path, caplog):
    assert read(tmp_path / "rows.txt", table([("id", "text"), *ROWS], separator).encode("utf-16")) == ROWS
    assert "is read as a table" in caplog.text


@pytest.mark.parametrize("title", ["Export, by month", "Exported,2024-05-01\n", "Comments,\nMay,"])
def test_titles_with_separators(title, tmp_path):
    assert read(tmp_path / "rows.csv", f"{title}\nid,text\n1,a") == [("1", "a")]


def test_only_a_line_that_names_the_text_column_repeats_the_header(tmp_path):
    content = "text,rude,spam\na,rude,spam\n\ufeffText,rude,spam\nb,,\n"
    assert read(tmp_path / "rows.csv", content) == [(0, "a"), (1, "b")]


def test_a_title_as_wide_as_a_header_of_usual_names(tmp_path):
    assert read(tmp_path / "rows.csv", "Exported,2024-01-01\ntext,label\na,ok") == [(0, "a")]


def test_code_pages_that_tie_are_read_as_western(tmp_path):
    assert read(tmp_path / "rows.csv", "text,label\nfeliz año,ok\n".encode("cp1252")) == [(0, "feliz año")]


def test_a_guessed_encoding_is_announced_once_and_the_flag_wins(topic_model, tmp_path):
    (path := tmp_path / "rows.csv").write_bytes("id,text\né,é".encode("cp850"))
    assert run("predict", topic_model, path).err.count("by a guess. If that garbles its letters, give --encoding") == 1
    assert not run("predict", topic_model, path, encoding="cp850", output=tmp_path / "out.jsonl").err.count(
        "by a guess"
    )
    assert read_jsonl(tmp_path / "out.jsonl")[0]["id"] == "é"
    assert "--encoding klingon is not known" in refused("predict", topic_model, path, encoding="klingon")


@pytest.mark.parametrize(
    "command",
    [
        ["train", "custom", "--output_dir=out", "--train_file"],
        ["inspect"],
        ["evaluate", "MODEL", "--output=out"],
        ["calibrate", "MODEL", "--output=out"],
        ["submit", "pan", "MODEL", "--output=out"],
        ["score", "pan", "--pred=rows.csv", "--gold"],
        ["augment", "--augment=aeda", "--output=out.csv"],
        ["export", "MODEL", "--output=out", "--check_file"],
    ],
    ids=lambda command: command[0],
)
def test_every_command_that_reads_a_file_takes_an_encoding(command, pan_model, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "rows.csv").write_text("text,label\naño,0", encoding="utf-8")
    arguments = [pan_model if word == "MODEL" else word for word in command]
    assert "are not ascii" in refused(*arguments, "rows.csv", encoding="ascii", sheet="any")


def test_an_archive_of_several_files_names_them_and_one_from_a_mac_opens(tmp_path):
    with ZipFile(path := tmp_path / "rows.zip", "w") as archive:
        archive.writestr("folder/../train.csv", "id,text,label\n1,a,x")
        archive.writestr("__MACOSX/._train.csv", b"\0\5")
    assert read(path) == [("1", "a")]
    with ZipFile(path, "a") as archive:
        archive.writestr("test.csv", "id,text,label\n2,b,x")
    with pytest.raises(InputError, match="holds 2 files .*'test.csv'"):
        read(path)


@pytest.mark.parametrize("name", ["rows.csv.gz", "rows.csv.bz2", "rows.zip", "rows.xlsx"])
def test_an_archive_that_unpacks_past_the_limit_is_refused_in_little_memory(name, tmp_path, monkeypatch):
    monkeypatch.setattr(archives, "ALWAYS_ALLOWED", 16 << 20)
    if name.endswith(("gz", "bz2")):
        (tmp_path / name).write_bytes((gzip if name.endswith("gz") else bz2).compress(b"a\n" * (1 << 20)) * 80)
    else:
        with ZipFile(tmp_path / name, "w", ZIP_DEFLATED) as archive:
            archive.writestr("rows.csv" if name.endswith("zip") else "[Content_Types].xml", b"a\n" * (10 << 20))
    tracemalloc.start()
    try:
        with pytest.raises(InputError, match="unpacks to over 1. MiB"):
            read(tmp_path / name)
        assert tracemalloc.get_traced_memory()[1] < 8 << 20
    finally:
        tracemalloc.stop()


@pytest.mark.parametrize("stray", [b"caf\xe9 here", b"it\x92s"])
@pytest.mark.parametrize(
    "text", ["El niño comió más piña", "the café is nice", "It’s fine", "Привет", "花园", "nice 😀"]
)
@pytest.mark.parametrize("position", [0, 150, 200])
def test_utf_8_with_a_stray_byte_is_refused_at_its_line(stray, text, position, tmp_path, caplog):
    lines = [f"{text}, in the garden behind the shed at number {number}".encode() for number in range(200)]
    lines.insert(position, stray)
    with pytest.raises(InputError, match=f"rows.csv, line {position + 2}: some bytes are not utf-8"):
        read(tmp_path / "rows.csv", b"\n".join([b"text", *lines, b""]))
    assert "by a guess" not in caplog.text


def test_a_few_rows_of_utf_8_outweigh_one_row_with_many_stray_bytes(tmp_path):
    content = "text\n" + "a plain row\n" * 200 + "a naïve row\n" * 3
    with pytest.raises(InputError, match="line 205: some bytes are not utf-8"):
        read(tmp_path / "rows.csv", content.encode() + "“hi” it’s café\n".encode("cp1252"))
