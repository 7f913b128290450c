"""What training starts from: a backbone or a finished detector, by its name or already loaded."""

import math
from contextlib import suppress
from copy import deepcopy
from dataclasses import fields
from functools import cached_property
from os import PathLike, fspath
from pathlib import Path
from typing import Any, TypeAlias

import torch
from peft import PeftModel
from peft.tuners.tuners_utils import BaseTunerLayer
from transformers import AutoConfig, AutoModel, AutoTokenizer, PreTrainedConfig, PreTrainedModel

from ..data.cleaning import rebuild_tokenizer, without_cleaning
from ..errors import InputError, quoted_list
from ..inference.detector import Detector, scorer_of
from ..inference.model_folders import find_model, read_seen
from ..inference.runtimes.pytorch import load_tokenizer, load_weights
from ..model.backbones import BERT_FAMILY
from ..model.configuration import DetectorConfig
from ..model.heads import logit_columns
from ..model.modeling import DetectorModel
from ..model.settings import DetectorSettings
from ..output.model_files import ENSEMBLE_FILE, ONNX_FILE, has_model
from ..settings.training import TrainingSettings
from ..tasks.warm_start import WarmStart
from ..utils.pretrained import loading
from .backbone import check_backbone, reading_of, window_length

# A name on the Hub, a folder, or a loaded model.
StartingModel: TypeAlias = str | PathLike[str] | PreTrainedModel | Detector


def starting_point(model: StartingModel | None, tokenizer: Any = None) -> "StartingPoint":
    """Return what training starts from, for any way in which a user can give a model."""
    if isinstance(model, Detector):
        first, *others = scorer_of(model).folders
        if others:
            raise InputError("This detector is an average of several models. Fine-tune one of them.")
        scorer_of(model).check_folder_is_as_loaded()
        model = first
    if isinstance(model, str | PathLike):
        name = fspath(model)
        if (path := Path(name).expanduser() / "adapter_config.json").is_file() and not has_model(path.parent):
            raise InputError(f"{name} holds adapters alone. Give a finished model, or resume their run.")
        return (StartingDetector if _names_a_detector(name) else StartingPoint)(name, None, tokenizer)
    if isinstance(model, torch.nn.Module) and any(isinstance(layer, BaseTunerLayer) for layer in model.modules()):
        raise InputError("This model holds adapters. Load it anew, and give their config as peft_config.")
    if not isinstance(model, PreTrainedModel):
        raise InputError(f"model must be a name, a folder or a transformers model, not {type(model).__name__}.")
    if len(set(getattr(model, "hf_device_map", {}).values())) > 1:
        raise InputError("This model is spread over several devices. Load it without device_map, or give its name.")
    for module in model.modules():
        # transformers loads with this on, and then fetches kernels from the Hub at each train() and eval() on a GPU.
        if getattr(module, "use_kernels", False):
            module.reset_kernels()
    is_detector = model.config.model_type == DetectorConfig.model_type
    return (StartingDetector if is_detector else StartingPoint)(model.name_or_path, model, tokenizer)


def _names_a_detector(name: str) -> bool:
    """A name that does not load is a backbone's, which says so when it is needed."""
    path = Path(name).expanduser()
    with suppress(InputError), loading(name, "model"):
        config, _ = PreTrainedConfig.get_config_dict(path if path.exists() else name)
        if config.get("model_type") == DetectorConfig.model_type:
            return True
    return (path / ENSEMBLE_FILE).is_file()


class StartingPoint:
    """A backbone. Nothing is loaded before it is needed."""

    def __init__(self, name: str, loaded: Any, tokenizer: Any) -> None:
        self.name = name
        self.loaded = loaded
        self._given_tokenizer = tokenizer

    @cached_property
    def warm_start(self) -> WarmStart | None:
        """What preparing the rows needs to know of a finished detector. A backbone has none."""
        return None

    @cached_property
    def tokenizer(self) -> Any:
        """Without our cleaning."""
        if self._given_tokenizer is not None:
            return self._given_tokenizer
        if not self.name:
            raise InputError("This model has no name to find its tokenizer by. Give it as processing_class.")
        with loading(self.name, "backbone"):
            return AutoTokenizer.from_pretrained(self.name, trust_remote_code=False)

    def describe(self, settings: TrainingSettings) -> dict[str, Any]:
        """The `DetectorConfig` fields that follow from the backbone. Loads no weights."""
        with loading(self.name, "backbone"):
            config = (
                self.loaded.config if self.loaded else AutoConfig.from_pretrained(self.name, trust_remote_code=False)
            )
            check_backbone(self.name, config, self.tokenizer)
            length = window_length(self.name, config, self.tokenizer.model_max_length, settings.max_length)
            return {"text_config": config, "window_length": length, **reading_of(settings, config)}

    def model(self, config: DetectorConfig, /, **options: Any) -> DetectorModel:
        """A model that was given loaded is trained in place. Any other is loaded anew, with these options."""
        if self.loaded is not None:
            return DetectorModel.from_backbone(self.loaded.base_model, config)
        with loading(self.name, "backbone"):
            backbone, report = AutoModel.from_pretrained(self.name, output_loading_info=True, **options)
        if missing := sorted(key for key in report["missing_keys"] if not key.startswith("pooler.")):
            raise InputError(f"The backbone {self.name!r} lacks the weights {quoted_list(missing, 3)}. Save it again.")
        if config.pooled_layers and backbone.config.model_type in BERT_FAMILY:  # nothing reads the later layers
            backbone.config.num_hidden_layers = depth = max(1, *config.pooled_layers)
            backbone.encoder.layer = backbone.encoder.layer[:depth]
        return DetectorModel.from_backbone(backbone, config)

    def share(self, model: DetectorModel | PeftModel) -> None:
        """Keep the caller's own object in step with the model that is trained."""


class StartingDetector(StartingPoint):
    """A finished detector, whose heads keep what they have learnt."""

    earlier: DetectorConfig

    def __init__(self, name: str, loaded: Any, tokenizer: Any) -> None:
        super().__init__(name, loaded, tokenizer)
        if loaded is None:
            self.folder = find_model(name)
            if (self.folder / ONNX_FILE).exists():
                raise InputError(f"{name} is an export, which cannot be trained. Give the model it was made from.")
        with loading(name, "detector"):
            if loaded is None:
                self.earlier = DetectorConfig.from_pretrained(self.folder)
            else:  # its class may be a copy of an earlier release's
                self.earlier = DetectorConfig.from_dict(loaded.config.to_dict())

    @cached_property
    def warm_start(self) -> WarmStart:
        seen = read_seen([Path(self.name).expanduser()]) if self.name else None
        return WarmStart(self.name or "the given model", self.earlier, seen)

    @cached_property
    def tokenizer(self) -> Any:
        given, own = self._given_tokenizer, hasattr(self.loaded, "own_tokenizer") and self.loaded.own_tokenizer()
        if not own and (self.loaded is None or not given):
            with loading(self.name, "detector"):
                own = load_tokenizer(find_model(self.name))
        if own and given and own.get_vocab() != given.get_vocab():
            raise InputError("A finished detector keeps its tokenizer. Leave out processing_class.")
        own = own or given
        return without_cleaning(rebuild_tokenizer(own, self.earlier.window_length))

    def describe(self, settings: TrainingSettings) -> dict[str, Any]:
        earlier = deepcopy(self.earlier)
        wanted_length = settings.max_length or earlier.window_length
        with loading(self.name, "detector"):
            length = window_length(self.name, earlier.text_config, math.inf, wanted_length)
        if settings.probe_layers and sorted(set(settings.probe_layers)) != earlier.pooled_layers:
            raise InputError("A finished detector keeps the layers that it reads. Leave out --probe_layers.")
        kept = ("text_config", "pooling", "pooled_layers", "global_attention")
        return {name: getattr(earlier, name) for name in kept} | {"window_length": length}

    def model(self, config: DetectorConfig, /, **options: Any) -> DetectorModel:
        if quantization := options.get("quantization_config"):
            quantization.llm_int8_skip_modules = ["classifier"]
        earlier = self.loaded or load_weights(self.folder, deepcopy(self.earlier), **options)
        model = DetectorModel.from_backbone(earlier.backbone, config)
        old_columns, new_columns = logit_columns(self.earlier.heads), logit_columns(config.heads)
        with torch.no_grad():
            for name, new in model.classifier.named_parameters():
                if config.pooled_layers:
                    new.zero_()  # a probe's features are far from unit size, so random weights would be loud
                for head, columns in old_columns.items():
                    old = getattr(earlier.classifier, name)[columns]
                    new[new_columns[head]][: len(old)] = old
                if self.earlier.reads_tokens:
                    new[-1] = getattr(earlier.classifier, name)[-1]
        return model

    def share(self, model: DetectorModel | PeftModel) -> None:
        if isinstance(model, PeftModel):
            model = model.get_base_model()
        if self.loaded is not None:
            self.loaded.classifier = model.classifier
            names = {setting.name for setting in fields(DetectorSettings)} - {"text_config", "format_version"}
            shared = (*names, "id2label", "label2id")
            self.loaded.config.update({name: getattr(model.config, name) for name in shared})
            if model.config.context_columns:  # code that predates contexts must refuse these weights
                self.loaded.config.format_version = model.config.format_version
            self.loaded.config.has_unrecorded_rows = True  # its folder's record lacks these
