"""The saved settings of a detector, as a transformers config."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from transformers import AutoConfig
from transformers.configuration_utils import PreTrainedConfig

from .heads import Head
from .settings import MODEL_TYPE, DetectorSettings
from .stock_classifiers import classifier_config


class DetectorConfig(DetectorSettings, PreTrainedConfig):
    """The transformers config of a `DetectorModel`, which is saved as its `config.json`.

    It holds the backbone's config, the heads on top of it, and how their logits become answers. `DetectorSettings`
    describes each field. As in any transformers classifier, `id2label`, `label2id` and `problem_type` are set, and they
    describe the main head.
    """

    model_type = MODEL_TYPE
    sub_configs = {"text_config": AutoConfig}
    has_no_defaults_at_init = True
    keys_to_ignore_at_inference = ["head_logits", "embeddings", "token_logits", "hidden_states", "attentions"]

    if TYPE_CHECKING:
        # transformers overrides these two, which makes a type checker accept any attribute.
        __getattribute__ = object.__getattribute__
        __setattr__ = object.__setattr__

        # transformers writes the real one, which takes any keyword.
        def __init__(self, **options: object) -> None: ...

    def __post_init__(self, **kwargs: object) -> None:
        self.upgrade()
        if isinstance(self.text_config, dict) and self.pooling == "classifier":
            self.text_config = classifier_config(self.text_config)
        elif isinstance(self.text_config, dict):
            self.text_config = AutoConfig.for_model(**self.text_config)
        super().__post_init__(**kwargs)
        if self.head_list:
            self.set_heads(self.heads)

    def to_diff_dict(self) -> dict[str, Any]:
        """Return what `config.json` holds. The name that the backbone was loaded by is left out: it may be a path."""
        stored = super().to_diff_dict()
        (stored.get("text_config") or {}).pop("_name_or_path", None)
        return stored

    def set_heads(self, heads: Sequence[Head]) -> None:
        """Replace the heads, and set `id2label`, `label2id` and `problem_type` from the first one."""
        super().set_heads(heads)
        self.id2label = dict(enumerate(heads[0].labels))
        self.label2id = {label: index for index, label in self.id2label.items()}
        self.problem_type = heads[0].problem_type
