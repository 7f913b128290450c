"""The detector: any transformers backbone, pooled, under one linear layer that holds every head."""

import os
import warnings
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

import torch
from torch import Tensor, nn
from transformers import AutoModel, PreTrainedModel, TokenizersBackend
from transformers.utils import ModelOutput, cached_file, can_return_tuple
from transformers.utils.hub import ModelCard

from .backbones import TOKEN_INPUTS, backbone_options, inputs_of, prepare_backbone
from .configuration import DetectorConfig
from .decisions import main_logits
from .losses import classifier_loss
from .pooling import pool, token_states
from .remote_code import CARD_WITHOUT_METRICS, entry_points, renamed_card, save_code

LOCATION_OPTIONS = ("cache_dir", "local_files_only", "revision", "subfolder")
PUSH_OPTIONS = ("commit_message", "commit_description", "create_pr", "max_shard_size", "private", "revision", "token")
CARD_FILE = "README.md"
SAMPLED_WEIGHTS = 64


@dataclass
class DetectorOutput(ModelOutput):
    """
    Attributes:
        logits: The main head's final answer, after temperature and override. Their softmax (for a multi-label
            head, their sigmoid) is the scores, in the order of `config.id2label`.
        head_logits: The raw logits of all heads, side by side.
        embeddings: The pooled hidden state.
        token_logits: Of a head that learnt from spans: for each token, the logit that it lies in one.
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
    shape = [len(order), *(order.shape[1] if own == dim else 1 for own in range(1, values.ndim))]
    return values.take_along_dim(order.view(shape), dim)


def _weight_files(folder: str | os.PathLike) -> set[tuple[Path, int]]:
    return {(path, path.lstat().st_mtime_ns) for path in Path(folder).glob("model*.safetensors")}


def _give_umask_mode(path: Path) -> None:
    """safetensors writes for the owner alone."""
    os.umask(umask := os.umask(0o077))
    with suppress(PermissionError):  # some file systems have no modes
        path.chmod(0o666 & ~umask)


def _read_card(name: str, **location: Any) -> str | None:
    """Return the card in a model's folder or repository, if it has one."""
    try:
        return Path(str(cached_file(name, CARD_FILE, **location))).read_text(encoding="utf-8")
    except (OSError, ValueError):
        return None


class DetectorModel(PreTrainedModel):
    config_class = DetectorConfig
    base_model_prefix = "backbone"
    supports_gradient_checkpointing = True
    accepts_loss_kwargs = False
    # The backbone accepts or refuses an attention implementation for itself.
    _supports_sdpa = _supports_flash_attn = _supports_flex_attn = True

    def __init__(self, config: DetectorConfig) -> None:
        super().__init__(config)
        self.tokenizer: Any = None
        self._location: dict[str, Any] = {}
        self._card: str | None = None
        self._weights_when_fitted: dict[str, Tensor] = {}
        text_config = config.text_config
        self._attach(AutoModel.from_config(text_config, attn_implementation=text_config._attn_implementation))
        self.post_init()

    @classmethod
    def from_backbone(cls, backbone: PreTrainedModel, config: DetectorConfig) -> Self:
        """Put new heads on a loaded backbone."""
        with torch.device("meta"):
            model = cls(config)
        config.text_config = backbone.config
        model._attach(backbone)
        nn.init.normal_(model.classifier.weight, std=0.02)
        nn.init.zeros_(model.classifier.bias)
        model.classifier.to(backbone.device)
        return model

    def _attach(self, backbone: PreTrainedModel) -> None:
        prepare_backbone(backbone)
        self.backbone = backbone
        self.dropout = nn.Dropout(self.config.head_dropout)
        # The tokens' logit, if there is one, is the layer's last.
        self._reads_tokens = self.config.reads_tokens
        width = sum(head.width for head in self.config.heads) + self._reads_tokens
        self.classifier = nn.Linear(self.config.embedding_size, width)

    def _run(self, attention_mask: Tensor, inputs: dict[str, Any]) -> tuple[tuple[Tensor, ...], Any]:
        output = self.backbone(attention_mask=attention_mask, **backbone_options(self.config, attention_mask, inputs))

        def classify(states: Tensor) -> Tensor:
            return self.classifier(self.dropout(states.to(self.classifier.weight.dtype))).float()

        # The heads cost little, and half precision would round their logits to two or three digits.
        with torch.autocast(attention_mask.device.type, enabled=False):
            logits = classify(pooled := pool(self.config, output, attention_mask))
            if not self._reads_tokens:
                return (logits, pooled), output
            return (logits[:, :-1], pooled, classify(token_states(self.config, output))[..., -1]), output

    def encode(self, input_ids: Tensor, attention_mask: Tensor) -> tuple[Tensor, ...]:
        """Raw logits and embeddings of a right-padded batch, and its tokens' logits if the model has any."""
        return self._run(attention_mask, {"input_ids": input_ids})[0]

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
        **others: Any,
    ) -> DetectorOutput:
        """Like any transformers classifier's.

        Args:
            labels: The main head's class indices, with -100 for none, or its shares or tags as floats. Floats shaped
                like `head_logits` are the targets of all heads, with NaN for none.
            others: Those that the backbone names are passed on to it.
        """
        if (tokens := inputs_embeds if input_ids is None else input_ids) is None:
            raise ValueError("Give input_ids or inputs_embeds.")
        if self.training and torch.is_grad_enabled():
            self.forget_fitted()
        if attention_mask is None:
            attention_mask = torch.ones(tokens.shape[:2], dtype=torch.long, device=tokens.device)
        want_states = self.config.output_hidden_states if output_hidden_states is None else output_hidden_states
        want_attentions = self.config.output_attentions if output_attentions is None else output_attentions
        inputs = {name: others[name] for name in others if name in inputs_of(self.backbone)}
        inputs |= {"input_ids": input_ids, "inputs_embeds": inputs_embeds}
        inputs |= {"token_type_ids": token_type_ids, "position_ids": position_ids}
        # Padding moves to the right, where it shifts no backbone's positions.
        order = attention_mask.argsort(dim=-1, descending=True, stable=True)
        inputs |= {name: _reordered(inputs[name], order) for name in TOKEN_INPUTS if inputs.get(name) is not None}
        inputs |= {"output_hidden_states": want_states, "output_attentions": want_attentions}
        (head_logits, embeddings, *by_token), output = self._run(_reordered(attention_mask, order), inputs)

        states = output.hidden_states if want_states else None
        attentions = output.attentions if want_attentions else None
        if (states or attentions) and (order.diff() < 0).any():
            back = order.argsort(-1)
            states = states and tuple(_reordered(layer, back) for layer in states)
            attentions = attentions and tuple(_reordered(_reordered(layer, back, 2), back, 3) for layer in attentions)
        heads = self.config.heads
        loss = None if labels is None else classifier_loss(heads, self.config.losses, head_logits, labels)
        token_logits = _reordered(by_token[0], order.argsort(-1)) if by_token else None
        logits = main_logits(heads, head_logits)
        return DetectorOutput(loss, logits, head_logits, embeddings, states, attentions, token_logits)

    def forget_fitted(self) -> None:
        """Drop temperatures, thresholds and the card with its metrics, for weights that change."""
        if self._weights_when_fitted:  # as loaded, so nobody records the rows that it now learns from
            self.config.has_unrecorded_rows = True
        self._weights_when_fitted = {}
        self._card = None
        if self.config.forget_fitted():
            warnings.warn("The weights change, so the calibration is dropped. Calibrate the model again.", stacklevel=1)

    def _sample_weights(self) -> dict[str, Tensor]:
        loaded = ((name, weight.detach().flatten()) for name, weight in self.named_parameters() if not weight.is_meta)
        return {name: flat[:: max(1, len(flat) // SAMPLED_WEIGHTS)].to("cpu", copy=True) for name, flat in loaded}

    @classmethod
    def from_pretrained(cls, *args: Any, **options: Any) -> Any:
        # On a GPU, transformers would by default download native code from the Hub and run it.
        options.setdefault("use_kernels", options.get("kernel_config") is not None)
        loaded = super().from_pretrained(*args, **options)
        model = loaded[0] if isinstance(loaded, tuple) else loaded
        model._location = {name: options[name] for name in LOCATION_OPTIONS if name in options}
        model._weights_when_fitted = model._sample_weights()
        if options.get("state_dict") is None:
            # Read at once, since the folder or repository may hold another model by the time of a push.
            model._card = _read_card(model.name_or_path, token=options.get("token"), **model._location)
        return loaded

    def own_tokenizer(self) -> Any:
        """The tokenizer that holds this model's cleaning. `None` if the model's folder has gone."""
        if self.tokenizer is None and self.name_or_path:
            with suppress(OSError, ValueError):
                self.tokenizer = TokenizersBackend.from_pretrained(self.name_or_path, **self._location)
        return self.tokenizer

    def save_pretrained(self, save_directory: str | os.PathLike, is_main_process: bool = True, **options: Any) -> None:
        """Also writes the tokenizer and all the code, so that the folder loads by every route."""
        if not getattr(self, "_hf_peft_config_loaded", False) and any(
            hasattr(own, "base_layer") for own in self.modules()
        ):
            raise ValueError("This model holds adapters, and would not load. Merge them, as trainer.save_model() does.")
        # A loop of one's own can change the weights without ever leaving evaluation mode.
        if before := self._weights_when_fitted:
            now = self._sample_weights()
            if not all(name in before and own.equal(before[name].to(own.dtype)) for name, own in now.items()):
                self.forget_fitted()
        self.config.update(entry_points())
        # transformers would upload before our files are written, and put a blank card in the folder.
        should_push = options.pop("push_to_hub", False)
        earlier = _weight_files(save_directory)
        super().save_pretrained(save_directory, is_main_process=is_main_process, **options)
        if self.should_save_on_this_rank(is_main_process):
            for path, _ in _weight_files(save_directory) - earlier:
                _give_umask_mode(path)
            save_code(DetectorModel, Path(save_directory))
            if (tokenizer := self.own_tokenizer()) is not None:
                tokenizer.save_pretrained(save_directory)
            if should_push:
                repo_id = options.get("repo_id") or Path(save_directory).resolve().name
                self.push_to_hub(repo_id, **{name: options[name] for name in PUSH_OPTIONS if name in options})

    def _upload_modified_files(self, working_dir: str | os.PathLike, repo_id: str, *args: Any, **options: Any) -> Any:
        """Upload with this model's card. `push_to_hub` calls this once it has saved the model and a card of its own."""
        path = Path(working_dir, CARD_FILE)
        card = ModelCard(renamed_card(self._card or CARD_WITHOUT_METRICS, repo_id))
        tags = [*(card.data.get("tags") or []), *(ModelCard.load(path).data.get("tags") or [])]
        card.data["tags"] = list(dict.fromkeys(tags))
        card.save(path)
        return super()._upload_modified_files(working_dir, repo_id, *args, **options)
