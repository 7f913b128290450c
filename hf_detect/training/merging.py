"""Merging adapters into fresh float32 weights on the CPU. In fewer bits, rounding would lose much that was learnt."""

import gc
from collections.abc import Iterator
from copy import deepcopy
from pathlib import Path

import torch
from peft import PeftModel, get_peft_model, get_peft_model_state_dict, set_peft_model_state_dict
from peft.tuners.tuners_utils import BaseTunerLayer
from safetensors.torch import save_file
from torch import Tensor, nn
from transformers import AutoConfig
from transformers.utils import SAFE_WEIGHTS_INDEX_NAME

from ..model.modeling import DetectorModel
from ..output.atomic import write_json
from .adapters import is_quantized
from .starting_point import StartingPoint, starting_point

# A model of more than `LARGE_MODEL` weights is merged and saved in shards of about `SHARD_SIZE`, which is a few layers.
LARGE_MODEL = 1_000_000_000
SHARD_SIZE = 250_000_000


def is_large(model: nn.Module) -> bool:
    """Return whether a model is too large to hold a second, float32 copy of it in memory."""
    return sum(parameter.numel() for parameter in model.parameters()) > LARGE_MODEL


def _with_trained_adapters(base: DetectorModel, trained: PeftModel, weights: dict[str, Tensor]) -> PeftModel:
    """Return `base` with a copy of the adapters and heads of `trained`, whose state dict is `weights`."""
    wrapped = get_peft_model(base, deepcopy(trained.peft_config["default"]))
    set_peft_model_state_dict(wrapped, get_peft_model_state_dict(trained, weights, save_embedding_layers=False))
    return wrapped


def _shards(meta_model: DetectorModel) -> Iterator[list[str]]:
    """Yield the names of each shard's weights. Those of one module stay together."""
    sizes_by_module: dict[str, dict[str, int]] = {}
    for name, weight in meta_model.state_dict().items():
        module_name = name.rpartition(".")[0]
        sizes_by_module.setdefault(module_name, {})[name] = weight.numel()
    shard: dict[str, int] = {}
    for sizes in sizes_by_module.values():
        if shard and sum(shard.values()) + sum(sizes.values()) > SHARD_SIZE:
            yield list(shard)
            shard = {}
        shard |= sizes
    yield list(shard)


def _memory_mapped_base(trained: PeftModel, start: StartingPoint) -> DetectorModel:
    """Load the starting model in its stored dtype, in which the weights take no memory until they are read."""
    options: dict[str, object] = {"dtype": torch.float32}
    if start.warm_start is None:
        backbone_config = AutoConfig.from_pretrained(start.name, trust_remote_code=False)
        backbone_config.dtype = None  # a config may name another dtype than its files have
        options = {"dtype": "auto", "config": backbone_config}
    return starting_point(start.name).model(deepcopy(trained.config), **options)


def _merged_shard(
    names: list[str], trained: PeftModel, weights: dict[str, Tensor], start: StartingPoint
) -> dict[str, Tensor]:
    """Return the merged weights of these names, without reading the model's other weights."""
    base = _memory_mapped_base(trained, start)
    to_merge = set()
    for name, weight in base.state_dict(keep_vars=True).items():
        # A huge table that no adapter wraps keeps its dtype, which loses nothing and spares a copy.
        keeps_dtype = weight.numel() > SHARD_SIZE and f"base_model.model.{name}" in weights
        if name in names and weight.is_floating_point() and not keeps_dtype:
            weight.data = weight.data.float()
            to_merge.add(weight)
    wrapped = _with_trained_adapters(base, trained, weights)
    # Without their adapters, the layers of other shards are not merged, and so not read.
    for name, layer in list(wrapped.named_modules()):
        if isinstance(layer, BaseTunerLayer) and to_merge.isdisjoint(layer.get_base_layer().parameters()):
            wrapped.set_submodule(name, layer.get_base_layer())
    merged = wrapped.merge_and_unload().state_dict()
    return {name: merged[name].contiguous() for name in names}


def _save_in_shards(trained: PeftModel, weights: dict[str, Tensor], start: StartingPoint, folder: Path) -> None:
    """Merge and save one shard at a time, so that the merged model is never in memory all at once."""
    config = deepcopy(trained.config)
    config.text_config.dtype = torch.float32
    vars(config.text_config).pop("quantization_config", None)
    with torch.device("meta"):
        meta_model = DetectorModel(config).float()
    meta_model.tokenizer = trained.tokenizer
    meta_model.save_pretrained(folder, state_dict={})  # all but the weights
    (folder / "model.safetensors").unlink(missing_ok=True)

    shards = list(_shards(meta_model))
    weight_map: dict[str, str] = {}
    total_size = 0
    for number, names in enumerate(shards, 1):
        path = folder / f"model-{number:05}-of-{len(shards):05}.safetensors"
        save_file(_merged_shard(names, trained, weights, start), path, {"format": "pt"})
        path.chmod((folder / "config.json").stat().st_mode)
        weight_map |= dict.fromkeys(names, path.name)
        total_size += path.stat().st_size
        gc.collect()
    write_json(folder / SAFE_WEIGHTS_INDEX_NAME, {"metadata": {"total_size": total_size}, "weight_map": weight_map})


def _can_merge_in_shards(trained: PeftModel) -> bool:
    """Return whether each layer can be merged by itself.

    Some ways to initialise adapters change all of the backbone's weights, and some adapters change its layers.
    """
    config = trained.peft_config["default"]
    keeps_base_weights = getattr(config, "init_lora_weights", True) in (True, False, "gaussian")
    reshaping = ("layer_replication", "target_parameters", "trainable_token_indices")
    return keeps_base_weights and not any(getattr(config, name, None) for name in reshaping)


def save_merged(trained: PeftModel, weights: dict[str, Tensor], start: StartingPoint, folder: Path) -> None:
    """Save a plain model with the adapters merged into its weights. `trained` itself does not change.

    Args:
        weights: The complete state dict of `trained`.
        start: What `trained` was loaded from, which is loaded again in float32.
    """
    config = deepcopy(trained.config)
    if start.loaded is not None and not is_quantized(trained):  # it may differ from whatever its name holds
        wrapped = get_peft_model(DetectorModel(config).float(), deepcopy(trained.peft_config["default"]))
        wrapped.load_state_dict(weights)
    elif is_large(trained) and _can_merge_in_shards(trained):
        _save_in_shards(trained, weights, start, folder)
        return
    else:
        base = starting_point(start.name).model(config, dtype=torch.float32)
        wrapped = _with_trained_adapters(base, trained, weights)
    merged = wrapped.merge_and_unload()
    merged.tokenizer = trained.tokenizer
    merged.save_pretrained(folder)
