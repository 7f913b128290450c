"""Our CSV files are safe in a spreadsheet, and give their texts back as they were. The texts are model-written."""

import csv
import random
import shutil
import subprocess

import pytest
from openpyxl import Workbook

from hf_detect.data.io.outputs import write_table
from hf_detect.data.io.reader import read_examples
from tests.support.commands import run
from tests.support.fake_endpoint import fake_endpoint, human_rows
from tests.support.rows import topic_rows, write_csv, write_jsonl

STARTS = ["@user ", "'@user ", "=1+1 ", "''=1 ", "- ", "'tis ", "''so'' ", "\t", " +1 "]
PREDICTION = {"label.label": "ok", "label.scores.ok": 0.9, "flags": []}


def with_starts(rows):
    return [
        row | {"id": f"-r{number}", "text": STARTS[number % len(STARTS)] + row["text"]}
        for number, row in enumerate(rows)
    ]


def cells_of(path):
    with path.open(newline="") as file:
        return list(csv.reader(file))


def texts_by_id(path):
    return {example.id: example.text for example in read_examples(path, ["text"])}


def assert_safe(path):
    assert not [cell for row in cells_of(path) for cell in row if cell.lstrip().startswith(("=", "+", "@", "- ", "-r"))]


@pytest.fixture(params=["predict", "audit", "compare", "augment", "mirror"])
def written(request, tmp_path):
    """A CSV file from each command that writes one, and the rows that went in."""
    command, output = request.param, tmp_path / "out.csv"
    rows = with_starts(human_rows(9) if command == "mirror" else topic_rows(24))
    file = write_jsonl(tmp_path / "rows.jsonl", rows)
    if command == "predict":
        run("predict", request.getfixturevalue("topic_model"), file, "--keep_columns", output=output)
    elif command == "audit":
        run("audit", file, model_name_or_path=request.getfixturevalue("backbone")("roberta"), folds=2, output=output)
    elif command == "compare":
        # A model that has learnt other labels disagrees on most rows.
        shifted = write_jsonl(tmp_path / "shifted.jsonl", topic_rows(60, topics=("road", "light", "fruit")))
        backbone, other = request.getfixturevalue("backbone")("roberta"), tmp_path / "other"
        run("train", "custom", "--linear_probe", model_name_or_path=backbone, train_file=shifted, output_dir=other)
        run("compare", request.getfixturevalue("topic_model"), other, file, output=output)
    elif command == "augment":
        run("augment", file, augment="aeda", augment_cache=tmp_path, output=output)
    else:
        with fake_endpoint() as endpoint:
            # For the task `machine`, a leading dash would be left out as the mark of a list.
            flags = {"task": "pan", "kinds": "continued", "generator": "writer", "endpoint": endpoint.url}
            run("mirror", file, **flags, cache=tmp_path, output=output)
    return output, rows


def test_each_commands_csv_is_safe_and_gives_its_texts_back(written):
    output, rows = written
    assert_safe(output)
    given = {row["id"]: row["text"] for row in rows}
    back = [
        example
        for example in read_examples(output, ["text"])
        if example.row.get("augmentation", "kind") in (None, "original", "human")
    ]
    assert len(back) >= len(STARTS)
    assert [example.text for example in back] == [given[example.id] for example in back]


@pytest.mark.parametrize("saved_as", [",", ";", "\t", "xlsx"])
def test_any_text_comes_back_from_a_queue_that_was_reviewed_and_saved_again(saved_as, tmp_path):
    generator = random.Random(0)
    texts = {f"-r{n}": "".join(generator.choices("'''=+-@＝ \t\"5.a", k=generator.randint(1, 5))) for n in range(500)}
    write_table(queue := tmp_path / "queue.csv", [{"id": key, "text": texts[key], **PREDICTION} for key in texts])
    header, *rows = cells_of(queue)
    # The reviewer turns the columns round, deletes `flags`, and adds their own.
    table = [[*header[-2::-1], "label"], *([*row[-2::-1], "ok"] for row in rows)]
    if saved_as == "xlsx":
        workbook, queue = Workbook(), queue.with_suffix(".xlsx")
        for row in table:
            workbook.active.append(row)
        workbook.save(queue)
    else:
        with queue.open("w", encoding="utf-8-sig", newline="") as file:
            csv.writer(file, delimiter=saved_as).writerows(table)
    assert texts_by_id(queue) == texts


@pytest.mark.skipif(not shutil.which("ssconvert"), reason="needs Gnumeric")
@pytest.mark.filterwarnings("ignore:Workbook contains no default style")
@pytest.mark.parametrize("suffix", [".csv", ".xlsx"])
def test_texts_come_back_from_a_real_spreadsheet(suffix, tmp_path):
    # Gnumeric takes the first apostrophe of any cell for its own, in anyone's file.
    rows = [row for row in with_starts(topic_rows(9)) if not row["text"].startswith(("'tis", "''so"))]
    write_table(tmp_path / "queue.csv", [row | PREDICTION for row in rows])
    subprocess.run(["ssconvert", "queue.csv", f"saved{suffix}"], cwd=tmp_path, check=True, capture_output=True)
    assert texts_by_id(tmp_path / f"saved{suffix}") == {row["id"]: row["text"] for row in rows}


def test_only_a_formula_is_changed(tmp_path):
    write_table(tmp_path / "queue.csv", [{"text": text} for text in ("'tis", "-3", "@user", "'@user")])
    assert cells_of(tmp_path / "queue.csv")[1:] == [["'tis"], ["-3"], ["'@user"], ["'''@user"]]


def test_a_users_csv_keeps_its_apostrophes(tmp_path):
    rows = [row | {"flags": "", "model": "m", "group": 1} for row in with_starts(topic_rows(9))]
    assert texts_by_id(write_csv(tmp_path / "rows.csv", rows)) == {row["id"]: row["text"] for row in rows}


def test_a_guarded_name_of_a_column_comes_back(tmp_path):
    write_table(tmp_path / "queue.csv", [{"@body": "@user", **PREDICTION}])
    assert_safe(tmp_path / "queue.csv")
    assert [example.text for example in read_examples(tmp_path / "queue.csv", ["@body"])] == ["@user"]
