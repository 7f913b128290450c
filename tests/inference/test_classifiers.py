"""Any transformers sequence classifier can stand where a finished detector does."""

import pickle
import shutil

import pytest
import torch
from safetensors.torch import load_file
from transformers import AutoModel, pipeline

import hf_detect
from hf_detect import Detector, DetectorArguments, DetectorTrainer, calibrate, evaluate, train
from hf_detect.model.stock_classifiers import TRUSTED_CLASSES
from tests.support.backbones import save_backbone
from tests.support.commands import main_scores, refused, run
from tests.support.rows import read_json, topic_rows, write_csv, write_json

TEXTS = ["apple  river\nstone", "the </s> bridge under a window , slowly", "qué"]
CLASSES = {"id2label": {0: "toxic", 1: "safe"}}
TAGS = {"id2label": {0: "toxic", 1: "threat", 2: "insult"}, "problem_type": "multi_label_classification"}


def assert_scores_of_pipeline(model, original, **options):
    expected = pipeline("text-classification", model=str(original), **options)(TEXTS, top_k=None)
    for answer, scores in zip(Detector.from_pretrained(model).predict(TEXTS), expected, strict=True):
        by_class = {entry["label"]: entry["score"] for entry in scores}
        assert answer["heads"]["label"]["scores"] == pytest.approx(by_class, abs=1e-5)


@pytest.mark.parametrize(
    ("kind", "options"),
    [
        ("bert", TAGS),
        ("roberta", CLASSES),
        ("xlm-roberta", {"id2label": {0: "LABEL_0"}}),
        ("deberta-v2", {"id2label": {0: "LABEL_0", 1: "LABEL_1"}}),
        ("distilbert", CLASSES),
        ("modernbert", CLASSES | {"classifier_pooling": "mean"}),
        ("gemma2", CLASSES | {"pad_token_id": None}),
    ],
)
def test_it_gives_the_scores_of_its_pipeline(kind, options, tmp_path):
    folder = save_backbone(kind, tmp_path / "classifier", **options)
    assert_scores_of_pipeline(folder, folder)
    [long] = Detector.from_pretrained(folder).predict("apple river " * 400)
    assert "windowed" in long["flags"]


@pytest.fixture
def classifier(tmp_path):
    return save_backbone("roberta", tmp_path / "classifier", **CLASSES)


def test_old_files_load_and_a_changed_folder_is_read_anew(classifier, tmp_path):
    assert "done once" in run("predict", classifier, file := write_csv(tmp_path / "a.csv", [{"text": "apple"}])).err
    assert "done once" not in run("predict", classifier, file).err
    weights = load_file(classifier / "model.safetensors")
    weights["classifier.out_proj.bias"] += torch.tensor([1.0, 0.0])
    torch.save(weights, classifier / "pytorch_model.bin")
    (classifier / "model.safetensors").unlink()
    assert_scores_of_pipeline(classifier, classifier)


def test_what_would_give_meaningless_scores_is_refused(classifier, backbone, tmp_path):
    file = write_csv(tmp_path / "a.csv", [{"text": "apple"}])
    assert "nor a transformers sequence classifier" in refused("predict", backbone("roberta"), file)
    shutil.copy(backbone("roberta") / "model.safetensors", classifier)
    assert "lacks the weights 'classifier" in refused("predict", classifier, file)
    write_json(classifier / "config.json", read_json(classifier / "config.json") | {"problem_type": "regression"})
    assert "regression model" in refused("predict", classifier, file)


def test_it_passes_through_every_command_and_calibration_makes_it_ours(classifier, tmp_path):
    rows = topic_rows(40, topics=("safe", "toxic"))
    file = write_csv(tmp_path / "rows.csv", rows)
    assert evaluate(classifier, rows)["false_positives"]["negative_label"] == "safe"
    calibrate(classifier, rows, output=tmp_path / "ours", threshold=0.6)
    assert_scores_of_pipeline(tmp_path / "ours", classifier)
    ids = torch.tensor([[0, 7, 9, 2]])
    logits = AutoModel.from_pretrained(tmp_path / "ours", trust_remote_code=True)(ids).logits
    stock = pipeline("text-classification", model=str(classifier)).model(ids).logits
    torch.testing.assert_close(logits.softmax(-1), stock.softmax(-1))
    assert str(tmp_path) not in "".join((tmp_path / "ours" / name).read_text() for name in ("README.md", "config.json"))
    assert "macro_f1" in run("compare", classifier, tmp_path / "ours", file).out
    run("export", classifier, output=tmp_path / "onnx")
    assert_scores_of_pipeline(tmp_path / "onnx", classifier)


def test_it_teaches_a_student_which_cleans_its_texts(classifier, backbone, tmp_path):
    options = {"teacher": classifier, "unlabelled_file": topic_rows(30), "max_steps": 1}
    train("custom", model_name_or_path=backbone("bert"), **options, output_dir=tmp_path / "student")
    config = read_json(tmp_path / "student/config.json")
    assert (config["label2id"], config["undo_evasion"]) == ({"toxic": 0, "safe": 1}, True)


def test_a_detector_of_machine_text_reads_documents_and_gives_no_verdict_before_calibration(tmp_path):
    folder = save_backbone("roberta", tmp_path / "tiny-openai-detector", id2label={0: "Fake", 1: "Real"})
    (essay := tmp_path / "essay.txt").write_text("The river runs under a stone.\nThe morning is green, slowly.\n")
    run("predict", folder, essay, output=tmp_path / "before.html")
    assert "hf-detect calibrate" in (tmp_path / "before.html").read_text()
    calibrate(
        folder,
        [{"text": essay.read_text() * n, "label": "Real"} for n in range(1, 11)],
        output=tmp_path / "ours",
        threshold=0.01,
    )
    assert len(Detector.from_pretrained(tmp_path / "ours").predict(essay)) == 1
    run("predict", tmp_path / "ours", essay, output=tmp_path / "after.html")
    assert "Likely written by a machine" in (tmp_path / "after.html").read_text()
    quoting = essay.read_text() + "> A quotation."
    models = (folder, tmp_path / "ours")
    assert ["left_out" in Detector.from_pretrained(model).predict(quoting)[0] for model in models] == [False, True]


def test_a_detector_of_something_else_that_has_llm_in_its_name_reads_lines(tmp_path):
    folder = save_backbone("roberta", tmp_path / "llm-prompt-injection-detector", **CLASSES)
    (lines := tmp_path / "prompts.txt").write_text("apple\nriver\n")
    assert len(Detector.from_pretrained(folder).predict(lines)) == 2


CODE = """
from pathlib import Path
from transformers import BertConfig, BertForSequenceClassification

Path({marker!r}).touch()

class OddConfig(BertConfig):
    model_type = "odd"

class OddClassifier(BertForSequenceClassification):
    config_class = OddConfig
"""


def test_its_own_code_runs_only_if_it_is_trusted(tmp_path):
    plain = save_backbone("bert", tmp_path / "plain", **CLASSES)
    odd = shutil.copytree(plain, tmp_path / "odd")
    (odd / "odd.py").write_text(CODE.format(marker=str(tmp_path / "has-run")))
    auto_map = {"AutoConfig": "odd.OddConfig", "AutoModelForSequenceClassification": "odd.OddClassifier"}
    write_json(odd / "config.json", read_json(odd / "config.json") | {"model_type": "odd", "auto_map": auto_map})
    file = write_csv(tmp_path / "rows.csv", topic_rows(20, topics=("safe", "toxic")))
    assert "--trust_remote_code" in refused("predict", odd, file) and not (tmp_path / "has-run").exists()
    run("calibrate", odd, file, "--trust_remote_code", threshold=0.5, output=tmp_path / "ours")
    for model in (odd, tmp_path / "ours"):
        TRUSTED_CLASSES.clear()  # as in a new process
        assert "--trust_remote_code" in refused("predict", model, file)
        expected = hf_detect.predict(model, [{"text": "apple"}], trust_remote_code=True)
        TRUSTED_CLASSES.clear()
        pickled = pickle.dumps(Detector.from_pretrained(model, trust_remote_code=True))
        TRUSTED_CLASSES.clear()
        assert pickle.loads(pickled).predict("apple") == expected
        assert_scores_of_pipeline(model, plain)


@pytest.mark.parametrize(
    ("options", "topics", "label_map", "said"),
    [
        (CLASSES, ("ok", "Toxic"), None, "kept: 'Toxic' starts from 'toxic', 'ok' starts from 'safe'."),
        (TAGS, ("NO", "YES"), ["YES=toxic", "NO="], "kept: 'YES' starts from 'toxic'. Dropped: 'threat', 'insult'."),
    ],
)
def test_training_starts_from_its_answers_for_the_classes_that_match(
    options, topics, label_map, said, tmp_path, capsys
):
    folder = save_backbone("roberta", tmp_path / "classifier", **options)
    args = DetectorArguments(label_map=label_map, fit_thresholds=False)
    trainer = DetectorTrainer(folder, args, train_dataset=topic_rows(20, topics=topics))
    assert said in capsys.readouterr().err
    rows = topic_rows(5)
    scores = torch.from_numpy(trainer.predict([{"text": row["text"]} for row in rows]).predictions).softmax(-1)
    expected = main_scores(Detector.from_pretrained(folder).predict(rows))[:, 0]
    torch.testing.assert_close(scores[:, trainer.model.config.label2id[topics[1]]], expected)


@pytest.mark.parametrize("flags", [{}, {"max_steps": 2}, {"max_steps": 2, "use_peft": True, "learning_rate": 0.01}])
def test_a_model_that_kept_the_head_is_saved_as_it_was_trained(classifier, tmp_path, flags):
    rows = topic_rows(20, topics=("safe", "toxic"))
    args = DetectorArguments(tmp_path / "out", linear_probe=not flags, **flags)
    trainer = DetectorTrainer(classifier, args, train_dataset=rows)
    trainer.train()
    trainer.save_model()
    trained = torch.from_numpy(trainer.predict(rows).predictions).softmax(-1)
    torch.testing.assert_close(main_scores(Detector.from_pretrained(tmp_path / "out").predict(rows)), trained)
    train("custom", model_name_or_path=tmp_path / "out", train_file=rows, max_steps=1, output_dir=tmp_path / "further")


def test_training_says_that_it_drops_a_head_without_a_matching_class(classifier, tmp_path):
    flags = {"model_name_or_path": classifier, "train_file": write_csv(tmp_path / "a.csv", topic_rows(20))}
    assert "the model's classes are 'toxic', 'safe'" in refused(
        "train", "custom", **flags, label_map="road=x", output_dir=tmp_path / "out"
    )
    printed = run("train", "custom", **flags, output_dir=tmp_path / "out").err
    assert "is dropped, with its classes 'toxic', 'safe'" in printed and "--label_map 'fruit=toxic'" in printed
