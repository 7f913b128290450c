"""Our own settings, beside those of `TrainingArguments`. Needs no torch, so that `--help` is quick."""

from dataclasses import dataclass, field, fields
from functools import cache
from os import PathLike, fspath
from typing import Annotated, Any, Literal, get_origin, get_type_hints

from annotated_types import Ge, Gt, Le, Lt

from ..errors import listed
from ..generation.augmentation.options import AugmentationOptions, setting

Count = Annotated[int, Ge(1)]

ENCODING_HELP = "The encoding of text files, such as utf-8, cp1252 or gbk. By default it is guessed."
SHEET_HELP = "The name or number of a workbook's sheet. Needed where several hold rows."
GROUP_HELP = "Rows with one value in this column stay on one side of a split. By default `group`; `none` for no column."


@dataclass
class RunSettings:
    """What a command or recipe trains, and on which rows. From Python, a file may also be a table in memory."""

    model_name_or_path: str = setting(
        "FacebookAI/roberta-base", "The backbone, or a finished detector to go on from: a name on the Hub, or a folder."
    )
    train_file: str | None = setting(None, "Labelled rows: a file, or hub:NAME:SPLIT.")
    dev_file: str | None = setting(None, "Labelled rows that choose the checkpoint. Without it, some are split off.")
    test_file: str | None = setting(
        None, "Rows to answer after training, into OUTPUT_DIR/results; with your own ids, OUTPUT_DIR-answers."
    )
    teacher: list[str] = field(
        default_factory=list, metadata={"help": "A finished detector whose scores are learnt. Several are averaged."}
    )
    unlabelled_file: str | None = setting(None, "Further texts for the teacher to score.")
    encoding: str | None = setting(None, ENCODING_HELP)
    sheet: str | None = setting(None, SHEET_HELP)
    folds: Count = setting(1, "Train this many models, each leaving out one fold, and average them.")


@dataclass
class LabelSettings:
    """Which heads a user's own file gives. The shared tasks have theirs already."""

    label_columns: list[str] = field(
        default_factory=list,
        metadata={"help": "One head for each, the main one first. By default `label`, or an export's own."},
    )
    context_column: list[str] = field(
        default_factory=list,
        metadata={"help": "Columns with what came before a text, such as the message that it answers."},
    )
    # A list of dicts, or the same in JSON.
    heads: list | str | None = setting(None, "For a YAML config: hierarchy, votes, weights and auxiliary heads.")


@dataclass
class Settings(AugmentationOptions):
    dev_fraction: Annotated[float, Gt(0), Lt(1)] = setting(
        0.1, "The share of rows to split off when there is no --dev_file."
    )
    group_column: str | None = setting(None, GROUP_HELP)
    text_column: str | None = setting(None, "The column that holds the texts.")
    max_length: Count | None = setting(None, "Tokens in a window; by default 512, or the backbone's limit if lower.")
    max_train_samples: Count | None = setting(None, "Train on a seeded random sample of this many rows.")
    crops: Annotated[int, Ge(0)] = setting(
        0, "Learn from all of each text, cut at random this many times over; 0 learns from its start."
    )
    typos: Annotated[float, Ge(0), Le(1)] = setting(0.0, "Mistype up to this share of the words, in half of the crops.")
    shuffled_words: Annotated[float, Ge(0), Le(1)] = setting(0.0, "Shuffle up to this share of each crop's words.")
    labels: Literal["hard", "soft"] = setting("soft", "Learn the majority's answer, or the shares of the votes.")
    cleaning: Literal["whitespace", "lowercase", "tweet", "letters"] | None = setting(None, "How texts are cleaned.")
    undo_evasion: bool | None = setting(None, "Undo zero-width, full-width and look-alike letters. Default: True.")
    mean_pooling: bool = setting(False, "The heads read the mean of all tokens, instead of one token.")
    linear_probe: bool = setting(False, "Freeze the backbone, and fit the heads on the states of a few layers.")
    probe_layers: list[Annotated[int, Ge(0)]] = field(
        default_factory=list,
        metadata={"help": "The layers that the linear probe reads; 0 is the embeddings. By default one of each third."},
    )
    probe_penalty: Annotated[float, Gt(0)] = setting(
        0.03, "The factor of the linear probe's squared weights in its loss."
    )
    head_dropout: Annotated[float, Ge(0), Lt(1)] = setting(0.1, "Dropout in front of the heads.")
    override: bool = setting(True, "Let a sure auxiliary head override its main head.")
    decode_votes: bool = setting(False, "Fit on dev the answers that score best in ICM, for submissions.")
    contrastive_weight: Annotated[float, Ge(0)] = setting(
        0.0, "The factor of a supervised contrastive loss on the embeddings."
    )
    contrastive_column: str | None = setting(None, "The column whose values it draws together; by default the class.")
    early_stopping_patience: int = setting(0, "Stop after this many evaluations without a gain; 0 never stops.")
    use_peft: bool = setting(False, "Train LoRA adapters and the heads. The finished model is merged.")
    lora_r: Count = setting(16, "LoRA's rank.")
    lora_alpha: Count = setting(32, "LoRA's scale.")
    load_in_4bit: bool = setting(False, "QLoRA: hold the frozen backbone in 4 bits. Needs --use_peft.")
    fast_path: bool = setting(True, "False trains by Trainer's plain path, for comparison.")
    slice_by: list[str] = field(default_factory=list, metadata={"help": "Columns to break the report down by."})
    quote_errors: bool = setting(False, "Quote the most confident errors, with their ids, in the model's report.")
    overwrite_output_dir: bool = setting(False, "Replace a finished model, or an interrupted run, in OUTPUT_DIR.")

    def conflicts(self, adapters: bool) -> list[str]:
        """The settings that do not go together."""
        problems = []
        if self.contrastive_column and not self.contrastive_weight:
            problems.append("The contrastive loss needs a --contrastive_weight above 0.")
        if self.probe_layers and not self.linear_probe:
            problems.append("--probe_layers needs --linear_probe.")
        if (self.typos or self.shuffled_words) and not self.crops:
            problems.append("--typos and --shuffled_words change crops. Add --crops 1, or give both as 0.")
        if self.load_in_4bit and not adapters:
            problems.append("--load_in_4bit freezes the backbone. Add --use_peft.")
        asked = {"use_peft": adapters, "contrastive_weight": self.contrastive_weight}
        return problems + [
            f"--linear_probe has a frozen backbone, so it cannot take --{name}."
            for name, value in asked.items()
            if self.linear_probe and value
        ]


@cache
def _validator(hint: Any) -> Any:
    from pydantic import ConfigDict, TypeAdapter

    return TypeAdapter(hint, config=ConfigDict(allow_inf_nan=False, coerce_numbers_to_str=True))


def validate(values: Any, hints: dict[str, Any]) -> list[str]:
    """Give these attributes of `values` their types, as a flag's text would get them. Returns what is wrong."""
    from pydantic import ValidationError

    problems = []
    for name, hint in hints.items():
        value = fspath(given) if isinstance(given := getattr(values, name), PathLike) else given
        is_one_of_a_list = get_origin(hint) is list and isinstance(value, str)
        try:
            setattr(values, name, _validator(hint).validate_python([value] if is_one_of_a_list else value))
        except ValidationError as error:
            problems.append(f"--{name} is {listed([value])}. {error.errors()[0]['msg']}.")
    return problems


def hints_of(settings_type: type) -> dict[str, Any]:
    hints = get_type_hints(settings_type, include_extras=True)
    return {own.name: hints[own.name] for own in fields(settings_type)}
