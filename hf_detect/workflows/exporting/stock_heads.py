"""Setting the weights of a stock `...ForSequenceClassification`, so that it computes one linear layer of ours.

No stock head is a plain linear layer with a bias. Each function here makes one kind of head act like one.
"""

import math
from copy import deepcopy
from typing import Any

import torch
from torch import Tensor, nn
from transformers import AutoModelForSequenceClassification, LlamaConfig, PreTrainedConfig, PreTrainedModel

from ...model.heads import Head
from ...model.modeling import DetectorModel
from .folding import folded_layer

# Logits are scaled by this on their way through a tanh or a norm, which are linear for values so small.
SMALL = 2.0**-10
# An added layer's output is scaled by this, so that the residual stream vanishes beside it.
LARGE = 2.0**40
# The scale of an added layer's attention scores.
SHARPNESS = 2000.0

# For each encoder, its head's two linear layers, and the slope at 0 of `f(x) - f(-x)` for the activation between them.
_ROBERTA_HEAD = ("classifier.dense", "classifier.out_proj", 2)
ENCODER_HEADS = {
    "bert": ("bert.pooler.dense", "classifier", 2),
    "camembert": _ROBERTA_HEAD,
    "deberta-v2": ("pooler.dense", "classifier", 1),
    "distilbert": ("pre_classifier", "classifier", 1),
    "electra": ("classifier.dense", "classifier.out_proj", 1),
    "modernbert": ("head.dense", "classifier", 1),
    "mpnet": _ROBERTA_HEAD,
    "roberta": _ROBERTA_HEAD,
    "xlm-roberta": _ROBERTA_HEAD,
}
# For the encoders in which an added layer can take the mean of the tokens: the list of layers, and within a layer its
# values, its attention's output and its last norm.
_BERT_LAYER = ("encoder.layer", "attention.self.value", "attention.output.dense", "output.LayerNorm")
AVERAGING_LAYERS = {
    **dict.fromkeys(("bert", "camembert", "electra", "roberta", "xlm-roberta"), _BERT_LAYER),
    "deberta-v2": ("encoder.layer", "attention.self.value_proj", "attention.output.dense", "output.LayerNorm"),
    "distilbert": ("transformer.layer", "attention.v_lin", "attention.out_lin", "output_layer_norm"),
}
# Such a layer's output is scaled by this, which float16 still holds.
AVERAGING_GAIN = 2.0**14
# Decoders that end in a LayerNorm, by its name.
FINAL_LAYER_NORMS = {"gpt2": "ln_f", "gpt_neox": "final_layer_norm"}
# Decoders that end in an RMSNorm, which has no bias, and whose attention can have one.
ROTARY_DECODERS = ("gemma", "gemma2", "gemma3_text", "llama", "qwen2", "qwen3")


class NoStockHeadError(Exception):
    """No stock classifier can express the model. The message says why, as a clause."""


def _new_classifier(config: PreTrainedConfig, head: Head, **changes: object) -> PreTrainedModel:
    """Return an untrained stock classifier with the classes of `head`."""
    config = deepcopy(config)
    config.update(changes)
    config.id2label = dict(enumerate(head.classes))
    config.label2id = {name: index for index, name in enumerate(head.classes)}
    config.problem_type = head.problem_type
    vars(config).pop("auto_map", None)
    return AutoModelForSequenceClassification.from_config(config, dtype=torch.float32).eval()


def _small(head: Head) -> float:
    """Return the factor for a head's logits, which a low temperature makes large."""
    return SMALL * min(1, head.fitted.temperature)


def _set_layer(layer: nn.Module, weight: Tensor, bias: Tensor | None = None) -> None:
    """Fill the first rows and columns of a linear layer, and zero the rest."""
    assert isinstance(layer, nn.Linear)
    layer.weight.zero_()
    layer.weight[: weight.shape[0], : weight.shape[1]] = weight
    if layer.bias is not None:
        layer.bias.zero_()
    if bias is not None:
        layer.bias[: len(bias)] = bias


def _average_in_last_layer(stock: PreTrainedModel, weight: Tensor, bias: Tensor, small: float) -> Tensor:
    """Make an encoder's last layer compute the logits of the mean state, and return the weight that reads them back.

    With queries and keys of 0, attention is a plain mean. Its values are each logit, a constant 1 and their negatives.
    The constant outweighs all else, so that the norms which follow always divide by the same number.
    """
    layers_name, value_name, output_name, norm_name = AVERAGING_LAYERS[stock.config.model_type]
    *_, previous, layer = stock.base_model.get_submodule(layers_name)
    for module in layer.modules():
        if isinstance(module, nn.Linear):
            _set_layer(module, torch.zeros(0, 0))
    # The states reach the layer scaled down, so that they vanish from the residual stream.
    for parameter in previous.get_submodule(norm_name).parameters():
        parameter.mul_(SMALL)
    value = layer.get_submodule(value_name)
    _set_layer(value, small / SMALL * torch.cat([weight, -weight]), small * torch.cat([bias, -bias]))
    value.bias[-2:] = torch.tensor([1, -1])
    width = stock.config.hidden_size
    _set_layer(layer.get_submodule(output_name), AVERAGING_GAIN * torch.eye(width))
    return torch.eye(len(bias)) / (small * math.sqrt(width / 2))


def _encoder(model: DetectorModel, head: Head, weight: Tensor, bias: Tensor) -> PreTrainedModel:
    """Return a classifier whose head is dense, activation, linear.

    Each logit `x` passes through two units, since `f(x) - f(-x)` is `x` for GELU and ReLU, and near `2x` for tanh.
    """
    config = model.backbone.config
    if 2 * len(bias) + 2 > config.hidden_size:
        raise NoStockHeadError(f"its {len(bias)} classes are too many for the head of so narrow a backbone")
    changes: dict[str, object] = {}
    if config.model_type == "modernbert":
        pooling = "mean" if model.config.pooling == "mean" else "cls"
        changes = {"classifier_pooling": pooling, "classifier_bias": True, "classifier_activation": "gelu"}
    adds_layer = model.config.pooling == "mean" and config.model_type in AVERAGING_LAYERS
    if adds_layer:
        changes = {"num_hidden_layers": config.num_hidden_layers + 1}
    stock = _new_classifier(config, head, **changes)
    stock.base_model.load_state_dict(model.backbone.state_dict(), strict=False)
    small = _small(head)
    if adds_layer:
        weight = _average_in_last_layer(stock, weight, bias, small)
        bias = torch.zeros_like(bias)
    dense_name, output_name, slope = ENCODER_HEADS[config.model_type]
    dense = stock.get_submodule(dense_name)
    _set_layer(dense, small * torch.cat([weight, -weight]), small * torch.cat([bias, -bias]))
    gain = 1 / (small * slope)
    if config.model_type == "modernbert":
        # A LayerNorm follows. One constant unit outweighs the others, so that it always divides by the same number.
        dense.bias[-1] = 1
        gain *= math.sqrt(stock.head.act(dense.bias).var(correction=0) + config.norm_eps)
    identity = torch.eye(len(bias))
    _set_layer(stock.get_submodule(output_name), gain * torch.cat([identity, -identity], dim=1))
    return stock


def _attend_to_self(attention: Any) -> None:
    """Make the first attention head of a zeroed layer attend from each token to itself alone.

    Its query and key are constant, so rotary embeddings make the score a mean of cosines of the distance, which peaks
    at 0. The slowest rotation subtracts a constant, or Gemma's cap on scores would flatten the peak.
    """
    fast = attention.head_dim // 4
    slowest = attention.head_dim // 2 - 1
    size = SHARPNESS / attention.scaling
    attention.q_proj.bias[[*range(fast), slowest]] = size
    attention.k_proj.bias[:fast] = 1 / fast
    attention.k_proj.bias[slowest] = -0.98
    if hasattr(attention, "q_norm"):
        attention.q_norm.weight.fill_(size)


def _with_bias_layer(
    decoder: PreTrainedModel, config: PreTrainedConfig, head: Head, weight: Tensor, bias: Tensor
) -> PreTrainedModel:
    """Return a classifier with one more layer, which computes the logits, for a decoder that has no bias to set.

    The layer's norm is the decoder's final one, and its values are the logits and a constant 1. The constant outweighs
    all else, so that the new final norm always divides by the same number.
    """
    changes: dict[str, object] = {"num_hidden_layers": config.num_hidden_layers + 1, "attention_bias": True}
    if getattr(config, "layer_types", None):
        changes["layer_types"] = [*config.layer_types, "full_attention"]
    stock = _new_classifier(config, head, **changes)
    layer = stock.model.layers[-1]
    attention = layer.self_attn
    if len(bias) >= attention.head_dim:
        raise NoStockHeadError(f"its {len(bias)} classes are too many for the attention heads of its backbone")
    for module in stock.model.layers.modules():
        if isinstance(module, nn.Linear):
            _set_layer(module, torch.zeros(0, 0))
    weights = decoder.state_dict()
    layer.input_layernorm.weight.copy_(weights.pop("norm.weight"))
    stock.model.load_state_dict(weights, strict=False)

    _attend_to_self(attention)
    small = _small(head)
    _set_layer(attention.v_proj, small * weight, torch.cat([small * bias, torch.ones(1)]))
    _set_layer(attention.o_proj, LARGE * torch.eye(len(bias) + 1))
    layer.post_attention_layernorm.weight.fill_(LARGE)  # Gemma 2 scales the attention's output back with this norm
    _set_layer(stock.score, torch.eye(len(bias)) / (small * math.sqrt(config.hidden_size)))
    return stock


def _shift_for(head: Head, weight: Tensor, bias: Tensor) -> Tensor:
    """Return a shift of the embedding that has the effect of `bias`. For a softmax, only differences matter."""
    if head.is_multi_label:
        return torch.linalg.pinv(weight) @ bias
    return torch.linalg.pinv(weight[1:] - weight[0]) @ (bias[1:] - bias[0])


def _decoder(model: DetectorModel, head: Head, weight: Tensor, bias: Tensor) -> PreTrainedModel:
    """Return a classifier whose head is a linear layer without a bias, on the last token."""
    decoder = model.backbone.base_model
    config = decoder.config
    if config.model_type == "qwen2" and model.config.cleaning != "none" and not config.use_sliding_window:
        # For the type `qwen2`, `AutoTokenizer` drops the saved normaliser. Llama with biases is the same network.
        shared = LlamaConfig().to_dict().keys() - {"model_type"}
        config = LlamaConfig(**{name: value for name, value in config.to_dict().items() if name in shared})
        return _with_bias_layer(decoder, config, head, weight, bias)
    if bias.any() and config.model_type in ROTARY_DECODERS:
        return _with_bias_layer(decoder, config, head, weight, bias)
    if bias.any() and config.model_type not in FINAL_LAYER_NORMS:
        raise NoStockHeadError(f"the stock head of a {config.model_type} backbone has no bias")
    stock = _new_classifier(config, head)
    stock.base_model.load_state_dict(decoder.state_dict())
    _set_layer(stock.score, weight)
    if bias.any():
        norm = stock.base_model.get_submodule(FINAL_LAYER_NORMS[config.model_type])
        norm.bias.add_(_shift_for(head, weight.double(), bias.double()))
    return stock


def _restored(model: DetectorModel, head: Head, weight: Tensor, bias: Tensor) -> PreTrainedModel:
    """Return the stock classifier that a model was made from, with its last linear layer back in place."""
    stock = _new_classifier(model.backbone.config, head)
    missing = stock.load_state_dict(model.backbone.state_dict(), strict=False).missing_keys
    _set_layer(stock.get_submodule(missing[-1].rpartition(".")[0]), weight, bias)
    return stock


@torch.no_grad()
def stock_classifier(model: DetectorModel) -> PreTrainedModel:
    """Return a stock classifier that gives the main head's `folded_logits`, or raise a `NoStockHeadError`."""
    config = model.config
    kind = config.text_config.model_type
    arguments = (model, config.main_head, *folded_layer(config.main_head, model.classifier))
    if not type(model.backbone).__module__.startswith("transformers."):
        raise NoStockHeadError("its backbone is not part of transformers")
    if config.pooled_layers:
        raise NoStockHeadError("it is a linear probe, which reads the inner layers of its backbone")
    if config.pooling == "mean" and kind not in ("modernbert", *AVERAGING_LAYERS):
        raise NoStockHeadError(f"it reads the mean of the tokens, and the stock head of a {kind} backbone reads one")
    if config.pooling == "classifier":
        return _decoder(*arguments) if hasattr(model.backbone, "score") else _restored(*arguments)
    if config.pooling != "last" and kind in ENCODER_HEADS:
        return _encoder(*arguments)
    if config.pooling == "last" and (kind in FINAL_LAYER_NORMS or kind in ROTARY_DECODERS):
        return _decoder(*arguments)
    raise NoStockHeadError(f"hf_detect cannot put its head into the stock head of a {kind} backbone")
