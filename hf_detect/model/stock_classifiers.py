"""A transformers sequence classifier as a detector's backbone. Its last linear layer becomes the detector's."""

from collections.abc import Mapping
from typing import Any

from torch import nn
from transformers import AutoConfig, AutoModelForSequenceClassification, PreTrainedConfig, PreTrainedModel

CONFIG_CLASS = "AutoConfig"
MODEL_CLASS = "AutoModelForSequenceClassification"
# The classes from other people's code that the user has trusted in this process, by their entries in `auto_map`.
TRUSTED_CLASSES: dict[str, Any] = {}


def _remote_class(auto_map: Mapping[str, str] | None, kind: str) -> Any:
    """Return the class that a config names in its own code, or `None` if it names none. Nothing is run here."""
    reference = (auto_map or {}).get(kind)
    if reference is None:
        return None
    if reference not in TRUSTED_CLASSES:
        raise ValueError(f"It needs the code {reference!r}. If you trust that, give --trust_remote_code.")
    return TRUSTED_CLASSES[reference]


def classifier_config(stored: dict[str, Any]) -> PreTrainedConfig:
    """Return the config of a sequence classifier, from the content of its `config.json`."""
    config_class = _remote_class(stored.get("auto_map"), CONFIG_CLASS)
    return config_class(**stored) if config_class else AutoConfig.for_model(**stored)


def classifier_class(config: PreTrainedConfig) -> Any:
    """Return the class of the sequence classifier that a config describes."""
    remote = _remote_class(getattr(config, "auto_map", None), MODEL_CLASS)
    return remote or AutoModelForSequenceClassification._model_mapping[type(config)]


def detach_last_layer(classifier: PreTrainedModel) -> nn.Linear:
    """Remove a classifier's last linear layer and return it. Its `logits` are then that layer's input."""
    of_base_model = set() if classifier.base_model is classifier else set(classifier.base_model.modules())
    names = [
        name
        for name, layer in classifier.named_modules()
        if isinstance(layer, nn.Linear) and layer not in of_base_model
        if layer.out_features == classifier.config.num_labels
    ]
    if not names:
        raise ValueError("Its head does not end in a linear layer.")
    last_layer = classifier.get_submodule(names[-1])
    classifier.set_submodule(names[-1], nn.Identity())
    return last_layer
