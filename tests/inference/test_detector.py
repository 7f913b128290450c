"""`Detector`: frames, Arrow data, pickling and pushing."""

import json
import os
import pickle
import shutil
import tempfile
from concurrent.futures import ThreadPoolExecutor

import pandas
import pyarrow
import pytest
import torch
from datasets import ClassLabel, Dataset
from huggingface_hub import constants
from pyarrow import parquet

import hf_detect
from hf_detect import Detector, InputError
from tests.support.commands import run
from tests.support.fake_hub import REPO, fake_hub
from tests.support.rows import read_json, topic_rows, write_json, write_jsonl

ROWS = [row | {"id": 2**60 + number, "flags": "theirs"} for number, row in enumerate(topic_rows(12, seed=4))]
ROWS.append({"text": None, "label": None, "id": None, "flags": None})
TEXTS = [row["text"] for row in ROWS]
TOKEN = "hf_a_token"
ARROW = {
    "table": lambda table: table,
    "batch": lambda table: table.to_batches()[0],
    "batches": lambda table: iter(table.to_batches(5)),
    "reader": lambda table: table.to_reader(5),
}


@pytest.fixture(scope="module")
def detector(topic_model):
    return Detector.from_pretrained(topic_model)


@pytest.fixture
def hub(monkeypatch, tmp_path):
    with fake_hub(TOKEN) as hub:
        monkeypatch.setenv("HF_TOKEN", TOKEN)
        monkeypatch.setattr(constants, "HF_HUB_OFFLINE", False)
        monkeypatch.setattr(constants, "HF_HUB_CACHE", str(tmp_path / "cache"))
        monkeypatch.setattr(constants, "ENDPOINT", hub.endpoint)
        template = hub.endpoint + "/{repo_id}/resolve/{revision}/{filename}"
        monkeypatch.setattr(constants, "HUGGINGFACE_CO_URL_TEMPLATE", template)
        yield hub


def copy_of(model, folder):
    return shutil.copytree(model, folder, ignore=shutil.ignore_patterns("checkpoint-*"))


def test_a_frame_has_the_columns_and_cells_of_the_commands_table_and_the_inputs_index(detector, topic_model, tmp_path):
    file = write_jsonl(tmp_path / "rows.jsonl", ROWS)
    for name in ("out.csv", "out.parquet"):
        run("predict", topic_model, file, "--windows", "--keep_columns", output=tmp_path / name)
    data = pandas.DataFrame(ROWS, index=pandas.Index(list("aabcdefghijkl"), name="key"), dtype=object)
    frame = detector.predict_frame(data, windows=True, keep_columns=[])
    assert list(frame.columns) == list(pandas.read_csv(tmp_path / "out.csv").columns)
    pandas.testing.assert_index_equal(frame.index, data.index)
    expected = parquet.read_table(tmp_path / "out.parquet")
    assert pyarrow.Table.from_pandas(frame, expected.schema).to_pylist() == expected.to_pylist()


def test_a_frame_of_a_series_of_one_row_and_of_nothing(detector):
    data = pandas.DataFrame(ROWS[:3], index=[7, 5, 6])
    whole = detector.predict_frame(data)
    pandas.testing.assert_frame_equal(detector.predict_frame(data["text"]).drop(columns="id"), whole.drop(columns="id"))
    assert detector.predict_frame(data.loc[5]).index.tolist() == [5]
    for answerless in (data[:0], [None]):
        assert detector.predict_frame(answerless).dtypes[1:].equals(whole.dtypes[1:])


@pytest.mark.parametrize("kind", ARROW)
def test_arrow_data_is_read_as_its_rows(kind, detector):
    table = pyarrow.Table.from_pylist(ROWS)
    expected = detector.predict(ROWS, keep_columns=[])
    assert detector.predict(ARROW[kind](table), keep_columns=[]) == expected
    assert hf_detect.predict(detector, ARROW[kind](table), keep_columns=[]) == expected


def test_arrow_columns_class_labels_and_repeated_names(detector):
    assert detector.predict(pyarrow.chunked_array([TEXTS])) == detector.predict(TEXTS)
    rows = topic_rows(30, seed=4)
    names = ClassLabel(names=sorted({row["label"] for row in rows}, reverse=True))
    table = Dataset.from_list(rows).cast_column("label", names).data.table
    assert hf_detect.evaluate(detector, table) == hf_detect.evaluate(detector, rows)
    with pytest.raises(InputError, match="'text' more than once"):
        detector.predict(pyarrow.table([["a"], ["b"]], names=["text", "text"]))


@pytest.mark.parametrize("kind", ["calibrated", "ensemble", pytest.param("export", marks=pytest.mark.slow)])
def test_a_pickle_needs_no_folder_and_leaves_none(kind, topic_model, pan_model, request, tmp_path, monkeypatch):
    if kind == "export":
        models = [request.getfixturevalue("exported")]
    else:
        models = [topic_model] if kind == "calibrated" else [pan_model, pan_model]
    monkeypatch.chdir(tmp_path)
    folders = [copy_of(model, f"private-{number}") for number, model in enumerate(models)]
    original = Detector.from_pretrained(folders)
    expected = original.predict(TEXTS, windows=True)
    (tmp_path / "worker").mkdir()
    monkeypatch.chdir(tmp_path / "worker")
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path / "worker"))
    pickled = pickle.dumps(original)
    for folder in folders:
        shutil.rmtree(tmp_path / folder)

    worker = pickle.loads(pickled)
    with ThreadPoolExecutor(2) as threads:
        assert list(threads.map(lambda texts: worker.predict(texts, windows=True), [TEXTS] * 2)) == [expected] * 2
    assert not list((tmp_path / "worker").glob("*/model-1"))
    assert pickle.loads(pickle.dumps(worker)).predict(TEXTS, windows=True) == expected
    assert b"private-0" not in pickled and b"seen-v1.npy" not in pickled


def test_an_unpickled_detector_can_be_calibrated(detector, tmp_path):
    rows = topic_rows(240, seed=7)
    worker = pickle.loads(pickle.dumps(detector))
    worker.predict("apple")
    calibrated = hf_detect.calibrate(worker, rows, output=tmp_path / "model", threshold=0.4)
    del worker
    assert pickle.loads(pickle.dumps(calibrated)).predict(TEXTS) == calibrated.predict(TEXTS)


@pytest.mark.parametrize("change", [lambda folder: os.utime(folder / "model.safetensors", (0, 0)), shutil.rmtree])
def test_a_folder_that_has_changed_is_neither_pickled_nor_pushed(change, topic_model, hub, tmp_path):
    loaded = Detector.from_pretrained(copy_of(topic_model, tmp_path / "model"))
    change(tmp_path / "model")
    for send in (pickle.dumps, lambda detector: detector.push_to_hub(REPO)):
        with pytest.raises(InputError, match="has changed since this detector was loaded"):
            send(loaded)
    assert not hub.commits


def test_a_worker_keeps_the_precision_and_does_without_a_device_that_it_lacks(topic_model, caplog):
    original = Detector.from_pretrained(topic_model, device=torch.device("cpu"), dtype="bfloat16")
    state = original.__getstate__()
    assert state["device"] == "cpu"
    worker = Detector.__new__(Detector)
    worker.__setstate__(state | {"device": "cuda:3"})
    assert worker.predict(TEXTS) == original.predict(TEXTS)
    assert "no device 'cuda:3'" in caplog.text
    with pytest.raises(InputError, match="format version 2"):
        worker.__setstate__(state | {"format_version": 2})


def test_a_push_has_the_model_and_nothing_private(detector, topic_model, hub, tmp_path):
    folder = copy_of(topic_model, tmp_path / "private-folder")
    config = read_json(folder / "config.json")
    config["text_config"]["_name_or_path"] = "/home/private-folder/backbone"  # as earlier releases stored it
    write_json(folder / "config.json", config)
    (folder / "private-folder.csv").write_text("text\nprivate-folder\n")
    card = (folder / "README.md").read_bytes()
    hub.files["model.onnx"] = b"of an earlier push"

    Detector.from_pretrained(folder).push_to_hub(REPO)
    assert {"model.safetensors", "pipeline.py"} <= set(hub.files) and "model.onnx" not in hub.files
    for name, content in hub.files.items():
        assert "/" not in name and not name.startswith(".")
        assert not any(secret.encode() in content for secret in ("private-folder", str(topic_model.parent), TOKEN))
    assert f'model="{REPO}"' in hub.files["README.md"].decode() and b"## Calibration" in hub.files["README.md"]
    assert (folder / "README.md").read_bytes() == card

    pickled = pickle.dumps(Detector.from_pretrained(REPO))
    hub.files.clear()
    shutil.rmtree(tmp_path / "cache")
    assert pickle.loads(pickled).predict(TEXTS) == detector.predict(TEXTS)


def test_a_pushed_export_is_loaded_by_its_new_name(exported, hub):
    original = Detector.from_pretrained(exported)
    original.push_to_hub(REPO)
    assert f"Detector.from_pretrained({json.dumps(REPO)})" in hub.files["README.md"].decode()
    assert Detector.from_pretrained(REPO).predict(TEXTS) == original.predict(TEXTS)


def test_pushes_that_are_refused(detector, pan_model, hub, monkeypatch):
    with pytest.raises(InputError, match="exists and is public"):
        detector.push_to_hub(REPO, private=True)
    with pytest.raises(InputError, match="average of several"):
        Detector.from_pretrained([pan_model, pan_model]).push_to_hub(REPO)
    hub.fails_once = "validate-yaml"
    with pytest.raises(InputError, match="failed"):
        detector.push_to_hub(REPO)
    monkeypatch.setenv("HF_TOKEN", "hf_another")
    with pytest.raises(InputError, match="hf auth login"):
        detector.push_to_hub(REPO)
    assert not hub.commits
