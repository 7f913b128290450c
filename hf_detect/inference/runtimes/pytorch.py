"""Loading and running a model that has not been exported."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager, nullcontext
from functools import partial
from pathlib import Path

import numpy as np
import torch
from torch import Tensor, nn
from transformers import TokenizersBackend

from ...errors import InputError, quoted_list
from ...model.arrays import on_arrays
from ...model.configuration import DetectorConfig
from ...model.modeling import DetectorModel
from ...model.scoring import Forward, padded_batching
from ...model.settings import DetectorSettings
from ...utils.devices import best_device, prefers_bf16
from ...utils.out_of_memory import explain_out_of_memory, is_out_of_memory
from ...utils.pretrained import loading
from .base import CPU_MEMORY_ADVICE, GPU_MEMORY_ADVICE, MIN_THREADED_WIDTH, Device, Runtime
from .gradients import integrated_gradients, reads_embeddings
from .packing import can_pack, packed, packed_batching
from .tokenizer import check_cleaning, tokenizer_file


def load_tokenizer(folder: Path) -> TokenizersBackend:
    """Load a detector's tokenizer from its `tokenizer.json`."""
    tokenizer_file(folder)  # raises if it is missing
    tokenizer = TokenizersBackend.from_pretrained(folder)
    check_cleaning(tokenizer, folder)
    return tokenizer


def load_weights(folder: Path, config: DetectorSettings, **options: object) -> DetectorModel:
    """Load a detector's network, and raise if any weights are missing. `options` go to `from_pretrained`."""
    options = {"dtype": torch.float32, "output_loading_info": True} | options
    with loading(str(folder), "model"):
        model, report = DetectorModel.from_pretrained(folder, config=config, **options)
    if report["missing_keys"]:
        raise InputError(f"{folder} lacks the weights {quoted_list(sorted(report['missing_keys']), 3)}. Copy it again.")
    return model


@explain_out_of_memory(CPU_MEMORY_ADVICE)
def load_model(folder: Path, name: str) -> tuple[DetectorModel, TokenizersBackend]:
    """Load a detector's network and tokenizer on the CPU. `name` is what messages call the model."""
    with loading(name, "model"):
        config = DetectorConfig.from_pretrained(folder)
        tokenizer = load_tokenizer(folder)
    return load_weights(folder, config), tokenizer


@contextmanager
def _one_thread() -> Iterator[None]:
    before = torch.get_num_threads()
    torch.set_num_threads(1)
    try:
        yield
    finally:
        torch.set_num_threads(before)


def _in_halves_if_needed(forward: Forward) -> Forward:
    """Return a forward pass that splits a batch that does not fit in memory, down to single windows."""

    def run(ids: np.ndarray, mask: np.ndarray) -> Sequence[np.ndarray]:
        try:
            return forward(ids, mask)
        except Exception as error:
            if len(ids) == 1 or not is_out_of_memory(error):
                raise
        # Only here has the error let go of the failed pass's tensors.
        halves = map(run, np.array_split(ids, 2), np.array_split(mask, 2))
        return [np.concatenate(outputs) for outputs in zip(*halves, strict=True)]

    return run


def _cast_linear_layers_to_bf16(backbone: nn.Module) -> None:
    """Round only the matrix multiplications. Embeddings, norms, residual sums and the heads stay in float32."""
    for layer in backbone.modules():
        if isinstance(layer, nn.Linear):
            layer.to(torch.bfloat16)


def torch_runtime(model: DetectorModel, device: Device, dtype: str) -> Runtime:
    """Return the runtime of a model on `device`. It changes the model in place, which cannot be trained afterwards."""
    target = best_device() if device is None else torch.device(device)
    width = model.config.text_config.get_text_config().hidden_size
    if dtype == "auto":
        # Another person's classifier gives the scores that its users know, which bfloat16 would round.
        is_imported = model.config.cleaning == "none"
        dtype = "bfloat16" if prefers_bf16(target.type, width) and not is_imported else "float32"
    batching = padded_batching(target.type)
    if target.type == "cpu" and can_pack(model.backbone):
        # A server's batches are too small for sorting to save their padding.
        packed(model.backbone)
        batching = packed_batching(width)
    in_bf16 = dtype == "bfloat16"
    if in_bf16:
        _cast_linear_layers_to_bf16(model.backbone)
    advice = CPU_MEMORY_ADVICE if target.type == "cpu" else GPU_MEMORY_ADVICE
    with explain_out_of_memory(advice):
        model.to(target).eval()

    def encode(input_ids: Tensor, attention_mask: Tensor) -> tuple[Tensor, ...]:
        with torch.autocast(target.type, torch.bfloat16, enabled=in_bf16):
            return model.encode(input_ids, attention_mask)

    sharing_cores = _one_thread if width < MIN_THREADED_WIDTH else nullcontext
    # Unlike `target`, the model's device has an index, so it names the same GPU in every thread.
    forward = _in_halves_if_needed(on_arrays(encode, model.device))
    attribute = explain_out_of_memory(advice)(partial(integrated_gradients, model, in_bf16))
    return Runtime(
        explain_out_of_memory(advice)(forward),
        batching,
        dtype,
        sharing_cores,
        attribute if reads_embeddings(model) else None,
    )
