"""Quoted cells with line breaks, and stray quotes in files without quoting. The texts are model-written."""

import csv
import random

import pytest

from hf_detect import InputError
from hf_detect.data.io.reader import read_examples

LAYOUTS = [("id", "text", "label"), ("text", "label"), ("id", "text"), ("label", "text")]
LINES = [
    *("Dear all,", "Well, fine", "One, two, three", "no,really", "wait; what", "a | b", 'she said "no"', ""),
    *("\tAn indented paragraph", "1.\tA step", "1,000 apples", "The end"),
]


def rows_of(texts, columns):
    cells = ({"id": str(n), "text": text, "label": ("ok", "rude")[n % 2]} for n, text in enumerate(texts))
    return [[row[name] for name in columns] for row in cells]


def write_quoted(path, texts, columns, separator):
    with path.open("w", newline="") as file:
        csv.writer(file, delimiter=separator).writerows([columns, *rows_of(texts, columns)])
    return path


def write_unquoted(path, texts, columns, separator):
    path.write_text("".join(separator.join(row) + "\n" for row in [columns, *rows_of(texts, columns)]))
    return path


def texts_of(path):
    return [example.text for example in read_examples(path, ["text"])]


@pytest.mark.parametrize("columns", LAYOUTS, ids=" ".join)
@pytest.mark.parametrize("separator", ",;\t|")
def test_a_valid_table_with_line_breaks_is_read_without_a_warning(columns, separator, tmp_path, caplog):
    generator = random.Random(0)
    texts = ["\n".join(["Hello", *generator.choices(LINES, k=generator.randint(0, 3))]) for _ in range(200)]
    texts += [f"{first}\n{second}." for first in LINES for second in LINES]
    assert texts_of(write_quoted(tmp_path / "rows.csv", texts, columns, separator)) == texts
    assert not caplog.text


@pytest.mark.parametrize("columns", LAYOUTS, ids=" ".join)
@pytest.mark.parametrize(
    ("text", "separator"),
    [
        ("Hi, Sam\nWell, fine\nBye, then", ","),
        ("Dear all,\nthe roof leaks,\nregards", ","),
        ("I paid\n1,000 dollars", ","),
        ("Wait; what\nso; fine", ";"),
        ("First\n\tSecond\n\tThird\n\tFourth", "\t"),
    ],
)
def test_a_tables_only_quoted_cell_may_have_the_separator_on_each_line(columns, text, separator, tmp_path, caplog):
    texts = ["plain", text, "plain too"]
    assert texts_of(write_quoted(tmp_path / "rows.csv", texts, columns, separator)) == texts
    assert not caplog.text


@pytest.mark.parametrize("columns", LAYOUTS, ids=" ".join)
@pytest.mark.parametrize("between", [0, 1, 30])
@pytest.mark.parametrize("last", ['six feet 2"', 'a "good" roof', "no quote"])
def test_an_unquoted_tsv_gives_every_row(columns, between, last, tmp_path, caplog):
    texts = ['"Quoted"', '"he said', *["well, then"] * between, last, "the end"]
    assert texts_of(write_unquoted(tmp_path / "rows.tsv", texts, columns, "\t")) == texts
    assert not caplog.text


@pytest.mark.parametrize("columns", LAYOUTS, ids=" ".join)
@pytest.mark.parametrize("between", [0, 1, 30])
@pytest.mark.parametrize("separator", ",;|")
def test_rows_between_stray_quotes_are_refused(columns, between, separator, tmp_path):
    texts = ["plain", '"he said', *["well, then"] * between, 'six feet 2"', "the end"]
    with pytest.raises(InputError, match=f"rows.csv, line 3: a quote opens here and closes on line {4 + between}"):
        texts_of(write_unquoted(tmp_path / "rows.csv", texts, columns, separator))


@pytest.mark.parametrize(
    "content",
    [
        'Export\nid\ttext\n1\t"he said\n2\tsix feet 2"\n',
        'id\ttext\tlabel\tremark\n0\tplain\tok\n1\t"he said\tok\n2\tnext\trude\n3\tsix feet 2"\tok\tsure\n',
    ],
    ids=["a title", "short rows"],
)
def test_a_tsv_with_uneven_lines_and_stray_quotes_is_refused(content, tmp_path):
    (tmp_path / "rows.tsv").write_text(content)
    with pytest.raises(InputError, match="line 3: a quote opens here"):
        texts_of(tmp_path / "rows.tsv")


def test_rows_typed_into_a_quoted_file_are_known_by_their_labels(tmp_path):
    texts = ['"well, then"', *["plain"] * 4, '"he said', "next", 'six feet 2"']
    with pytest.raises(InputError, match="line 7: a quote opens here"):
        texts_of(write_unquoted(tmp_path / "rows.csv", texts, ("text", "label"), ","))


def test_a_quoted_tsv_that_is_cut_short_is_refused(tmp_path):
    (tmp_path / "rows.tsv").write_text('id\ttext\n1\t"a ""good"" roof"\n2\t"a ""bad')
    with pytest.raises(InputError, match="line 3: broken quotes"):
        texts_of(tmp_path / "rows.tsv")


@pytest.mark.parametrize("columns", LAYOUTS, ids=" ".join)
@pytest.mark.parametrize("between", [0, 3])
def test_one_properly_quoted_cell_does_not_hide_swallowed_rows(columns, between, tmp_path):
    texts = ['"Hello, world"', "plain", '"I am done', *["next"] * between, 'six feet 2"', "last"]
    with pytest.raises(InputError, match="line 4: a quote opens here"):
        texts_of(write_unquoted(tmp_path / "rows.csv", texts, columns, ","))


@pytest.mark.parametrize(
    ("text", "columns", "separator"),
    [
        ("I like school,it is fun.\nMy teacher is nice,and kind.", ("text", "label"), ","),
        ("My points:\n1.\tFirst point\n2.\tSecond point", ("label", "text"), "\t"),
    ],
)
def test_prose_with_a_separator_on_each_line_is_one_text(text, columns, separator, tmp_path):
    assert texts_of(write_quoted(tmp_path / "rows.csv", [text, "plain"], columns, separator)) == [text, "plain"]


def test_a_tsv_that_may_be_quoted_or_not_is_refused(tmp_path):
    (tmp_path / "rows.tsv").write_text('name\ttext\nann\t"scores\nbo\tnine"\ncy\tplain\n')
    with pytest.raises(InputError, match="line 2: a quote opens here"):
        texts_of(tmp_path / "rows.tsv")
