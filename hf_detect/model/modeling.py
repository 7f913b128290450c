"""The detector: any transformers backbone, pooled, under one linear layer that holds every head."""

from dataclasses import dataclass
from typing import Any, Self

import torch
from torch import Tensor, nn
from transformers import AutoModel, PreTrainedModel
from transformers.utils import ModelOutput

from .configuration import DetectorConfig
from .decisions import decide
from .pooling import pool

# Backbones built like BERT: `encoder.layer[i].attention.output` begins the part of a layer that treats tokens alone.
BERT_FAMILY = {"bert", "roberta", "xlm-roberta"}


@dataclass
class DetectorOutput(ModelOutput):
    """
    Attributes:
        logits: The main head's final answer, after temperature and override. Their softmax (for a multi-label
            head, their sigmoid) is the scores, in the order of `config.id2label`.
        head_logits: The raw logits of all heads, side by side.
        embeddings: The pooled hidden state.
    """

    logits: Tensor | None = None
    head_logits: Tensor | None = None
    embeddings: Tensor | None = None


def _keep_first_token(_module: nn.Module, inputs: tuple[Tensor, ...]) -> tuple[Tensor, ...]:
    return tuple(hidden[:, :1] for hidden in inputs)


class DetectorModel(PreTrainedModel):
    config_class = DetectorConfig
    base_model_prefix = "backbone"
    supports_gradient_checkpointing = True
    # The backbone accepts or refuses an attention implementation for itself.
    _supports_sdpa = _supports_flash_attn = _supports_flex_attn = True

    def __init__(self, config: DetectorConfig) -> None:
        super().__init__(config)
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
        if hasattr(backbone, "pooler"):
            backbone.pooler = None  # DDP refuses parameters that get no gradient
        if backbone.config.model_type in BERT_FAMILY and self.config.pooling == "first":
            # Nothing reads the last layer's other tokens, and they are most of its cost.
            backbone.encoder.layer[-1].attention.output.register_forward_pre_hook(_keep_first_token)
        self.backbone = backbone
        self.dropout = nn.Dropout(self.config.head_dropout)
        self.classifier = nn.Linear(self.config.embedding_size, sum(head.width for head in self.config.heads))

    def encode(self, input_ids: Tensor, attention_mask: Tensor) -> tuple[Tensor, Tensor]:
        """Raw logits and embeddings of a right-padded batch."""
        options = {"use_cache": False} if hasattr(self.backbone.config, "use_cache") else {}
        if self.config.pooled_layers:
            options["output_hidden_states"] = True
        output = self.backbone(input_ids=input_ids, attention_mask=attention_mask, **options)
        # The heads cost little, and half precision would round their logits to two or three digits.
        with torch.autocast(input_ids.device.type, enabled=False):
            pooled = pool(self.config, output, attention_mask)
            return self.classifier(self.dropout(pooled.to(self.classifier.weight.dtype))).float(), pooled

    def forward(self, input_ids: Tensor, attention_mask: Tensor | None = None, **_ignored: Any) -> DetectorOutput:
        if attention_mask is None:
            attention_mask = torch.ones_like(input_ids)
        # Padding moves to the right, where it shifts no backbone's positions.
        order = attention_mask.argsort(dim=-1, descending=True, stable=True)
        head_logits, embeddings = self.encode(input_ids.gather(1, order), attention_mask.gather(1, order))
        heads = self.config.heads
        scores = decide(heads, head_logits)[heads[0].name].scores
        logits = scores.logit(eps=1e-7) if heads[0].kind == "multi" else scores.clamp_min(1e-37).log()
        return DetectorOutput(logits=logits, head_logits=head_logits, embeddings=embeddings)
