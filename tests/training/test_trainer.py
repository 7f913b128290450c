import re
import shutil

import pytest
import torch
from peft import PeftModel
from safetensors.torch import load_file, save_file
from transformers import AutoModel, AutoTokenizer

from hf_detect import Detector
from hf_detect.model.modeling import DetectorModel
from hf_detect.training.trainer import DetectorTrainer
from tests.support.commands import ROOT, assert_same_weights, logged, metrics_of, refused, run, training_log
from tests.support.rows import pan_rows, read_json, read_jsonl, write_jsonl

AUXILIARY = ["human", "polished", "humanized", "continued", "mixed"]


def test_it_learns_logs_each_head_and_keeps_the_best_checkpoint(pan_model):
    metrics, log = metrics_of(pan_model), training_log(pan_model)
    assert metrics["macro_recall"] > 0.8
    assert metrics["train_runtime"] > 0
    entry = next(entry for entry in log if "loss" in entry)
    parts = 0.6 * entry["loss_authorship"] + 0.4 * sum(entry[f"loss_{name}"] for name in AUXILIARY)
    assert entry["loss"] == pytest.approx(parts, rel=1e-4)
    assert metrics["mean_weighted_f1"] == pytest.approx(max(logged(pan_model, "eval_mean_weighted_f1")))


def test_thresholds_come_from_each_heads_dev_f1(pan_model):
    for head in read_json(pan_model / "config.json")["head_list"][1:]:
        f1 = metrics_of(pan_model)["heads"][head["name"]]["classes"][1]["f1"]
        assert head["override_threshold"] == pytest.approx(1 - f1 / 2)


def test_heads_and_override_can_each_be_switched_off(pan_flags, tmp_path):
    run("train", "pan", **pan_flags, output_dir=tmp_path / "plain", auxiliary_heads=False)
    assert list(Detector.from_pretrained(tmp_path / "plain").predict("apple")[0]["heads"]) == ["authorship"]
    run("train", "pan", **pan_flags, output_dir=tmp_path / "heads", override=False)
    heads = read_json(tmp_path / "heads" / "config.json")["head_list"]
    assert [head["name"] for head in heads if "override_threshold" not in head] == ["authorship", *AUXILIARY]


@pytest.mark.parametrize("use_peft", [False, True])
def test_an_earlier_best_checkpoint_is_restored(use_peft, pan_flags, tmp_path):
    flags = pan_flags | {"num_train_epochs": 3, "use_peft": use_peft}
    run("train", "pan", **flags, output_dir=tmp_path / "a", metric_for_best_model="loss", greater_is_better=True)
    losses = logged(tmp_path / "a", "eval_loss")
    assert losses[0] > losses[1] > losses[2]
    first = load_file(next((tmp_path / "a" / "checkpoint-3").glob("*.safetensors")))
    kept = load_file(tmp_path / "a" / "model.safetensors")["classifier.weight"]
    assert torch.equal(kept, next(value for key, value in first.items() if key.endswith("classifier.weight")))


@pytest.mark.parametrize(
    "change",
    [
        {"per_device_train_batch_size": 4, "gradient_accumulation_steps": 4},
        {"gradient_checkpointing": []},
        {"fast_path": False},
    ],
    ids=lambda change: list(change)[-1],
)
def test_same_losses_gradients_and_weights(change, exact_flags, tmp_path):
    run("train", "pan", **exact_flags, output_dir=tmp_path / "a")
    run("train", "pan", **exact_flags, **change, output_dir=tmp_path / "b")
    for key in ("loss", "loss_authorship", "grad_norm"):
        assert logged(tmp_path / "b", key) == pytest.approx(logged(tmp_path / "a", key), rel=1e-4)
    assert_same_weights(tmp_path / "a", tmp_path / "b")


@pytest.mark.parametrize("use_peft", [False, True])
def test_resuming_ends_with_the_weights_of_an_unbroken_run(use_peft, pan_flags, tmp_path, monkeypatch):
    flags = pan_flags | {"num_train_epochs": 3, "save_steps": 2, "use_peft": use_peft, "load_best_model_at_end": False}
    run("train", "pan", **flags, output_dir=tmp_path / "whole")
    flags["output_dir"], step = tmp_path / "broken", DetectorTrainer.training_step

    def interrupt(trainer, *args):
        if trainer.state.global_step == 5:
            raise KeyboardInterrupt
        return step(trainer, *args)

    with monkeypatch.context() as patch:
        patch.setattr(DetectorTrainer, "training_step", interrupt)
        run("train", "pan", **flags, status=130)
    (tmp_path / "broken" / "checkpoint-6").mkdir()  # one that was cut short
    assert "'seed'" in refused("train", "pan", **flags, seed=1)
    assert "training rows" in refused("train", "pan", **flags, resume_from_checkpoint="last", max_train_samples=40)
    for name in ("learning_rate", "weight_decay", "warmup_steps", "label_smoothing_factor"):
        assert name in refused("train", "pan", **flags | {name: 0.5}, resume_from_checkpoint="last")
    run("train", "pan", **flags, resume_from_checkpoint="last")
    assert_same_weights(tmp_path / "whole", tmp_path / "broken", tolerance=0)


def test_gemma_with_lora_learns_and_its_merged_model_gives_the_same_logits(backbone, pan_flags, tmp_path):
    model = tmp_path / "model"
    flags = pan_flags | {
        "config": ROOT / "recipes/configs/pan-gemma-2-2b-lora.yaml",
        "model_name_or_path": backbone("gemma2"),
        "train_file": write_jsonl(tmp_path / "train.jsonl", pan_rows(280)),
        "dev_file": write_jsonl(tmp_path / "dev.jsonl", pan_rows(35, seed=1)),
        "num_train_epochs": 3,
        "per_device_train_batch_size": 16,
        "gradient_accumulation_steps": 1,
    }
    run("train", "pan", **flags, output_dir=model, max_length=64, bf16=False, load_best_model_at_end=False)
    assert metrics_of(model)["accuracy"] > 0.8
    assert not list(model.glob("adapter*"))

    merged = AutoModel.from_pretrained(model, trust_remote_code=True)
    base = DetectorModel.from_backbone(AutoModel.from_pretrained(backbone("gemma2")), merged.config)
    adapted = PeftModel.from_pretrained(base, model / "checkpoint-54").eval()
    texts = [row["text"] for row in read_jsonl(flags["dev_file"])]
    inputs = AutoTokenizer.from_pretrained(model, trust_remote_code=True)(texts, padding=True, return_tensors="pt")
    torch.testing.assert_close(merged(**inputs).head_logits, adapted(**inputs).head_logits, atol=1e-4, rtol=0)


@pytest.mark.parametrize("extra", [{}, {"use_peft": True}, {"use_peft": True, "load_in_4bit": True}], ids=str)
def test_bf16_lora_and_qlora_lower_the_loss_and_leave_plain_float32_weights(extra, backbone, pan_flags, tmp_path):
    flags = pan_flags | {"model_name_or_path": backbone("roberta", hidden_size=64), "num_train_epochs": 3} | extra
    assert "in bf16" in run("train", "pan", **flags, output_dir=tmp_path, bf16=True).err
    assert logged(tmp_path, "eval_loss")[-1] < logged(tmp_path, "eval_loss")[0]
    model = AutoModel.from_pretrained(tmp_path, trust_remote_code=True)
    assert {parameter.dtype for parameter in model.parameters()} == {torch.float32}
    assert "quantization_config" not in (tmp_path / "config.json").read_text()


def test_a_nan_loss_stops_the_run_and_names_the_precision(backbone, pan_flags, tmp_path):
    """Its activations pass float16's largest number."""
    overflowing = shutil.copytree(backbone("roberta"), tmp_path / "backbone")
    weights = load_file(overflowing / "model.safetensors")
    weights["roberta.encoder.layer.0.intermediate.dense.weight"] *= 1e30
    save_file(weights, overflowing / "model.safetensors")
    flags = pan_flags | {"model_name_or_path": overflowing, "output_dir": tmp_path / "out"}
    assert re.search("NaN.*--fp16", refused("train", "pan", **flags, fp16=True))
    assert not (tmp_path / "out" / "config.json").exists()


def test_out_of_memory_names_the_settings_to_change(pan_flags, tmp_path, monkeypatch):
    monkeypatch.setattr(DetectorModel, "forward", lambda *_, **__: torch.empty(1 << 60, dtype=torch.uint8))
    assert "--per_device_train_batch_size" in refused("train", "pan", **pan_flags, output_dir=tmp_path)


def test_drop_last_shortens_training_and_loses_no_dev_row(pan_flags, tmp_path):
    flags = pan_flags | {"per_device_eval_batch_size": 4, "learning_rate": 0}
    for drop in (False, True):
        run("train", "pan", **flags, dataloader_drop_last=drop, output_dir=tmp_path / str(drop))
    assert [logged(tmp_path / name, "step")[-1] for name in ("False", "True")] == [3, 2]
    assert logged(tmp_path / "True", "eval_loss") == pytest.approx(logged(tmp_path / "False", "eval_loss"))
