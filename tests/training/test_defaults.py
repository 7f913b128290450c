"""The settings that follow from the rows and the backbone, and the thresholds that are fitted on held-out rows."""

import random
import shutil
import string

import pytest
import torch
import transformers
from peft import LoraConfig
from transformers import AutoModel, AutoTokenizer, TrainerCallback

from hf_detect import Detector, DetectorArguments, DetectorTrainer, recipe, train
from hf_detect.tasks import defaults
from hf_detect.training.language import ENGLISH_WORDS, MULTILINGUAL_BACKBONE
from tests.support.backbones import SIZE
from tests.support.commands import assert_same_weights, main_scores, metrics_of, refused, run, words
from tests.support.kills import kill_at
from tests.support.rows import CUES, FILLER, cued_text, machine_rows, read_json, topic_rows, write_csv, write_jsonl

NO_AND_YES = ("NO", "NO", "NO", "YES")


def noisy_rows(count, seed=0):
    """One row in four is `YES`, and a third of all cues are random."""
    rng = random.Random(seed)
    cues = [rng.randrange(4) if rng.random() < 1 / 3 else row % 4 for row in range(count)]
    return [{"text": cued_text(rng, cue), "label": NO_AND_YES[row % 4]} for row, cue in enumerate(cues)]


def labels_of(model, rows):
    return [answer["heads"]["label"]["label"] for answer in Detector.from_pretrained(model).predict(rows)]


def test_few_rows_get_a_probe_that_learns_from_all_and_the_choices_are_told(backbone, tmp_path):
    file = write_csv(tmp_path / "rows.csv", topic_rows(80, topics=NO_AND_YES))
    done = run("train", "custom", model_name_or_path=backbone("roberta"), train_file=file, output_dir=tmp_path / "out")
    card = (tmp_path / "out/README.md").read_text()
    for choice in ("--linear_probe true", "--probe_layers 0 1 2", "--probe_penalty 0.12", "--fit_thresholds true"):
        assert f"  {choice}: " in done.err and f"`{choice}`: " in card
    summary = "No dev rows were given, so all 80 rows are scored by cross-validation, in 10 folds."
    assert summary in done.err and summary in run("inspect", file).out
    assert "on 80 rows" in done.err and metrics_of(tmp_path / "out")["rows"] == 80
    others = topic_rows(40, seed=1, topics=NO_AND_YES)
    assert labels_of(tmp_path / "out", others) == [row["label"] for row in others]


def test_cross_validation_scores_no_row_by_a_probe_that_saw_it(backbone, tmp_path):
    rng = random.Random(0)
    rows = [{"text": " ".join(rng.choices(FILLER + CUES, k=30)), "label": "AB"[row % 2]} for row in range(24)]
    recorded = []

    class Recorder(TrainerCallback):
        def on_log(self, args, state, control, logs=None, **_others):
            recorded.append(logs)

    options = {"model_name_or_path": backbone("roberta"), "probe_penalty": 1e-4, "callbacks": [Recorder()]}
    train("custom", train_file=rows, output_dir=tmp_path, **options)
    assert labels_of(tmp_path, rows) == [row["label"] for row in rows]
    assert metrics_of(tmp_path)["accuracy"] < 0.7
    assert [entry["eval_accuracy"] for entry in recorded if "eval_accuracy" in entry] == [
        metrics_of(tmp_path)["accuracy"]
    ]


@pytest.mark.parametrize("flag", [{"max_steps": 1}, {"num_train_epochs": 1}, {"use_peft": True, "max_steps": 1}])
def test_a_flag_that_only_fine_tuning_can_follow_rules_out_the_probe(backbone, tmp_path, flag):
    train("custom", model_name_or_path=backbone("roberta"), train_file=topic_rows(30), output_dir=tmp_path, **flag)
    assert read_json(tmp_path / "config.json")["pooled_layers"] is None


@pytest.mark.parametrize(
    ("rows", "width", "given", "expected"),
    [
        (400, 32, {}, {"learning_rate": 1e-4, "num_train_epochs": 5, "dev_fraction": 0.2, "mean_pooling": True}),
        (1000, 512, {}, {"learning_rate": 3e-5, "num_train_epochs": 4, "dev_fraction": 0.1}),
        (1000, 32, {}, {"metric_for_best_model": "loss", "greater_is_better": False}),
        (1000, 32, {"dev_fraction": 0.4}, {"metric_for_best_model": "mean_macro_f1", "greater_is_better": True}),
        (2400, 32, {"use_peft": True}, {"learning_rate": 2e-4, "num_train_epochs": 3}),
        (400, 32, {"learning_rate": 2e-5, "mean_pooling": False}, {"learning_rate": 2e-5, "mean_pooling": False}),
        (400, 32, {"heads": [{"name": "label", "balanced": True}]}, {"fit_thresholds": False}),
    ],
)
def test_the_schedule_follows_the_rows_and_the_width_and_a_given_value_wins(backbone, rows, width, given, expected):
    model = backbone("roberta", hidden_size=width)
    trainer = DetectorTrainer(model, DetectorArguments(**given), train_dataset=topic_rows(rows))
    assert {name: getattr(trainer.args, name) for name in expected} == expected


def test_machine_has_the_rules_and_the_papers_keep_their_values(backbone, pan_flags):
    machine = DetectorTrainer(backbone("roberta"), train_dataset=machine_rows(20), task="machine").args
    pan = DetectorTrainer(backbone("roberta"), train_dataset=pan_flags["train_file"], task="pan").args
    assert (machine.learning_rate, machine.mean_pooling, machine.fit_thresholds) == (1e-4, True, False)
    assert (pan.learning_rate, pan.num_train_epochs, pan.mean_pooling, pan.all_windows) == (2e-5, 10, False, False)


def test_an_interrupted_run_resumes_with_what_it_recorded_though_the_rules_have_changed(
    backbone, tmp_path, monkeypatch
):
    flags = {"model_name_or_path": backbone("roberta"), "train_file": write_csv(tmp_path / "a.csv", topic_rows(40))}

    def command(name):
        return run("train", "custom", **flags, linear_probe=False, output_dir=tmp_path / name)

    monkeypatch.setattr(defaults, "MAX_EPOCHS", 2)
    command("unbroken")
    kill_at(3, lambda: command("broken"), tmp_path / "broken")
    monkeypatch.setattr(defaults, "MAX_EPOCHS", 3)
    monkeypatch.setattr(defaults, "RATE_BY_WIDTH", {512: 1e-2})
    assert "--learning_rate 0.0001: as in the interrupted run" in command("broken").err
    assert_same_weights(tmp_path / "unbroken", tmp_path / "broken")


@pytest.mark.parametrize("kind", ["classes", "tags", "votes"])
def test_each_class_is_given_to_as_many_dev_rows_as_have_it(backbone, tmp_path, kind):
    def labelled(rows):
        as_kind = {
            "classes": lambda label: label,
            "tags": lambda label: ["a", "b"] if label == "YES" else ["b"],
            "votes": lambda label: [label, label, "NO"],
        }
        return [row | {"label": as_kind[kind](row["label"])} for row in rows]

    dev = labelled(noisy_rows(60, seed=1))
    options = {"train_file": labelled(noisy_rows(80)), "dev_file": dev, "probe_penalty": 5}
    for name, fit in (("plain", False), ("fitted", None)):
        train(
            "custom", model_name_or_path=backbone("roberta"), **options, fit_thresholds=fit, output_dir=tmp_path / name
        )
    positive = ["a", "b"] if kind == "tags" else "YES"
    assert labels_of(tmp_path / "plain", dev).count(positive) < 5
    assert labels_of(tmp_path / "fitted", dev).count(positive) == 15

    plain, fitted = (
        main_scores(Detector.from_pretrained(tmp_path / name).predict(dev)) for name in ("plain", "fitted")
    )
    if kind == "votes":  # the scores are shares of votes, and must stay so
        torch.testing.assert_close(fitted, plain)
        return
    tokens = AutoTokenizer.from_pretrained(tmp_path / "fitted", trust_remote_code=True)(
        [row["text"] for row in dev], padding=True
    )
    logits = AutoModel.from_pretrained(tmp_path / "fitted", trust_remote_code=True)(
        **tokens.convert_to_tensors("pt")
    ).logits
    assert (logits[:, 0] > 0 if kind == "tags" else logits.argmax(-1)).sum() == 15


def test_a_rare_class_is_not_given_to_the_rows_that_are_left_over(backbone, tmp_path):
    rows = topic_rows(120, topics=("none", "insult"))
    rows += [row | {"text": row["text"] + " river", "label": "threat"} for row in rows[:3]]
    train("custom", model_name_or_path=backbone("roberta"), train_file=rows, output_dir=tmp_path)
    assert "threat" not in labels_of(tmp_path, topic_rows(200, seed=1, topics=("none", "insult")))
    assert "never answers 'threat'" in metrics_of(tmp_path)["collapse"]["problem"]


def test_folds_are_measured_with_their_thresholds(backbone, tmp_path):
    options = {"model_name_or_path": backbone("roberta"), "probe_penalty": 5, "folds": 2}
    train("custom", train_file=noisy_rows(120), **options, output_dir=tmp_path)
    by_fold = [metrics_of(tmp_path / f"fold-{fold}")["heads"]["label"]["confusion"] for fold in (1, 2)]
    assert metrics_of(tmp_path)["heads"]["label"]["confusion"] == torch.tensor(by_fold).sum(0).tolist()


def test_a_run_with_folds_that_trained_none_passes_no_setting_on(backbone, tmp_path):
    flags = {"model_name_or_path": backbone("roberta"), "train_file": write_csv(tmp_path / "a.csv", topic_rows(40))}
    with recipe("custom", words(**flags, folds=2, output_dir=tmp_path / "out")) as stopped:
        rows, _ = stopped.load()
        next(stopped.folds(stopped.build_heads(rows), rows, None))
    assert "9 are split off" in run("train", "custom", **flags, max_steps=1, output_dir=tmp_path / "out").err


def test_adapters_rule_out_the_probe_and_the_direction_follows_a_new_metric(backbone):
    args = DetectorArguments(linear_probe=None)
    trainer = DetectorTrainer(backbone("roberta"), args, train_dataset=topic_rows(99), peft_config=LoraConfig())
    assert (trainer.args.linear_probe, trainer.args.greater_is_better) == (False, False)
    trainer.args.metric_for_best_model = "macro_f1"
    assert trainer.args.greater_is_better


def test_a_long_text_is_not_kept_again_for_each_of_its_windows(trainer_for):
    rows = [row | {"text": row["text"] + " river" * 2000} for row in topic_rows(6)]
    texts = trainer_for(train_dataset=rows).train_dataset["text"][:]
    assert len(texts) > 150 and [text for text in texts if text] == [row["text"] for row in rows]


def test_a_warm_start_begins_from_the_answers_of_a_model_with_a_fitted_threshold(backbone, tmp_path):
    first, second = tmp_path / "first", tmp_path / "second"
    train(
        "custom", model_name_or_path=backbone("roberta"), train_file=noisy_rows(80), probe_penalty=5, output_dir=first
    )
    train("custom", model_name_or_path=first, train_file=noisy_rows(12, seed=2), probe_penalty=1e6, output_dir=second)
    rows = noisy_rows(40, seed=3)
    assert "YES" in labels_of(first, rows) and labels_of(second, rows) == labels_of(first, rows)


def test_it_learns_a_label_whose_only_evidence_lies_past_the_first_window(backbone, tmp_path):
    def rows(count, seed):
        rng = random.Random(seed)
        ends = (("apple", "NO"), ("bridge", "YES")) * (count // 2)
        return [{"text": " ".join(rng.choices(FILLER[:10], k=24) + [cue] * 3), "label": label} for cue, label in ends]

    dev = rows(20, seed=1)
    args = DetectorArguments(tmp_path, max_length=16, learning_rate=5e-3, num_train_epochs=3)
    trainer = DetectorTrainer(backbone("roberta"), args, train_dataset=rows(100, seed=0), eval_dataset=dev)
    trainer.train()
    trainer.save_model()
    assert metrics_of(tmp_path)["accuracy"] == 1 and trainer.args.metric_for_best_model == "loss"
    truth = torch.tensor([row["label"] == "YES" for row in dev]).long()
    loss_by_text = torch.nn.functional.nll_loss(
        main_scores(Detector.from_pretrained(tmp_path).predict(dev)).log(), truth
    )
    assert trainer.state.best_metric == pytest.approx(loss_by_text.item(), abs=1e-4)
    # The last text is so long that it is read in passages.
    others = [*rows(6, seed=2), {"text": " ".join(row["text"] for row in dev[:4]), "label": "YES"}]
    in_training = torch.from_numpy(trainer.predict(others).predictions).softmax(-1)
    torch.testing.assert_close(in_training, main_scores(Detector.from_pretrained(tmp_path).predict(others)))


@pytest.fixture
def backbones_by_name(backbone, tmp_path, monkeypatch):
    """Folders that stand in for the two default backbones, of which the first has an English vocabulary."""
    monkeypatch.chdir(tmp_path)
    shutil.copytree(backbone("xlm-roberta"), MULTILINGUAL_BACKBONE)
    letters = [prefix + letter for letter in string.ascii_lowercase for prefix in ("", "##")]
    tokens = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", *ENGLISH_WORDS.split(), *letters]
    tokenizer = transformers.BertTokenizer(vocab={token: index for index, token in enumerate(tokens)})
    tokenizer.save_pretrained("FacebookAI/roberta-base")
    config = transformers.BertConfig(vocab_size=len(tokens), **SIZE)
    transformers.BertModel(config).save_pretrained("FacebookAI/roberta-base")


def test_texts_in_another_language_get_a_multilingual_backbone_and_refuse_an_english_one(backbones_by_name, tmp_path):
    # These texts are model-written.
    texts = {"en": "I think that this is the best of them", "es": "Creo que esta es la mejor de todas las canciones"}
    for language, text in texts.items():
        write_csv(tmp_path / f"{language}.csv", [{"text": f"{text} {n}", "label": "AB"[n % 2]} for n in range(12)])
        run("train", "custom", train_file=f"{language}.csv", output_dir=language)
    types = [read_json(tmp_path / language / "config.json")["text_config"]["model_type"] for language in texts]
    assert types == ["bert", "xlm-roberta"]

    english = {"model_name_or_path": "FacebookAI/roberta-base"}
    message = refused("train", "custom", **english, train_file=["en.csv", "es.csv"], output_dir="out")
    assert "50% of the texts" in message and MULTILINGUAL_BACKBONE in message and "--allow_english_backbone" in message
    assert "made for English" in refused("audit", "es.csv", **english, output="doubts.csv")
    run("train", "custom", "--allow_english_backbone", **english, train_file="es.csv", output_dir="out")


def test_several_files_train_together_whatever_their_formats(backbone, tmp_path):
    old, new, crowd = (topic_rows(12, seed, ("NO", "YES")) for seed in range(3))
    files = [
        write_jsonl(tmp_path / "old.jsonl", [row | {"label": [row["label"]] * 3} for row in old]),
        write_csv(tmp_path / "new.csv", [{"Label": row["label"].lower(), "Text": row["text"]} for row in new]),
        write_csv(tmp_path / "crowd.csv", [row | {"annotator": name} for row in crowd for name in "xy"]),
    ]
    flags = {"model_name_or_path": backbone("roberta"), "output_dir": tmp_path / "out"}
    other = write_csv(tmp_path / "other.csv", [{"text": "a river", "class": "NO"}])
    assert "other.csv has no row with both" in refused("train", "custom", **flags, train_file=[*files, other])
    run("train", "custom", **flags, train_file=files)
    classes = metrics_of(tmp_path / "out")["heads"]["label"]["classes"]
    assert [(entry["name"], entry["support"]) for entry in classes] == [("NO", 18), ("YES", 18)]
    train("custom", **flags | {"output_dir": tmp_path / "mixed"}, train_file=[files[1], old])
    assert metrics_of(tmp_path / "mixed")["rows"] == 24
