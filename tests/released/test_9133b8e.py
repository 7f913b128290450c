"""Every stored format as 9133b8e wrote it, opened through the public interface alone."""

import json
import shutil
from pathlib import Path

import pytest
import torch
from transformers import AutoModel, AutoTokenizer, pipeline

from hf_detect import Detector, InputError, augment
from tests.released.comparing import assert_holds, assert_same_predictions
from tests.released.observe import watched_training
from tests.support.commands import assert_same_weights, main_scores, metrics_of, refused, run
from tests.support.rows import read_jsonl, write_jsonl

COMMIT = "9133b8e"
PLAIN_MODELS = ("pan", "custom", "probe", "longformer", "full", "lora")
MODELS = (*PLAIN_MODELS, "ensemble", "onnx")


def predictions_of(model, texts, **options):
    return Detector.from_pretrained(model, dtype="float32").predict(texts, **options)


def assert_transformers_gives(model, texts, predictions):
    answers = pipeline("text-classification", model=str(model), trust_remote_code=True)(texts)
    mains = [next(iter(row["heads"].values())) for row in predictions]
    scores = [main["scores"].get(main["label"], max(main["scores"].values(), default=None)) for main in mains]
    assert_holds(answers, [{"label": main["label"], "score": score} for main, score in zip(mains, scores, strict=True)])
    assert [answer.get("flags", []) for answer in answers] == [row["flags"] for row in predictions]

    whole = [index for index, row in enumerate(predictions) if not {"empty", "windowed"} & set(row["flags"])]
    tokenizer = AutoTokenizer.from_pretrained(model, trust_remote_code=True)
    inputs = tokenizer([texts[index] for index in whole], padding=True, return_tensors="pt")
    scores = AutoModel.from_pretrained(model, trust_remote_code=True)(**inputs).logits.softmax(-1)
    torch.testing.assert_close(scores, main_scores([predictions[index] for index in whole]), atol=1e-6, rtol=0)


@pytest.mark.parametrize("model", MODELS)
def test_a_model_gives_the_same_scores_labels_flags_and_windows(model, released, expected):
    texts, frozen, tolerance = expected["texts"], expected["models"][model], 1e-5 if model == "onnx" else 1e-6
    predictions = predictions_of(released / model, texts)
    assert_holds(predictions, frozen["predictions"], tolerance)
    assert list(predictions[0]["heads"]) == list(frozen["predictions"][0]["heads"])
    assert_holds(predictions_of(released / model, texts[-1], windows=True), frozen["windows"], tolerance)


@pytest.mark.parametrize("model", PLAIN_MODELS)
def test_plain_transformers_gives_them_too(model, released, expected):
    assert_transformers_gives(released / model, expected["texts"], expected["models"][model]["predictions"])


@pytest.mark.parametrize("model", ["pan", "custom", "ensemble"])
def test_evaluating_gives_the_same_figures(model, released, expected, tmp_path):
    """Those of `custom` include the ICM of its decoded answers."""
    frozen = expected["models"][model]
    run("evaluate", released / model, released / frozen["labelled"], output=tmp_path / "results")
    assert_holds(metrics_of(tmp_path), frozen["metrics"], 1e-5)


def test_calibrating_leaves_out_the_seen_rows_and_gives_a_model_for_every_route(workplace, expected):
    seen = read_jsonl(Path("pan-train.jsonl")) + read_jsonl(Path("pan-dev.jsonl"))
    refused("calibrate", "pan", write_jsonl(Path("seen.jsonl"), seen), output="from-seen")
    rows = write_jsonl(Path("mixed.jsonl"), seen + read_jsonl(Path("pan-test.jsonl")))
    run("calibrate", "pan", rows, output="recalibrated")
    predictions = predictions_of("recalibrated", expected["texts"])
    # The release kept every temperature that it fitted, helpful or not, so its scores are no standard here.
    run("calibrate", "pan", "pan-test.jsonl", output="from-unseen")
    assert_holds(predictions, predictions_of("from-unseen", expected["texts"]), 1e-5)
    figures = [
        json.loads(Path(name, "results/calibration.json").read_text()) for name in ("recalibrated", "from-unseen")
    ]
    assert figures[0]["calibration_error_before"] == pytest.approx(figures[1]["calibration_error_before"], abs=1e-5)
    assert_transformers_gives(workplace / "recalibrated", expected["texts"], predictions)
    refused("calibrate", "recalibrated", "seen.jsonl", output="from-seen-again")


@pytest.mark.parametrize("stopped", ["stopped-full", "stopped-lora", "stopped-folds"])
def test_an_interrupted_run_resumes_to_the_weights_of_an_unbroken_one(stopped, workplace, expected):
    """The run with folds also reads a YAML config. One fold is finished, one half done, and one not begun."""
    frozen = expected["runs"][stopped]
    with watched_training() as watched:
        run(*frozen["command"].split())
    assert watched.steps == frozen["steps"]  # starting again would end with the same weights
    unbroken = Path(frozen["unbroken"])
    for folder in [fold.name for fold in unbroken.glob("fold-*")] or ["."]:
        assert_same_weights(Path(stopped, folder), unbroken / folder, tolerance=1e-5)
    frozen_predictions = expected["models"][unbroken.name]["predictions"]
    assert_same_predictions(predictions_of(stopped, expected["texts"]), frozen_predictions, 1e-4)
    names = ("macro_f1", "accuracy", "false_positives")
    assert_holds(metrics_of(Path(stopped)), {name: metrics_of(unbroken)[name] for name in names})


@pytest.mark.parametrize("stopped", ["stopped-full", "stopped-lora", "stopped-folds"])
def test_an_interrupted_run_still_refuses_other_settings(stopped, workplace, expected):
    assert "learning_rate" in refused(*expected["runs"][stopped]["command"].split(), learning_rate=0.5)


def test_the_cache_gives_variants_whose_models_are_gone(workplace, expected):
    texts, options, variants = (expected["cache"][key] for key in ("texts", "options", "variants"))
    assert augment(texts, list(variants), **options) == variants
    for method in ("mlm", "code_switch", "back_translation"):
        with pytest.raises(InputError):
            augment(texts, [method], **options | {"cache_dir": "empty"})

    models = {"mlm_model": options["mlm_model"], "translation_model": options["translator"]}
    run("augment", "augment.jsonl", output="out.jsonl", augment=list(variants), augment_cache="cache", **models)
    written = {row["text"] for row in read_jsonl(Path("out.jsonl"))}
    assert written == {*texts, *(variant for by_method in variants.values() for variant in by_method)}


def test_a_partial_output_is_kept_and_completed(workplace, expected):
    partial = Path("answers.jsonl.partial")
    header, buffer = partial.read_text().splitlines()
    kept = json.loads(buffer)
    kept[-1]["heads"]["human"]["scores"] = dict.fromkeys(kept[-1]["heads"]["human"]["scores"], 0.5)  # no model's answer
    partial.write_text(f"{header}\n{json.dumps(kept)}\n{buffer[:100]}")
    run("predict", "pan", "many.jsonl", output="answers.jsonl")

    answers = read_jsonl(Path("answers.jsonl"))
    assert_holds(answers[: len(kept)], kept, tolerance=0)
    by_text = dict(zip(expected["texts"], expected["models"]["pan"]["predictions"], strict=True))
    rest = [by_text[row["text"]] | {"id": row["id"]} for row in read_jsonl(Path("many.jsonl"))[len(kept) :]]
    assert_holds(answers[len(kept) :], rest)
    assert not partial.exists()


def test_a_finished_study_trains_nothing_and_prints_the_same_table(workplace, expected):
    with watched_training() as watched:
        table = run("ablate", "study.yaml", output="study").out
    assert watched.steps == []
    assert table == expected["table"]


@pytest.mark.parametrize(
    ("name", "flags", "backbone"),
    [
        ("pan", "pan --train_file pan-train.jsonl", "FacebookAI/roberta-base"),
        ("pan-demo", "pan", "sentence-transformers/all-MiniLM-L6-v2"),
        ("pan-lora", "pan --train_file pan-train.jsonl --use_peft", "FacebookAI/roberta-base"),
        ("custom", "custom --train_file pan-train.jsonl", "FacebookAI/roberta-base"),
        ("exist", "exist --train_file exist.json", "FacebookAI/xlm-roberta-large"),
        ("exist-hard", "exist --train_file exist.json --labels hard", "FacebookAI/xlm-roberta-large"),
        ("exist-1.1", "exist --train_file exist.json --task 1.1", "FacebookAI/xlm-roberta-large"),
        ("exist-1.2", "exist --train_file exist.json --task 1.2", "FacebookAI/xlm-roberta-large"),
        ("exist-1.3", "exist --train_file exist.json --task 1.3", "FacebookAI/xlm-roberta-large"),
    ],
)
def test_folds_that_were_begun_with_the_defaults_resume(name, flags, backbone, workplace):
    """They resume only if every setting is the same, and these runs left theirs to the defaults."""
    shutil.copytree("backbones/xlm-roberta", backbone)
    with watched_training(interrupt_at=["fold-1", 0]):
        run("train", *flags.split(), folds=2, output_dir=f"defaults/{name}", resume_from_checkpoint="last", status=130)
