import re
from collections import Counter

import numpy as np
import pytest

import hf_detect
from hf_detect import Detector, DetectorModel, DetectorTrainer
from hf_detect.inference.scorer import Scorer
from tests.support.commands import metrics_of, refused, run
from tests.support.rows import exist_items, pan_rows, read_jsonl, topic_rows, write_csv, write_json, write_jsonl


def unlabelled(rows):
    return [{"text": row["text"]} for row in rows]


@pytest.fixture
def student(backbone, tmp_path):
    folders = {"output_dir": tmp_path / "student", "augment_cache": tmp_path / "cache"}
    return {"model_name_or_path": backbone("bert"), "num_train_epochs": 1, "learning_rate": 5e-3, **folders}


@pytest.fixture
def trainers(monkeypatch):
    trained, train = [], DetectorTrainer.train
    monkeypatch.setattr(DetectorTrainer, "train", lambda self: trained.append(self) or train(self))
    return trained


def test_a_student_learns_from_unlabelled_texts_alone_and_says_what_its_metrics_mean(topic_model, student, tmp_path):
    texts = write_csv(tmp_path / "posts.csv", unlabelled(topic_rows(200, seed=5)))
    done = run("train", "custom", **student | {"num_train_epochs": 6}, teacher=topic_model, unlabelled_file=texts)
    said = done.err
    folder = student["output_dir"]
    assert hf_detect.evaluate(folder, topic_rows(60, seed=9))["macro_f1"] > 0.9
    assert all("how often the two agree" in output for output in (said, (folder / "README.md").read_text()))
    assert "Calibrate it too" in said
    config = hf_detect.DetectorConfig.from_pretrained(folder)
    assert config.cleaning == "tweet" and not config.heads[0].fitted.is_calibrated

    metrics = metrics_of(folder)
    assert metrics["labels_are_teachers"]
    card = (folder / "README.md").read_text()
    report = (folder / "results/report.html").read_text()
    assert re.search(rf"\nagreement_with_teacher +{metrics['accuracy']:.4f}\n", done.out)
    assert "| Head | Rows | Agreement with the teacher |" in card
    assert f"| label | {metrics['rows']} | {metrics['accuracy']:.1%} (" in card
    assert f"Agreement with the teacher<b>{metrics['accuracy']:.1%}" in report
    error_rates = (
        "accura|false.positive.rate|falsely|wrongly|recall|precision<|caught|another class|model-index|roc.auc"
    )
    assert re.findall(f"(?i){error_rates}|calibration error", done.out + card + report) == []


def test_targets_are_half_gold_and_no_dev_text_is_learnt(pan_model, student, trainers, caplog):
    train, dev, others = pan_rows(28, seed=2), pan_rows(7, seed=3), unlabelled(pan_rows(10, seed=4))
    shouted = {"text": dev[0]["text"].upper()}
    files = {
        "train_file": [*train, others[0] | {"label": None}],
        "dev_file": dev,
        "unlabelled_file": [*others[1:], shouted, {"text": ""}],
    }
    hf_detect.train("pan", **student, teacher=pan_model, **files)
    [examples] = [trainer.train_dataset for trainer in trainers]
    assert list(examples["text"]) == [row["text"] for row in train + others]
    assert "Left out 1 unlabelled texts that repeat" in caplog.text and "for an empty text: 1 of" in caplog.text
    assert "for having no label" not in caplog.text

    teacher = DetectorModel.from_pretrained(pan_model)
    batch = teacher.own_tokenizer()(list(examples["text"]), padding=True, return_tensors="pt")
    logits = teacher(**batch).head_logits.detach()
    expected = np.hstack([logits[:, :6].softmax(-1), logits[:, 6:].sigmoid()])
    gold = np.eye(6)[[row["label"] for row in train]]
    detected = [teacher.config.label2id[head.detects.name] for head in teacher.config.heads[1:]]
    expected[:28] = (expected[:28] + np.hstack([gold, gold[:, detected]])) / 2
    np.testing.assert_allclose(examples["labels"], expected, atol=1e-5)


@pytest.mark.parametrize("has_labels", [True, False])
def test_each_file_is_told_of_all_its_empty_and_repeated_rows(topic_model, student, tmp_path, has_labels):
    rows = [row | {"label": row["label"] if has_labels else ""} for row in topic_rows(30, seed=5)]
    train = write_csv(tmp_path / "train.csv", [row | {"site": "a"} for row in (*rows, rows[0] | {"text": ""})])
    posts = write_jsonl(
        tmp_path / "posts.jsonl", [{"text": text} for text in ["", "a pear", "", "a pear", "", "a lamp"]]
    )
    said = run("train", "custom", **student, teacher=topic_model, train_file=train, unlabelled_file=posts).err
    assert f"3 of 6 rows in {posts} (line 1, line 3, line 5)" in said
    assert said.count(f"1 of 31 rows in {train} (line 32)") == 1
    counts = "30 labelled texts and 2" if has_labels else "0 labelled texts and 32"
    assert f"scored {counts} others. Rows that repeat a text add nothing: 1." in said
    card = (student["output_dir"] / "README.md").read_text()
    assert has_labels or (f"texts in {train} and {posts}." in said and "train.csv" not in card)


def test_an_ensemble_is_scored_once_for_all_folds_and_runs(pan_model, pan_flags, student, tmp_path, monkeypatch):
    asked, tokenised = Counter(), Scorer.tokenise

    def counting(scorer, texts):
        asked.update(texts if scorer.folder == pan_model else ())
        return tokenised(scorer, texts)

    monkeypatch.setattr(Scorer, "tokenise", counting)
    texts = write_jsonl(tmp_path / "posts.jsonl", unlabelled(pan_rows(10, seed=4)) * 2)
    flags = pan_flags | student | {"teacher": [pan_model, pan_model], "unlabelled_file": texts}
    run("train", "pan", **flags, folds=2)
    run("train", "pan", **flags | {"output_dir": tmp_path / "probe"}, linear_probe=True)
    assert len(asked) == 53 and set(asked.values()) == {2}
    assert "labels_are_teachers" not in metrics_of(student["output_dir"])
    assert "10 unlabelled texts" in (student["output_dir"] / "fold-2" / "README.md").read_text()


def test_every_level_is_distilled_where_the_teacher_does_not_think_that_it_applies(
    exist_model, exist_flags, student, trainers, tmp_path
):
    posts = write_json(tmp_path / "posts.json", exist_items(20, seed=4))
    flags = {"dev_file": exist_flags["dev_file"], "unlabelled_file": posts}
    hf_detect.train("exist", **student, **flags, teacher=Detector.from_pretrained(exist_model))
    targets = np.array(trainers[0].train_dataset["labels"])
    assert len(targets) == 20 and ((targets > 0) & (targets < 1)).all()
    assert "teacher's answers" not in (student["output_dir"] / "results" / "report.html").read_text()
    assert metrics_of(student["output_dir"])["heads"].keys() == metrics_of(exist_model)["heads"].keys()


def test_a_student_is_not_calibrated_on_what_its_teacher_learnt(topic_model, student, tmp_path):
    others = topic_rows(40, seed=6)
    files = {"train_file": topic_rows(30, seed=5), "unlabelled_file": unlabelled(others)}
    hf_detect.train("custom", **student, **files, teacher=topic_model)
    for rows in (topic_rows(120), others):
        with pytest.raises(hf_detect.InputError, match="saw|seen"):
            hf_detect.calibrate(student["output_dir"], rows, output=tmp_path / "calibrated")


def test_what_cannot_be_distilled_is_refused(topic_model, pan_model, span_model, student, tmp_path):
    rows = write_jsonl(tmp_path / "rows.jsonl", topic_rows(40, topics=("fruit", "road", "light", "sand")))
    assert "'sand'" in refused("train", "custom", **student, teacher=topic_model, train_file=rows)
    assert "train pan" in refused("train", "custom", **student, teacher=pan_model, train_file=rows)
    assert "sentences" in refused("train", "machine", **student, teacher=span_model, unlabelled_file=rows)
    assert "needs a --teacher" in refused("train", "custom", **student, train_file=rows, unlabelled_file=rows)
    assert "--train_file" in refused("train", "custom", **student, teacher=topic_model)
    posts = write_csv(tmp_path / "posts.csv", [row | {"label": ""} for row in topic_rows(40)])
    assert "labelled rows" in refused("train", "custom", **student, teacher=topic_model, train_file=posts, folds=2)
    assert "--teacher" in refused("audit", rows, teacher=topic_model, output=tmp_path / "doubts.csv")
    over = student | {"output_dir": topic_model, "overwrite_output_dir": True}
    assert str(topic_model) in refused("train", "custom", **over, teacher=topic_model, unlabelled_file=rows)


def test_no_relative_of_a_dev_row_is_learnt(topic_model, student, trainers, tmp_path):
    rows = topic_rows(60, seed=5)
    run("augment", write_jsonl(tmp_path / "rows.jsonl", rows), augment="aeda", output=tmp_path / "variants.jsonl")
    hf_detect.train(
        "custom", **student, teacher=topic_model, train_file=rows, unlabelled_file=tmp_path / "variants.jsonl"
    )
    dev, variants = set(trainers[0].eval_dataset["text"]), read_jsonl(tmp_path / "variants.jsonl")
    held = {row["group"] for row in variants if row["text"] in dev}
    assert held and set(trainers[0].train_dataset["text"]) == {
        row["text"] for row in variants if row["group"] not in held
    }

    grouped = [row | {"group": n // 4} | ({"label": None} if n % 4 == 0 else {}) for n, row in enumerate(rows)]
    hf_detect.train("custom", **student | {"output_dir": tmp_path / "grouped"}, teacher=topic_model, train_file=grouped)
    train, dev = trainers[1].train_dataset, trainers[1].eval_dataset
    assert set(train["group"]).isdisjoint(dev["group"]) and len(train) == 4 * len(set(train["group"]))


def test_a_student_reads_its_teachers_context_and_leaves_dev_out(student, trainers, tmp_path):
    rows = [row | {"parent": f"river {n}"} for n, row in enumerate(topic_rows(40))]
    teacher = hf_detect.train(
        "custom", **student | {"output_dir": tmp_path / "teacher"}, train_file=rows, context_column="parent"
    )
    hf_detect.train("custom", **student, teacher=teacher, unlabelled_file=rows, dev_file=rows[:10])
    assert list(trainers[1].train_dataset["parent"]) == [row["parent"] for row in rows[10:]]
    assert trainers[1].model.config.context_columns == ["parent"]

    (tmp_path / "teacher" / "model.safetensors").touch()
    with pytest.raises(hf_detect.InputError, match="has changed since"):
        hf_detect.train("custom", **student | {"output_dir": tmp_path / "other"}, teacher=teacher, unlabelled_file=rows)
