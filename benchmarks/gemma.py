"""Two LoRA steps from the shipped config, on random weights of Gemma-2 2B's size: python -m benchmarks.gemma

Takes 16 GB in the temporary folder. Further arguments, such as --load_in_4bit, go to the run.
"""

import os
import subprocess
import sys
import tempfile
from contextlib import nullcontext
from pathlib import Path

import torch
from torch.utils._python_dispatch import TorchDispatchMode
from transformers import AutoModel, Gemma2Config

import hf_detect
from benchmarks.jobs import HAS_BF16, peak_memory
from hf_detect.cli.program import TORCH_ENVIRONMENT
from hf_detect.training.trainer import DetectorTrainer
from tests.support.backbones import decoder_tokenizer
from tests.support.commands import ROOT, words
from tests.support.rows import write_jsonl


class MatmulInFloat32(TorchDispatchMode):
    """Multiplies float32 copies of bf16 matrices, for a CPU without bf16, where the run would take hours."""

    def __torch_dispatch__(self, function, _types, arguments=(), options=None):
        is_matmul = function.overloadpacket in (torch.ops.aten.mm, torch.ops.aten.addmm, torch.ops.aten.bmm)
        if is_matmul and arguments[0].dtype == torch.bfloat16:
            return function(*(matrix.float() for matrix in arguments), **options or {}).bfloat16()
        return function(*arguments, **options or {})


def save_random_gemma(folder, device="cpu", **sizes):
    """Save a Gemma-2 with random weights, by default of the 2B model's size. A GPU draws them far sooner."""
    tokenizer = decoder_tokenizer()
    # The padding id's embedding is zero, which would blow up the gradients if it began each text.
    tokenizer.pad_token = "<pad>"
    special_ids = {name: getattr(tokenizer, name) for name in ("pad_token_id", "bos_token_id", "eos_token_id")}
    config = Gemma2Config(**special_ids, **sizes)
    with torch.device(device):
        model = AutoModel.from_config(config, dtype=torch.bfloat16)
    model.save_pretrained(folder)
    tokenizer.save_pretrained(folder)
    print(f"Backbone: {model.num_parameters():,} parameters")


def train(folder, flags):
    original = DetectorTrainer.train

    def measured(trainer, **options):
        output = original(trainer, **options)
        tokens = max(map(len, trainer.train_dataset["input_ids"]))
        print(f"Peak after training at {tokens} tokens: {peak_memory() / 2**30:.1f} GiB; {output.metrics}")
        return output

    DetectorTrainer.train = measured
    rows = [{"text": "apple " * 520, "label": label} for label in range(2)]
    settings = {
        "config": ROOT / "recipes/configs/pan-gemma-2-2b-lora.yaml",
        "model_name_or_path": folder,
        "train_file": write_jsonl(folder / "train.jsonl", rows),
        "dev_file": write_jsonl(folder / "dev.jsonl", [{"text": "apple river", "label": 0}]),
        "max_steps": 2,
    }
    with nullcontext() if HAS_BF16 else MatmulInFloat32():
        status = hf_detect.main(words("train", "pan", *flags, **settings, output_dir=folder / "out"))
    print(f"Peak after merging and evaluating: {peak_memory() / 2**30:.1f} GiB")
    return status


if __name__ == "__main__":
    if sys.argv[1:2] == ["--train_in"]:
        sys.exit(train(Path(sys.argv[2]), sys.argv[3:]))
    with tempfile.TemporaryDirectory() as scratch:
        save_random_gemma(scratch)
        # A separate process, so that its peak memory leaves out that of saving the backbone.
        command = [sys.executable, "-m", "benchmarks.gemma", "--train_in", scratch, *sys.argv[1:]]
        sys.exit(subprocess.run(command, env=TORCH_ENVIRONMENT | os.environ).returncode)
