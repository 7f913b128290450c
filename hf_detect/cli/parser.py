"""The commands of `hf-detect` and their flags."""

from argparse import Namespace
from collections.abc import Mapping, Sequence
from pathlib import Path

from ..errors import InputError
from ..generation.attacks import ATTACKS
from ..settings.augmentation import AugmentationSettings
from ..settings.generators import GeneratorSettings
from ..settings.mirroring import MirrorSettings
from ..settings.prediction import PredictOptions
from ..settings.serving import Limits
from ..settings.training import AUDIT_DEFAULTS, ENCODING_HELP, GROUP_HELP, SHEET_HELP, TRUST_HELP
from ..settings.validation import describe_unknown
from ..tasks.base import TASKS, Task
from ..tasks.exist import files as exist_files
from .flags import Parser

TABLE_FILE = "A .jsonl, .csv or .parquet file"
TEXT_COLUMN_HELP = "The column of the texts. By default the model's own, or `text`."
NEGATIVE_LABEL_HELP = "The main head's negative class. By default the one that the model has, if any."
TARGET_FPR_HELP = "The highest false-positive rate to allow, at 95%% confidence."
BOUND_BY_HELP = "Make the target hold within each value of this column."
DEVICE_HELP = "Where the model runs, such as cpu, cuda, cuda:1 or mps. By default a GPU, if there is one."
TRAINING_ARGUMENTS_NOTE = (
    "Every other flag of transformers.TrainingArguments works too, with its default there, such as --max_steps, "
    "--resume_from_checkpoint and --push_to_hub."
)


def _add_reading(parser: Parser) -> None:
    parser.add_flag("encoding", ENCODING_HELP)
    parser.add_flag("sheet", SHEET_HELP)


def _add_dtype(parser: Parser) -> None:
    summary = "The precision of the model. `auto` takes bfloat16 where that is faster."
    parser.add_flag("dtype", summary, choices=("auto", "float32", "bfloat16"), default="auto")


def _add_overwrite(parser: Parser) -> None:
    summary = "Replace an output even if hf_detect did not write it, or if it has been changed since."
    parser.add_flag("overwrite", summary, action="store_true")


def _add_json(parser: Parser) -> None:
    parser.add_flag("json", "Print the result as JSON.", action="store_true")


def _add_models_and_file(parser: Parser, rows: str) -> None:
    parser.add_argument("model", nargs="+", help="A finished model: its folder, or its Hub name. Several are averaged.")
    parser.add_argument("file", help=f"{rows}; - is standard input.")
    _add_dtype(parser)
    _add_reading(parser)


def _add_training_settings(parser: Parser, task_type: type[Task], command_defaults: Mapping[str, object] = {}) -> None:
    task = task_type()
    # With a training file, since without one PAN's defaults are those of its demo.
    defaults = {
        "cleaning": task.cleaning,
        "undo_evasion": True,
        **task.defaults({"train_file": ""}),
        **command_defaults,
    }
    for group in task_type.setting_groups():
        parser.add_settings(group, defaults=defaults, overrides_config=True)


def _inspect(parser: Parser) -> None:
    """Show what `train custom` would understand of a file, without training."""
    parser.usage = "%(prog)s file [flags]"
    parser.add_argument("file", help="Labelled rows; - is standard input.")
    _add_json(parser)
    _add_training_settings(parser, TASKS["custom"])


def _predict(parser: Parser) -> None:
    """Predict a label and scores for every row of a file."""
    _add_models_and_file(parser, "The texts: a file of rows; a folder or zip of documents; or one or several documents")
    parser.add_flag(
        "output",
        f"{TABLE_FILE}, an .xlsx sheet to review in, or an .html report. By default a table, or JSON Lines to a pipe.",
        type=Path,
    )
    _add_overwrite(parser)
    parser.add_flag("device", DEVICE_HELP)
    summary = "Read a .txt file as one document, not as a text on each line. `pan` and `machine` models do so anyway."
    parser.add_flag("as_document", summary, action="store_true")
    parser.add_settings(PredictOptions, into="prediction")


def _shared_tasks() -> list[str]:
    return [*(name for name, task in TASKS.items() if task.has_submission), "exist"]


def _submit(parser: Parser) -> None:
    """Write a shared task's official submission."""
    parser.add_argument("task_name", choices=_shared_tasks(), help="The shared task.")
    _add_models_and_file(parser, "The official test file")
    parser.add_flag(
        "output",
        "For pan the file, for machine the file or its folder, and for exist the folder that will hold the "
        "submission's. By default a folder that follows the test file.",
        type=Path,
    )
    _add_overwrite(parser)
    parser.add_flag("team", "EXIST: the team's name.", default=exist_files.DEFAULT_TEAM)
    parser.add_flag("run", "EXIST: the run's number, from 1 to 3.", type=int, default=1)
    parser.add_flag("task1_1_model", "EXIST: the model that says NO for a three-class model of subtask 1.2.")


def _score(parser: Parser) -> None:
    """Score a submission by the official metrics."""
    parser.add_argument("task_name", choices=_shared_tasks(), help="The shared task.")
    parser.add_flag("gold", "The file of true labels.", required=True)
    parser.add_flag("pred", "The submission.", required=True)
    parser.add_flag("task", "EXIST: the subtask. By default the files tell it.", choices=list(exist_files.SUBTASKS))
    parser.add_flag("allow_missing", "EXIST: score missing rows as the organisers do.", action="store_true")
    _add_json(parser)
    _add_reading(parser)


def _add_other_labels(parser: Parser) -> None:
    parser.add_flag("label_column", "The column of the labels. By default the one that the model was trained on.")
    summary = "The model's class for each label with another name. Nothing after = is the negative class, or no tag."
    parser.add_flag("label_map", summary, nargs="+", action="extend", metavar="THEIRS=OURS")


def _evaluate(parser: Parser) -> None:
    """Write metrics.json and report.html for labelled rows."""
    _add_models_and_file(parser, "Labelled rows like the training file's, or documents in a folder for each class")
    parser.add_flag("output", "The folder for both files.", type=Path, required=True)
    _add_overwrite(parser)
    parser.add_flag("text_column", TEXT_COLUMN_HELP)
    parser.add_flag("negative_label", NEGATIVE_LABEL_HELP)
    _add_other_labels(parser)
    parser.add_flag("slice_by", "Columns to break the metrics down by.", nargs="+", default=[], metavar="COLUMN")
    summary = f"Also evaluate under these evasion attacks, or without names, all: {', '.join(ATTACKS)}."
    parser.add_flag("attacks", summary, nargs="*", metavar="NAME")


def _calibrate(parser: Parser) -> None:
    """Fit temperatures, a threshold and a scope on rows that training never saw."""
    parser.add_argument("model", help="A finished model: its folder, or its Hub name.")
    parser.add_argument("file", nargs="+", help="Labelled rows, or documents in a folder for each class.")
    parser.add_flag("output", "A new folder for the calibrated model.", type=Path, required=True)
    parser.add_flag("target_fpr", TARGET_FPR_HELP, type=float)
    parser.add_flag("target_precision", "The lowest precision to allow, at 95%% confidence.", type=float)
    parser.add_flag("target_recall", "The lowest recall to allow, at 95%% confidence.", type=float)
    parser.add_flag("threshold", "Flag the texts whose 1 - P(negative) is over this, with no promise.", type=float)
    parser.add_flag("all_negative", "Every row is of the negative class, and needs no label.", action="store_true")
    parser.add_flag("bound_by", BOUND_BY_HELP, metavar="COLUMN")
    parser.add_flag("group_column", GROUP_HELP)
    parser.add_flag("text_column", TEXT_COLUMN_HELP)
    parser.add_flag("negative_label", NEGATIVE_LABEL_HELP)
    _add_other_labels(parser)
    _add_dtype(parser)
    _add_reading(parser)


def _compare(parser: Parser) -> None:
    """Evaluate two models on the same rows, with an interval for each difference."""
    parser.add_argument("model", nargs=2, help="The models A and B.")
    parser.add_argument("file", help="Labelled rows that neither has seen.")
    parser.add_flag("output", f"{TABLE_FILE} for the rows on which they disagree.", type=Path)
    _add_overwrite(parser)
    _add_json(parser)
    parser.add_flag("text_column", TEXT_COLUMN_HELP)
    parser.add_flag("negative_label", NEGATIVE_LABEL_HELP)
    _add_other_labels(parser)
    parser.add_flag("group_column", "Rows with the same value in this column count as related. By default `group`.")
    _add_dtype(parser)
    _add_reading(parser)


def _audit(parser: Parser) -> None:
    """Rank a file's labels by how likely they are to be wrong. It takes the flags of `train custom`."""
    parser.epilog = (
        "Here --folds averages nothing: each row is scored by the one model that was fitted without its fold."
    )
    parser.usage = "%(prog)s file --output FILE [flags]"
    parser.add_argument("file", help="Labelled rows; - is standard input.")
    parser.add_flag("output", f"{TABLE_FILE}.", type=Path, required=True)
    _add_overwrite(parser)
    _add_training_settings(parser, TASKS["custom"], AUDIT_DEFAULTS)


def _augment(parser: Parser) -> None:
    """Write each row and its variants to a file."""
    parser.add_argument("file", help="The rows; - is standard input.")
    parser.add_flag("output", f"{TABLE_FILE}.", type=Path, required=True)
    _add_overwrite(parser)
    parser.add_flag("text_column", "The column of the texts. By default `tweet` or `text`.")
    parser.add_flag("seed", "The seed of the random changes.", type=int, default=42)
    _add_reading(parser)
    parser.add_settings(AugmentationSettings, into="augmentation")


def _add_asking(parser: Parser) -> None:
    parser.add_flag("dry_run", "Count the requests and tokens, and send nothing.", action="store_true")
    parser.add_flag("text_column", "The column of the texts. By default `text`.")
    _add_reading(parser)


def _add_mirroring(parser: Parser) -> None:
    parser.add_argument("file", help="Human texts: a file of rows, or a folder or zip of documents.")
    parser.add_flag("seed", "The seed of all random choices.", type=int, default=42)
    _add_asking(parser)
    parser.add_settings(MirrorSettings, into="mirroring")


def _mirror(parser: Parser) -> None:
    """Write each human text, and its mirrors: machine texts that differ from it in authorship alone."""
    parser.add_flag("output", f"{TABLE_FILE}. It is needed unless --dry_run is given.", type=Path)
    _add_overwrite(parser)
    parser.add_flag("task", "The task whose labels the rows get.", choices=["machine", "pan"], default="machine")
    _add_mirroring(parser)


def _label(parser: Parser) -> None:
    """Have language models label rows by a written policy, and write a file to train on."""
    parser.add_argument("file", help="The texts; - is standard input. People's labels in `label` are kept.")
    parser.add_flag("policy", "A YAML file with the rules as `text`, and with `classes`.", required=True)
    parser.add_flag("output", f"{TABLE_FILE}. It is needed unless --dry_run is given.", type=Path)
    _add_overwrite(parser)
    parser.add_flag("examples", "Labelled rows to show in each prompt.", metavar="FILE")
    _add_asking(parser)
    parser.add_settings(GeneratorSettings, into="generators")


def _build(parser: Parser) -> None:
    """Build a calibrated detector from human texts alone. Other flags go to `train machine`."""
    parser.add_flag("output", "The folder of every step's result.", type=Path, required=True)
    parser.add_flag("target_fpr", TARGET_FPR_HELP, type=float, default=0.02)
    parser.add_flag("bound_by", BOUND_BY_HELP, metavar="COLUMN")
    parser.add_flag("max_texts", "Of more texts than this, use a random sample.", type=int, default=2000)
    _add_mirroring(parser)
    parser.set_defaults(settings={})


def _ablate(parser: Parser) -> None:
    """Train variants of a config over several seeds, and print a table. Other flags go to each run."""
    parser.epilog = "--encoding and --sheet go to each run too, and hold for --evaluate_on."
    parser.add_argument("file", help="A YAML file of variants.")
    parser.add_flag("output", "The folder of the runs. Finished ones are kept.", type=Path, required=True)
    summary = "Labelled files to evaluate each run on. By default its dev rows."
    parser.add_flag("evaluate_on", summary, nargs="+", default=[], metavar="FILE")
    parser.set_defaults(settings={})


def _export(parser: Parser) -> None:
    """Convert a model to ONNX or a stock classifier, and check it against the original."""
    parser.add_argument("model", help="A finished model: its folder, or its Hub name.")
    parser.add_flag("output", "A new folder for the exported model.", type=Path, required=True)
    parser.add_flag("format", "The format to write.", choices=("onnx", "transformers"), default="onnx")
    parser.add_flag("int8", "Quantise the weights to 8 bits.", action="store_true")
    parser.add_flag("check_file", "Your own texts to check it on. By default the packaged sample.")
    _add_reading(parser)


def _serve(parser: Parser) -> None:
    """Answer over HTTP, and in a page. HF_DETECT_API_KEY, if set, guards both."""
    parser.add_argument("model", help="A finished model: its folder, or its Hub name.")
    parser.add_flag("host", "The address to listen on.", default="127.0.0.1")
    parser.add_flag("port", "The port to listen on.", type=int, default=8000)
    parser.add_flag("open_access", "Let other machines in without a key.", action="store_true")
    parser.add_flag("device", DEVICE_HELP)
    _add_dtype(parser)
    parser.add_flag("max_texts", "The most texts in one request or file.", type=int, default=Limits.max_texts)
    parser.add_flag("max_queue", "The most requests that are accepted at a time.", type=int, default=Limits.max_queue)
    summary = "Give classes the names that OpenAI's or Perspective's clients ask for, as in TOXICITY=toxic."
    parser.add_flag("category_map", summary, nargs="+", action="extend", metavar="NAME=CLASS")


# Each command but `train`: a function that adds its flags, and whose docstring is its summary in `--help`.
COMMANDS = {
    "inspect": _inspect,
    "predict": _predict,
    "submit": _submit,
    "score": _score,
    "evaluate": _evaluate,
    "calibrate": _calibrate,
    "compare": _compare,
    "audit": _audit,
    "augment": _augment,
    "mirror": _mirror,
    "label": _label,
    "build": _build,
    "ablate": _ablate,
    "export": _export,
    "serve": _serve,
}
COMMANDS_WITH_A_MODEL = ("predict", "evaluate", "calibrate", "compare", "export", "serve")


def build_parsers() -> tuple[Parser, dict[str, Parser]]:
    """Return the parser of `hf-detect`, and that of each command by its words, such as `train pan`."""
    root = Parser(prog="hf-detect", description="Train, evaluate and use text detectors.")
    commands = root.add_subparsers(dest="command", required=True)
    parsers = {}
    train = commands.add_parser("train", help="Fine-tune a detector.", description="Fine-tune a detector.")
    tasks = train.add_subparsers(dest="task_name", required=True)
    for name, task_type in TASKS.items():
        summary = (task_type.__doc__ or name).replace("%", "%%")
        parser = tasks.add_parser(name, help=summary, description=task_type.__doc__, epilog=TRAINING_ARGUMENTS_NOTE)
        parser.usage = "%(prog)s --output_dir FOLDER [flags]"
        _add_training_settings(parser, task_type)
        parsers[f"train {name}"] = parser
    for name, add_flags in COMMANDS.items():
        parsers[name] = commands.add_parser(name, help=add_flags.__doc__, description=add_flags.__doc__)
        add_flags(parsers[name])
        if name in COMMANDS_WITH_A_MODEL:
            parsers[name].add_flag("trust_remote_code", TRUST_HELP, action="store_true")
    return root, parsers


def parse(argv: Sequence[str]) -> Namespace:
    """Return a command's flags. Those of training are text in the dict `settings`, which holds only the given ones."""
    root, parsers = build_parsers()
    options, others = root.parse_known_args(argv)
    parser = parsers[f"train {options.task_name}" if options.command == "train" else options.command]
    typed_flags = others
    if others and "settings" in options:
        # These flags are added only now, because importing `TrainingArguments` takes seconds.
        from transformers import TrainingArguments

        passes_flags_on = options.command in ("build", "ablate")
        groups = [group for task in TASKS.values() for group in task.setting_groups()] if passes_flags_on else []
        for group in dict.fromkeys([*groups, TrainingArguments]):
            parser.add_settings(group, overrides_config=True)
        options, others = root.parse_known_args(argv)
    if others:
        unknown = [word.split("=")[0].lstrip("-") for word in others if word.startswith("--")] or others
        raise InputError(describe_unknown(unknown, parser.names))
    if options.command == "ablate":  # it names its folders by them
        options.typed_flags = typed_flags
    return options
