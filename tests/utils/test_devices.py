"""Several GPUs, a wrong device, and memory that runs out or must be freed, with a CPU standing in."""

import errno
import gc
import json
import weakref
from contextlib import nullcontext

import pytest
import torch
from fastapi.testclient import TestClient
from transformers import AutoModel, TrainerCallback, TrainingArguments
from transformers.modeling_outputs import BaseModelOutput

import hf_detect
from hf_detect import Detector, DetectorModel, DetectorTrainer, InputError
from hf_detect.generation.augmentation.masked_lm import MaskedLm
from hf_detect.inference.batch.processes import Processes
from hf_detect.inference.runtimes import base as runtime
from hf_detect.model.heads import HeadLoss
from hf_detect.model.losses import DetectorLoss
from hf_detect.serving.app import create_app
from hf_detect.settings.serving import Limits
from hf_detect.training import saving
from hf_detect.utils.out_of_memory import is_out_of_memory
from hf_detect.workflows import folds
from hf_detect.workflows.train import Run
from tests.support.commands import main_scores, refused
from tests.support.rows import topic_rows, write_json

COLLECT = gc.collect  # the tests' own fixture replaces it
ZERO3 = {"zero_optimization": {"stage": 3, "stage3_gather_16bit_weights_on_model_save": True}}
MPS = RuntimeError("MPS backend out of memory (MPS allocated: 17.9 GiB). Tried to allocate 768 MiB on private pool.")
WINDOWS = RuntimeError("[enforce fail at alloc_cpu.cpp:121] DefaultCPUAllocator: not enough memory: you tried to ...")


def raising(error):
    def fail(*_args, **_options):
        raise error

    return fail


def test_two_gpus_without_a_launcher_train_as_one(trainer_for, monkeypatch, capsys):
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 2)
    monkeypatch.setattr("transformers.training_args.is_torch_bf16_gpu_available", lambda: True)
    monkeypatch.setattr(torch.nn, "DataParallel", type("Refused", (), {"__init__": raising(AssertionError())}))
    assert TrainingArguments("unused", per_device_train_batch_size=16).train_batch_size == 32
    trainer = trainer_for(use_cpu=False, bf16=True, per_device_train_batch_size=16, dataloader_pin_memory=False)
    types = set()
    layer = trainer.model.backbone.encoder.layer[0].intermediate.dense
    layer.register_forward_hook(lambda _layer, _inputs, output: types.add(output.dtype))
    assert trainer.train().global_step == 48 // 16
    assert types == {torch.bfloat16}
    assert trainer.fast_path.enabled
    printed = capsys.readouterr().err
    assert "in bf16" in printed
    assert "One of 2 GPUs is used" in printed
    assert "accelerate launch --multi_gpu --num_processes 2" in printed


@pytest.mark.parametrize("fixture", ["pan_model", "topic_model", "span_model", "exist_model"])
def test_a_pass_and_its_losses_make_no_tensor_on_another_device(fixture, request, monkeypatch):
    """The meta device refuses tensors of the CPU, as a GPU does. The backbone's own code is not ours to test."""
    model = DetectorModel.from_pretrained(request.getfixturevalue(fixture)).to("meta")
    monkeypatch.setattr(torch, "autocast", lambda *_args, **_options: nullcontext())  # which it lacks
    heads, ids = model.config.heads, torch.ones(3, 5, dtype=torch.long, device="meta")
    states = torch.zeros(3, 5, model.config.text_config.hidden_size, device="meta")
    model.backbone.forward = lambda **_inputs: BaseModelOutput(states)
    output = model(ids, ids, labels=ids[:, 0].float()[:, None].expand(-1, len(model.config.id2label)))
    targets = torch.rand(8, sum(head.width for head in heads))
    loss = DetectorLoss(heads, {head.name: HeadLoss(balanced=True, smoothing=0.1) for head in heads}, targets)
    total = loss.total(loss(output.head_logits, targets[:3].to("meta")))
    assert all(tensor.is_meta for tensor in (output.logits, output.loss, total))


def test_a_loaded_model_that_is_spread_over_gpus_is_refused(trainer_for, backbone):
    model = AutoModel.from_pretrained(backbone("roberta"))
    model.hf_device_map = {"embeddings": 0, "encoder": 1}
    with pytest.raises(InputError, match="without device_map"):
        trainer_for(model=model)


@pytest.mark.parametrize("route", ["file", "json", "launcher's stage", "launcher's file"])
def test_zero3_is_refused_at_the_start(route, pan_flags, tmp_path, monkeypatch):
    path = write_json(tmp_path / "deepspeed.json", ZERO3)
    flags = {"file": {"deepspeed": path}, "json": {"deepspeed": json.dumps(ZERO3)}}.get(route, {})
    if not flags:
        monkeypatch.setenv("ACCELERATE_USE_DEEPSPEED", "true")
        name, value = ("ZERO_STAGE", "3") if route == "launcher's stage" else ("CONFIG_FILE", str(path))
        monkeypatch.setenv(f"ACCELERATE_DEEPSPEED_{name}", value)
    assert "stage 3 is not supported" in refused("train", "pan", **pan_flags, **flags, output_dir=tmp_path / "out")
    assert not (tmp_path / "out").exists()


@pytest.mark.parametrize(
    ("error", "expected"),
    [
        (MPS, True),
        (WINDOWS, True),
        (torch.OutOfMemoryError("CUDA"), True),
        (MemoryError(), True),
        (RuntimeError("CUDA error: out of memory"), True),
        (RuntimeError("CUDA error: CUBLAS_STATUS_ALLOC_FAILED when calling `cublasCreate(handle)`"), True),
        (RuntimeError("Invalid buffer size: 24.00 GiB"), True),
        (OSError(errno.ENOMEM, "Nicht genügend Hauptspeicher verfügbar"), True),
        (OSError("The paging file is too small for this operation to complete. (os error 1455)"), True),
        (RuntimeError("CUDA error: an illegal memory access was encountered"), False),
        (InputError("The class 'out of memory' has no rows."), False),
        (FileNotFoundError(errno.ENOENT, "No such file", "out of memory.csv"), False),
    ],
)
def test_a_lack_of_memory_is_told_from_other_errors(error, expected):
    assert is_out_of_memory(error) == expected


def test_a_real_failure_to_allocate_is_recognised():
    with pytest.raises(RuntimeError) as caught:
        torch.empty(2**60, dtype=torch.uint8)
    assert is_out_of_memory(caught.value)


@pytest.mark.parametrize(
    ("owner", "step", "flags", "advice"),
    [
        (AutoModel, "from_pretrained", {}, "use a smaller backbone, or add --use_peft"),
        (DetectorTrainer, "training_step", {}, "--per_device_train_batch_size"),
        (DetectorTrainer, "prediction_step", {}, "--per_device_eval_batch_size"),
        (DetectorModel, "_run", {"linear_probe": True}, "--per_device_eval_batch_size"),
        (MaskedLm, "__call__", {"augment": "mlm"}, "--mlm_model"),
        (saving, "save_merged", {"use_peft": True}, "run the same command again"),
    ],
)
def test_each_step_of_training_has_its_own_advice(owner, step, flags, advice, pan_flags, tmp_path, monkeypatch):
    monkeypatch.setattr(owner, step, raising(MPS))
    flags = pan_flags | flags | {"output_dir": tmp_path / "out", "augment_cache": tmp_path}
    message = refused("train", "pan", **flags)
    assert message.startswith("Out of memory.")
    assert advice in message


@pytest.mark.parametrize("step", ["from_pretrained", "to", "encode"])
def test_prediction_has_its_own_advice(step, pan_model, pan_flags, monkeypatch):
    monkeypatch.setattr(DetectorModel, step, raising(WINDOWS))
    assert (
        refused("predict", pan_model, pan_flags["dev_file"]).strip() == f"Out of memory.\n{runtime.CPU_MEMORY_ADVICE}"
    )


def test_the_server_answers_503_when_memory_runs_out(pan_model, monkeypatch):
    monkeypatch.setattr(DetectorModel, "encode", raising(WINDOWS))
    app = create_app(Detector.from_pretrained(pan_model), Limits(), api_key=None, local_names=None)
    response = TestClient(app).post("/detect", json={"inputs": "apple"})
    assert (response.status_code, response.json()["error"]) == (503, f"Out of memory.\n{runtime.CPU_MEMORY_ADVICE}")


def test_a_model_that_does_not_fit_on_the_gpu_is_sent_to_the_cpu(pan_model, monkeypatch):
    monkeypatch.setattr("hf_detect.inference.runtimes.pytorch.best_device", lambda: torch.device("mps"))
    monkeypatch.setattr(DetectorModel, "to", raising(MPS))
    with pytest.raises(InputError, match="--device cpu"):
        Detector.from_pretrained(pan_model)


def test_a_batch_that_does_not_fit_is_scored_in_parts(span_model, monkeypatch):
    texts, encode, sizes = [row["text"] for row in topic_rows(11)], DetectorModel.encode, []
    expected = Detector.from_pretrained(span_model).predict(texts, spans=True)

    def encode_two_at_most(model, ids, mask):
        sizes.append(len(ids))
        return encode(model, ids, mask) if len(ids) <= 2 else raising(MPS)()

    monkeypatch.setattr(DetectorModel, "encode", encode_two_at_most)
    answers = Detector.from_pretrained(span_model).predict(texts, spans=True)
    assert max(sizes) == 11
    torch.testing.assert_close(main_scores(answers), main_scores(expected))
    scores = ([span["score"] for row in rows for span in row["spans"]] for rows in (answers, expected))
    assert next(scores) == pytest.approx(next(scores), abs=1e-5)


@pytest.mark.parametrize("device", ["cuda", "cuda:1", "mps", "gpu", "meta", "", 0, torch.device("cuda")])
def test_a_device_that_is_not_here_is_refused(device, pan_model):
    with pytest.raises(InputError, match=r"is not available here\. Choose from 'cpu'\."):
        Detector.from_pretrained(pan_model, device=device)


def test_devices_are_checked_against_those_present_and_without_torch(monkeypatch):
    monkeypatch.setattr("hf_detect.utils.devices.best_device", lambda: torch.device("cuda"))
    monkeypatch.setattr(torch.accelerator, "device_count", lambda: 2)
    assert [Processes(name).device for name in (None, "cpu", "cuda", "cuda:1")] == [None, "cpu", "cuda", "cuda:1"]
    with pytest.raises(InputError, match="Choose from 'cpu', 'cuda', 'cuda:0', 'cuda:1'"):
        Processes("cuda:2")
    monkeypatch.setattr(runtime, "find_spec", lambda _name: None)
    with pytest.raises(InputError, match=r"Choose from 'cpu'\."):
        Processes("cuda")


@pytest.mark.parametrize("options", [{"folds": 2}, {"use_peft": True}, {"linear_probe": True}])
@pytest.mark.slow
def test_a_trained_model_is_freed_before_the_next_step(options, pan_flags, tmp_path, monkeypatch):
    weights, alive = [], []

    class Watch(TrainerCallback):
        def on_train_begin(self, args, state, control, model, **_others):
            weights.extend(map(weakref.ref, model.parameters()))

    def watch(owner, name):
        step = getattr(owner, name)

        def counting(*args, **keywords):
            alive.append(sum(weight() is not None for weight in weights))
            return step(*args, **keywords)

        monkeypatch.setattr(owner, name, counting)

    for owner, name in ((DetectorTrainer, "__init__"), (folds.Folds, "join"), (Run, "submit")):
        watch(owner, name)
    monkeypatch.setattr(gc, "collect", COLLECT)
    gc.disable()  # or a collection might happen by chance
    try:
        hf_detect.train("pan", **pan_flags, **options, output_dir=tmp_path, callbacks=[Watch])
    finally:
        gc.enable()
    assert weights
    assert alive == [0] * (4 if "folds" in options else 2)
