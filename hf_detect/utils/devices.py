"""Choosing a device, a precision and a number of threads for this machine."""

import os

import torch

from .processes import is_launched

# Below this width the casts to bfloat16 cost more than its faster matrix multiplications save.
MIN_BF16_WIDTH = 256
# The numbers of rows that a CPU multiplies faster in float32 if the weight comes first.
FEW_ROWS = range(2, 17)


def prefers_bf16(device_type: str, hidden_size: int) -> bool:
    """Return whether a model of this width runs faster in bfloat16 than in float32 on this type of device.

    Without hardware for it, bfloat16 is several times slower.
    """
    if hidden_size < MIN_BF16_WIDTH:
        return False
    if device_type == "cuda":
        return torch.cuda.is_bf16_supported(including_emulation=False)
    capabilities = torch.cpu.get_capabilities()
    return device_type == "cpu" and bool(capabilities.get("avx512_bf16") or capabilities.get("amx_bf16"))


def has_flash_attention(device_type: str, precision: str) -> bool:
    """Return whether FlashAttention 2 can run. It needs its package, half precision, and an Ampere or later GPU."""
    from transformers.utils import is_flash_attn_2_available

    return (
        device_type == "cuda" and precision in ("bf16", "fp16") and not emulates_bf16() and is_flash_attn_2_available()
    )


def emulates_bf16() -> bool:
    """Return whether there is a CUDA GPU that has no hardware for bfloat16."""
    return torch.cuda.is_available() and not torch.cuda.is_bf16_supported(including_emulation=False)


def prevent_4bit_repacking(model: torch.nn.Module) -> None:
    """Keep bitsandbytes from repacking 4-bit weights on a CPU with bf16, which rounds them and fails at some widths."""
    for layer in model.modules():
        if hasattr(layer, "support_avx512bf16_for_cpu"):
            vars(layer)["support_avx512bf16_for_cpu"] = False


class FewRowsLinear(torch.nn.Linear):
    """A linear layer for generating on a CPU in float32, where MKL is slow on a batch of a few texts."""

    def forward(self, values: torch.Tensor) -> torch.Tensor:
        rows = values.reshape(-1, self.in_features)
        if len(rows) not in FEW_ROWS:
            return super().forward(values)
        output = (self.weight @ rows.T).T.contiguous().view(*values.shape[:-1], -1)
        return output if self.bias is None else output + self.bias


def free_memory() -> None:
    """Free the models that are no longer used. `del` alone does not, since a trainer and its model hold cycles."""
    from accelerate.utils.memory import clear_device_cache

    clear_device_cache(garbage_collection=True)


def share_cores() -> None:
    """Divide the cores among the local processes, to which `accelerate launch` and `torchrun` give one thread each."""
    if is_launched() and os.environ.get("OMP_NUM_THREADS") == "1":
        cores = torch.cpu.get_capabilities()["num_physical_cores"]
        if hasattr(os, "sched_getaffinity"):
            cores = min(cores, len(os.sched_getaffinity(0)))
        torch.set_num_threads(max(1, cores // int(os.environ.get("LOCAL_WORLD_SIZE", 1))))


def best_device() -> torch.device:
    """Return the available accelerator, or the CPU if there is none."""
    return torch.accelerator.current_accelerator(check_available=True) or torch.device("cpu")


def accelerator_names() -> list[str]:
    """Return the names of this machine's GPUs, such as `cuda`, `cuda:0` and `cuda:1`."""
    kind = best_device().type
    if kind == "cpu":
        return []
    return [kind, *(f"{kind}:{index}" for index in range(torch.accelerator.device_count()))]
