"""What a detector's config holds. It needs no transformers, which an export does without."""

from collections.abc import Sequence
from dataclasses import dataclass, field, fields, replace
from typing import Any, Literal

from .heads import Head, HeadLoss
from .stored_heads import head_from_dict, head_to_dict

MODEL_TYPE = "hf_detect"
FORMAT_VERSION = 2


Cleaning = Literal["whitespace", "lowercase", "tweet", "letters"]


@dataclass(kw_only=True, repr=False, eq=False)
class ModelSettings:
    """Settings that a model keeps"""

    # A field here is both a training setting and a key of config.json. It must match when a run resumes, and further
    # fine-tuning inherits it. Its default also holds for the models that were saved before the field existed.
    cleaning: Cleaning | None = field(default=None, metadata={"help": "How the tokenizer cleans texts."})
    undo_evasion: bool | None = field(
        default=None, metadata={"help": "Undo evasion by zero-width, full-width and look-alike letters."}
    )


@dataclass(kw_only=True, repr=False, eq=False)
class DetectorSettings(ModelSettings):
    """The fields of a detector's `config.json`, which include those of `ModelSettings`.

    Attributes:
        text_config: The backbone's own config.
        head_list: Each `Head` as a dict, the main head first. A list, because saved JSON sorts keys.
        head_losses: Each head's `HeadLoss` as a dict, by its name, for training that goes on.
        pooling: What stands for the text: its `first` token, its `last` real one, the `mean` of them all, or the
            means of its `start_and_rest`.
        pooled_layers: The layers that a linear probe reads, where 0 is the embeddings. Others read the last one.
        global_attention: The first token attends to all others, in a backbone whose attention is otherwise local.
        window_length: Tokens in one pass through the backbone, special ones included.
        min_words: Texts with fewer words are flagged `short`.
        language: The code by whose rules texts are cut into sentences.
        context_columns: The columns that hold what came before a text. The model reads them as its second text.
        task, label_layout: Which task reads this model's labelled files, and what it needs to do so.
        has_unrecorded_rows: It has learnt from rows that its record of seen texts lacks.
        target_fpr, target_precision: What the main head's bound on accusations was set for.
        familiar: Where the embeddings of the texts lie that it was set on.
    """

    format_version: int = FORMAT_VERSION
    text_config: Any = None
    head_list: list[dict[str, Any]] | None = None
    head_losses: dict[str, dict[str, Any]] | None = None
    head_dropout: float = 0.1
    pooling: str = "first"
    pooled_layers: list[int] | None = None
    global_attention: bool = False
    window_length: int = 512
    min_words: int = 5
    # In a config, these two are always decided.
    cleaning: Cleaning = "whitespace"
    undo_evasion: bool = False
    language: str = "en"
    task: str = "custom"
    text_column: str = "text"
    context_columns: list[str] | None = None
    label_layout: dict[str, Any] | None = None
    has_unrecorded_rows: bool = False
    target_fpr: float | None = None
    target_precision: float | None = None
    familiar: dict[str, Any] | None = None

    @staticmethod
    def known_fields(stored: dict[str, Any]) -> dict[str, Any]:
        """Return those entries of a `config.json` that are fields here, and not transformers' own."""
        return {setting.name: stored[setting.name] for setting in fields(DetectorSettings) if setting.name in stored}

    def upgrade(self) -> None:
        """Bring a stored config to the present version. Version 2 only added fields, whose defaults suit version 1."""
        if self.format_version > FORMAT_VERSION:
            raise ValueError(
                f"The model has format version {self.format_version}, and this hf_detect reads up to "
                f"{FORMAT_VERSION}. Upgrade hf_detect."
            )
        self.format_version = FORMAT_VERSION

    @property
    def heads(self) -> list[Head]:
        return [head_from_dict(head) for head in self.head_list or []]

    @property
    def main_head(self) -> Head:
        """The first head, whose answer is the model's answer to a transformers pipeline."""
        return head_from_dict((self.head_list or [])[0])

    @property
    def losses(self) -> dict[str, HeadLoss]:
        return {name: HeadLoss(**options) for name, options in (self.head_losses or {}).items()}

    @property
    def embedding_size(self) -> int:
        parts = 2 if self.pooling == "start_and_rest" else 1
        return self.text_config.hidden_size * (parts * len(self.pooled_layers) if self.pooled_layers else 1)

    @property
    def reads_tokens(self) -> bool:
        return any(head.reads_tokens for head in self.heads[:1])

    def set_heads(self, heads: Sequence[Head]) -> None:
        self.head_list = [head_to_dict(head) for head in heads]

    def forget_fitted(self) -> bool:
        """Undo all that was fitted to the present weights. Returns whether that included a calibration."""
        heads = self.heads
        if (reset := [replace(head, fitted=head.fitted.reset()) for head in heads]) != heads:
            self.set_heads(reset)
            self.target_fpr = self.target_precision = self.familiar = None
        return any(head.fitted.is_calibrated for head in heads)
