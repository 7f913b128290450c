"""Training a finished detector further."""

import re
import shutil

import pytest
import torch
from transformers import AutoModel

from hf_detect import Detector, InputError, calibrate, evaluate, train
from tests.support.commands import main_scores, refused, run
from tests.support.rows import exist_items, pan_rows, read_json, topic_rows, write_json, write_jsonl

TOPICS = ("fruit", "road", "light", "arid")
TEXTS = [row["text"] + " @someone" for row in topic_rows(9, seed=3)]


def heads_of(model):
    return {head["name"]: head for head in read_json(model / "config.json")["head_list"]}


def test_it_keeps_what_it_knew_adds_classes_and_heads_and_drops_its_calibration(topic_model, tmp_path):
    rows = [row | {"size": "big" if row["label"] == "road" else "small"} for row in topic_rows(160, 2, TOPICS)]
    flags = {"train_file": write_jsonl(tmp_path / "rows.jsonl", rows), "learning_rate": 3e-3, "num_train_epochs": 5}
    log = run(
        "train",
        "custom",
        model_name_or_path=topic_model,
        label_columns="size",
        **flags,
        output_dir=(model := tmp_path / "model"),
    ).err
    assert re.search(
        "(?s)calibration of .* is dropped.*gains the class 'arid'.*gains the head 'size'.*Before training", log
    )
    before, after = heads_of(topic_model)["label"], heads_of(model)
    assert (before["temperature"] != 1, "accuse_below" in before) == (True, True)
    assert (after["label"]["temperature"], "accuse_below" in after["label"]) == (1, False)
    assert [head["classes"] for head in after.values()] == [[*before["classes"], "arid"], ["big", "small"]]
    assert after["label"]["negative_label"] == "fruit"
    assert min(evaluate(model, rows)[name] for name in ("accuracy", "size_accuracy")) > 0.9
    first, second = Detector.from_pretrained(model).predict(["apple @one", "apple @another"])
    assert first["heads"] == second["heads"]

    mixed = [*topic_rows(120), *rows, *topic_rows(40, 9, TOPICS)]
    log = run("calibrate", model, write_jsonl(tmp_path / "mixed.jsonl", mixed), output=tmp_path / "calibrated").err
    assert "saw them: 280 of 320 rows" in log


@pytest.mark.parametrize("options", [{}, {"use_peft": True}, {"use_peft": True, "load_in_4bit": True}], ids=str)
def test_with_nothing_learnt_it_is_the_same_detector(options, topic_model, tmp_path):
    plain = Detector.from_pretrained(topic_model.with_name("plain"))
    same = train(
        "custom",
        model_name_or_path=plain,
        train_file=topic_rows(30, 2),
        learning_rate=0,
        max_steps=1,
        output_dir=tmp_path,
        **options,
    )
    torch.testing.assert_close(main_scores(same.predict(TEXTS)), main_scores(plain.predict(TEXTS)), atol=1e-6, rtol=0)
    assert (tmp_path / "tokenizer.json").read_text() == (topic_model / "tokenizer.json").read_text()


def test_a_model_from_auto_model_is_trained_in_place(topic_model, trainer_for, tmp_path):
    model = AutoModel.from_pretrained(topic_model, trust_remote_code=True)
    trainer = trainer_for(model=model, train_dataset=topic_rows(48, 2, TOPICS))
    trainer.train()
    trainer.save_model()
    model.save_pretrained(tmp_path / "in-place")
    ours, theirs = (Detector.from_pretrained(tmp_path / name).predict(TEXTS) for name in ("out", "in-place"))
    assert main_scores(ours).equal(main_scores(theirs))
    assert list(ours[0]["heads"]["label"]["scores"])[-1] == "arid"


def test_a_probe_is_adjusted_and_keeps_a_class_that_the_new_rows_lack(backbone, tmp_path, caplog):
    options = {"model_name_or_path": backbone("roberta"), "linear_probe": True}
    first = train("custom", train_file=topic_rows(90), output_dir=tmp_path / "a", **options)
    second = train(
        "custom", model_name_or_path=first, train_file=topic_rows(40, 2, TOPICS[:2]), output_dir=tmp_path / "b"
    )
    assert "has the class 'light', so it may be forgotten" in caplog.text
    assert evaluate(second, topic_rows(60, 5))["macro_recall"] > 0.9
    assert (first.embed(TEXTS) == second.embed(TEXTS)).all()
    assert first.predict(TEXTS) != second.predict(TEXTS)


def test_harm_and_a_missing_record_are_told(topic_model, tmp_path, caplog):
    downloaded = shutil.copytree(topic_model, tmp_path / "downloaded", ignore=shutil.ignore_patterns("results"))
    files = {"train_file": topic_rows(96, 2, TOPICS[2::-1]), "dev_file": topic_rows(12, 4)}
    worse = train(
        "custom",
        model_name_or_path=downloaded,
        **files,
        learning_rate=0.01,
        num_train_epochs=3,
        load_best_model_at_end=False,
        output_dir=tmp_path / "out",
    )
    assert re.search(
        r"(?s)no record of its training rows.*was 1\.0000 before training, and is now 0\.[0-5]", caplog.text
    )
    calibrate(worse, topic_rows(30, 6), output=tmp_path / "calibrated")
    assert "rows that it has no record of" in caplog.text


def test_the_shared_tasks_keep_their_heads_in_a_warm_start(pan_model, exist_model, tmp_path):
    files = {
        "pan": write_jsonl(tmp_path / "pan.jsonl", pan_rows(28, 5)),
        "exist": write_json(tmp_path / "exist.json", exist_items(30, 5)),
    }
    for task, model in (("pan", pan_model), ("exist", exist_model)):
        run("train", task, model_name_or_path=model, train_file=files[task], max_steps=1, output_dir=tmp_path / task)
        for old, new in zip(heads_of(model).values(), heads_of(tmp_path / task).values(), strict=True):
            assert (new.keys(), new["classes"]) == (old.keys(), old["classes"])
            assert new.get("decoding", {}).get("information") == old.get("decoding", {}).get("information")
    flags = {"train_file": files["exist"], "output_dir": tmp_path / "no"}
    assert "--task all" in refused("train", "exist", model_name_or_path=exist_model, task="1.1", **flags)
    assert "`hf-detect train exist`" in refused(
        "train", "custom", model_name_or_path=exist_model, text_column="tweet", **flags
    )


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"cleaning": "letters"}, "keeps its cleaning, 'tweet'"),
        ({"mean_pooling": True}, "keeps its pooling"),
        ({"heads": [{"name": "label", "kind": "multi"}]}, "keeps its kind"),
        ({"train_dataset": [*topic_rows(9), {"text": "apple", "label": "fruit|road"}]}, "where one class belongs"),
        ({"train_dataset": [{"text": "apple", "topic": "fruit"}]}, "no column 'label'"),
    ],
)
def test_what_would_change_its_meaning_is_refused(options, message, topic_model, trainer_for):
    with pytest.raises(InputError, match=message):
        trainer_for(model=topic_model, **options)


def test_rows_that_a_loaded_model_learnt_from_in_between_are_not_taken_for_unseen(
    topic_model, trainer_for, tmp_path, caplog
):
    model = AutoModel.from_pretrained(topic_model, trust_remote_code=True)
    trainer_for("first", model=model, train_dataset=(first := topic_rows(30, 11))).train()
    second = trainer_for("second", model=model, train_dataset=topic_rows(30, 12))
    second.train()
    second.save_model()
    calibrate(tmp_path / "second", first, output=tmp_path / "calibrated")
    assert "rows that it has no record of" in caplog.text


def test_a_detector_whose_folder_was_replaced_is_not_taken_for_the_new_one(backbone, tmp_path):
    options = {"model_name_or_path": backbone("roberta"), "linear_probe": True, "output_dir": tmp_path / "out"}
    first = train("custom", train_file=topic_rows(30), **options)
    train("custom", train_file=topic_rows(30, 1), overwrite_output_dir=True, **options)
    with pytest.raises(InputError, match="has changed since"):
        calibrate(first, topic_rows(30, 2), output=tmp_path / "calibrated")
