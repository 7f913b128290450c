"""The recipes' own settings, beside those of `TrainingArguments`. Needs no torch, so that `--help` is quick."""

import math
from dataclasses import dataclass, field
from typing import Any, Literal

from ..data.augmentation.options import AugmentationOptions, setting


@dataclass
class Settings(AugmentationOptions):
    model_name_or_path: str = setting("FacebookAI/roberta-base", "The backbone: a name on the Hub, or a folder.")
    train_file: str | None = setting(None, "Labelled rows: a file, or hub:NAME:SPLIT.")
    dev_file: str | None = setting(None, "Labelled rows that choose the checkpoint. Without it, some are split off.")
    dev_fraction: float = setting(0.1, "The share of rows to split off when there is no --dev_file.")
    test_file: str | None = setting(None, "Rows to answer after training, into OUTPUT_DIR/results.")
    text_column: str | None = setting(None, "The column that holds the texts.")
    max_length: int | None = setting(None, "Tokens in a window; by default 512, or the backbone's limit if lower.")
    max_train_samples: int | None = setting(None, "Train on a seeded random sample of this many rows.")
    labels: Literal["hard", "soft"] = setting("soft", "Learn the majority's answer, or the shares of the votes.")
    cleaning: Literal["whitespace", "tweet", "letters"] = setting("whitespace", "How texts are cleaned.")
    undo_evasion: bool = setting(True, "Undo zero-width, full-width and look-alike letters.")
    mean_pooling: bool = setting(False, "The heads read the mean of all tokens, instead of one token.")
    linear_probe: bool = setting(False, "Freeze the backbone, and fit the heads on the states of three layers.")
    probe_penalty: float = setting(0.03, "The factor of the linear probe's squared weights in its loss.")
    head_dropout: float = setting(0.1, "Dropout in front of the heads.")
    override: bool = setting(True, "Let a sure auxiliary head override its main head.")
    decode_votes: bool = setting(False, "Fit on dev the answers that score best in ICM, for submissions.")
    contrastive_weight: float = setting(0.0, "The factor of a supervised contrastive loss on the embeddings.")
    contrastive_column: str | None = setting(None, "The column whose values it draws together; by default the class.")
    folds: int = setting(1, "Train this many models, each leaving out one fold, and average them.")
    early_stopping_patience: int = setting(0, "Stop after this many evaluations without a gain; 0 never stops.")
    use_peft: bool = setting(False, "Train LoRA adapters and the heads. The finished model is merged.")
    lora_r: int = setting(16, "LoRA's rank.")
    lora_alpha: int = setting(32, "LoRA's scale.")
    load_in_4bit: bool = setting(False, "QLoRA: hold the frozen backbone in 4 bits. Needs --use_peft.")
    fast_path: bool = setting(True, "False trains by Trainer's plain path, for comparison.")
    slice_by: list[str] = field(default_factory=list, metadata={"help": "Columns to break the report down by."})
    overwrite_output_dir: bool = setting(False, "Replace a finished model, or an interrupted run, in OUTPUT_DIR.")

    def problems(self) -> list[str]:
        """Everything that is wrong with these values."""
        positive = ("max_length", "max_train_samples", "lora_r", "lora_alpha", "folds")
        values: dict[str, Any] = vars(self)
        problems = [
            f"--{name} must be at least 1." for name in positive if values[name] is not None and values[name] < 1
        ]
        if not 0 < self.dev_fraction < 1:
            problems.append("--dev_fraction must lie between 0 and 1.")
        if not 0 <= self.head_dropout < 1:
            problems.append("--head_dropout must be from 0 to under 1.")
        if not self.contrastive_weight >= 0 or (self.contrastive_column and not self.contrastive_weight):
            problems.append("The contrastive loss needs a --contrastive_weight above 0.")
        if self.load_in_4bit and not self.use_peft:
            problems.append("--load_in_4bit freezes the backbone. Add --use_peft.")
        if not 0 < self.probe_penalty < math.inf:
            problems.append("--probe_penalty must be a number above 0.")
        problems += [
            f"--linear_probe has a frozen backbone and its own pooling, so it cannot take --{name}."
            for name in ("use_peft", "contrastive_weight", "mean_pooling")
            if self.linear_probe and values[name]
        ]
        return problems
