"""A task that is defined outside the package."""

from dataclasses import dataclass

import pytest
import requests

import hf_detect
from hf_detect.tasks import HeadLoss, Plan, SingleLabelHead, setting
from tests.support.commands import run
from tests.support.rows import read_jsonl, topic_rows, write_jsonl
from tests.support.server import serving

CLASSES = ["road", "light", "fruit"]


@dataclass
class Topic(hf_detect.Task):
    """What a text is about, for 100% of texts."""

    name = "topic"
    text_columns = ("body",)

    balanced: bool = setting(False, "Weigh the classes equally.")

    def defaults(self, given):
        return {"num_train_epochs": 5, "learning_rate": 5e-3}

    def plan(self, settings, examples, earlier=None):
        head = SingleLabelHead("topic", CLASSES, negative_label="road")
        return Plan([head], {"topic": HeadLoss(balanced=self.balanced)})


def rows(count, seed):
    return [
        {"id": number + 100, "body": row["text"], "topic": row["label"].upper()}
        for number, row in enumerate(topic_rows(count, seed))
    ]


def test_it_trains_predicts_and_is_served(backbone, tmp_path):
    train, test = write_jsonl(tmp_path / "train.jsonl", rows(120, 0)), write_jsonl(tmp_path / "test.jsonl", rows(30, 1))
    model = tmp_path / "model"
    flags = {"model_name_or_path": backbone("roberta"), "train_file": train, "test_file": test, "output_dir": model}
    run("train", "topic", "--balanced", **flags)
    config = hf_detect.DetectorConfig.from_pretrained(model)
    assert (config.task, config.main_head.classes, config.losses["topic"].balanced) == ("topic", CLASSES, True)
    assert hf_detect.evaluate(model, test)["accuracy"] > 0.9

    run("predict", model, test, output=tmp_path / "answers.jsonl")
    labels = [row["heads"]["topic"]["label"] for row in read_jsonl(tmp_path / "answers.jsonl")]
    assert sum(label.upper() == row["topic"] for label, row in zip(labels, rows(30, 1), strict=True)) > 27
    # Its ids are the user's, however much they look like a shared task's.
    assert read_jsonl(tmp_path / "model-answers/predictions.jsonl") == read_jsonl(tmp_path / "answers.jsonl")

    # The server's process has never imported the task.
    with serving(model) as server:
        answers = requests.post(server.url, json={"inputs": [row["body"] for row in rows(30, 1)]}).json()
    assert [answer[0]["label"] if isinstance(answer, list) else answer["label"] for answer in answers] == labels


def test_its_help_has_its_flag_and_its_defaults(capsys):
    with pytest.raises(SystemExit):
        hf_detect.main(["train", "topic", "--help"])
    printed = " ".join(capsys.readouterr().out.split())
    assert "Weigh the classes equally. Default: false." in printed
    assert "Passes over the training rows. Default: 5." in printed


def test_it_cannot_take_the_name_of_one_of_ours():
    with pytest.raises(hf_detect.InputError, match="has a task named 'pan' already"):
        type("Other", (Topic,), {"name": "pan"})
