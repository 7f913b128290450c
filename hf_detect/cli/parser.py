"""The flags of `hf-detect`."""

import argparse
import dataclasses
from pathlib import Path
from typing import get_args, get_type_hints

from ..generation.attacks import ATTACKS
from ..generation.augmentation.options import AugmentationOptions
from ..generation.mirroring.options import MirrorOptions
from ..serving.limits import Limits
from ..tasks.exist import files as exist_files
from ..training.settings import ENCODING_HELP, GROUP_HELP, SHEET_HELP
from ..training.task import TASKS

DTYPES = ("auto", "float32", "bfloat16")
TARGET_FPR_HELP = "The highest share of innocent texts to accuse."
DEVICE_HELP = "Where the model runs, such as cpu, cuda, cuda:1 or mps. By default a GPU, if there is one."
BOUND_BY_HELP = "Make the bound hold within each of its values."


def _add_settings(parser: argparse.ArgumentParser, settings_type: type, given_only: bool = False) -> None:
    hints = get_type_hints(settings_type)
    for field in dataclasses.fields(settings_type):
        options = [hints[field.name], *get_args(hints[field.name])]
        choices = [choice for option in options for choice in get_args(option) if isinstance(choice, str)]
        is_list, is_switch = field.default is dataclasses.MISSING, bool in options
        default = "" if is_list or field.default is None else f" Default: {field.default}."
        parser.add_argument(
            *dict.fromkeys([f"--{field.name}", *[f"--{field.name.replace('_', '-')}"] * given_only]),
            action="extend" if is_list and settings_type is MirrorOptions else "store",
            nargs="+" if is_list else "?" if is_switch else None,
            default=argparse.SUPPRESS if given_only else [] if is_list else field.default,
            const=True if is_switch else None,
            metavar="|".join(choices) or ("true|false" if is_switch else "VALUE"),
            help=field.metadata["help"]
            + default * (settings_type in (AugmentationOptions, MirrorOptions) or is_switch),
        )


def _add_reading(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--encoding", help=ENCODING_HELP)
    parser.add_argument("--sheet", help=SHEET_HELP)


def _add_overwrite(parser: argparse.ArgumentParser) -> None:
    summary = "Replace an output even if hf_detect did not write it, or if it has been changed since."
    parser.add_argument("--overwrite", action="store_true", help=summary)


def build_parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(prog="hf-detect", description="Train, judge and use text detectors.")
    subparsers = parser.add_subparsers(dest="command", required=True)

    def command(name: str, summary: str) -> argparse.ArgumentParser:
        return subparsers.add_parser(name, help=summary, description=summary, allow_abbrev=False)

    def add_model(command: argparse.ArgumentParser, rows: str, several: bool = True) -> None:
        summary = "A finished model: its folder, or its name on the Hub." + " Several are averaged." * several
        command.add_argument("model", nargs="+" if several else None, help=summary)
        command.add_argument("file", nargs=None if several else "+", help=f"{rows}; - is standard input.")
        command.add_argument("--dtype", choices=DTYPES, default="auto")
        _add_reading(command)

    def add_labelled(command: argparse.ArgumentParser, output: str, several: bool = True) -> None:
        add_model(command, "Labelled rows like the training file's, or documents in a folder for each class", several)
        command.add_argument("--output", type=Path, required=True, help=output)
        command.add_argument("--text_column")
        command.add_argument("--negative_label", help="The main head's innocent class.")

    tasks = command("train", "Fine-tune a detector.").add_subparsers(dest="task_name", required=True)
    for task in TASKS.values():
        epilog = "Every flag of transformers.TrainingArguments works too, such as --learning_rate and --push_to_hub."
        train = tasks.add_parser(task.name, help=task.__doc__, description=task.__doc__, epilog=epilog)
        train.add_argument("--output_dir", help="The folder of the finished model.")
        train.add_argument("--config", help="A YAML file of these settings. Flags win over it.")
        for group in task.setting_groups():
            _add_settings(train, group)

    inspect = command("inspect", "Show what `train custom` would understand of a file, and take any of its flags.")
    inspect.add_argument("file", help="Labelled rows; - is standard input.")
    inspect.add_argument("--json", action="store_true")
    for flag in ("--config", "--seed"):
        inspect.add_argument(flag, default=argparse.SUPPRESS)
    for group in TASKS["custom"].setting_groups():
        _add_settings(inspect, group, given_only=True)

    predict = command("predict", "Answer every row of a file.")
    add_model(predict, "The texts: a file of rows; a folder or zip of documents; or one or several documents")
    predict.add_argument(
        "--output",
        type=Path,
        help="A .jsonl, .csv or .parquet file, an .xlsx sheet to review in, or an .html report. By default a table, "
        "or JSON Lines to a pipe.",
    )
    predict.add_argument("--device", help=DEVICE_HELP)
    predict.add_argument("--text_column")
    predict.add_argument("--id_column")
    predict.add_argument("--as_document", action="store_true", help="Read a .txt file whole, as authorship models do.")
    predict.add_argument("--windows", action="store_true", help="Add each window's character range and scores.")
    predict.add_argument("--spans", action="store_true", help="Add each sentence's score, and the marked share.")
    predict.add_argument("--explain", action="store_true", help="Add the words that drove each answer.")
    predict.add_argument("--keep_columns", nargs="*", metavar="NAME", help="Add your own columns; by default all.")
    predict.add_argument("--sort", action="store_true", help="Put the rows that most likely need action first.")

    submit = command("submit", "Write a shared task's official submission.")
    shared_tasks = [*(name for name, task in TASKS.items() if task.has_submission), "exist"]
    submit.add_argument("task_name", choices=shared_tasks)
    add_model(submit, "The official test file")
    submit.add_argument(
        "--output",
        type=Path,
        help="pan: the file. machine: the file or its folder. exist: where its folder goes. Or put a folder last.",
    )
    submit.add_argument("--team", default=exist_files.DEFAULT_TEAM, help="EXIST: the team's name.")
    submit.add_argument("--run", type=int, default=1, help="EXIST: 1, 2 or 3.")
    submit.add_argument("--task1_1_model", help="EXIST: the model that says NO for a three-class 1.2 model.")

    score = command("score", "Score a submission by the official metrics.")
    score.add_argument("task_name", choices=shared_tasks)
    score.add_argument("--gold", required=True)
    score.add_argument("--pred", required=True)
    score.add_argument("--task", choices=list(exist_files.SUBTASKS), help="EXIST: the subtask, if the files hide it.")
    score.add_argument("--allow_missing", action="store_true", help="EXIST: score missing rows as the organisers do.")
    score.add_argument("--json", action="store_true")
    _add_reading(score)

    evaluate = command("evaluate", "Write metrics.json and report.html for labelled rows.")
    add_labelled(evaluate, "The folder for both files.")
    evaluate.add_argument("--slice_by", nargs="+", default=[], metavar="COLUMN")
    evaluate.add_argument(
        "--attacks", nargs="*", metavar="NAME", help=f"Also judge disguised texts: {' '.join(ATTACKS)}. By default all."
    )

    calibrate = command("calibrate", "Fit temperatures and thresholds on rows that training never saw.")
    add_labelled(calibrate, "A new folder for the calibrated model.", several=False)
    calibrate.add_argument("--target_fpr", type=float, help=TARGET_FPR_HELP)
    calibrate.add_argument("--target_precision", type=float, help="The lowest share of accusations that are right.")
    calibrate.add_argument("--all_negative", action="store_true", help="Every row is innocent, and needs no label.")
    calibrate.add_argument("--bound_by", metavar="COLUMN", help=BOUND_BY_HELP)
    calibrate.add_argument("--group_column", help=GROUP_HELP)

    compare = command("compare", "Judge two models on the same rows, with an interval for each difference.")
    compare.add_argument("model", nargs=2, help="The models A and B.")
    compare.add_argument("file", help="Labelled rows that neither has seen.")
    compare.add_argument("--output", type=Path, help="A .jsonl, .csv or .parquet file of the rows where they part.")
    compare.add_argument("--json", action="store_true")
    compare.add_argument("--text_column")
    compare.add_argument("--negative_label", help="The main head's innocent class.")
    compare.add_argument("--group_column", help="Rows with one value in it count as related. By default `group`.")
    compare.add_argument("--dtype", choices=DTYPES, default="auto")
    _add_reading(compare)

    audit = command("audit", "Rank a file's labels by doubt. It takes the flags of `train custom`.")
    audit.add_argument("file", help="Labelled rows; - is standard input.")
    audit.add_argument("--output", type=Path, required=True, help="A .jsonl, .csv or .parquet file.")
    audit.epilog = "Among those flags are --label_columns, --folds, --encoding and --sheet."

    augment = command("augment", "Write each row and its variants to a file.")
    augment.add_argument("file")
    augment.add_argument("--output", type=Path, required=True, help="A .jsonl, .csv or .parquet file.")
    augment.add_argument("--text_column")
    augment.add_argument("--seed", type=int, default=42)
    _add_reading(augment)
    _add_settings(augment, AugmentationOptions)

    mirror = command("mirror", "Write each human text, and machine texts that differ from it in authorship alone.")
    mirror.add_argument("--output", type=Path, help="A .jsonl, .csv or .parquet file.")
    mirror.add_argument("--task", choices=["machine", "pan"], default="machine", help="Whose labels the rows get.")

    build = command("build", "From human texts alone to a calibrated detector. Other flags go to `train machine`.")
    build.add_argument("--output", type=Path, required=True, help="The folder of every step's result.")
    build.add_argument("--target_fpr", type=float, default=0.02, help=f"{TARGET_FPR_HELP} Default: 0.02.")
    build.add_argument("--bound_by", metavar="COLUMN", help=BOUND_BY_HELP)
    build.add_argument("--max_texts", type=int, default=2000, help="Of more, a random sample. Default: 2000.")

    for own in (mirror, build):
        own.add_argument("file", help="Human texts: a file of rows, or a folder or zip of documents.")
        own.add_argument("--dry_run", action="store_true", help="Count the requests and tokens, and send nothing.")
        own.add_argument("--text_column")
        own.add_argument("--seed", type=int, default=42)
        _add_reading(own)
        _add_settings(own, MirrorOptions)

    ablate = command("ablate", "Train variants of a config over seeds, and print a table. Other flags go to each run.")
    ablate.add_argument("file", help="A YAML file of variants.")
    ablate.add_argument("--output", type=Path, required=True, help="The folder of the runs. Finished ones are kept.")
    ablate.add_argument("--evaluate_on", nargs="+", default=[], metavar="FILE", help="By default each run's dev rows.")

    ablate.epilog = "--encoding and --sheet go to each run too, and hold for --evaluate_on."

    export = command("export", "Convert a model to ONNX, and check it against the original.")
    export.add_argument("model")
    export.add_argument("--output", type=Path, required=True, help="A new folder for the exported model.")
    export.add_argument("--int8", action="store_true", help="Quantise the weights to 8 bits.")
    export.add_argument("--check_file", help="Your own texts to check on, instead of the packaged sample.")
    _add_reading(export)

    serve = command("serve", "Answer over HTTP, and in a page. HF_DETECT_API_KEY, if set, guards both.")
    serve.add_argument("model")
    serve.add_argument("--host", default="127.0.0.1")
    serve.add_argument("--port", type=int, default=8000)
    serve.add_argument("--open_access", action="store_true", help="Let other machines in without a key.")
    serve.add_argument("--device", help=DEVICE_HELP)
    serve.add_argument("--dtype", choices=DTYPES, default="auto")
    serve.add_argument("--max_texts", type=int, default=Limits.max_texts, help="In one request or file.")
    serve.add_argument("--max_queue", type=int, default=Limits.max_queue, help="Requests accepted at a time.")

    for writes_files in (predict, submit, evaluate, compare, audit, augment, mirror):
        _add_overwrite(writes_files)
    return parser
