"""A file that the user names is replaced only if we wrote it and nobody has changed it."""

import os
import resource
import shutil
import signal
import tempfile
from pathlib import Path
from unittest.mock import patch

import pytest
from huggingface_hub import constants
from openpyxl import load_workbook
from openpyxl.worksheet._write_only import WriteOnlyWorksheet

from hf_detect import InputError, audit, compare, evaluate, main
from hf_detect.inference.scorer import Scorer
from tests.support.commands import refused, run, words
from tests.support.documents import write_zip
from tests.support.fake_endpoint import fake_endpoint, human_rows
from tests.support.kills import contents, in_child, put
from tests.support.rows import pan_rows, read_jsonl, topic_rows, write_csv, write_jsonl

COMMANDS = (
    *("predict.csv", "predict.jsonl", "predict.parquet", "predict.xlsx", "predict.html"),
    *("submit pan", "submit exist", "evaluate", "compare", "audit", "augment", "mirror"),
)


@pytest.fixture
def rows(tmp_path):
    return write_csv(tmp_path / "rows.csv", topic_rows(30, seed=3))


@pytest.fixture(params=COMMANDS)
def command(request, rows, tmp_path, backbone):
    """The words of a command that writes into the folder `out`, and one of the files that it writes."""
    out, model = tmp_path / "out", request.getfixturevalue
    name, file = request.param, out / "answers.csv"
    if name.startswith("predict"):
        file = out / name
        yield words("predict", model("topic_model"), rows, output=file), file
    elif name == "submit pan":
        yield words("submit", "pan", model("pan_model"), model("pan_flags")["dev_file"], output=file), file
    elif name == "submit exist":
        arguments = words("submit", "exist", model("exist_model"), model("exist_flags")["test_file"], output=out)
        yield arguments, out / "exist2025_hfdetect/task1_2_soft_hfdetect_1"
    elif name == "evaluate":
        yield words("evaluate", model("topic_model"), rows, output=out), out / "report.html"
    elif name == "compare":
        yield words("compare", model("topic_model"), model("topic_model"), rows, output=file), file
    elif name == "audit":
        yield words("audit", rows, model_name_or_path=backbone("roberta"), folds=2, output=file), file
    elif name == "augment":
        yield words("augment", rows, augment="aeda", output=file), file
    else:
        with fake_endpoint() as endpoint:
            texts = write_csv(tmp_path / "human.csv", human_rows(2))
            yield words("mirror", texts, generator="writer", endpoint=endpoint.url, output=file), file


def test_every_command_replaces_its_own_output_and_no_other(command, tmp_path):
    arguments, file = command
    run(*arguments)
    names = contents(tmp_path / "out").keys()
    file.chmod(0o600)
    run(*arguments)
    assert file.stat().st_mode & 0o777 == 0o600

    file.write_bytes(file.read_bytes() + b"my note\n")
    edited = contents(tmp_path / "out")
    message = refused(*arguments)
    assert str(file) in message and "--overwrite" in message
    assert contents(tmp_path / "out") == edited

    run(*arguments, "--overwrite")
    assert not file.read_bytes().endswith(b"my note\n")
    assert contents(tmp_path / "out").keys() == names
    assert not list((tmp_path / "out").rglob(".*"))


def test_the_functions_take_overwrite(topic_model, rows, backbone, tmp_path):
    calls = {
        "metrics.json": lambda **flag: evaluate(topic_model, rows, output=tmp_path, **flag),
        "parted.csv": lambda **flag: compare(topic_model, topic_model, rows, output=tmp_path / "parted.csv", **flag),
        "doubts.csv": lambda **flag: audit(
            rows, model_name_or_path=backbone("roberta"), folds=2, output=tmp_path / "doubts.csv", **flag
        ),
    }
    for name, call in calls.items():
        mine = put(tmp_path, name)[name]
        with pytest.raises(InputError, match="--overwrite"):
            call()
        assert (tmp_path / name).read_bytes() == mine
        call(overwrite=True)
        assert (tmp_path / name).read_bytes() != mine


def decide(workbook):
    workbook.active.cell(2, workbook.active.max_column, "fruit")


def decide_in_a_copy(workbook):
    copy = workbook.copy_worksheet(workbook.active)
    copy.cell(2, copy.max_column, "fruit")


def rename_the_column(workbook):
    decide(workbook)
    workbook.active.cell(1, workbook.active.max_column, "my decision")


def add_a_note(workbook):
    workbook.active.cell(2, workbook.active.max_column + 1, "ask the author")


def edit(sheet, change):
    workbook = load_workbook(sheet)
    change(workbook)
    workbook.save(sheet)
    return sheet.read_bytes()


@pytest.mark.parametrize("change", [decide, decide_in_a_copy, rename_the_column, add_a_note])
def test_a_sheet_that_a_reviewer_worked_in_stays(change, topic_model, rows, tmp_path):
    run("predict", topic_model, rows, output=(sheet := tmp_path / "queue.xlsx"))
    reviewed = edit(sheet, change)
    assert "--overwrite" in refused("predict", topic_model, rows, output=sheet)
    assert sheet.read_bytes() == reviewed


def test_a_sheet_that_is_saved_during_the_run_stays_and_so_does_the_result(topic_model, rows, tmp_path):
    run("predict", topic_model, rows, output=(sheet := tmp_path / "queue.xlsx"))
    saved, score = [], Scorer.run

    def save_meanwhile(*arguments):
        saved.append(edit(sheet, decide))
        return score(*arguments)

    with patch.object(Scorer, "run", save_meanwhile):
        message = refused("predict", topic_model, rows, output=sheet)
    assert sheet.read_bytes() == saved[-1]
    assert "--overwrite" in message and "queue.new.xlsx" in message
    assert load_workbook(tmp_path / "queue.new.xlsx").active.max_row == 31


def test_on_doubt_nothing_is_replaced(topic_model, rows, tmp_path, monkeypatch):
    run("predict", topic_model, rows, output=(ours := tmp_path / "ours.csv"))
    (link := tmp_path / "link.csv").symlink_to(ours)
    (protected := Path(shutil.copy(ours, tmp_path / "protected.csv"))).chmod(0o444)
    for output in (link, protected):
        assert "--overwrite" in refused("predict", topic_model, rows, output=output)
    os.mkfifo(pipe := tmp_path / "pipe.csv")
    assert "ordinary" in refused("predict", topic_model, rows, "--overwrite", output=pipe)
    (empty := tmp_path / "empty.csv").touch()
    run("predict", topic_model, rows, output=empty)
    assert empty.read_bytes() == ours.read_bytes()

    monkeypatch.setattr(constants, "HF_HOME", str(rows))  # no record can be read or written there
    assert "--overwrite" in refused("predict", topic_model, rows, output=ours)
    assert "--overwrite" in run("predict", topic_model, rows, output=tmp_path / "new.csv").err
    assert (tmp_path / "new.csv").read_bytes() == ours.read_bytes()


def test_a_models_report_keeps_its_mode(pan_flags, tmp_path):
    run("train", "pan", **pan_flags, output_dir=tmp_path)
    (report := tmp_path / "results/report.html").chmod(0o600)
    run("train", "pan", **pan_flags, output_dir=tmp_path, overwrite_output_dir=True)
    assert report.stat().st_mode & 0o777 == 0o600


@pytest.fixture
def essays(tmp_path):
    (folder := tmp_path / "essays" / "year 9").mkdir(parents=True)
    (folder / "ann.html").write_text(f"<p>{pan_rows(1)[0]['text']}</p>")
    return folder.parent


def test_our_outputs_among_the_essays_are_not_scored(pan_model, essays, tmp_path):
    for name in ("report.html", "year 9/report.html", "answers.csv", "queue.xlsx") * 2:
        assert "Wrote 1 rows" in run("predict", pan_model, essays, output=essays / name).err
    for file in (essays, shutil.make_archive(tmp_path / "all", "zip", essays)):
        done = run("predict", pan_model, file, output=tmp_path / "answers.jsonl")
        assert [row["id"] for row in read_jsonl(tmp_path / "answers.jsonl")] == ["year 9/ann.html"]
        assert "tables" not in done.err


def test_an_essay_is_never_replaced_by_the_report(pan_model, essays):
    before = contents(essays)
    assert "input" in refused("predict", pan_model, essays, "--overwrite", output=essays / "year 9/ann.html")
    assert contents(essays) == before


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGHUP])
def test_a_signal_leaves_no_copy_of_the_texts(number, pan_model, tmp_path):
    essays = write_zip(tmp_path / "essays.zip", {f"{row}.txt": f"essay {row}" for row in range(3)})
    (temporary := tmp_path / "temporary").mkdir()

    def stopped():
        tempfile.tempdir = str(temporary)
        held, append = [], WriteOnlyWorksheet.append

        def stop(*arguments):
            append(*arguments)
            held.extend(contents(temporary))
            os.kill(os.getpid(), number)

        with patch.object(WriteOnlyWorksheet, "append", stop):
            return main(words("predict", pan_model, essays, output=tmp_path / "queue.xlsx")), held

    status, held = in_child(stopped)
    assert status == 128 + number
    assert any(name.startswith("openpyxl") for name in held) and any(name.endswith(".txt") for name in held)
    assert not list(temporary.iterdir())
    assert {path.name for path in tmp_path.iterdir()} == {"essays.zip", "temporary", "queue.xlsx.partial"}


@pytest.mark.parametrize("full", ["temporary", "output"])
def test_a_full_disk_under_a_sheet_is_named(full, topic_model, tmp_path, capfd):
    rows = write_jsonl(tmp_path / "rows.jsonl", [{"text": f"apple {row} " * 600} for row in range(30)])
    (temporary := tmp_path / "temporary").mkdir()
    sheet = tmp_path / "queue.xlsx"

    def without_room():
        tempfile.tempdir = str(temporary)
        if full == "temporary":  # only openpyxl's uncompressed copy is so large
            resource.setrlimit(resource.RLIMIT_FSIZE, (50_000, 50_000))
            return refused("predict", topic_model, rows, output=sheet)
        with patch("zipfile._ZipWriteFile.write", side_effect=OSError(28, "No space left on device")):
            return refused("predict", topic_model, rows, output=sheet)

    message = in_child(without_room)
    assert (str(temporary) in message, str(sheet) in message) == (full == "temporary", full == "output")
    assert not sheet.exists() and not list(temporary.iterdir())
    assert "Traceback" not in capfd.readouterr().err
    run("predict", topic_model, rows, output=sheet)
    assert load_workbook(sheet).active.max_row == 31
