import json

import pytest
import torch
from transformers import AutoModel, AutoTokenizer

from hf_detect import Detector, evaluate, train
from tests.support.commands import metrics_of, refused, run
from tests.support.documents import write_zip
from tests.support.rows import machine_rows, read_json, read_jsonl, span_rows, write_csv, write_jsonl


@pytest.fixture(scope="module")
def probe(tmp_path_factory, backbone):
    folder = tmp_path_factory.mktemp("probe") / "model"
    rows = {"train_file": machine_rows(60), "dev_file": machine_rows(20, seed=1), "test_file": machine_rows(4, seed=2)}
    options = {"linear_probe": True, "mean_pooling": True, "cleaning": "lowercase", "typos": 0.1}
    train("machine", model_name_or_path=backbone("roberta"), **rows, **options, output_dir=folder)
    return folder


def scored(tmp_path, gold, predicted):
    files = {
        name: write_jsonl(tmp_path / f"{name}.jsonl", [{"id": key, "label": label} for key, label in rows.items()])
        for name, rows in (("gold", gold), ("pred", predicted))
    }
    return ("score", "machine", "--json"), files


def test_the_official_metrics_by_hand(tmp_path):
    gold = {"a": 1, "b": 1, "c": 1, "d": 0, "e": 0, "f": 0}
    command, files = scored(tmp_path, gold, {"f": 0.1, "a": 0.9, "b": 0.5, "c": 0.2, "d": 0.6})
    expected = {
        "roc_auc": 5.5 / 9,
        "brier": 1 - (0.01 + 0.25 + 0.64 + 0.36 + 0.25 + 0.01) / 6,
        "c_at_1": (2 + 2 * 2 / 6) / 6,
        "f1": 2 / 5,
        "f05u": 1.25 / (1.25 + 0.25 * (1 + 2) + 1),
    }
    done = run(*command, **files)
    assert json.loads(done.out) == pytest.approx(expected | {"mean": sum(expected.values()) / 5})
    assert "lacks 1 id(s) ('e')" in done.err


@pytest.mark.parametrize(
    ("gold", "predicted", "cause"),
    [
        ({"a": 1, "b": 0}, {"a": 1, "z": 0}, "'z'"),
        ({"a": 1, "b": 0}, {"a": 87, "b": 0}, "from 0 to 1"),
        ({"a": 1, "b": 0}, {"a": None, "b": 0}, "from 0 to 1"),
        ({"a": 1, "b": 1}, {"a": 1, "b": 0}, "need both kinds"),
        ({"a": 1, "b": 3}, {"a": 1, "b": 0}, "'3'"),
    ],
)
def test_what_cannot_be_scored_is_refused(gold, predicted, cause, tmp_path):
    command, files = scored(tmp_path, gold, predicted)
    assert cause in refused(*command, **files)


def test_a_probe_on_crops_learns_and_loads_by_auto_model(probe):
    assert metrics_of(probe)["roc_auc"] == 1
    assert [row["id"] for row in read_jsonl(probe / "results/submission.jsonl")] == ["t0", "t1", "t2", "t3"]
    assert read_json(probe / "config.json")["format_version"] == 3
    model = AutoModel.from_pretrained(probe, trust_remote_code=True)
    inputs = AutoTokenizer.from_pretrained(probe, trust_remote_code=True)("Apple RIVER  candle", return_tensors="pt")
    scores = Detector.from_pretrained(probe).predict("apple river candle")[0]["heads"]["machine"]["scores"]
    torch.testing.assert_close(model(**inputs).logits.softmax(-1)[0].tolist(), [scores["human"], scores["machine"]])


@pytest.mark.parametrize(("model", "head"), [("probe", "machine"), ("pan_model", "authorship")])
def test_a_submission_is_one_minus_the_probability_of_human(model, head, request, tmp_path):
    model = request.getfixturevalue(model)
    rows = [{"id": row["id"], "text": row["text"]} for row in machine_rows(4, seed=3)]
    test_file = write_jsonl(tmp_path / "dataset.jsonl", [*rows, {"id": "none", "text": " "}])
    run("submit", "machine", model, test_file, tmp_path / "out")
    run("submit", "machine", model, test_file, output=tmp_path / "named.jsonl")
    [written] = (tmp_path / "out").glob("*")
    human = [next(iter(row["heads"][head]["scores"].values())) for row in Detector.from_pretrained(model).predict(rows)]
    assert read_jsonl(written) == read_jsonl(tmp_path / "named.jsonl")
    assert {row["id"]: row["label"] for row in read_jsonl(written)} == pytest.approx(
        {row["id"]: 1 - score for row, score in zip(rows, human, strict=True)} | {"none": 0.5}, abs=1e-5
    )


def test_a_submission_needs_a_model_of_authorship_and_somewhere_to_go(topic_model, probe, tmp_path):
    test_file = write_jsonl(tmp_path / "dataset.jsonl", machine_rows(2))
    assert "train machine" in refused("submit", "machine", topic_model, test_file, output=tmp_path / "out.jsonl")
    assert "--output" in refused("submit", "machine", probe, test_file)
    assert "input" in refused("submit", "machine", probe, test_file.rename(tmp_path / "submission.jsonl"), tmp_path)


def test_spans_are_read_from_a_sheet_and_as_pairs(span_model, tmp_path):
    rows = span_rows(8, seed=4)
    pairs = [
        row | {"spans": json.dumps([[span["start"], span["end"], "Machine"] for span in row["spans"]])} for row in rows
    ]
    run("evaluate", span_model, write_jsonl(tmp_path / "rows.jsonl", rows), output=tmp_path / "a")
    run("evaluate", span_model, write_csv(tmp_path / "rows.csv", pairs), output=tmp_path / "b")
    first, second = (read_json(tmp_path / name / "metrics.json")["sentences"] for name in "ab")
    assert first == second
    assert first["texts_with_one_boundary"] == 4


def evaluated(model, data):
    metrics = evaluate(model, data)
    return metrics["rows"], metrics["heads"], metrics["sentences"]


def as_triples(row):
    return [[span["start"], span["end"], "machine"] for span in row["spans"]]


def as_entities(row):
    return [{"label": "machine", "start_offset": start, "end_offset": end} for start, end, _ in as_triples(row)]


@pytest.mark.parametrize(
    "exported",
    [
        lambda row: {"label": as_triples(row), "Comments": []},
        lambda row: {"labels": as_triples(row)},
        lambda row: {"entities": as_entities(row), "relations": []},
        lambda row: (
            {"answer": "accept", "_view_id": "spans_manual"} | ({"spans": row["spans"]} if row["spans"] else {})
        ),
    ],
    ids=["doccano", "doccano 1.0", "doccano with relations", "Prodigy"],
)
def test_spans_are_read_from_labelling_tools(exported, span_model):
    rows = span_rows(8, seed=4)
    export = [{"id": number, "text": row["text"], **exported(row)} for number, row in enumerate(rows)]
    assert evaluated(span_model, export) == evaluated(span_model, rows)


def test_spans_that_prodigys_annotator_did_not_accept_are_left_out(span_model):
    rows = span_rows(8, seed=4)
    refusal = {"start": 0, "end": 3, "answer": "reject"}
    export = [row | {"answer": "accept", "spans": [*row["spans"], refusal]} for row in rows]
    for answer in ("reject", "ignore"):
        export += [row | {"answer": answer} for row in span_rows(4, seed=5)]
        export.append(span_rows(2, seed=6)[1] | {"answer": answer, "label": "machine"})
    assert evaluated(span_model, export) == evaluated(span_model, rows)


def test_a_text_that_another_of_doccanos_annotators_marked_is_no_humans(span_model, tmp_path):
    rows, members = span_rows(8, seed=4), {}
    for name, numbers in {"ann.jsonl": range(4), "bo.jsonl": range(4, 8)}.items():
        labels = [as_triples(row) if number in numbers else [] for number, row in enumerate(rows)]
        export = [{"id": number, "text": row["text"], "label": labels[number]} for number, row in enumerate(rows)]
        members[name] = write_jsonl(tmp_path / name, export).read_text()
    metrics, expected = evaluate(span_model, write_zip(tmp_path / "export.zip", members)), evaluate(span_model, rows)
    assert (metrics["rows"], metrics["accuracy"]) == (8, expected["accuracy"])
    assert metrics["sentences"]["texts_with_one_boundary"] == 4


def test_training_on_doccanos_spans_learns_sentences(backbone, tmp_path):
    rows = [{"text": row["text"], "label": as_triples(row)} for row in span_rows(20)]
    options = {"model_name_or_path": backbone("roberta"), "linear_probe": True, "mean_pooling": True}
    detector = train("machine", train_file=rows, **options, output_dir=tmp_path)
    assert len(detector.predict(rows[0]["text"], spans=True)[0]["spans"]) > 0


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"spans": [[3, 4000]]}, "not within the text"),
        ({"spans": "yes"}, "where ranges belong"),
        ({"spans": [[0, 4, "PERSON"]]}, "'PERSON'"),
        ({"spans": [[0, 4]], "label": 0}, "Mend one of them"),
    ],
)
def test_spans_that_cannot_be_right_are_refused(change, cause, span_model, tmp_path):
    first, *others = span_rows(4)
    file = write_jsonl(tmp_path / "rows.jsonl", [first | change, *others])
    assert cause in refused("evaluate", span_model, file, output=tmp_path / "out")


def test_a_probe_says_that_it_will_not_score_sentences(backbone, tmp_path):
    file = write_jsonl(tmp_path / "rows.jsonl", span_rows(24))
    flags = {"model_name_or_path": backbone("roberta"), "train_file": file, "output_dir": tmp_path / "out"}
    assert "will not score sentences" in run("train", "machine", "--linear_probe", mean_pooling=False, **flags).err
    assert "does not score sentences" in refused("predict", tmp_path / "out", file, "--spans")


@pytest.mark.parametrize("options", [{"learning_rate": 0}, {"linear_probe": True, "probe_penalty": 1000}])
def test_a_warm_start_keeps_the_sentence_scores(options, span_model, tmp_path):
    rows = {"train_file": machine_rows(16), "dev_file": machine_rows(4, seed=1)}
    later = train("machine", model_name_or_path=span_model, **rows, **options, output_dir=tmp_path)
    text = span_rows(2, seed=5)[1]["text"]
    before, after = (model.predict(text, spans=True)[0] for model in (Detector.from_pretrained(span_model), later))
    assert [span["score"] for span in after["spans"]] == pytest.approx(
        [span["score"] for span in before["spans"]], abs=0.05
    )
