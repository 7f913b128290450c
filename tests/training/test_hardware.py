"""What differs on a GPU, as far as a CPU can stand in for one, and what happens when the end of a run fails."""

import re
import shutil
from dataclasses import replace

import pytest
import torch
from datasets import Dataset
from peft import LoraConfig, PeftModel
from transformers import AutoModel

from hf_detect import Detector, InputError, evaluate
from hf_detect.inference import ensemble
from hf_detect.tasks.options import resolve_options
from hf_detect.training import arguments, merging, saving
from hf_detect.training.fast.embeddings import train_used_rows
from tests.support.commands import ROOT, logged, main_scores, metrics_of, refused, run
from tests.support.rows import read_json, topic_rows, write_json

GEMMA = {"config": ROOT / "recipes/configs/pan-gemma-2-2b-lora.yaml", "train_file": "rows.jsonl"}


def fail(*_args, **_options):
    raise torch.OutOfMemoryError("no room")


@pytest.mark.parametrize(
    ("has_bf16", "flags", "precision"),
    [(True, {}, "bf16"), (True, {"fp16": True}, "fp16"), (False, {}, "fp16"), (False, {"bf16": False}, "no")],
)
def test_a_gpu_gets_its_best_precision_and_a_flag_wins_over_the_config(has_bf16, flags, precision, monkeypatch, caplog):
    monkeypatch.setattr(arguments, "emulates_bf16", lambda: not has_bf16)
    monkeypatch.setattr("transformers.training_args.is_torch_bf16_gpu_available", lambda: True)
    args = arguments.DetectorArguments(**resolve_options("pan", GEMMA | flags | {"use_cpu": False}).arguments)
    assert args.mixed_precision == replace(args, seed=1).mixed_precision == precision
    assert ("has no bf16" in caplog.text) == (not has_bf16 and not flags)


def test_used_rows_follow_a_model_that_moves_to_its_device_later():
    embedding = torch.nn.Embedding(9, 4)
    with train_used_rows(embedding, Dataset.from_dict({"input_ids": [[2, 5]]})):
        tensors = {
            name: tensor.to("meta") for name, tensor in (*embedding.named_parameters(), *embedding.named_buffers())
        }
        assert torch.func.functional_call(embedding, tensors, torch.tensor([2, 3], device="meta")).is_meta


@pytest.mark.parametrize(
    "flags",
    [
        {"eval_do_concat_batches": False, "per_device_eval_batch_size": 2},
        {"prediction_loss_only": True, "metric_for_best_model": "loss"},
        {"bf16_full_eval": True},
    ],
    ids=lambda flags: next(iter(flags)),
)
def test_evaluation_flags_that_work(flags, pan_flags, tmp_path):
    run("train", "pan", **pan_flags, **flags, output_dir=tmp_path)
    assert logged(tmp_path, "eval_loss")
    expected = [] if "prediction_loss_only" in flags else [pytest.approx(metrics_of(tmp_path)["macro_f1"])]
    assert logged(tmp_path, "eval_macro_f1") == expected


@pytest.mark.parametrize(
    ("name", "value"),
    [("prediction_loss_only", True), ("batch_eval_metrics", True), ("report_to", "comet_ml"), ("report_to", "nobody")],
)
def test_evaluation_flags_that_are_refused_at_the_start(name, value, pan_flags, tmp_path):
    assert f"--{name}" in refused("train", "pan", **pan_flags, **{name: value}, output_dir=tmp_path)
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("in_4_bits", [False, True])
def test_on_a_gpu_adapters_are_evaluated_without_a_second_model(in_4_bits, trainer_for, tmp_path, monkeypatch):
    assert not saving.evaluates_in_place(
        (trainer := trainer_for(use_peft=True, load_in_4bit=in_4_bits)).model, torch.device("cpu")
    )
    assert saving.evaluates_in_place(trainer.model, torch.device("cuda"))
    trainer.train()
    with monkeypatch.context() as patch:
        patch.setattr(saving, "evaluates_in_place", lambda *_: True)
        patch.setattr(ensemble, "load_models", fail)
        trainer.save_model()
    assert ("4-bit model" in (tmp_path / "out/README.md").read_text()) == in_4_bits
    if not in_4_bits:
        errors = (
            metrics["reliability"]["calibration_error"]
            for metrics in (metrics_of(tmp_path / "out"), evaluate(tmp_path / "out", topic_rows(12, 1)))
        )
        assert next(errors) == pytest.approx(next(errors), abs=1e-5)


def test_an_evaluation_leaves_the_gradients_of_a_4_bit_model_as_they_were(trainer_for, backbone, monkeypatch):
    monkeypatch.setattr("bitsandbytes.nn.modules.has_avx512bf16", lambda: True)
    trainer = trainer_for(model=backbone("roberta", hidden_size=64), use_peft=True, load_in_4bit=True)

    def gradients():
        torch.manual_seed(0)
        trainer.model.train().zero_grad()
        trainer.model(torch.tensor([[0, 9, 8, 2]])).logits.sum().backward()
        return {name: weight.grad for name, weight in trainer.model.named_parameters() if weight.grad is not None}

    before = gradients()
    assert any(gradient.any() for name, gradient in before.items() if "layer.0" in name)
    trainer.evaluate()
    torch.testing.assert_close(gradients(), before)


def test_a_finished_model_that_does_not_fit_on_the_gpu_runs_on_the_cpu(topic_model, monkeypatch, caplog):
    load, loaded_on = ensemble.load_models, {}

    def load_on_cpu_only(names, device, dtype):
        loaded_on[device] = (load if device == "cpu" else fail)(names, device, dtype)
        return loaded_on[device]

    monkeypatch.setattr(ensemble, "load_models", load_on_cpu_only)
    assert (
        ensemble.run_where_it_fits([topic_model], torch.device("cuda"), "auto", lambda scorer: scorer)
        is loaded_on["cpu"]
    )
    assert "does not fit on cuda" in caplog.text


def test_a_failed_evaluation_loses_neither_the_new_weights_nor_an_earlier_model(trainer_for, tmp_path, monkeypatch):
    monkeypatch.setattr(saving, "score_labelled", fail)
    out, answers = tmp_path / "out", []
    for seed, kept_in in enumerate((out, out / "unjudged-model")):
        trainer = trainer_for(use_peft=True, save_strategy="no", overwrite_output_dir=True, seed=seed)
        trainer.train()
        with pytest.raises(InputError, match=f"safe in {re.escape(str(kept_in))}, .*no room"):
            trainer.save_model()
        answers.append(Detector.from_pretrained(kept_in).predict("apple"))
    assert Detector.from_pretrained(out).predict("apple") == answers[0] != answers[1]


def test_a_failed_merge_keeps_the_adapters(trainer_for, tmp_path, monkeypatch, caplog):
    trainer = trainer_for(use_peft=True, save_strategy="no")
    trainer.train()
    monkeypatch.setattr(saving, "save_merged", fail)
    with pytest.raises(torch.OutOfMemoryError):
        trainer.save_model()
    assert f"safe in {(kept := tmp_path / 'out/unmerged-adapters')}" in caplog.text
    again = PeftModel.from_pretrained(trainer_for("other").model, kept).eval()
    ids = torch.tensor([[0, 9, 8, 2]])
    torch.testing.assert_close(again(ids).logits, trainer.model.eval()(ids).logits)


@pytest.mark.parametrize(
    ("kind", "stored", "options"),
    [
        ("gemma2", torch.bfloat16, {"use_peft": True, "bf16": True}),
        ("gemma2", torch.float32, {"use_peft": True, "load_in_4bit": True}),
        ("roberta", torch.float32, {"peft_config": LoraConfig(use_dora=True, bias="all"), "bf16": True}),
        ("detector", None, {"use_peft": True, "bf16": True}),
    ],
)
def test_a_large_model_merged_in_shards_is_the_one_merged_at_once(
    kind, stored, options, trainer_for, backbone, topic_model, tmp_path, monkeypatch
):
    source = topic_model
    if stored:
        source = shutil.copytree(backbone(kind), tmp_path / "backbone")
        AutoModel.from_pretrained(backbone(kind), dtype=stored).save_pretrained(source)
        write_json(source / "config.json", read_json(source / "config.json") | {"dtype": "bfloat16"})
    (trainer := trainer_for(model=source, **options)).train()
    trainer.save_model(tmp_path / "whole")
    monkeypatch.setattr(merging, "LARGE_MODEL", 1000)
    monkeypatch.setattr(merging, "SHARD_SIZE", 6000)
    trainer.save_model(tmp_path / "parts")
    assert len(list((tmp_path / "parts").glob("model-*.safetensors"))) > 2
    whole, parts = (AutoModel.from_pretrained(tmp_path / name, trust_remote_code=True) for name in ("whole", "parts"))
    torch.testing.assert_close(parts.state_dict(), whole.state_dict(), atol=1e-7, rtol=0)
    assert parts.dtype == torch.float32
    assert len({path.stat().st_mode for path in (tmp_path / "parts").iterdir() if path.is_file()}) == 1
    answers = (Detector.from_pretrained(tmp_path / name).predict("an apple") for name in ("whole", "parts"))
    torch.testing.assert_close(*map(main_scores, answers))
