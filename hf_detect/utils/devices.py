"""What the machine at hand is good at."""

import os

import torch

from .processes import is_launched

# Below this width the casts to bfloat16 cost more than its faster products save.
MIN_BF16_WIDTH = 256


def prefers_bf16(device_type: str, hidden_size: int) -> bool:
    """Without hardware for it, bfloat16 is several times slower than float32."""
    if hidden_size < MIN_BF16_WIDTH:
        return False
    if device_type == "cuda":
        return torch.cuda.is_bf16_supported(including_emulation=False)
    capabilities = torch.cpu.get_capabilities()
    return device_type == "cpu" and bool(capabilities.get("avx512_bf16") or capabilities.get("amx_bf16"))


def has_flash_attention(device_type: str, precision: str) -> bool:
    """FlashAttention 2 is a package of its own, for half precision on cards from Ampere on."""
    from transformers.utils import is_flash_attn_2_available

    return (
        device_type == "cuda" and precision in ("bf16", "fp16") and not emulates_bf16() and is_flash_attn_2_available()
    )


def emulates_bf16() -> bool:
    return torch.cuda.is_available() and not torch.cuda.is_bf16_supported(including_emulation=False)


def prevent_4bit_repacking(model: torch.nn.Module) -> None:
    """Keep bitsandbytes from repacking 4-bit weights on a CPU with bf16, which rounds them and fails at some widths."""
    for layer in model.modules():
        if hasattr(layer, "support_avx512bf16_for_cpu"):
            vars(layer)["support_avx512bf16_for_cpu"] = False


def free_memory() -> None:
    """Free the models that are no longer used. `del` alone does not, since a trainer and its model hold cycles."""
    from accelerate.utils.memory import clear_device_cache

    clear_device_cache(garbage_collection=True)


def share_cores() -> None:
    """Undo the single thread that `accelerate launch` and `torchrun` give each process."""
    if is_launched() and os.environ.get("OMP_NUM_THREADS") == "1":
        cores = torch.cpu.get_capabilities()["num_physical_cores"]
        if hasattr(os, "sched_getaffinity"):
            cores = min(cores, len(os.sched_getaffinity(0)))
        torch.set_num_threads(max(1, cores // int(os.environ.get("LOCAL_WORLD_SIZE", 1))))


def best_device() -> torch.device:
    return torch.accelerator.current_accelerator(check_available=True) or torch.device("cpu")


def accelerator_names() -> list[str]:
    """Return the names of this machine's GPUs, such as `cuda`, `cuda:0` and `cuda:1`."""
    kind = best_device().type
    if kind == "cpu":
        return []
    return [kind, *(f"{kind}:{index}" for index in range(torch.accelerator.device_count()))]
