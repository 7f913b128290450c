"""Load, train and predict in every way, as if on a GPU in a host whose CPU has bf16: python -m ... BACKBONE FOLDER

The test that starts this records the requests that reach its stand-in for the Hub.
"""

import sys
from importlib.machinery import SourceFileLoader
from pathlib import Path

import torch
import transformers
from transformers.integrations import hub_kernels

import hf_detect
from hf_detect.utils.pretrained import loading
from tests.support.quick import skip_slow_steps
from tests.support.rows import topic_rows

execute = SourceFileLoader.exec_module


def with_bf16(loader, module):
    """bitsandbytes decides whether to fetch a kernel while it is being imported."""
    execute(loader, module)
    if module.__name__ == "bitsandbytes.functional":
        module.has_avx512bf16 = lambda: True


def train(name, model, **options):
    rows = {"train_file": topic_rows(12), "dev_file": topic_rows(6, seed=1)}
    options |= {"model_name_or_path": model, "max_steps": 1, "output_dir": folder / name}
    assert hf_detect.train("custom", **rows, **options).predict("an apple")


backbone, folder = sys.argv[1], Path(sys.argv[2])
SourceFileLoader.exec_module = with_bf16
skip_slow_steps()
# Loaded by the caller, on the CPU and with transformers' defaults, before they move to the GPU.
given = [auto.from_pretrained(backbone) for auto in (transformers.AutoModel, transformers.AutoModelForMaskedLM)]
assert all(model.use_kernels for model in given)
hub_kernels.get_device_type = lambda *_: "cuda"
torch.cuda.get_device_capability = lambda device=None: (9, 0)

train("lora", backbone, use_peft=True)
assert sys.modules["bitsandbytes.backends.cpu.ops"].gemm_4bit_forward_kernel is None
train("qlora", backbone, use_peft=True, load_in_4bit=True)
train("plain", backbone, augment=["mlm"], mlm_model=backbone)
train("again", folder / "plain")
for number, model in enumerate(given):
    train(f"given-{number}", model)

detector = transformers.AutoModel.from_pretrained(folder / "plain", trust_remote_code=True)
detector.train()(torch.tensor([[0, 9, 2]]), labels=torch.tensor([0])).loss.backward()
assert transformers.pipeline("text-classification", str(folder / "plain"), trust_remote_code=True)("an apple")
with loading(backbone, "generator"):
    generator = transformers.AutoModelForCausalLM.from_pretrained(backbone)
generator.train().eval()
