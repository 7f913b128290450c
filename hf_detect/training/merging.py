"""Adapters merged into fresh float32 weights on the CPU: in fewer bits, rounding would lose much that was learnt."""

import gc
from collections.abc import Iterator
from copy import deepcopy
from pathlib import Path
from typing import Any

import torch
from peft import PeftModel, get_peft_model, get_peft_model_state_dict, set_peft_model_state_dict
from peft.tuners.tuners_utils import BaseTunerLayer
from safetensors.torch import save_file
from torch import Tensor
from transformers import AutoConfig
from transformers.utils import SAFE_WEIGHTS_INDEX_NAME

from ..model.modeling import DetectorModel
from ..output.atomic import write_json
from .adapters import is_quantized
from .starting_point import StartingPoint, starting_point

# A model of more than `LARGE` weights is merged and saved in parts of about `PART`, which is a few layers.
LARGE, PART = 1_000_000_000, 250_000_000


def is_large(model: Any) -> bool:
    return sum(own.numel() for own in model.parameters()) > LARGE


def _with_trained_adapters(plain: DetectorModel, model: PeftModel, weights: dict[str, Tensor]) -> PeftModel:
    fresh = get_peft_model(plain, deepcopy(model.peft_config["default"]))
    set_peft_model_state_dict(fresh, get_peft_model_state_dict(model, weights, save_embedding_layers=False))
    return fresh


def _parts(outline: DetectorModel) -> Iterator[list[str]]:
    """The names of all weights. A module's stay together."""
    by_module: dict[str, dict[str, int]] = {}
    for name, weight in outline.state_dict().items():
        by_module.setdefault(name.rpartition(".")[0], {})[name] = weight.numel()
    part: dict[str, int] = {}
    for sizes in by_module.values():
        if part and sum(part.values()) + sum(sizes.values()) > PART:
            yield list(part)
            part = {}
        part |= sizes
    yield list(part)


def _merged_part(
    names: list[str], model: PeftModel, weights: dict[str, Tensor], start: StartingPoint
) -> dict[str, Tensor]:
    # In the type that they are stored in, weights are mapped from their files, and take no memory until they are read.
    options: dict[str, Any] = {"dtype": torch.float32}
    if start.warm_start is None:  # a config may name another type than its files have
        options = {"dtype": "auto", "config": AutoConfig.from_pretrained(start.name, trust_remote_code=False)}
        options["config"].dtype = None
    plain = starting_point(start.name).model(deepcopy(model.config), **options)
    own = set()
    for name, weight in plain.state_dict(keep_vars=True).items():
        # A huge table that no adapter wraps keeps its type, which loses nothing and spares a copy.
        stays = weight.numel() > PART and f"base_model.model.{name}" in weights
        if name in names and weight.is_floating_point() and not stays:
            weight.data = weight.data.float()
            own.add(weight)
    fresh = _with_trained_adapters(plain, model, weights)
    for name, layer in list(fresh.named_modules()):
        if isinstance(layer, BaseTunerLayer) and own.isdisjoint(layer.get_base_layer().parameters()):
            fresh.set_submodule(name, layer.get_base_layer())
    merged = fresh.merge_and_unload().state_dict()
    return {name: merged[name].contiguous() for name in names}


def _save_in_parts(outline: DetectorModel, folder: Path, *sources: Any) -> None:
    outline.save_pretrained(folder, state_dict={})
    (folder / "model.safetensors").unlink(missing_ok=True)
    parts, files = list(_parts(outline)), dict[str, str]()
    for number, names in enumerate(parts, 1):
        path = folder / f"model-{number:05}-of-{len(parts):05}.safetensors"
        save_file(_merged_part(names, *sources), path, {"format": "pt"})
        path.chmod((folder / "config.json").stat().st_mode)
        files |= dict.fromkeys(names, path.name)
        gc.collect()
    size = sum((folder / name).stat().st_size for name in set(files.values()))
    write_json(folder / SAFE_WEIGHTS_INDEX_NAME, {"metadata": {"total_size": size}, "weight_map": files})


def _can_part(model: PeftModel) -> bool:
    """Some ways to start adapters change all of the backbone's weights. Some adapters change its layers."""
    config = model.peft_config["default"]
    starts_apart = getattr(config, "init_lora_weights", True) in (True, False, "gaussian")
    reshaping = ("layer_replication", "target_parameters", "trainable_token_indices")
    return starts_apart and not any(getattr(config, name, None) for name in reshaping)


def save_merged(model: PeftModel, weights: dict[str, Tensor], start: StartingPoint, folder: Path) -> None:
    config = deepcopy(model.config)
    if start.loaded is not None and not is_quantized(model):  # it may differ from whatever its name holds
        fresh = get_peft_model(DetectorModel(config).float(), deepcopy(model.peft_config["default"]))
        fresh.load_state_dict(weights)
    elif is_large(model) and _can_part(model):
        config.text_config.dtype = torch.float32
        vars(config.text_config).pop("quantization_config", None)
        with torch.device("meta"):
            outline = DetectorModel(config).float()
        outline.tokenizer = model.tokenizer
        _save_in_parts(outline, folder, model, weights, start)
        return
    else:
        fresh = _with_trained_adapters(starting_point(start.name).model(config, dtype=torch.float32), model, weights)
    plain = fresh.merge_and_unload()
    plain.tokenizer = model.tokenizer
    plain.save_pretrained(folder)
