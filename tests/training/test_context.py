import json
import shutil
from random import Random

import pytest
import requests
import torch
from transformers import AutoModel, AutoTokenizer, pipeline

import hf_detect
from hf_detect import Detector
from tests.support.commands import main_scores, refused, run
from tests.support.rows import cued_text, read_json, topic_rows, write_csv, write_json
from tests.support.server import serving


def replies(count, seed=0):
    """Only the parent says what the label is."""
    random = Random(seed)
    return [
        {"text": cued_text(random), "parent": row["text"], "title": "paper" * (n % 3 == 0), "label": row["label"]}
        for n, row in enumerate(topic_rows(count, seed, ("no", "yes")))
    ]


@pytest.fixture(scope="module")
def model(backbone, tmp_path_factory):
    options = {"learning_rate": 5e-3, "num_train_epochs": 6, "mean_pooling": True, "max_length": 64}
    folder = tmp_path_factory.mktemp("context") / "model"
    flags = {"context_column": ["parent", "title"], "model_name_or_path": backbone("roberta"), "output_dir": folder}
    hf_detect.train("custom", train_file=replies(160), **flags, **options)
    return folder


def test_it_learns_from_the_context_and_every_route_agrees(model, tmp_path, trainer_for):
    rows = replies(120, seed=1)
    assert hf_detect.evaluate(model, rows, attacks="whitespace")["attacks"]["whitespace"]["macro_f1"] > 0.95
    calibrated = hf_detect.calibrate(model, rows, output=tmp_path / "bound", target_precision=0.8)
    assert hf_detect.evaluate(calibrated, replies(40, seed=2))["precision"] > 0.95

    rows = [*rows[:8], rows[8] | {"parent": "bridge " * 200 + "apple"}, rows[9] | {"parent": "", "title": ""}]
    expected = main_scores(Detector.from_pretrained(model).predict(rows))
    pairs = [{"text": row["text"], "text_pair": f"{row['parent']} {row['title']}".strip()} for row in rows]
    run("export", model, output=tmp_path / "onnx")
    printed = run("predict", model, file := write_csv(tmp_path / "rows.csv", rows)).out
    with serving(model) as server:
        served = requests.post(f"{server.url}/detect", json={"inputs": pairs}).json()
        by_column = [{name: row[name] for name in ("text", "title", "parent")} for row in rows]
        named = requests.post(f"{server.url}/detect", json={"inputs": by_column}).json()
        dropped = requests.post(f"{server.url}/file?suffix=.csv", data=file.read_bytes()).json()["predictions"]
        assert "no_context" in requests.post(f"{server.url}/detect", json={"inputs": "apple"}).json()[0]["flags"]
    stock = pipeline("text-classification", model=str(model), trust_remote_code=True)(pairs, top_k=None)
    plain = AutoModel.from_pretrained(model, trust_remote_code=True)
    tokenizer = AutoTokenizer.from_pretrained(model, truncation_side="left")
    encoded = (tokenizer(*pair.values(), truncation="only_second", return_tensors="pt") for pair in pairs)
    trainer = trainer_for(model=model, train_dataset=None, eval_dataset=None)
    for scores in (
        *map(main_scores, (served, named, dropped, list(map(json.loads, printed.splitlines())))),
        *(
            main_scores(Detector.from_pretrained(source).predict(pairs))
            for source in (tmp_path / "onnx", [model, model])
        ),
        torch.tensor(
            [[answer["score"] for answer in sorted(row, key=lambda answer: answer["label"])] for row in stock]
        ),
        torch.cat([plain(**inputs).logits.softmax(-1) for inputs in encoded]),
        torch.tensor(trainer.predict(rows).predictions).softmax(-1).float(),
    ):
        torch.testing.assert_close(scores, expected, atol=1e-4, rtol=0)


def test_a_sheet_keeps_a_context_that_was_given_as_the_second_text(model, tmp_path):
    pairs = [{"text": row["text"], "text_pair": row["parent"]} for row in replies(6)]
    run("predict", model, write_csv(tmp_path / "pairs.csv", pairs), output=tmp_path / "queue.xlsx")
    predict = Detector.from_pretrained(model).predict
    for rows in (tmp_path / "queue.xlsx", [*pairs, {"text": "a", "parent": "", "title": ""}]):
        torch.testing.assert_close(main_scores(predict(rows))[:6], main_scores(predict(pairs)), atol=1e-5, rtol=0)


def test_a_warm_start_with_another_context_says_that_its_record_of_rows_is_incomplete(model, tmp_path):
    flags = {"model_name_or_path": model, "context_column": ["title", "parent"], "max_steps": 1}
    hf_detect.train("custom", train_file=replies(30, seed=5), output_dir=tmp_path / "m", **flags)
    file = write_csv(tmp_path / "first.csv", replies(60))
    assert "Model B has no full record" in run("compare", model, tmp_path / "m", file).err


def test_the_context_is_truncated_before_the_text_is(model, tmp_path):
    whole = shutil.copytree(model, tmp_path / "whole")  # a copy that reads no text in passages
    write_json(whole / "config.json", read_json(whole / "config.json") | {"long_words": 0})
    detector = Detector.from_pretrained(whole)
    for words in range(12, 70, 3):
        row = {"text": "river " * words + "stone", "parent": "bridge " * 90, "title": ""}
        long, longer, other = main_scores(
            detector.predict(
                [row, row | {"parent": "apple " + row["parent"]}, row | {"text": "river " * words + "green"}]
            )
        )
        assert torch.allclose(long, longer, atol=1e-7) and not long.equal(other)


def test_each_passage_of_a_long_text_has_the_context(model):
    passage = "green river and stone. " * (read_json(model / "config.json")["passage_words"] // 4)
    rows = [{"text": text, "parent": "apple", "title": ""} for text in (passage, passage * 20)]
    short, long = main_scores(Detector.from_pretrained(model).predict(rows))
    torch.testing.assert_close(long, short, atol=1e-5, rtol=0)


def test_a_long_conversation_loses_its_earliest_turns(model, trainer_for):
    turns = ["the river and the stone"] * 41
    conversations = (turns, ["apple", *turns[1:]], [*turns[:-1], "apple"])
    rows = [{"text": "green paper", "parent": parent, "title": "", "label": "no"} for parent in conversations]
    same, other_first, other_last = main_scores(Detector.from_pretrained(model).predict(rows))
    assert torch.allclose(same, other_first, atol=1e-7) and not torch.allclose(same, other_last, atol=1e-5)

    rows += [row | {"label": "yes"} for row in rows]
    trainer = trainer_for(train_dataset=rows, eval_dataset=rows, context_column=["parent"], max_length=32)
    inputs = [trainer.processing_class.decode(ids) for ids in trainer.train_dataset["input_ids"]]
    assert ["apple" in text for text in inputs] == [False, False, True] * 2


def test_a_missing_context_is_never_passed_over(model, tmp_path):
    file = write_csv(tmp_path / "rows.csv", topic_rows(30, topics=("no", "yes")))
    assert "no column 'parent'" in refused("predict", model, file)
    assert "no column 'parent'" in refused(
        "train", "custom", model_name_or_path=model, train_file=file, output_dir=tmp_path / "m"
    )
    assert "holds the texts or their labels" in refused("inspect", file, context_column="Label")
    assert "no_context" in Detector.from_pretrained(model).predict("apple " * 9)[0]["flags"]
    assert json.loads((model / "config.json").read_text())["format_version"] == 3


@pytest.mark.parametrize("options", [{"crops": 1}, {"augment": ["aeda"]}])
def test_crops_and_variants_keep_their_context(options, trainer_for):
    rows = [row | {"parent": "forest"} for row in replies(12)]
    trainer = trainer_for(train_dataset=rows, eval_dataset=rows, context_column=["parent"], **options)
    assert all("forest" in trainer.processing_class.decode(ids) for ids in trainer.train_dataset["input_ids"])
