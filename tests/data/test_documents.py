"""Folders, archives and files of documents. The texts are model-written."""

import json
import shutil
import sys

import pytest

from hf_detect import Detector, evaluate
from hf_detect.data.io.reader import read_as, read_examples
from tests.support.commands import refused, run
from tests.support.documents import read, write_docx, write_odt, write_pdf, write_zip
from tests.support.libreoffice import PARAGRAPHS, save_essay
from tests.support.reading import targets
from tests.support.rows import read_json, topic_rows, write_jsonl

ESSAY = "A well-known orchard stands by the river. Its well-known apples ripen in September, all 300 trees."
PASSWORD = f"/ID [<00> <00>] /Encrypt <</Filter /Standard /V 1 /R 2 /P -1 /O <{'11' * 32}> /U <{'22' * 32}>>>"


def runs(*texts):
    return "".join(f'<w:r><w:t xml:space="preserve">{text}</w:t></w:r>' for text in texts)


def words_of(data):
    return {example.id: " ".join(example.text.split()) for example in read_examples(data, ["text"])}


def predictions(*arguments, **flags):
    return [json.loads(line) for line in run("predict", *arguments, **flags).out.splitlines()]


@pytest.fixture
def essays(tmp_path):
    """One essay in each format, with what each adds that is not the essay."""
    (folder := tmp_path / "essays").mkdir()
    first, second = ESSAY.split(" Its ")
    (folder / "a.txt").write_text(f"{first}\r\n\r\nIts {second}", encoding="utf-16")
    (folder / "b.MD").write_text(f"# {first}\n\n**It**s [{second}](https://example.org)")
    head = "<head><title>Essay</title><style>p {color: red}</style></head>"
    (folder / "c.html").write_text(
        f"<html>{head}<div title=header>1</div><p>{first}<br><b>It</b>s {second}<script>alert(1)</script></html>"
    )
    changes = f"<w:del><w:r><w:delText>gone</w:delText></w:r></w:del><w:ins>{runs('s ', second)}</w:ins>"
    write_docx(folder / "d.docx", f"<w:p>{runs(first)}<w:r><w:br/></w:r>{runs('It')}{changes}</w:p>")
    remark = "<office:annotation><text:p>See me</text:p></office:annotation>"
    write_odt(
        folder / "e.odt",
        f"<text:p>{first}</text:p><text:p><text:span>It</text:span>s{remark}<text:s/>{second}</text:p>",
    )
    pages = [
        ["A well-known or-", "chard stands by the river. Its well-"],
        ["known apples ripen in September, all", "300 trees."],
    ]
    write_pdf(
        folder / "f.pdf", *(["Essay by A. Student", *lines, f"Page {n} of 2"] for n, lines in enumerate(pages, 1))
    )
    return folder


def test_every_format_gives_the_essay_and_the_same_answer(essays, topic_model):
    (essays / ".DS_Store").write_bytes(b"\0")
    (essays / "~$d.docx").write_bytes(b"\0")
    assert words_of(essays) == dict.fromkeys(["a.txt", "b.MD", "c.html", "d.docx", "e.odt", "f.pdf"], ESSAY)
    [alone] = (detector := Detector.from_pretrained(topic_model)).predict(ESSAY)
    for answer in detector.predict(essays):
        assert answer["heads"]["label"]["scores"] == pytest.approx(alone["heads"]["label"]["scores"], abs=1e-5)


def test_a_zip_and_several_files_are_documents_too(essays, topic_model, tmp_path):
    members = {f"term 1/{path.name}": path.read_bytes() for path in essays.iterdir()}
    assert words_of(write_zip(tmp_path / "all.zip", members)) == dict.fromkeys(members, ESSAY)
    assert words_of(write_zip(tmp_path / "two.zip", {"a.txt": "x\ny", "b.txt": "z"})) == {"a.txt": "x y", "b.txt": "z"}
    files = [str(essays / name) for name in ("a.txt", "f.pdf")]
    assert [answer["id"] for answer in predictions(topic_model, *files)] == files
    assert len(predictions(topic_model, essays / "d.docx")) == 1


def test_a_lone_txt_file_is_lines_and_names_the_flag_that_reads_it_as_one_document(essays, topic_model):
    done = run("predict", topic_model, essays / "a.txt")
    assert (len(done.out.splitlines()), "--as_document" in done.err) == (3, True)
    assert len(predictions(topic_model, essays / "a.txt", "--as_document")) == 1


@pytest.mark.parametrize("is_packed", [False, True])
@pytest.mark.parametrize(
    ("content", "texts"),
    [
        ("Text, and its uses\n\nFirst, a line.\nThen more.", ["Text, and its uses\n\nFirst, a line.\nThen more."]),
        ("id\ttext\n1\tone\n2\ttwo\n", ["one", "two"]),
        ('{"text": "one"}\n{"text": "two"}\n', ["one", "two"]),
        ("__label__a one\n__label__b two\n", ["one", "two"]),
    ],
)
def test_a_lone_txt_file_as_a_document_is_one_text_unless_it_holds_rows(content, texts, is_packed, tmp_path, caplog):
    path = tmp_path / "essay.txt"
    path.write_text(content)
    if is_packed:
        path = write_zip(tmp_path / "essay.zip", {"essay.txt": content})
    assert [example.text for example in read_examples(read_as(path, None, None, as_document=True), ["text"])] == texts
    assert "one text to a line" not in caplog.text


def test_what_cannot_be_read_gets_its_row_and_its_reason(topic_model, tmp_path):
    (tmp_path / "good.txt").write_text(ESSAY)
    (tmp_path / "broken.docx").write_text("no zip")
    (tmp_path / "broken.pdf").write_text("%PDF-1.4 cut short")
    (tmp_path / "broken.txt").symlink_to(tmp_path / "nowhere")
    (tmp_path / "unsupported.pages").write_text("other")
    (tmp_path / "locked.docx").write_bytes(b"\xd0\xcf\x11\xe0")
    (tmp_path / "roster.csv").write_text("name\nA")
    write_pdf(tmp_path / "locked.pdf", [ESSAY], trailer=PASSWORD)
    write_pdf(tmp_path / "scanned.pdf", None, None, ["A typed cover"])
    write_pdf(tmp_path / "too_large.pdf", *[["a"]] * 2001)
    write_docx(tmp_path / "too_large.docx", " " * (33 << 20))
    done = run("predict", topic_model, tmp_path)
    answers = {answer["id"]: answer for answer in map(json.loads, done.out.splitlines())}
    assert answers.pop("good.txt")["heads"]["label"]["scores"]
    assert len(answers) == 9
    for name, answer in answers.items():
        assert answer["flags"] == ["empty", "unreadable", name.split(".")[0]]
        assert answer["heads"]["label"] == {"label": None, "scores": {}}
        assert f"{name} cannot be read" in done.err
    assert "tables are not read: 'roster.csv'" in done.err


def test_a_format_that_is_not_read_gets_its_row_and_advice(tmp_path, caplog):
    (tmp_path / "essay.rtf").write_text(r"{\rtf1 An essay.}")
    for data in (tmp_path, tmp_path / "essay.rtf"):
        assert [example.row.fault for example in read_examples(data, ["text"])] == ["unsupported"]
    assert "save it as .docx or .pdf" in caplog.text


def test_rows_carry_the_notes_of_their_documents(tmp_path, caplog):
    (tmp_path / "hidden.html").write_text(f"<p>{ESSAY}<p hidden>More")
    (tmp_path / "plain.html").write_text(f"<p>{ESSAY}")
    write_pdf(tmp_path / "part.pdf", [ESSAY] * 3, None)
    notes = {example.id: example.row.notes for example in read_examples(tmp_path, ["text"])}
    assert notes == {"hidden.html": ("hidden_text",), "part.pdf": ("partly_read",), "plain.html": ()}
    assert "hidden.html is flagged hidden_text" in caplog.text
    assert "part.pdf is flagged partly_read" in caplog.text


@pytest.mark.skipif(not shutil.which("soffice"), reason="needs LibreOffice")
@pytest.mark.slow
def test_an_essay_saved_by_libreoffice_has_the_same_paragraphs_in_each_format(tmp_path):
    suffixes = ["docx", "odt", "html", "pdf"]
    save_essay(tmp_path, suffixes)
    for suffix in suffixes:
        assert read(tmp_path / f"essay.{suffix}") == ("\n\n".join(PARAGRAPHS), ()), suffix


@pytest.mark.parametrize("wrapper", ["", "all/"])
def test_a_folder_for_each_class_gives_the_labels(wrapper, topic_model, tmp_path):
    rows = sorted(topic_rows(12, seed=5), key=lambda row: row["label"])
    members = {f"{wrapper}{row['label']}/2025/{number:02}.txt": row["text"] for number, row in enumerate(rows)}
    archive = write_zip(tmp_path / "rows.zip", members)
    assert targets(archive)["label"] == [{row["label"]: 1} for row in rows]
    assert evaluate(topic_model, archive)["macro_f1"] == evaluate(topic_model, rows)["macro_f1"]


def test_several_files_have_the_classes_of_their_folders(topic_model, tmp_path):
    files = []
    for number, row in enumerate(rows := topic_rows(60, seed=5)):
        files.append(tmp_path / row["label"] / f"{number}.txt")
        files[-1].parent.mkdir(exist_ok=True)
        files[-1].write_text(row["text"].replace(" ", "\n"))
    assert evaluate(topic_model, files)["heads"] == evaluate(topic_model, rows)["heads"]
    for command in ("evaluate", "calibrate"):
        run(command, topic_model, *files, output=tmp_path / command)
    assert (
        read_json(tmp_path / "evaluate/metrics.json")["rows"]
        == len(Detector.from_pretrained(topic_model).predict(files))
        == 60
    )
    run("calibrate", topic_model, write_jsonl(tmp_path / "rows.jsonl", rows), output=tmp_path / "rows")
    from_files, from_rows = (
        read_json(tmp_path / folder / "results/calibration.json") for folder in ("calibrate", "rows")
    )
    assert from_files == pytest.approx(from_rows)


def test_a_missing_library_names_the_extra(essays, topic_model, monkeypatch):
    monkeypatch.setitem(sys.modules, "pypdfium2", None)
    monkeypatch.delitem(sys.modules, "hf_detect.data.io.readers.pdf.document", raising=False)
    assert 'pip install ".[documents]"' in refused("predict", topic_model, essays)


@pytest.mark.parametrize(
    "mention",
    [
        "A page may hold a <script> tag.",
        "<script> starts a program.",
        "<style> sets the look, up to </style>.",
        "<!-- opens a comment.",
        "A comment starts with <!-- and ends with --> in HTML.",
        "A <textarea> takes input, as <title>, <template> and <plaintext> do not.",
        "If a<b and c>d then a<c.",
        "The <b> tag and <div hidden> differ.",
        "<?php starts it, and <![CDATA[ does not.",
    ],
)
def test_markdown_keeps_the_tags_that_it_talks_about(mention, tmp_path):
    (tmp_path / "a.md").write_text(f"# Web\n\n{mention}\n\nThe *rest* follows, and </script> ends it.")
    assert words_of(tmp_path) == {"a.md": f"Web {mention} The rest follows, and </script> ends it."}


def test_markdown_loses_the_html_that_formats_it(tmp_path):
    source = '<!-- a note -->\n\n<p align="center">One<br>H<sub>2</sub>O</p>\n\nUse `<i>` <img src="a.png"> well.'
    (tmp_path / "a.md").write_text(source)
    assert words_of(tmp_path) == {"a.md": "One H2O Use <i> well."}
