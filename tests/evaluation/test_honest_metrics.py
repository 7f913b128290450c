"""Metrics never flatter, and never stand for something else."""

import re

import numpy as np
import pytest
import torch
from transformers import BertTokenizer

from hf_detect import Detector, calibrate, evaluate, train
from hf_detect.data.labels.gold import Gold
from hf_detect.evaluation import calibration
from hf_detect.model.single_label import SingleLabelHead
from tests.support.backbones import save_backbone
from tests.support.commands import metrics_of, refused, run
from tests.support.reading import inspected
from tests.support.rows import CUES, FILLER, pan_rows, read_json, read_jsonl, topic_rows, write_csv, write_jsonl


@pytest.fixture
def probe(backbone, tmp_path):
    options = {"model_name_or_path": backbone("roberta"), "linear_probe": True, "output_dir": tmp_path / "model"}
    return lambda rows, **more: train("custom", train_file=rows, **options | more)


def test_no_temperature_is_fitted_to_one_class(topic_model, tmp_path, caplog):
    calibrate(
        topic_model.with_name("plain"),
        topic_rows(90, 5, ["fruit"]),
        output=tmp_path,
        target_fpr=0.2,
        negative_label="fruit",
    )
    stored = read_json(tmp_path / "results/calibration.json")
    assert (stored["label_temperature"], "calibration_error_after" in stored) == (1, False)
    assert "All rows have the same label" in caplog.text


@pytest.mark.parametrize(("overconfidence", "kept"), [(1, range(3)), (3, [30])])
def test_a_temperature_is_kept_only_where_it_helps_on_unseen_rows(overconfidence, kept):
    head, temperatures = SingleLabelHead("head", ["a", "b", "c"]), []
    for seed in range(30):
        logits = 1.5 * torch.randn(300, 3, generator=(generator := torch.Generator().manual_seed(seed))).double()
        gold = np.eye(3)[torch.multinomial(logits.softmax(-1), 1, generator=generator)[:, 0]]
        temperatures.append(
            calibration.tested_temperature(head, Gold(gold, gold), overconfidence * logits)[0].fitted.temperature
        )
    assert sum(temperature != 1 for temperature in temperatures) in kept
    assert np.median(temperatures) == pytest.approx(overconfidence, rel=0.1)


def test_on_negative_rows_alone_the_headline_is_the_false_positive_rate_beside_its_target(topic_model, tmp_path):
    rows = write_jsonl(tmp_path / "rows.jsonl", topic_rows(40, 6, ["fruit"]))
    printed = run("evaluate", topic_model, rows, output=tmp_path / "report").out
    assert re.match(r" +model +95% interval\nfalse_positive_rate +0\.\d{4} .*\ntarget_fpr +0\.2000\n", printed)
    assert "macro" not in printed
    cards = re.findall(r'<div class="card[^>]*>([\w ]+)', (tmp_path / "report/report.html").read_text())
    assert cards == ["Falsely accused", "Target", "No verdict"]


def test_a_pan_model_on_zeros_and_ones_says_what_one_was_taken_for(pan_model, caplog):
    evaluate(pan_model, [row for row in pan_rows(28, 3) if row["label"] < 2])
    assert re.search(
        "four of PAN's six classes are absent. 1 is read as 'human-written, then machine-polished'", caplog.text
    )


def test_what_a_model_can_be_evaluated_on_is_scored_and_the_rest_counted(probe, caplog):
    rows = [row | {"tags": [row["label"], "any"]} for row in topic_rows(60)]
    detector = probe(rows, label_columns=["label", "tags"])
    complete = evaluate(detector, rows)
    odd = evaluate(
        detector, [*(row | {"tags": [*row["tags"], "new"]} for row in rows), {"text": "apple", "label": "nut"}]
    )
    assert (odd["unknown_labels"], odd["heads"]) == ({"new": 60, "nut": 1}, complete["heads"])
    assert re.search(r"no class for.*'new' \(60\), 'nut' \(1\)", caplog.text)
    first_alone = evaluate(detector, topic_rows(60))
    assert first_alone["heads"] == {"label": complete["heads"]["label"]}
    assert "No label for 'tags', but used for other heads: 60 of 60" in caplog.text


@pytest.mark.parametrize("groups", [{}, {"group": ""}], ids=["no column", "a blank one"])
def test_a_texts_variants_stay_on_one_side_of_the_split(groups, trainer_for, tmp_path):
    rows = write_csv(tmp_path / "rows.csv", [row | groups | {"n": n} for n, row in enumerate(topic_rows(30))])
    run("augment", rows, augment="aeda", augment_cache=tmp_path, output=tmp_path / "more.csv")
    trainer = trainer_for(train_dataset=tmp_path / "more.csv", eval_dataset=None, dev_fraction=0.3)
    assert len(trainer.eval_dataset) == 18
    assert not set(trainer.train_dataset["n"]) & set(trainer.eval_dataset["n"])


def test_a_column_named_group_is_announced_and_can_be_named_or_switched_off(trainer_for, tmp_path):
    rows = [row | {"group": n % 4, "author": n // 6} for n, row in enumerate(topic_rows(120))]
    path = write_csv(tmp_path / "rows.csv", rows)
    assert "--group_column none" in inspected(path)["warnings"][0]
    assert not inspected(path, group_column="none")["warnings"]
    assert "no column 'writer'" in refused("inspect", path, group_column="writer")
    trainers = [
        trainer_for(train_dataset=rows, eval_dataset=None, group_column=name) for name in (None, "author", "none")
    ]
    shared = [
        [bool(set(trainer.train_dataset[name]) & set(trainer.eval_dataset[name])) for name in ("group", "author")]
        for trainer in trainers
    ]
    assert shared == [[False, True], [True, False], [True, True]]


def test_a_head_named_mean_keeps_its_metrics_apart_from_the_means(probe, tmp_path):
    probe([row | {"mean": "ab"[n // 3 % 2]} for n, row in enumerate(topic_rows(90))], label_columns=["label", "mean"])
    metrics = metrics_of(tmp_path / "model")
    assert metrics["head_mean_macro_f1"] == metrics["heads"]["mean"]["metrics"]["macro_f1"] < metrics["macro_f1"]
    assert metrics["mean_macro_f1"] == pytest.approx((metrics["head_mean_macro_f1"] + metrics["macro_f1"]) / 2)


def test_a_text_that_the_tokenizer_does_not_know_is_flagged(probe, tmp_path, caplog):
    folder = save_backbone("bert", tmp_path / "bert")
    words = ["[UNK]", "[PAD]", "[CLS]", "[SEP]", "[MASK]", *FILLER, *CUES]
    BertTokenizer(vocab={word: number for number, word in enumerate(words)}, strip_accents=False).save_pretrained(
        folder
    )
    emoji = "😀 😡 🙄 🤮 👍 💀"
    probe([*topic_rows(30), {"text": emoji, "label": "road"}], model_name_or_path=folder, dev_file=topic_rows(6, 1))
    assert "In 1 of 31 training texts, the tokenizer knows under half" in caplog.text
    for models in ([tmp_path / "model"], [tmp_path / "model"] * 2):
        predictions = Detector.from_pretrained(models).predict([emoji, "the green apple under a stone 😀"])
        assert [row["flags"] for row in predictions] == [["unknown_tokens"], []]


def test_an_escape_code_in_a_class_name_stays_text(backbone, tmp_path):
    rows = write_jsonl(tmp_path / "rows.jsonl", topic_rows(20, topics=["\x1b[2Ja", "b\x9b1m"]))
    trained = run(
        "train",
        "custom",
        model_name_or_path=backbone("roberta"),
        train_file=rows,
        test_file=rows,
        max_steps=1,
        output_dir=tmp_path / "out",
    )
    printed = [trained, run("inspect", rows), run("predict", tmp_path / "out", rows)]
    assert not re.search("[\x1b\x9b]", "".join(result.out + result.err for result in printed))
    assert "\\x1b[2Ja" in printed[1].out
    assert "\x1b[2Ja" in read_jsonl(tmp_path / "out/results/predictions.jsonl")[0]["heads"]["label"]["scores"]


def test_the_test_file_can_be_standard_input(pan_flags, tmp_path, monkeypatch):
    with pan_flags["dev_file"].open() as rows:
        monkeypatch.setattr("sys.stdin", rows)
        run("train", "pan", **pan_flags, test_file="-", output_dir=tmp_path)
    assert len(read_jsonl(tmp_path / "results/submission.jsonl")) == 7
