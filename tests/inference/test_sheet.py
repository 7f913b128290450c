import csv
import json
from datetime import datetime
from decimal import Decimal

import pyarrow
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from openpyxl import Workbook, load_workbook
from pyarrow import parquet

import hf_detect
from hf_detect import Detector
from hf_detect.cli.terminal import prediction_table
from hf_detect.data.io.reader import read_examples
from hf_detect.data.io.workbook_writing import Column, write_workbook
from hf_detect.inference.detector import scorer_of
from tests.support.commands import refused, run
from tests.support.rows import read_jsonl, span_rows, topic_rows, write_csv, write_jsonl

ROWS = [
    {"id": f"{n:03}", "text": row["text"], "flags": f"=A{n}", "likes": n}
    for n, row in enumerate(topic_rows(30, seed=5))
]


def table_of(path):
    header, *rows = load_workbook(path).active.values
    return [dict(zip(header, row, strict=True)) for row in rows]


def test_the_queue_has_the_users_rows_most_suspect_first_and_is_a_training_file(topic_model, tmp_path):
    rows = [*ROWS, {"id": "empty", "text": "", "flags": "#N/A", "likes": 10**17}]
    source, output = write_jsonl(tmp_path / "new.jsonl", rows), tmp_path / "queue.xlsx"
    run("predict", topic_model, source, "--keep_columns", "--sort", "--explain", output=output)
    answers = {answer["id"]: answer["heads"]["label"] for answer in Detector.from_pretrained(topic_model).predict(rows)}
    queue = table_of(output)
    assert list(queue[0]) == [*rows[0], "label (model)", "label (score)", "why (model)", "notes (model)", "label"]
    assert [row["id"] for row in queue] == sorted(answers, key=lambda key: answers[key]["scores"].get("fruit", 2))
    for row in queue[:-1]:
        assert {name: row[name] for name in ROWS[0]} == ROWS[int(row["id"])] and row["label"] is None
        assert row["label (model)"] == (answers[row["id"]]["label"] or "uncertain")
        assert row["label (score)"] == round(1 - answers[row["id"]]["scores"]["fruit"], 3)
    assert (queue[-1]["likes"], queue[-1]["label (model)"]) == (str(10**17), "not judged")

    sheet = (workbook := load_workbook(output)).active
    assert sheet.freeze_panes == "A2" and {cell.data_type for cell in sheet["C"]} == {"s"}
    for place in range(2, 22):
        sheet.cell(place, 9, ("Road", "fruit ")[place % 2])
    workbook.save(output)
    done = run(
        "train", "custom", model_name_or_path=topic_model, train_file=output, output_dir=tmp_path / "m", max_steps=1
    )
    assert "20 labelled texts" in done.err and "10  road" in done.err and "no label: 10 of 30" in done.err


def test_a_second_round_replaces_the_answers_and_adds_no_column(topic_model, tmp_path):
    source, first = write_jsonl(tmp_path / "new.jsonl", ROWS), tmp_path / "first.xlsx"
    run("predict", topic_model, source, "--keep_columns", "--explain", output=first)
    expected = table_of(first)
    workbook = load_workbook(first)
    for column, cell in zip("EFI", ["not judged", 0.123, "road"], strict=True):  # another model's, and a decision
        workbook.active[f"{column}2"] = cell
    workbook.save(first)
    expected[0]["label"] = "road"
    run("predict", topic_model, first, "--keep_columns", "--explain", output=tmp_path / "second.xlsx")
    assert [list(row.items()) for row in table_of(tmp_path / "second.xlsx")] == [list(row.items()) for row in expected]
    run("predict", topic_model, first, "--keep_columns", output=tmp_path / "third.xlsx")
    assert table_of(tmp_path / "third.xlsx") == [row | {"why (model)": None} for row in expected]


@pytest.mark.parametrize(
    ("cells", "kept"),
    [
        ({"label (score)": 0.5}, "label (score)"),
        ({"label (model)": "road", "label (score)": 0.5, "notes (model)": "ask the author"}, "notes (model)"),
        ({"label (model)": "wrong!", "label (score)": 0.5, "notes (model)": ""}, "label (model)"),
    ],
)
def test_a_column_that_is_named_like_ours_but_holds_a_persons_work_is_kept(cells, kept, topic_model, tmp_path):
    source = write_jsonl(tmp_path / "new.jsonl", [{"text": "apple"} | cells])
    run("predict", topic_model, source, "--keep_columns", output=tmp_path / "first.xlsx")
    run("predict", topic_model, tmp_path / "first.xlsx", "--keep_columns", output=tmp_path / "second.xlsx")
    [row] = table_of(tmp_path / "second.xlsx")
    assert set(row) == {"text", f"{kept} before", "label (model)", "label (score)", "notes (model)", "label"}
    assert row[f"{kept} before"] == cells[kept]


@pytest.mark.parametrize("tags_column", [{}, {"tags": ""}])
def test_a_row_that_nobody_reviewed_is_unlabelled_for_a_multi_label_model(tags_column, backbone, tmp_path):
    rows = [{"text": row["text"], "tags": ("a", "a|b", "b", "")[n % 4]} for n, row in enumerate(ROWS)]
    options = {"model_name_or_path": backbone("roberta"), "linear_probe": True, "label_columns": ["tags"]}
    hf_detect.train("custom", train_file=rows, output_dir=tmp_path / "m", **options)
    file = write_csv(tmp_path / "new.csv", [row | tags_column for row in ROWS])
    run("predict", tmp_path / "m", file, "--keep_columns", output=(output := tmp_path / "queue.xlsx"))
    sheet = (workbook := load_workbook(output)).active
    for place, decision in enumerate(["a|b", "[]", '["b"]'], 2):
        sheet.cell(place, [cell.value for cell in sheet[1]].index("tags") + 1).value = decision
    workbook.save(output)
    metrics = hf_detect.evaluate(tmp_path / "m", output)
    assert (metrics["rows"], [scores["support"] for scores in metrics["heads"]["tags"]["classes"]]) == (3, [1, 2])


def test_an_unsorted_sheet_keeps_every_cell_in_its_place(topic_model, tmp_path):
    cells = [["May"], [None, "Text", "when", "Label"], [1, "apple", datetime(2026, 5, 1, 8), "road"], [], [2, "candle"]]
    sheet = (workbook := Workbook()).active
    for row in cells:
        sheet.append(row)
    workbook.save(tmp_path / "in.xlsx")
    run("predict", topic_model, tmp_path / "in.xlsx", "--keep_columns", output=tmp_path / "out.xlsx")
    written = load_workbook(tmp_path / "out.xlsx").active
    cells[1][0] = "(column 1)"
    assert [list(row[:4]) for row in written.values] == [row + [None] * (4 - len(row)) for row in cells]
    assert (written.freeze_panes, written.max_column) == ("A3", sheet.max_column + 3)


def test_every_other_output_keeps_columns_and_sorts(topic_model, tmp_path):
    source, flags = write_jsonl(tmp_path / "new.jsonl", ROWS), ["--sort", "--keep_columns", "id", "Likes", "flags"]
    for suffix in ("jsonl", "csv", "parquet"):
        run("predict", topic_model, source, *flags, output=tmp_path / f"out.{suffix}")
    lines = read_jsonl(tmp_path / "out.jsonl")
    assert lines == list(map(json.loads, run("predict", topic_model, source, *flags).out.splitlines()))
    assert (scores := [row["heads"]["label"]["scores"]["fruit"] for row in lines]) == sorted(scores)
    assert all(
        row["columns"] == {"id": row["id"], "Likes": int(row["id"]), "flags": f"=A{int(row['id'])}"} for row in lines
    )
    table = parquet.read_table(tmp_path / "out.parquet").to_pydict()
    assert list(table)[:3] == ["id", "Likes", "flags 2"] and table["Likes"] == [int(row["id"]) for row in lines]
    with (tmp_path / "out.csv").open(newline="") as file:
        assert [row["flags 2"] for row in csv.DictReader(file)] == ["'" + cell for cell in table["flags 2"]]
    [first] = Detector.from_pretrained(topic_model).predict(ROWS[:1], keep_columns=[])
    assert first["columns"] == ROWS[0]


def test_parquet_keeps_the_types_of_kept_columns(topic_model, tmp_path):
    table = pyarrow.table({"text": ["a"], "at": [datetime(2026, 1, 2, 3)], "seen": [False], "cost": [Decimal("1.5")]})
    parquet.write_table(table, tmp_path / "in.parquet")
    run("predict", topic_model, tmp_path / "in.parquet", "--keep_columns", output=tmp_path / "out.parquet")
    [row] = parquet.read_table(tmp_path / "out.parquet", columns=table.column_names).to_pylist()
    assert row == table.to_pylist()[0] | {"cost": "1.5"}


def test_what_a_sheet_cannot_hold_is_refused_before_scoring(topic_model, tmp_path, monkeypatch):
    output = tmp_path / "queue.xlsx"
    long = write_jsonl(tmp_path / "long.jsonl", [{"text": "a"}, {"text": "😀" * 17_000}])
    assert "line 2: 'text' is over Excel's 32,767" in refused("predict", topic_model, long, output=output)
    assert "Correct the name in --keep_columns" in refused("predict", topic_model, long, keep_columns="nowhere")
    monkeypatch.setattr("hf_detect.inference.formats.sheet.MAX_ROWS", 30)
    assert "Excel holds 30 rows" in refused("predict", topic_model, write_csv(tmp_path / "a.csv", ROWS), output=output)
    assert not list(tmp_path.glob("*queue*"))


@settings(max_examples=15)
@given(
    st.lists(
        st.text(st.characters(exclude_categories=["Cs"])) | st.sampled_from(["=1+1", "_x000A_", "a\r\nb"]), min_size=1
    )
)
def test_any_text_comes_back_from_a_workbook_as_it_was(tmp_path_factory, texts):
    write_workbook(path := tmp_path_factory.mktemp("book") / "a.xlsx", [Column("n"), Column("text")], enumerate(texts))
    assert [example.text for example in read_examples(path, ["text"])] == texts


def test_short_comes_from_the_lengths_in_training(backbone, tmp_path):
    rows = [row | {"text": " ".join(row["text"].split()[: 3 + n % 9])} for n, row in enumerate(topic_rows(30))]
    detector = hf_detect.train(
        "custom", train_file=rows, model_name_or_path=backbone("roberta"), linear_probe=True, output_dir=tmp_path
    )
    assert [answer["flags"] for answer in detector.predict(["apple " * 2, "apple " * 3])] == [["short"], []]


def test_a_class_that_was_typed_over_a_verdict_is_kept(span_model, tmp_path):
    run("predict", span_model, write_jsonl(tmp_path / "rows.jsonl", span_rows(2)), output=tmp_path / "first.xlsx")
    workbook = load_workbook(tmp_path / "first.xlsx")
    names = [cell.value for cell in workbook.active[1]]
    workbook.active.cell(2, names.index("machine (model)") + 1, "human")
    workbook.save(tmp_path / "first.xlsx")
    run("predict", span_model, tmp_path / "first.xlsx", "--keep_columns", output=tmp_path / "second.xlsx")
    names, first, _ = load_workbook(tmp_path / "second.xlsx").active.values
    assert first[names.index("machine (model) before")] == "human"


def test_an_uncalibrated_model_gives_scores_and_no_verdict_on_authorship(span_model, tmp_path):
    rows = span_rows(2)
    done = run("predict", span_model, write_jsonl(tmp_path / "rows.jsonl", rows), "--spans", output=tmp_path / "a.xlsx")
    assert "hf-detect calibrate" in done.err
    answers = [prediction["heads"]["machine"] for prediction in Detector.from_pretrained(span_model).predict(rows)]
    assert [answer["label"] for answer in answers] == ["human", "machine"]
    for row, answer in zip(table_of(tmp_path / "a.xlsx"), answers, strict=True):
        assert (row["machine (model)"], row["marked (model)"], row["marked share (model)"]) == (
            "no verdict",
            None,
            None,
        )
        assert row["machine (score)"] == round(answer["scores"]["machine"], 3)
        assert row["notes (model)"].startswith("not calibrated")


def test_a_row_outside_the_scope_has_its_reason_and_no_words(topic_model, tmp_path, capsys):
    fruit, road = (row["text"] for row in topic_rows(2, seed=6))
    rows = [{"text": text} for text in (fruit, " ".join([road] * 20), road)]
    run(
        "predict",
        topic_model,
        write_jsonl(tmp_path / "a.jsonl", rows),
        "--sort",
        "--explain",
        output=tmp_path / "a.xlsx",
    )
    queue = table_of(tmp_path / "a.xlsx")
    assert [row["label (model)"] for row in queue] == ["road", "no verdict", "fruit"]
    assert [bool(row["why (model)"]) for row in queue] == [True, False, True]
    assert "unusual length" in queue[1]["notes (model)"]

    detector = Detector.from_pretrained(topic_model)
    show = prediction_table(scorer_of(detector).config.heads)
    show(read_examples(rows, ["text"]), detector.predict(rows))
    assert capsys.readouterr().out.count("(no verdict)") == 1
