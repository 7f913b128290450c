"""`make gpu-check`, which CI runs in full. Here: that its sizes are the real ones, and that its checks can fail."""

import sys
import tempfile

import pytest
import torch
from transformers import AutoConfig, AutoModel

from benchmarks import gpu_check
from hf_detect import DetectorTrainer


@pytest.mark.parametrize(
    ("model_type", "parameters"), [("roberta", 124_645_632), ("xlm-roberta", 559_890_432), ("gemma2", 2_614_341_888)]
)
def test_the_real_sizes_are_those_of_the_published_models(model_type, parameters):
    with torch.device("meta"):
        model = AutoModel.from_config(AutoConfig.for_model(model_type, **gpu_check.REAL_SIZES[model_type]))
    assert model.num_parameters() == parameters


@pytest.mark.skipif(sys.platform != "linux", reason="the faults reach the cases only by forking")
def test_wrong_results_fail_and_hide_no_other_check_or_case(monkeypatch, tmp_path, capfd):
    step, factors = DetectorTrainer.compute_loss, iter([1.1])

    def save_other_weights(_saver, _out, folder, trained):
        trained.model.classifier.bias.data[0] += 1
        trained.model.save_pretrained(folder)

    def first_loss_too_large(trainer, *args, **options):
        loss = step(trainer, *args, **options)
        return loss if options.get("return_outputs") else loss * next(factors, 1)

    monkeypatch.setattr(DetectorTrainer, "compute_loss", first_loss_too_large)
    monkeypatch.setattr("hf_detect.training.saving.ModelSaver._write_weights", save_other_weights)
    monkeypatch.setattr(gpu_check.jobs, "train", lambda *_args, **_options: 1 / 0)
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    assert gpu_check.main(["--only", "roberta-base", "xlm-roberta-large"]) == 1
    printed = capfd.readouterr().out
    for line in ("FAILED gradients", "FAILED the trainer's scores", "ok     trained", "FAILED compare_speed"):
        assert printed.count(line) == 2, printed
    assert "FAILED: roberta-base, xlm-roberta-large." in printed
    assert not list(tmp_path.glob("tmp*"))
