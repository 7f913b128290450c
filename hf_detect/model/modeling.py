"""The detector: any transformers backbone, pooled, under one linear layer that holds every head."""

import os
import warnings
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

import torch
from torch import Tensor, nn
from transformers import AutoModel, PreTrainedModel, PreTrainedTokenizerBase, TokenizersBackend
from transformers.modeling_outputs import BaseModelOutput
from transformers.utils import ModelOutput, cached_file, can_return_tuple
from transformers.utils.hub import ModelCard

from .backbones import TOKEN_INPUTS, backbone_options, inputs_of, prepare_backbone
from .configuration import DetectorConfig
from .decisions import main_logits
from .losses import classifier_loss
from .pipeline import DetectorPipeline, register_for_loaded_models
from .pooling import pool, token_states
from .remote_code import CARD_WITHOUT_METRICS, entry_points, renamed_card, save_code
from .stock_classifiers import classifier_class, detach_last_layer

LOCATION_OPTIONS = ("cache_dir", "local_files_only", "revision", "subfolder")
PUSH_OPTIONS = ("commit_message", "commit_description", "create_pr", "max_shard_size", "private", "revision", "token")
CARD_FILE = "README.md"
SAMPLED_WEIGHTS = 64


@dataclass
class DetectorOutput(ModelOutput):
    """The output of `DetectorModel.forward`.

    Attributes:
        loss: The mean loss, if `labels` were given.
        logits: The main head's final logits, after temperature and override. Their softmax (for a multi-label
            head, their sigmoid) is the scores, in the order of `config.id2label`.
        head_logits: The raw logits of all heads, side by side.
        embeddings: The pooled hidden state.
        hidden_states: The backbone's hidden states, if they were asked for.
        attentions: The backbone's attention weights, if they were asked for.
        token_logits: For a model that was trained on spans, each token's logit of lying in a span.
    """

    loss: Tensor | None = None
    logits: Tensor | None = None
    head_logits: Tensor | None = None
    embeddings: Tensor | None = None
    hidden_states: tuple[Tensor, ...] | None = None
    attentions: tuple[Tensor, ...] | None = None
    token_logits: Tensor | None = None


def _reordered(values: Tensor, order: Tensor, dim: int = 1) -> Tensor:
    """Put each row's tokens, which lie along `dim`, in that row's `order`."""
    shape = [1] * values.ndim
    shape[0] = order.shape[0]
    shape[dim] = order.shape[1]
    return values.take_along_dim(order.view(shape), dim)


def _weight_files(folder: str | os.PathLike) -> set[tuple[Path, int]]:
    """Return the path and the modification time of each file of weights in a folder."""
    return {(path, path.lstat().st_mtime_ns) for path in Path(folder).glob("model*.safetensors")}


def _give_umask_mode(path: Path) -> None:
    """Give a file the permissions of any new file. safetensors makes its files readable by their owner alone."""
    umask = os.umask(0o077)  # it can only be read by setting it
    os.umask(umask)
    with suppress(PermissionError):  # some file systems have no modes
        path.chmod(0o666 & ~umask)


def _read_card(name: str, **location: Any) -> str | None:
    """Return the model card in a model's folder or repository, if it has one."""
    try:
        return Path(str(cached_file(name, CARD_FILE, **location))).read_text(encoding="utf-8")
    except (OSError, ValueError):
        return None


class DetectorModel(PreTrainedModel):
    """A text classifier with one or more heads on any transformers backbone.

    This is what `AutoModel.from_pretrained(name, trust_remote_code=True)` returns for a saved detector, even where
    hf_detect is not installed. Call, train, save and push it like any sequence classifier. It takes token ids, and
    leaves long texts, thresholds and flags to `Detector` or `pipeline("text-classification")`.

    Attributes:
        config: The model's `DetectorConfig`.
        backbone: The transformers model that gives the hidden states.
        classifier: One linear layer, whose outputs are the logits of all heads side by side.
    """

    config: DetectorConfig
    config_class = DetectorConfig
    base_model_prefix = "backbone"
    supports_gradient_checkpointing = True
    accepts_loss_kwargs = False
    # The backbone accepts or refuses an attention implementation for itself.
    _supports_sdpa = True
    _supports_flash_attn = True
    _supports_flex_attn = True
    _pipeline_class = DetectorPipeline

    def __init__(self, config: DetectorConfig) -> None:
        super().__init__(config)
        register_for_loaded_models()
        self.tokenizer: PreTrainedTokenizerBase | None = None
        self._location: dict[str, object] = {}
        self._card: str | None = None
        self._weights_when_fitted: dict[str, Tensor] = {}
        text_config = config.text_config
        options = {"attn_implementation": text_config._attn_implementation}
        if config.pooling == "classifier":
            backbone = classifier_class(text_config)._from_config(text_config, **options)
            detach_last_layer(backbone)
        else:
            backbone = AutoModel.from_config(text_config, **options)
        self._attach(backbone)
        self.post_init()

    @classmethod
    def from_backbone(cls, backbone: PreTrainedModel, config: DetectorConfig) -> Self:
        """Return a model with the heads of `config`, newly initialised, on a backbone that is already loaded."""
        with torch.device("meta"):
            model = cls(config)
        config.text_config = backbone.config
        model._attach(backbone)
        nn.init.normal_(model.classifier.weight, std=0.02)
        nn.init.zeros_(model.classifier.bias)
        model.classifier.to(backbone.device)
        return model

    def _attach(self, backbone: PreTrainedModel) -> None:
        """Make `backbone` this model's, and create the layers on top of it."""
        if self.config.pooling != "classifier":
            prepare_backbone(backbone)
        self.backbone = backbone
        self.dropout = nn.Dropout(self.config.head_dropout)
        self._reads_tokens = self.config.reads_tokens
        width = sum(head.width for head in self.config.heads)
        if self._reads_tokens:
            width += 1  # the last output is the logit for tokens
        self.classifier = nn.Linear(self.config.embedding_size, width)

    def _classify(self, states: Tensor) -> Tensor:
        return self.classifier(self.dropout(states.to(self.classifier.weight.dtype))).float()

    def _run(self, attention_mask: Tensor, inputs: Mapping[str, object]) -> tuple[tuple[Tensor, ...], BaseModelOutput]:
        """Run the model on a right-padded batch, and return what `encode` returns and the backbone's output."""
        output = self.backbone(attention_mask=attention_mask, **backbone_options(self.config, attention_mask, inputs))
        # The heads cost little, and half precision would round their logits to two or three digits.
        with torch.autocast(attention_mask.device.type, enabled=False):
            embeddings = pool(self.config, output, attention_mask)
            logits = self._classify(embeddings)
            if not self._reads_tokens:
                return (logits, embeddings), output
            head_logits = logits[:, :-1]
            token_logits = self._classify(token_states(self.config, output))[..., -1]
            return (head_logits, embeddings, token_logits), output

    def encode(self, input_ids: Tensor, attention_mask: Tensor) -> tuple[Tensor, ...]:
        """Return the raw logits of all heads and the pooled embeddings, for a batch that is padded on the right.

        A model that was trained on spans returns a third tensor, with a logit for each token. Unlike `forward`, this
        applies no temperature and no override.
        """
        encoded, _ = self._run(attention_mask, {"input_ids": input_ids})
        return encoded

    @can_return_tuple
    def forward(
        self,
        input_ids: Tensor | None = None,
        attention_mask: Tensor | None = None,
        token_type_ids: Tensor | None = None,
        position_ids: Tensor | None = None,
        inputs_embeds: Tensor | None = None,
        labels: Tensor | None = None,
        output_hidden_states: bool | None = None,
        output_attentions: bool | None = None,
        **others: Tensor | bool | None,
    ) -> DetectorOutput:
        """Classify a batch of tokenised texts, as any transformers sequence classifier does.

        The batch may be padded on either side. The output's `logits` are the main head's, after temperature and
        override, and its `head_logits` are the raw ones of all heads. A call in training mode with gradients drops the
        calibration: see `forget_fitted`.

        Args:
            labels: The main head's class indices, with -100 for none, or its soft targets or tags as floats. Floats
                in the shape of `head_logits` are the targets of all heads, with NaN for none.
            others: Further inputs for the backbone. Those that its `forward` does not name are ignored.
        """
        tokens = inputs_embeds if input_ids is None else input_ids
        if tokens is None:
            raise ValueError("Give input_ids or inputs_embeds.")
        if self.training and torch.is_grad_enabled():
            self.forget_fitted()
        if attention_mask is None:
            attention_mask = torch.ones(tokens.shape[:2], dtype=torch.long, device=tokens.device)
        if output_hidden_states is None:
            output_hidden_states = self.config.output_hidden_states
        if output_attentions is None:
            output_attentions = self.config.output_attentions
        inputs = {name: value for name, value in others.items() if name in inputs_of(self.backbone)}
        inputs.update(
            input_ids=input_ids,
            inputs_embeds=inputs_embeds,
            token_type_ids=token_type_ids,
            position_ids=position_ids,
            output_hidden_states=output_hidden_states,
            output_attentions=output_attentions,
        )

        # Padding moves to the right, where it shifts no backbone's positions.
        order = attention_mask.argsort(dim=-1, descending=True, stable=True)
        for name in TOKEN_INPUTS:
            values = inputs.get(name)
            if isinstance(values, Tensor):
                inputs[name] = _reordered(values, order)
        encoded, output = self._run(_reordered(attention_mask, order), inputs)
        head_logits, embeddings = encoded[:2]

        # Whatever has a value for each token goes back to the caller's order.
        token_logits = _reordered(encoded[2], order.argsort(-1)) if self._reads_tokens else None
        states = output.hidden_states if output_hidden_states else None
        attentions = output.attentions if output_attentions else None
        if (states or attentions) and (order.diff() < 0).any():
            back = order.argsort(-1)
            if states:
                states = tuple(_reordered(layer, back) for layer in states)
            if attentions:
                attentions = tuple(_reordered(_reordered(layer, back, 2), back, 3) for layer in attentions)

        heads = self.config.heads
        loss = None if labels is None else classifier_loss(heads, self.config.losses, head_logits, labels)
        logits = main_logits(heads, head_logits)
        return DetectorOutput(loss, logits, head_logits, embeddings, states, attentions, token_logits)

    def forget_fitted(self) -> None:
        """Drop the temperatures, the thresholds and the model card, which hold only for the weights they came with.

        Training calls this, and so does `save_pretrained` if the weights have changed since they were loaded. It warns
        if the model was calibrated.
        """
        if self._weights_when_fitted:  # it is as it was loaded, so nobody records the rows that it now learns from
            self.config.has_unrecorded_rows = True
        self._weights_when_fitted = {}
        self._card = None
        if self.config.forget_fitted():
            warnings.warn("The weights change, so the calibration is dropped. Calibrate the model again.", stacklevel=1)

    def _sample_weights(self) -> dict[str, Tensor]:
        """Return some evenly spaced values of each parameter, which are enough to notice that it has changed."""
        samples = {}
        for name, weight in self.named_parameters():
            if not weight.is_meta:
                values = weight.detach().flatten()
                step = max(1, len(values) // SAMPLED_WEIGHTS)
                samples[name] = values[::step].to("cpu", copy=True)
        return samples

    def _has_changed_since_loading(self) -> bool:
        """Return whether the weights differ from those that were loaded, other than by a cast to another dtype."""
        loaded = self._weights_when_fitted
        if not loaded:
            return False
        return any(
            name not in loaded or not sample.equal(loaded[name].to(sample.dtype))
            for name, sample in self._sample_weights().items()
        )

    @classmethod
    def from_pretrained(cls, *args: object, **options: object) -> Any:
        """Load a detector from a folder or the Hub. It takes and returns the same as for any transformers model.

        One default differs: `use_kernels` is off unless `kernel_config` is given, since on a GPU transformers would
        download native code from the Hub and run it.
        """
        options.setdefault("use_kernels", options.get("kernel_config") is not None)
        loaded = super().from_pretrained(*args, **options)
        model = loaded[0] if isinstance(loaded, tuple) else loaded  # a tuple under `output_loading_info`
        model._location = {name: options[name] for name in LOCATION_OPTIONS if name in options}
        model._weights_when_fitted = model._sample_weights()
        if options.get("state_dict") is None:
            # Read at once, since the folder or repository may hold another model by the time of a push.
            model._card = _read_card(model.name_or_path, token=options.get("token"), **model._location)
        return loaded

    def own_tokenizer(self) -> PreTrainedTokenizerBase | None:
        """Return the tokenizer that was saved with this model, which also cleans texts as in training.

        It is loaded on the first call. The result is `None` if the model's folder has gone by then.
        """
        if self.tokenizer is None and self.name_or_path:
            with suppress(OSError, ValueError):
                self.tokenizer = TokenizersBackend.from_pretrained(self.name_or_path, **self._location)
        return self.tokenizer

    def save_pretrained(self, save_directory: str | os.PathLike, is_main_process: bool = True, **options: Any) -> None:
        """Save the model with its tokenizer and its code, so that `AutoModel`, `pipeline` and `Detector` all load it.

        It takes the same arguments as for any transformers model. If the weights have changed since they were loaded,
        the calibration is dropped first. A model with adapters that are not merged raises a `ValueError`.
        """
        has_adapters = any(hasattr(module, "base_layer") for module in self.modules())
        if has_adapters and not getattr(self, "_hf_peft_config_loaded", False):
            raise ValueError("This model holds adapters, and would not load. Merge them, as trainer.save_model() does.")
        # A custom training loop can change the weights without ever leaving evaluation mode.
        if self._has_changed_since_loading():
            self.forget_fitted()
        self.config.update(entry_points())
        # transformers would upload before our files are written, and put a blank card in the folder.
        should_push = options.pop("push_to_hub", False)
        files_before = _weight_files(save_directory)
        super().save_pretrained(save_directory, is_main_process=is_main_process, **options)
        if not self.should_save_on_this_rank(is_main_process):
            return
        for path, _ in _weight_files(save_directory) - files_before:
            _give_umask_mode(path)
        save_code(DetectorModel, Path(save_directory))
        tokenizer = self.own_tokenizer()
        if tokenizer is not None:
            tokenizer.save_pretrained(save_directory)
        if should_push:
            repo_id = options.get("repo_id") or Path(save_directory).resolve().name
            self.push_to_hub(repo_id, **{name: options[name] for name in PUSH_OPTIONS if name in options})

    def _upload_modified_files(
        self, working_dir: str | os.PathLike, repo_id: str, *args: object, **options: object
    ) -> object:
        """Upload with this model's card. `push_to_hub` calls this once it has saved the model and a generic card."""
        path = Path(working_dir, CARD_FILE)
        card = ModelCard(renamed_card(self._card or CARD_WITHOUT_METRICS, repo_id))
        tags = [*(card.data.get("tags") or []), *(ModelCard.load(path).data.get("tags") or [])]
        card.data["tags"] = list(dict.fromkeys(tags))
        card.save(path)
        return super()._upload_modified_files(working_dir, repo_id, *args, **options)
