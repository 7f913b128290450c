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
from transformers import (
    AutoConfig,
    AutoModel,
    AutoTokenizer,
    PreTrainedConfig,
    PreTrainedModel,
    PreTrainedTokenizerBase,
)

from ..data.cleaning import rebuild_tokenizer, without_cleaning
from ..data.labels.label_map import parse_label_map
from ..errors import InputError, quoted_list
from ..inference.classifier_configs import head_of, is_classifier
from ..inference.detector import Detector, scorer_of
from ..inference.importing import load_classifier
from ..inference.model_folders import find_model, read_config, read_seen
from ..inference.runtimes.pytorch import load_tokenizer, load_weights
from ..model.backbones import BERT_FAMILY
from ..model.configuration import DetectorConfig
from ..model.heads import Head, logit_columns
from ..model.modeling import DetectorModel
from ..model.settings import DetectorSettings
from ..model.stock_classifiers import detach_last_layer
from ..output.model_files import ENSEMBLE_FILE, ONNX_FILE, has_model
from ..settings.training import TrainingSettings
from ..tasks.defaults import BackboneShape
from ..tasks.warm_start import WarmStart
from ..utils.pretrained import loading
from .backbone import check_backbone, classifier_fields, is_decoder, pooling_fields, window_length
from .kept_head import KeptHead, match_classes

# A name on the Hub, a folder, or a loaded model.
StartingModel: TypeAlias = str | PathLike[str] | PreTrainedModel | Detector


def starting_point(model: StartingModel | None, tokenizer: PreTrainedTokenizerBase | None = None) -> "StartingPoint":
    """Return what training starts from, for any way in which a user can give a model."""
    if isinstance(model, Detector):
        scorer = scorer_of(model)
        if len(scorer.folders) > 1:
            raise InputError("This detector is an average of several models. Fine-tune one of them.")
        scorer.check_folder_is_as_loaded()
        model = scorer.folders[0]
    if isinstance(model, str | PathLike):
        name = fspath(model)
        folder = Path(name).expanduser()
        if (folder / "adapter_config.json").is_file() and not has_model(folder):
            raise InputError(f"{name} holds adapters alone. Give a finished model, or resume their run.")
        if _names_a_detector(name):
            return StartingDetector(name, None, tokenizer)
        return StartingPoint(name, None, tokenizer)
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
    if model.config.model_type == DetectorConfig.model_type:
        return StartingDetector(model.name_or_path, model, tokenizer)
    return StartingPoint(model.name_or_path, model, tokenizer)


def _names_a_detector(name: str) -> bool:
    """Return whether a name is that of a finished detector or an ensemble.

    A name that does not load counts as a backbone's. The error is raised when the backbone is first needed.
    """
    path = Path(name).expanduser()
    with suppress(InputError), loading(name, "model"):
        config, _ = PreTrainedConfig.get_config_dict(path if path.exists() else name)
        if config.get("model_type") == DetectorConfig.model_type:
            return True
    return (path / ENSEMBLE_FILE).is_file()


class StartingPoint:
    """A backbone to train a new detector on. Nothing is loaded before it is needed.

    Attributes:
        name: Its name on the Hub or its folder. It is empty for a model that was built in memory.
        loaded: The caller's model, if it was given loaded and not by its name.
        kept_head: If it is a sequence classifier whose head the new one starts from, how their classes match.
    """

    def __init__(self, name: str, loaded: PreTrainedModel | None, tokenizer: PreTrainedTokenizerBase | None) -> None:
        self.name = name
        self.loaded = loaded
        self._given_tokenizer = tokenizer
        self.kept_head: KeptHead | None = None

    @cached_property
    def warm_start(self) -> WarmStart | None:
        """What preparing the rows needs to know of a finished detector. A backbone has none."""
        return None

    @cached_property
    def tokenizer(self) -> PreTrainedTokenizerBase:
        """The backbone's tokenizer, without our text cleaning."""
        if self._given_tokenizer is not None:
            return self._given_tokenizer
        if not self.name:
            raise InputError("This model has no name to find its tokenizer by. Give it as processing_class.")
        with loading(self.name, "backbone"):
            return AutoTokenizer.from_pretrained(self.name, trust_remote_code=False)

    def anew(self, model: StartingModel) -> "StartingPoint":
        """Return the starting point of a further trial, from what `model_init` has given again."""
        start = starting_point(model, self.tokenizer)
        if (start.name, type(start)) != (self.name, type(self)):
            raise InputError(f"model_init must always give {self.name}, for which the rows were tokenised.")
        start.kept_head = self.kept_head
        return start

    def match_head(self, head: Head, settings: TrainingSettings, may_keep: bool) -> str | None:
        """Decide whether a new main head starts from this model's, and return a sentence on that if it has one."""
        label_map = parse_label_map(settings.label_map)
        stored: dict[str, Any] = {}
        if self.loaded is None and self.warm_start is None:
            with suppress(InputError):  # loading it gives the better message
                _, stored = read_config(self.name)
        if not is_classifier(stored) or stored.get("problem_type") == "regression":
            if label_map:
                raise InputError("--label_map is for training from a sequence classifier, given by its name or folder.")
            return None
        matched = match_classes(head_of(self.name, stored), head, label_map)
        reads_otherwise = settings.mean_pooling or settings.probe_layers or head.reads_tokens
        if matched.classes and (reads_otherwise or not may_keep):
            return f"The head of {self.name} is dropped, since this run pools the tokens in another way."
        self.kept_head = matched if matched.classes else None
        return matched.describe(self.name)

    def shape(self, settings: TrainingSettings) -> BackboneShape:
        """Return what the rules for the defaults need to know of the backbone."""
        config = DetectorConfig(**self.config_fields(settings))
        backbone = config.text_config
        depth = getattr(backbone, "num_hidden_layers", 1)
        return BackboneShape(
            backbone.hidden_size, depth, config.window_length, is_decoder(backbone), config.classifier_width
        )

    def config_fields(self, settings: TrainingSettings) -> dict[str, object]:
        """Return the `DetectorConfig` fields that follow from the backbone, without loading any weights."""
        with loading(self.name, "backbone"):
            if self.loaded is None:
                config = AutoConfig.from_pretrained(self.name, trust_remote_code=False)
            else:
                config = self.loaded.config
            check_backbone(self.name, config, self.tokenizer)
            length = window_length(self.name, config, self.tokenizer.model_max_length, settings.max_length)
            pooling = pooling_fields(settings, config) if self.kept_head is None else classifier_fields(config)
            return {"text_config": config, "window_length": length, **pooling}

    def model(self, config: DetectorConfig, /, **options: Any) -> DetectorModel:
        """Return a detector with the heads of `config` on this backbone.

        A model that was given loaded is trained in place. Any other is loaded anew, with `options` for
        `from_pretrained`.
        """
        if self.loaded is not None:
            return DetectorModel.from_backbone(self.loaded.base_model, config)
        if config.pooling == "classifier":
            return self._with_kept_head(config, options)
        with loading(self.name, "backbone"):
            backbone, report = AutoModel.from_pretrained(self.name, output_loading_info=True, **options)
        missing = sorted(key for key in report["missing_keys"] if not key.startswith("pooler."))
        if missing:
            raise InputError(f"The backbone {self.name!r} lacks the weights {quoted_list(missing, 3)}. Save it again.")
        if config.pooled_layers and backbone.config.model_type in BERT_FAMILY:  # nothing reads the later layers
            depth = max(1, *config.pooled_layers)
            backbone.config.num_hidden_layers = depth
            backbone.encoder.layer = backbone.encoder.layer[:depth]
        return DetectorModel.from_backbone(backbone, config)

    def _with_kept_head(self, config: DetectorConfig, options: dict[str, Any]) -> DetectorModel:
        if "quantization_config" in options:
            raise InputError("--load_in_4bit cannot keep a classifier's head. To drop that, add --mean_pooling.")
        classifier = load_classifier(self.name, read_config(self.name)[1], **options)
        if classifier.config.pad_token_id is None:  # by which a decoder finds each text's last token
            classifier.config.pad_token_id = rebuild_tokenizer(self.tokenizer, config.window_length).pad_token_id
        last_layer = detach_last_layer(classifier)
        model = DetectorModel.from_backbone(classifier, config)
        if self.kept_head is not None:
            self.kept_head.copy(last_layer, model.classifier)
        return model

    def link_loaded_model(self, model: DetectorModel | PeftModel) -> None:
        """Make the caller's loaded model follow `model` as that is trained. A loaded backbone does so already."""


class StartingDetector(StartingPoint):
    """A finished detector to fine-tune further (a warm start). Its heads keep what they have learnt.

    Attributes:
        config: The finished detector's config.
    """

    def __init__(self, name: str, loaded: PreTrainedModel | None, tokenizer: PreTrainedTokenizerBase | None) -> None:
        super().__init__(name, loaded, tokenizer)
        if loaded is None:
            self.folder = find_model(name)
            if (self.folder / ONNX_FILE).exists():
                raise InputError(f"{name} is an export, which cannot be trained. Give the model it was made from.")
        with loading(name, "detector"):
            if loaded is None:
                self.config: DetectorConfig = DetectorConfig.from_pretrained(self.folder)
            else:  # its class may be a copy of an earlier release's
                self.config = DetectorConfig.from_dict(loaded.config.to_dict())

    @cached_property
    def warm_start(self) -> WarmStart:
        seen = read_seen([Path(self.name).expanduser()]) if self.name else None
        return WarmStart(self.name or "the given model", self.config, seen)

    @cached_property
    def tokenizer(self) -> PreTrainedTokenizerBase:
        """The detector's tokenizer, without our text cleaning. The caller's serves a loaded model that has none."""
        given = self._given_tokenizer
        tokenizer = None
        if self.loaded is not None and hasattr(self.loaded, "own_tokenizer"):
            tokenizer = self.loaded.own_tokenizer()
        if tokenizer is None and self.loaded is not None:
            tokenizer = given
        if tokenizer is None:
            with loading(self.name, "detector"):
                tokenizer = load_tokenizer(find_model(self.name))
        if given is not None and given is not tokenizer and given.get_vocab() != tokenizer.get_vocab():
            raise InputError("A finished detector keeps its tokenizer. Leave out processing_class.")
        return without_cleaning(rebuild_tokenizer(tokenizer, self.config.window_length))

    def config_fields(self, settings: TrainingSettings) -> dict[str, object]:
        """Return the `DetectorConfig` fields that the detector keeps, and the window's length, which may change."""
        config = deepcopy(self.config)
        with loading(self.name, "detector"):
            length = window_length(self.name, config.text_config, math.inf, settings.max_length or config.window_length)
        if settings.probe_layers and sorted(set(settings.probe_layers)) != config.pooled_layers:
            raise InputError("A finished detector keeps the layers that it reads. Leave out --probe_layers.")
        kept = ("text_config", "pooling", "classifier_width", "pooled_layers", "global_attention")
        return {name: getattr(config, name) for name in kept} | {"window_length": length}

    def model(self, config: DetectorConfig, /, **options: Any) -> DetectorModel:
        """Return a detector with the heads of `config`, in which the classes that it had keep their weights."""
        if "quantization_config" in options:
            options["quantization_config"].llm_int8_skip_modules = ["classifier"]
        finished = self.loaded or load_weights(self.folder, deepcopy(self.config), **options)
        model = DetectorModel.from_backbone(finished.backbone, config)
        old_columns = logit_columns(self.config.heads)
        new_columns = logit_columns(config.heads)
        with torch.no_grad():
            for name, new in model.classifier.named_parameters():
                old = getattr(finished.classifier, name)
                if config.pooled_layers:
                    new.zero_()  # a probe's features are far from unit size, so random weights would give large logits
                for head_name, columns in old_columns.items():
                    kept = old[columns]
                    new[new_columns[head_name]][: len(kept)] = kept
                if self.config.reads_tokens:
                    new[-1] = old[-1]  # the token logit
            for old_head, new_head in zip(self.config.heads, config.heads, strict=False):
                # A fitted bias that is dropped goes into the weights, so that training starts from the same answers.
                if old_head.fitted.bias and not new_head.fitted.bias:
                    bias = model.classifier.bias[new_columns[old_head.name]][: old_head.width]
                    bias += bias.new_tensor(old_head.fitted.bias)
        return model

    def link_loaded_model(self, model: DetectorModel | PeftModel) -> None:
        """Give the caller's loaded detector the heads and settings of `model`, whose backbone it has already."""
        if self.loaded is None:
            return
        if isinstance(model, PeftModel):
            model = model.get_base_model()
        self.loaded.classifier = model.classifier
        names = {setting.name for setting in fields(DetectorSettings)} - {"text_config", "format_version"}
        self.loaded.config.update({name: getattr(model.config, name) for name in (*names, "id2label", "label2id")})
        if model.config.context_columns:  # code that predates contexts must refuse these weights
            self.loaded.config.format_version = model.config.format_version
        self.loaded.config.has_unrecorded_rows = True  # its folder's record lacks these
