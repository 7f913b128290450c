"""What a detector's config holds. It needs no transformers, which an export does without."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, field, fields, replace
from typing import Any, Literal

from .familiar import FamiliarRegion
from .heads import Head, HeadLoss
from .scope import Scope
from .stored_heads import head_from_dict, head_to_dict

MODEL_TYPE = "hf_detect"
FORMAT_VERSION = 3
# The name of a head or of its negative class, such as `is_human`, `ai_generated` or `fully human-written`.
AUTHORSHIP_NAME = re.compile(
    r"(?i)(?:(?:is|not|non|fully|by|written)[ _-]?)*(?:human|machine|ai|llm|generated|authorship)"
    r"(?:[ _-]?(?:generated|written|text))*"
)


Cleaning = Literal["whitespace", "lowercase", "tweet", "letters"]


@dataclass(kw_only=True, repr=False, eq=False)
class ModelSettings:
    """Settings that a model keeps"""

    # A field here is both a training setting and a key of config.json. It must match when a run resumes, and further
    # fine-tuning inherits it. Its default also holds for the models that were saved before the field existed.
    cleaning: Cleaning | None = field(default=None, metadata={"help": "How the tokenizer cleans texts."})
    undo_evasion: bool | None = field(
        default=None,
        metadata={"help": "Undo evasion by zero-width, full-width, look-alike and spaced-out letters, and by digits."},
    )


@dataclass(kw_only=True, repr=False, eq=False)
class DetectorSettings(ModelSettings):
    """The fields of a detector's `config.json`. Unlike its subclass `DetectorConfig`, it does not import transformers.

    Attributes:
        format_version: The version of this format. A model with a newer one is refused.
        text_config: The transformers config of the backbone.
        head_list: Each `Head` as a dict, the main head first. It is a list because saved JSON sorts its keys. Read it
            through `heads`.
        head_losses: Each head's `HeadLoss` as a dict, by the head's name, for further fine-tuning. Read it through
            `losses`.
        head_dropout: The dropout on the embedding, before the heads.
        pooling: How the tokens' states become one embedding: the `first` token, the `last` one that is not padding,
            the `mean` of all, or `start_and_rest`, which has one mean for the start of the text and one for its rest.
            With `classifier`, the backbone is a whole sequence classifier without its last layer, and pools for itself.
        classifier_width: The size of the embedding that such a backbone gives.
        pooled_layers: The layers that a linear probe reads, where 0 is the embeddings. `None` means the last layer.
        global_attention: The first token attends to all others, in a backbone whose attention is otherwise local.
        window_length: The number of tokens in one pass through the backbone, special ones included. A longer text is
            split into several windows.
        min_words: A text with fewer words gets the flag `short`.
        cleaning: How the tokenizer cleans texts: `whitespace`, `lowercase`, `tweet` or `letters`. It is `none` for
            a classifier that hf_detect did not train.
        undo_evasion: The tokenizer also undoes evasion by zero-width, full-width and look-alike letters.
        undo_respelling: It also undoes spaced-out letters and digits for letters. Training sets this with
            `undo_evasion`.
        language: The code of the language by whose rules texts are split into sentences.
        task: The name of the task that reads labelled files for this model.
        judges_authorship: The model tells who wrote a text, though neither its task nor its classes say so.
        prose_only: The model judges only a text's running prose, and not its references, quotations and the like.
        text_column: The column that held the texts in training.
        context_columns: The columns that hold what came before a text. The model reads them as the second text of a
            pair.
        label_layout: How the training file gave each head's labels, so that the task reads other files likewise.
        has_unrecorded_rows: The model was also trained on rows that are missing from its record of seen texts, so a
            check for leakage cannot find them.
        has_model_labels: It learnt from rows that language models labelled, itself or through another detector.
        target_fpr: The false-positive rate that the main head's threshold was calibrated for.
        target_precision: The precision that the main head's threshold was calibrated for.
        target_recall: The recall that the main head's threshold was calibrated for.
        bound_by: The column within each of whose values `target_fpr` holds.
        scope: The languages and lengths of the calibration texts, or else of the training texts. A model that can flag
            texts gives no verdict outside them.
        long_words, passage_words: Under `reads_passages`, a text of over `long_words` words is read in passages of
            `passage_words` words, and gets the scores of the most suspect one. Both follow from the training texts.
        collapse: If the main head had not learnt by the end of training, a sentence that says how that showed.
        familiar: Where the embeddings of the texts lie that the threshold was calibrated on. A text outside this
            region gets the flag `unfamiliar`, and no verdict.
    """

    format_version: int = FORMAT_VERSION
    text_config: Any = None  # a `PreTrainedConfig` in a `DetectorConfig`, and otherwise the stored dict
    head_list: list[dict[str, Any]] | None = None
    head_losses: dict[str, dict[str, Any]] | None = None
    head_dropout: float = 0.1
    pooling: str = "first"
    classifier_width: int | None = None
    pooled_layers: list[int] | None = None
    global_attention: bool = False
    window_length: int = 512
    min_words: int = 5
    # In a config, these two are always decided.
    cleaning: Cleaning | Literal["none"] = "whitespace"  # type: ignore[assignment]
    undo_evasion: bool = False
    undo_respelling: bool = False
    language: str = "en"
    task: str = "custom"
    judges_authorship: bool = False
    prose_only: bool = False
    text_column: str = "text"
    context_columns: list[str] | None = None
    label_layout: dict[str, Any] | None = None
    has_unrecorded_rows: bool = False
    has_model_labels: bool = False
    target_fpr: float | None = None
    target_precision: float | None = None
    target_recall: float | None = None
    bound_by: str | None = None
    scope: Scope | None = None
    long_words: int = 0
    passage_words: int = 0
    familiar: FamiliarRegion | None = None
    collapse: str | None = None

    @staticmethod
    def known_fields(stored: dict[str, Any]) -> dict[str, Any]:
        """Return the entries of a `config.json` that are fields of this class, without those of transformers."""
        return {setting.name: stored[setting.name] for setting in fields(DetectorSettings) if setting.name in stored}

    def upgrade(self) -> None:
        """Bring a stored config to the present format version, or raise a `ValueError` if its version is newer."""
        if self.format_version > FORMAT_VERSION:
            raise ValueError(
                f"The model has format version {self.format_version}, and this hf_detect reads up to "
                f"{FORMAT_VERSION}. Upgrade hf_detect."
            )
        # Each version only added fields, whose defaults suit the earlier ones. But references get people accused.
        if self.format_version < 3 and self.task == "machine":
            self.prose_only = True
        self.format_version = FORMAT_VERSION

    @property
    def heads(self) -> list[Head]:
        """The model's heads, the main head first. Changing this list has no effect: use `set_heads`."""
        return [head_from_dict(head) for head in self.head_list or []]

    @property
    def main_head(self) -> Head:
        """The first head, whose answer is the model's answer to a transformers pipeline."""
        return head_from_dict((self.head_list or [])[0])

    @property
    def losses(self) -> dict[str, HeadLoss]:
        """The options of each head's loss, by the head's name."""
        return {name: HeadLoss(**options) for name, options in (self.head_losses or {}).items()}

    @property
    def embedding_size(self) -> int:
        """The size of the pooled embedding that the heads read."""
        if not self.pooled_layers:
            return self.classifier_width or self.text_config.hidden_size
        means_per_layer = 2 if self.pooling == "start_and_rest" else 1
        return self.text_config.hidden_size * means_per_layer * len(self.pooled_layers)

    @property
    def reads_tokens(self) -> bool:
        """Whether the main head also scores each token, so that the model can score sentences."""
        return bool(self.head_list) and self.main_head.reads_tokens

    @property
    def is_about_authorship(self) -> bool:
        """Whether the model says who wrote a text, which is a judgement on the whole text and on its author."""
        main = self.main_head
        names = (main.name, str(main.negative_label))
        return self.reads_documents or any(AUTHORSHIP_NAME.fullmatch(name) for name in names)

    @property
    def reads_documents(self) -> bool:
        """Whether the model is made for whole documents, so that a lone .txt file is one and not a text per line."""
        return self.task in ("pan", "machine") or self.judges_authorship

    @property
    def reads_passages(self) -> bool:
        """Whether a long text is read in passages, since one is enough for it to be flagged, as with abuse."""
        return self.long_words > 0 and self.main_head.can_flag and not self.is_about_authorship

    @property
    def targets(self) -> dict[str, float]:
        """What the threshold was calibrated for, as `{"target_fpr": 0.05}` or the like. It is empty for no target."""
        names = ("target_fpr", "target_precision", "target_recall")
        return {name: getattr(self, name) for name in names if getattr(self, name) is not None}

    def set_heads(self, heads: Sequence[Head]) -> None:
        """Replace the heads. The first one is the main head."""
        self.head_list = [head_to_dict(head) for head in heads]

    def forget_threshold(self) -> None:
        """Drop the main head's threshold and all that it promises, because the scores that it was fitted to change."""
        main, *others = self.heads
        self.set_heads([replace(main, fitted=main.fitted.without_threshold()), *others])
        self.target_fpr = None
        self.target_precision = None
        self.target_recall = None
        self.bound_by = None
        self.familiar = None

    def forget_fitted(self) -> bool:
        """Reset all that was fitted to the weights or their rows, and return whether any head was calibrated."""
        heads = self.heads
        reset = [replace(head, fitted=head.fitted.reset()) for head in heads]
        if reset != heads:
            self.set_heads(reset)
            self.forget_threshold()
        self.scope = None
        self.collapse = None
        self.long_words = 0
        self.passage_words = 0
        return any(head.fitted.is_calibrated for head in heads)
