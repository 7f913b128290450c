"""`train`, `evaluate`, `calibrate` and `Detector`, on tables in memory."""

import logging
import os
import random
import sys
from copy import deepcopy

import numpy as np
import pandas
import pytest
import torch
import transformers
from datasets import Dataset

import hf_detect
from hf_detect import Detector, InputError
from tests.support.commands import assert_same_weights, run
from tests.support.rows import read_json, topic_rows, write_csv, write_jsonl

ROWS = [row | {"id": 90 - number, "source": "ab"[number % 2]} for number, row in enumerate(topic_rows(30, seed=4))]
TABLES = {
    "list": lambda rows: rows,
    "frame": lambda rows: pandas.DataFrame(rows, index=range(len(rows), 0, -1)),
    "typed frame": lambda rows: pandas.DataFrame(rows).convert_dtypes(),
    "dataset": lambda rows: Dataset.from_list(rows).with_format("numpy"),
    "columns": lambda rows: Dataset.from_list(rows)[:],
}


@pytest.mark.parametrize("table", TABLES)
def test_a_table_gives_what_its_file_does(table, topic_model, tmp_path):
    rows = [*ROWS, {"text": None, "label": None, "id": 1, "source": None}]
    data, file, detector = (
        TABLES[table](rows),
        write_jsonl(tmp_path / "rows.jsonl", rows),
        Detector.from_pretrained(topic_model),
    )
    predictions = detector.predict(data)
    assert predictions == detector.predict(file)
    assert [row["id"] for row in predictions] == [row["id"] for row in rows]
    assert [row["heads"] for row in predictions] == [
        row["heads"] for row in detector.predict(row["text"] for row in rows)
    ]
    assert hf_detect.evaluate(detector, data, slice_by="source") == hf_detect.evaluate(
        topic_model, file, slice_by=["source"]
    )


def test_cells_of_numpy_and_pandas_train_the_model_of_a_file(backbone, tmp_path):
    rows = [
        {"text": row["text"], "n": len(row["label"]) if n else None, "tags": list(set(row["label"]) & set("ai"))}
        for n, row in enumerate(ROWS)
    ]
    frame = pandas.DataFrame(rows).astype({"n": "Int64"}).assign(tags=[np.array(row["tags"]) for row in rows])
    options = {"model_name_or_path": backbone("roberta"), "label_columns": ["n", "tags"], "max_steps": 2}
    hf_detect.train("custom", train_file=frame, test_file=frame, output_dir=tmp_path / "frame", **options)
    run(
        "train",
        "custom",
        train_file=write_jsonl(tmp_path / "rows.jsonl", rows),
        output_dir=tmp_path / "file",
        **options,
    )
    assert_same_weights(tmp_path / "frame", tmp_path / "file", tolerance=0)
    assert len((tmp_path / "frame/results/predictions.jsonl").read_text().splitlines()) == 30


def test_evaluate_and_calibrate_are_their_commands(topic_model, tmp_path):
    plain, rows = topic_model.with_name("plain"), topic_rows(240, seed=7)
    file, detector = write_csv(tmp_path / "rows.csv", rows), Detector.from_pretrained(plain)
    run("evaluate", plain, file, output=tmp_path / "report", negative_label="road")
    assert hf_detect.evaluate(detector, rows, negative_label="road") == read_json(tmp_path / "report/metrics.json")

    before, options = detector.predict(rows), {"target_fpr": 0.2, "negative_label": "fruit"}
    run("calibrate", plain, file, output=tmp_path / "command", **options)
    calibrated = hf_detect.calibrate(detector, rows, output=tmp_path / "function", **options)
    loaded = [Detector.from_pretrained(tmp_path / name).predict(rows) for name in ("command", "function")]
    assert loaded[0] == loaded[1] == calibrated.predict(rows) != before == detector.predict(rows)


def test_embed_gives_what_the_heads_read(topic_model):
    detector, texts = Detector.from_pretrained(topic_model), [row["text"] for row in ROWS]
    inputs = transformers.AutoTokenizer.from_pretrained(topic_model, trust_remote_code=True)(
        texts, padding=True, return_tensors="pt"
    )
    expected = transformers.AutoModel.from_pretrained(topic_model, trust_remote_code=True)(**inputs).embeddings
    np.testing.assert_allclose(detector.embed(pandas.DataFrame(ROWS)), expected.detach(), atol=1e-5)
    assert (detector.embed("apple").shape, detector.embed([]).shape, detector.embed([""]).any()) == (
        (1, 32),
        (0, 32),
        False,
    )


def process_state():
    ours = logging.getLogger("hf_detect")
    return (
        (sys.stdout, sys.stderr, dict(os.environ), torch.get_num_threads()),
        (ours.level, list(ours.handlers), list(logging.root.handlers), transformers.logging.get_verbosity()),
        (random.getstate(), np.random.get_state()[1].tolist(), torch.get_rng_state().tolist()),
    )


def test_calls_leave_the_process_and_their_arguments_as_they_were(backbone, trainer_for, tmp_path, capsys):
    frame, callbacks, heads = pandas.DataFrame(ROWS), [], [{"name": "label", "balanced": True}]
    args = hf_detect.DetectorArguments(tmp_path / "trainer", max_steps=1, heads=heads)
    given = deepcopy((callbacks, heads, args.to_dict()))
    hf_detect.DetectorTrainer(backbone("roberta"), args, train_dataset=frame, callbacks=callbacks).train()

    before = process_state()
    options = {"model_name_or_path": backbone("roberta"), "max_steps": 1, "log_level": "error", "heads": heads}
    detector = hf_detect.train("custom", train_file=frame, callbacks=callbacks, output_dir=tmp_path / "out", **options)
    hf_detect.evaluate(hf_detect.calibrate(detector, topic_rows(30, 8), output=tmp_path / "calibrated"), frame)
    assert not capsys.readouterr().out
    assert hf_detect.main(["predict", str(tmp_path / "out"), "absent.csv"]) == 2
    assert process_state() == before
    assert (callbacks, heads, args.to_dict()) == given
    assert frame.equals(pandas.DataFrame(ROWS))


@pytest.mark.parametrize(
    ("task", "options", "message"),
    [
        ("custom", {"learning_rat": 1}, "'learning_rat' .meant 'learning_rate'"),
        ("pan", {"label_columns": ["a"]}, "unknown setting 'label_columns'"),
        ("exist", {"task": "2.1"}, "--task is '2.1'"),
        ("custom", {"folds": 0}, "--folds is 0"),
        ("costum", {}, "one of .*'custom'"),
    ],
)
def test_faults_in_keywords(task, options, message, tmp_path):
    with pytest.raises(InputError, match=message):
        hf_detect.train(task, train_file=ROWS, output_dir=tmp_path, **options)


@pytest.mark.parametrize(
    ("data", "message"),
    [
        (pandas.DataFrame({"body": ["a"]}), "no column 'text'; found 'body'"),
        (pandas.DataFrame([["a", "b"]], columns=["text", "text"]), "more than once"),
        ({"text": "one row"}, "not of equally long columns"),
        ([{"text": "a"}, "b"], "position 1: expected a dict"),
    ],
)
def test_a_table_that_cannot_be_read_is_never_scored_as_its_column_names(data, message, topic_model):
    with pytest.raises(InputError, match=message):
        Detector.from_pretrained(topic_model).predict(data)
