"""Each command is a function of its name, with its flags as keyword arguments."""

import inspect
import json

import pandas
import pytest

import hf_detect
from hf_detect import Detector, DetectorTrainer, InputError
from hf_detect.cli.parser import build_parsers
from tests.support.commands import run
from tests.support.fake_endpoint import human_rows
from tests.support.rows import pan_rows, topic_rows, write_jsonl

PARSERS = {name: parser for name, parser in build_parsers()[1].items() if name.split()[0] not in ("train", "serve")}
ROWS = [row | {"id": 90 - number} for number, row in enumerate(topic_rows(30, seed=4))]


def json_lines(text):
    return [json.loads(line) for line in text.splitlines()]


@pytest.mark.parametrize("name", PARSERS)
def test_each_flag_is_a_keyword_with_the_same_default(name):
    parser = PARSERS[name]
    parameters = inspect.signature(getattr(hf_detect, name)).parameters
    takes_others = any(parameter.kind is parameter.VAR_KEYWORD for parameter in parameters.values())
    for flag in set(parser.names) - {"json"}:
        assert flag in parameters or takes_others, flag
        if flag in parameters and parser.get_default(flag):
            assert parameters[flag].default == parser.get_default(flag), flag


def test_predict_returns_or_writes_what_its_command_does(topic_model, tmp_path, capsys):
    file = write_jsonl(tmp_path / "rows.jsonl", ROWS)
    printed = json_lines(run("predict", topic_model, file, "--sort", keep_columns="label").out)
    detector = Detector.from_pretrained(topic_model)
    for model, data in ((topic_model, str(file)), (detector, pandas.DataFrame(ROWS))):
        assert hf_detect.predict(model, data, sort=True, keep_columns="label") == printed
    assert not capsys.readouterr().out

    run("predict", topic_model, file, output=tmp_path / "command.csv")
    assert hf_detect.predict(detector, iter(ROWS), output=str(tmp_path / "function.csv")) is None
    assert (tmp_path / "function.csv").read_bytes() == (tmp_path / "command.csv").read_bytes()
    with pytest.raises(InputError, match="is the input file"):
        hf_detect.predict(detector, file, output=file, overwrite=True)
    with pytest.raises(InputError, match="loaded already"):
        hf_detect.predict(detector, file, device="cpu")


def test_inspect_returns_what_its_command_prints(tmp_path):
    printed = json.loads(run("inspect", write_jsonl(tmp_path / "rows.jsonl", ROWS), "--json").out)
    inspection = hf_detect.inspect(pandas.DataFrame(ROWS), label_columns=["label"])
    assert (inspection.rows, inspection.heads) == (printed["rows"], printed["heads"])


def test_submit_and_score_take_tables(pan_model, tmp_path):
    rows = [row | {"id": 90 - number} for number, row in enumerate(pan_rows(14, seed=5))]
    file = write_jsonl(tmp_path / "gold.jsonl", rows)
    run("submit", "pan", pan_model, file, output=tmp_path / "command.jsonl")
    path = hf_detect.submit("pan", Detector.from_pretrained(pan_model), rows, output=str(tmp_path / "function.jsonl"))
    assert path.read_bytes() == (tmp_path / "command.jsonl").read_bytes()

    printed = json.loads(run("score", "pan", "--json", gold=file, pred=path).out)
    assert hf_detect.score("pan", gold=pandas.DataFrame(rows), pred=path) == printed
    with pytest.raises(InputError, match=r"^the submission: 1 id"):
        hf_detect.score("pan", file, json_lines(path.read_text())[1:])
    with pytest.raises(InputError, match="--task must be one of"):
        hf_detect.score("exist", file, path, task="2.1")


def test_augment_takes_rows_as_its_command_does_and_plain_texts_too(tmp_path):
    file = write_jsonl(tmp_path / "rows.jsonl", ROWS)
    run("augment", file, augment="aeda", seed=3, output=tmp_path / "command.jsonl")
    rows = hf_detect.augment(pandas.DataFrame(ROWS), augment="aeda", seed=3).rows
    assert rows == json_lines((tmp_path / "command.jsonl").read_text())
    variants = hf_detect.augment(texts=[row["text"] for row in ROWS], methods=["aeda"], seed=3)
    assert variants == {"aeda": [row["text"] for row in rows[1::2]]}
    with pytest.raises(InputError, match="for a list of texts"):
        hf_detect.augment(pandas.DataFrame(ROWS), ["aeda"])
    with pytest.raises(InputError, match="meant 'augment'"):
        hf_detect.augment(ROWS, augmnet="aeda")


def test_build_estimates_what_its_command_does(tmp_path):
    rows = human_rows(120)
    flags = {"generator": "a-model", "endpoint": "http://127.0.0.1:1/v1", "target_fpr": 0.2, "output": tmp_path / "out"}
    printed = run("build", write_jsonl(tmp_path / "rows.jsonl", rows), "--dry_run", **flags).out
    cost = hf_detect.build(pandas.DataFrame(rows), dry_run=True, **flags)
    assert cost and all(str(count) in printed.replace(",", "") for count in cost.values())
    with pytest.raises(InputError, match="meant 'generator'"):
        hf_detect.build(rows, dry_run=True, generatr="a-model", **flags)


def test_ablate_shares_its_runs_with_its_command(pan_flags, tmp_path, monkeypatch):
    study = tmp_path / "study.yaml"
    study.write_text("task: pan\nmetrics: [macro_f1]\nvariants:\n- name: plain\n")
    flags = pan_flags | {"max_steps": 1, "output": tmp_path / "runs"}
    table = hf_detect.ablate(study, **flags, use_cpu=True)
    monkeypatch.setattr(DetectorTrainer, "train", None)
    assert (
        run("ablate", study, *[f"--{name}={value}" for name, value in flags.items()], "--use_cpu").out == table + "\n"
    )
    with pytest.raises(InputError, match="Save the rows of train_file"):
        hf_detect.ablate(study, **flags | {"train_file": pandas.DataFrame(ROWS)})
