"""The settings of a training run. They need no torch, so that `--help` and `inspect` are quick.

The docstring of each group is its heading in `--help` and in the manual.
"""

from copy import copy
from dataclasses import dataclass
from typing import Annotated, Literal, Self

from annotated_types import Ge, Gt, Lt

from ..errors import InputError
from ..model.settings import ModelSettings
from .augmentation import AugmentationSettings, check_methods
from .fields import Affects, Count, Fraction, NonNegative, Positive, affects, hints_of, setting
from .validation import validate_in_place

ENCODING_HELP = "The encoding of text files, such as utf-8, cp1252 or gbk. By default it is guessed."
SHEET_HELP = "The name or number of a workbook's sheet. By default the only one that holds rows."
TRUST_HELP = "Run the code that a classifier brings, if it needs any. Read that code first."
GROUP_HELP = (
    "Rows with the same value in this column stay on one side of a split; `none` names no column. By default `group`."
)
DEFAULT_METRIC = "mean_macro_f1"
# Begins the default of a setting that `tasks/defaults.py` chooses.
BY_RULE = "By default chosen for `custom` and `machine`, and otherwise"
# The defaults in which `audit` differs from `train custom`.
AUDIT_DEFAULTS = {"folds": 5, "linear_probe": True, "mean_pooling": True, "probe_penalty": 0.5, "fit_thresholds": False}


@dataclass
class RunSettings:
    """What to train, and on which files"""

    # From Python, a model may also be a loaded one, and a file a table in memory.
    config: str | None = setting(None, "A YAML file of these settings. Flags win over it.")
    model_name_or_path: str = setting(
        "FacebookAI/roberta-base",
        "The backbone, or a detector or classifier to fine-tune further: a Hub name or a folder. For texts that are "
        "not English, `custom` and `machine` take XLM-R base in place of the default.",
    )
    train_file: str | list[str] | None = setting(None, "Labelled rows: one or several files, or hub:NAME:SPLIT.")
    dev_file: str | None = setting(None, "Labelled rows that choose the checkpoint. By default some are split off.")
    test_file: str | None = setting(
        None, "Rows to answer after training, into OUTPUT_DIR/results; with your own ids, OUTPUT_DIR-answers."
    )
    teacher: list[str] = setting(
        [], "A finished detector or a classifier to distil. The scores of several are averaged."
    )
    unlabelled_file: str | None = setting(None, "Further texts for the teacher to score.")
    trust_remote_code: bool = setting(False, TRUST_HELP)
    encoding: str | None = setting(None, ENCODING_HELP)
    sheet: str | None = setting(None, SHEET_HELP)
    folds: Count = setting(1, "Train this many models, each leaving out one fold, and average them.")

    def __post_init__(self) -> None:
        validate_in_place(self, {"folds": Count})


@dataclass
class LabelSettings:
    """Heads from your own columns"""

    label_columns: list[str] = setting(
        [], "Train one head for each column, the main one first. By default `label`, or a labelling tool's own."
    )
    context_column: list[str] = setting(
        [], "Columns with what came before a text, such as the message that it answers."
    )
    negative_label: str | None = setting(
        None, "The main head's class that calls for no action. By default one whose name leaves no doubt, if any."
    )
    # A list of dicts, or the same as JSON.
    heads: list | str | None = setting(None, "For a YAML config: hierarchy, votes, weights and auxiliary heads.")


@dataclass
class DataSettings:
    """Rows and texts"""

    text_column: str | None = setting(None, "The column of the texts. By default `text`, and for EXIST `tweet`.")
    dev_fraction: Annotated[float, Gt(0), Lt(1)] | None = setting(
        None, f"The fraction of the rows to split off when there is no --dev_file. {BY_RULE} 0.1."
    )
    group_column: str | None = setting(None, GROUP_HELP)
    max_train_samples: Count | None = setting(None, "Train on a seeded random sample of this many rows.")
    labels: Literal["hard", "soft"] = setting("soft", "Learn the majority's answer, or the distribution of the votes.")
    max_length: Count | None = setting(None, "Tokens in a window. By default 512, or the backbone's limit if lower.")
    all_windows: bool | None = setting(
        None, f"Learn from every window of a long text, not only the first. {BY_RULE} false."
    )
    crops: Annotated[int, Ge(0)] = setting(0, "Cut each text into random crops this many times, and learn from those.")
    typos: Fraction = setting(0.0, "Add typos to up to this fraction of the words, in half of the crops.")
    shuffled_words: Fraction = setting(0.0, "Shuffle up to this fraction of each crop's words.")


@dataclass
class MethodSettings:
    """Training method"""

    mean_pooling: bool | None = setting(
        None, f"The heads read the mean of all tokens, instead of one token. {BY_RULE} false."
    )
    head_dropout: Annotated[float, Ge(0), Lt(1), Affects.MODEL] = setting(0.1, "Dropout in front of the heads.")
    # `None` leaves it to the number of rows. `resolve_options` gives that, unless a flag implies fine-tuning.
    linear_probe: bool | None = setting(
        False,
        "Freeze the backbone, and fit the heads on the states of a few layers. By default false, but `train custom` "
        "and `train machine` do so on few rows.",
    )
    probe_layers: list[Annotated[int, Ge(0)]] = setting(
        [], f"The layers that the linear probe reads; 0 is the embeddings. {BY_RULE} the middle of each third."
    )
    probe_penalty: Annotated[Positive | None, Affects.FITTING] = setting(
        None, f"The linear probe's L2 penalty. {BY_RULE} 0.03."
    )
    use_peft: bool = setting(False, "Train LoRA adapters and the heads. The finished model is merged.")
    lora_r: Annotated[Count, Affects.MODEL] = setting(16, "LoRA's rank.")
    lora_alpha: Annotated[Count, Affects.MODEL] = setting(32, "LoRA's scale.")
    load_in_4bit: bool = setting(False, "QLoRA: hold the frozen backbone in 4 bits. Needs --use_peft.")
    contrastive_weight: NonNegative = setting(0.0, "The weight of a supervised contrastive loss on the embeddings.")
    contrastive_column: str | None = setting(
        None, "The contrastive loss draws together rows with the same value in this column. By default the class."
    )
    label_map: list[str] | str | dict | None = setting(
        None, "In training from a classifier, the class of its head that each of yours starts from, as YOURS=ITS."
    )
    override: bool = setting(True, "Let a confident auxiliary head override its main head.")
    fit_thresholds: bool | None = setting(
        None, f"Set thresholds so that each class is given to as many dev rows as have it. {BY_RULE} false."
    )
    decode_votes: bool = setting(False, "Fit on the dev rows the answers that score best in ICM, for submissions.")
    early_stopping_patience: int = setting(0, "Stop after this many evaluations without a gain; 0 never stops.")
    allow_english_backbone: Annotated[bool, Affects.OUTPUT] = setting(
        False, "Train an English backbone on texts in other languages, which `custom` and `machine` otherwise refuse."
    )
    fast_path: bool = setting(True, "Use our speed-ups. With false, training takes Trainer's plain path.")


@dataclass
class OutputSettings:
    """The output folder and its report"""

    slice_by: Annotated[list[str], Affects.OUTPUT] = setting([], "Columns to break the report down by.")
    quote_errors: Annotated[bool, Affects.OUTPUT] = setting(
        False, "Quote the most confident errors, with their positions in the file, in the model's report."
    )
    overwrite_output_dir: Annotated[bool, Affects.OUTPUT] = setting(
        False, "Replace a finished model, or an interrupted run, in OUTPUT_DIR."
    )


@dataclass
class TrainerDefaults:
    """Fields of TrainingArguments, with our defaults"""

    # `DetectorArguments` derives the values that are left at `None`, and a trainer those that depend on its rows.
    output_dir: str | None = setting(None, "The folder of the finished model. Training needs it.")
    seed: int = setting(42, "The seed of the split, the new heads' weights and the order of the rows.")
    num_train_epochs: Positive | None = setting(None, f"Passes over the training rows. {BY_RULE} 10.")
    learning_rate: NonNegative | None = setting(None, f"AdamW's peak rate. {BY_RULE} 2e-5, or 2e-4 with --use_peft.")
    weight_decay: float = setting(0.01, "AdamW's weight decay.")
    warmup_steps: float = setting(0.1, "Steps of warm-up; under 1, their fraction of all steps.")
    per_device_train_batch_size: Count = setting(16, "Training rows in one device's batch.")
    per_device_eval_batch_size: Count = setting(16, "Dev rows in one device's batch.")
    gradient_accumulation_steps: Count = setting(1, "Batches in one optimiser step.")
    logging_steps: float = setting(20, "Steps between entries in the log.")
    eval_strategy: str | None = setting(None, "`no`, `steps` or `epoch`. By default as --save_strategy, or `epoch`.")
    save_strategy: str | None = setting(
        None, "`no`, `steps`, `epoch` or `best`. By default as --eval_strategy, or `epoch`."
    )
    eval_steps: float | None = setting(None, "Steps between evaluations. By default as --save_steps, or 500.")
    save_steps: float | None = setting(None, "Steps between checkpoints. By default as --eval_steps, or 500.")
    save_total_limit: int | None = setting(2, "Checkpoints to keep.")
    load_best_model_at_end: bool | None = setting(
        None, "Finish with the best checkpoint. By default true where evaluation and saving have the same strategy."
    )
    metric_for_best_model: str | None = setting(
        None, f"The dev metric that chooses the checkpoint. {BY_RULE} {DEFAULT_METRIC}."
    )
    greater_is_better: bool | None = setting(
        None, "Whether that metric is maximised. By default true, but for a loss or a cross-entropy."
    )
    restore_callback_states_from_checkpoint: bool = setting(True, "Resume early stopping's count too.")
    bf16: bool | None = setting(
        None, "Train in bfloat16. By default true where the device has it and the backbone is at least 256 wide."
    )
    fp16: bool | None = setting(None, "Train in float16. Giving it any value also switches --bf16's default off.")
    use_cpu: bool | None = setting(None, "Train on the CPU. By default true where there is no GPU.")


OUR_GROUPS = (LabelSettings, DataSettings, ModelSettings, MethodSettings, AugmentationSettings, OutputSettings)


def names_affecting(*kinds: Affects) -> list[str]:
    """Return the names of those settings of ours that affect one of these things."""
    return [name for name, hint in hints_of(*OUR_GROUPS).items() if affects(hint) in kinds]


@dataclass
class TrainingSettings(
    LabelSettings, DataSettings, ModelSettings, MethodSettings, AugmentationSettings, OutputSettings, TrainerDefaults
):
    """The part of `DetectorArguments` that needs no torch. Its values are validated when it is built."""

    def __post_init__(self) -> None:
        validate_in_place(self, hints_of(TrainingSettings))
        check_methods(self.augmentation_methods)

    def with_changes(self, **changes: object) -> Self:
        """Return a copy with these values. Unlike `dataclasses.replace`, it derives nothing anew."""
        changed = copy(self)
        vars(changed).update(changes)
        return changed

    def check_conflicts(self, has_peft_config: bool = False) -> None:
        """Raise an `InputError` that names all settings which do not go together."""
        has_adapters = self.use_peft or has_peft_config
        problems = []
        if self.contrastive_column and not self.contrastive_weight:
            problems.append("The contrastive loss needs a --contrastive_weight above 0.")
        if self.probe_layers and not self.linear_probe:
            problems.append("--probe_layers needs --linear_probe.")
        if (self.typos or self.shuffled_words) and not self.crops:
            problems.append("--typos and --shuffled_words change crops. Add --crops 1, or give both as 0.")
        if self.load_in_4bit and not has_adapters:
            problems.append("--load_in_4bit freezes the backbone. Add --use_peft.")
        if self.linear_probe and has_adapters:
            problems.append("--linear_probe has a frozen backbone, so it cannot take --use_peft.")
        if self.linear_probe and self.contrastive_weight:
            problems.append("--linear_probe has a frozen backbone, so it cannot take --contrastive_weight.")
        if problems:
            raise InputError(" ".join(problems))
