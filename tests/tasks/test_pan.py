import json
import re

import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.metrics import accuracy_score, f1_score, recall_score

from hf_detect import Detector, PanMetric
from hf_detect.tasks.pan.task import CLASSES, SAMPLE
from tests.support.commands import refused, run
from tests.support.rows import pan_rows, read_jsonl, write_jsonl

GOLD = [{"id": 7, "label": 0}, {"id": 3, "label": 0}, {"id": 9, "label": 1}, {"id": 1, "label": 2}]
ANSWERS = [{"id": 7, "label": 0}, {"id": 3, "label": 1}, {"id": 9, "label": 1}, {"id": 1, "label": 1}]
WORKED_OUT = {
    "macro_recall": (1 / 2 + 1 + 0) / 3,
    "macro_f1": (2 / 3 + 1 / 2 + 0) / 3,
    "micro_f1": 0.5,
    "accuracy": 0.5,
}


def without_ids(rows):
    return [{"label": row["label"]} for row in rows]


def files(folder, gold, predicted):
    return {"gold": write_jsonl(folder / "gold.jsonl", gold), "pred": write_jsonl(folder / "pred.jsonl", predicted)}


def by_index(rows, first=0):
    return [row | {"id": index} for index, row in enumerate(rows, first)]


@pytest.mark.parametrize(
    ("gold", "predicted"),
    [
        (GOLD, ANSWERS[::-1]),
        (without_ids(GOLD), without_ids(ANSWERS)),
        (without_ids(GOLD), by_index(ANSWERS)[::-1]),
    ],
)
def test_score_matches_by_id_or_else_by_position(gold, predicted, tmp_path):
    printed = run("score", "pan", "--json", **files(tmp_path, gold, predicted)).out
    assert json.loads(printed) == pytest.approx(WORKED_OUT)


@pytest.mark.parametrize(
    ("gold", "predicted", "message"),
    [
        (GOLD, ANSWERS[1:], "'7'.*missing"),
        (GOLD, [*ANSWERS, ANSWERS[0]], "line 5: the id 7 is repeated from line 1"),
        (GOLD, [*ANSWERS, {"id": 2, "label": 0}], "'2'.*not in"),
        (GOLD, without_ids(ANSWERS), "has none"),
        (GOLD, [*ANSWERS[:3], {"id": 1, "label": 6}], "unknown label '6'"),
        (without_ids(GOLD), without_ids(ANSWERS[1:]), "4 rows"),
        (without_ids(GOLD), by_index(ANSWERS, 1), "'0'.*missing.*its index from 0"),
    ],
)
def test_score_refuses_files_that_do_not_match(gold, predicted, message, tmp_path):
    assert re.search(message, refused("score", "pan", **files(tmp_path, gold, predicted)))


@given(st.lists(st.tuples(st.integers(0, 5), st.integers(0, 5)), min_size=1, max_size=30))
def test_metric_agrees_with_scikit_learn(pairs):
    gold, predicted = zip(*pairs, strict=True)
    assert PanMetric(keep_in_memory=True).compute(predictions=predicted, references=gold) == pytest.approx(
        {
            "macro_recall": recall_score(gold, predicted, average="macro", zero_division=0),
            "macro_f1": f1_score(gold, predicted, average="macro"),
            "micro_f1": f1_score(gold, predicted, average="micro"),
            "accuracy": accuracy_score(gold, predicted),
        }
    )


def test_submission_keeps_ids_as_they_came_and_answers_a_null_text(pan_model, tmp_path):
    texts, ids = [row["text"] for row in pan_rows(4, seed=3)], [90, "007", 12, 5, 8]
    rows = [{"id": key, "text": text} for key, text in zip(ids, [*texts, None], strict=True)]
    log = run("submit", "pan", pan_model, write_jsonl(tmp_path / "test.jsonl", rows), output=tmp_path / "out.jsonl").err
    predictions = Detector.from_pretrained(pan_model).predict(texts)
    labels = [CLASSES.index(row["heads"]["authorship"]["label"]) for row in predictions] + [0]
    assert read_jsonl(tmp_path / "out.jsonl") == [{"id": i, "label": n} for i, n in zip(ids, labels, strict=True)]
    assert "1 empty" in log


def test_submission_gives_rows_without_ids_their_index(pan_model, tmp_path):
    rows = [{"text": row["text"], "label": row["label"]} for row in pan_rows(4, seed=3)]
    dev, output = write_jsonl(tmp_path / "dev.jsonl", rows), tmp_path / "out.jsonl"
    run("submit", "pan", pan_model, dev, output=output)
    answers = read_jsonl(output)
    assert [answer["id"] for answer in answers] == [0, 1, 2, 3]
    correct = sum(answer["label"] == row["label"] for answer, row in zip(answers, rows, strict=True))
    assert json.loads(run("score", "pan", "--json", gold=dev, pred=output).out)["accuracy"] == correct / 4


def test_with_no_training_file_it_uses_the_sample_and_says_so(backbone, tmp_path):
    flags = {"model_name_or_path": backbone("roberta"), "num_train_epochs": 1, "test_file": SAMPLE}
    assert "model-written" in run("train", "pan", **flags, output_dir=tmp_path).err
    assert "model-written" in (tmp_path / "README.md").read_text()
    assert "accuracy" in run("score", "pan", gold=SAMPLE, pred=tmp_path / "results" / "submission.jsonl").out
