"""The `hf-detect` command line. Nothing here imports torch until a command needs it."""

import argparse
import dataclasses
import json
import logging
import os
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import Any, get_args

from . import commands
from .data.augmentation.options import AugmentationOptions
from .errors import InputError
from .serving.limits import Limits
from .tasks import TASKS, exist_files

USER_MISTAKE = 2
INTERRUPTED = 130
DTYPES = ("auto", "float32", "bfloat16")
# Large tensors in huge pages: on Linux, faulting in small ones took a fifth of a CPU training step.
TORCH_ENVIRONMENT = {"THP_MEM_ALLOC_ENABLE": "1"}


def _add_settings(parser: argparse.ArgumentParser, settings_type: type) -> None:
    for field in dataclasses.fields(settings_type):
        choices = [choice for choice in get_args(field.type) if isinstance(choice, str)]
        is_list = field.default is dataclasses.MISSING
        default = "" if is_list or field.default is None else f" Default: {field.default}."
        parser.add_argument(
            f"--{field.name}",
            nargs="+" if is_list else "?" if field.type is bool else None,
            default=[] if is_list else field.default,
            metavar="|".join(choices) or ("true|false" if field.type is bool else "VALUE"),
            help=field.metadata["help"] + default * (settings_type is AugmentationOptions or field.type is bool),
        )


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(prog="hf-detect", description="Train, judge and use text detectors.")
    subparsers = parser.add_subparsers(dest="command", required=True)

    def command(name: str, summary: str) -> argparse.ArgumentParser:
        return subparsers.add_parser(name, help=summary, description=summary, allow_abbrev=False)

    def add_model(command: argparse.ArgumentParser, rows: str, several: bool = True) -> None:
        summary = "A finished model: its folder, or its name on the Hub." + " Several are averaged." * several
        command.add_argument("model", nargs="+" if several else None, help=summary)
        command.add_argument("file", help=f"{rows}; - is standard input.")
        command.add_argument("--dtype", choices=DTYPES, default="auto")

    def add_labelled(command: argparse.ArgumentParser, output: str, several: bool = True) -> None:
        add_model(command, "Labelled rows, laid out like the training file", several)
        command.add_argument("--output", type=Path, required=True, help=output)
        command.add_argument("--text_column")
        command.add_argument("--negative_label", help="The main head's innocent class.")

    tasks = command("train", "Fine-tune a detector.").add_subparsers(dest="task_name", required=True)
    for task in TASKS.values():
        epilog = "Every flag of transformers.TrainingArguments works too, such as --learning_rate and --push_to_hub."
        train = tasks.add_parser(task.name, help=task.__doc__, description=task.__doc__, epilog=epilog)
        train.add_argument("--output_dir", help="The folder of the finished model.")
        train.add_argument("--config", help="A YAML file of these settings. Flags win over it.")
        _add_settings(train, task.settings_type)

    predict = command("predict", "Answer every row of a file.")
    add_model(predict, "The texts")
    predict.add_argument("--output", type=Path, help="A .jsonl, .csv or .parquet file; by default standard output.")
    predict.add_argument("--text_column")
    predict.add_argument("--id_column")
    predict.add_argument("--windows", action="store_true", help="Add each window's character range and scores.")

    submit = command("submit", "Write a shared task's official submission.")
    submit.add_argument("task_name", choices=["pan", "exist"])
    add_model(submit, "The official test file")
    submit.add_argument("--output", type=Path, required=True, help="PAN: the file. EXIST: where its folder goes.")
    submit.add_argument("--team", default=exist_files.DEFAULT_TEAM, help="EXIST: the team's name.")
    submit.add_argument("--run", type=int, default=1, help="EXIST: 1, 2 or 3.")
    submit.add_argument("--task1_1_model", help="EXIST: the model that says NO for a three-class 1.2 model.")

    score = command("score", "Score a submission by the official metrics.")
    score.add_argument("task_name", choices=["pan", "exist"])
    score.add_argument("--gold", required=True)
    score.add_argument("--pred", required=True)
    score.add_argument("--task", choices=list(exist_files.SUBTASKS), help="EXIST: the subtask, if the files hide it.")
    score.add_argument("--allow_missing", action="store_true", help="EXIST: score missing rows as the organisers do.")
    score.add_argument("--json", action="store_true")

    evaluate = command("evaluate", "Write metrics.json and report.html for labelled rows.")
    add_labelled(evaluate, "The folder for both files.")
    evaluate.add_argument("--slice_by", nargs="+", default=[], metavar="COLUMN")

    calibrate = command("calibrate", "Fit temperatures and thresholds on rows that training never saw.")
    add_labelled(calibrate, "A new folder for the calibrated model.", several=False)
    calibrate.add_argument("--target_fpr", type=float, help="The highest share of innocent texts to accuse.")

    augment = command("augment", "Write each row and its variants to a file.")
    augment.add_argument("file")
    augment.add_argument("--output", type=Path, required=True, help="A .jsonl, .csv or .parquet file.")
    augment.add_argument("--text_column")
    augment.add_argument("--seed", type=int, default=42)
    _add_settings(augment, AugmentationOptions)

    ablate = command("ablate", "Train variants of a config over seeds, and print a table. Other flags go to each run.")
    ablate.add_argument("file", help="A YAML file of variants.")
    ablate.add_argument("--output", type=Path, required=True, help="The folder of the runs. Finished ones are kept.")
    ablate.add_argument("--evaluate_on", nargs="+", default=[], metavar="FILE", help="By default each run's dev rows.")

    export = command("export", "Convert a model to ONNX, and check it against the original.")
    export.add_argument("model")
    export.add_argument("--output", type=Path, required=True, help="A new folder for the exported model.")
    export.add_argument("--int8", action="store_true", help="Quantise the weights to 8 bits.")
    export.add_argument("--check_file", help="Your own texts to check on, instead of the packaged sample.")

    serve = command("serve", "Answer over HTTP, and in a page. HF_DETECT_API_KEY, if set, guards both.")
    serve.add_argument("model")
    serve.add_argument("--host", default="127.0.0.1")
    serve.add_argument("--port", type=int, default=8000)
    serve.add_argument("--dtype", choices=DTYPES, default="auto")
    serve.add_argument("--max_texts", type=int, default=Limits.max_texts, help="In one request or file.")
    serve.add_argument("--max_queue", type=int, default=Limits.max_queue, help="Requests accepted at a time.")
    return parser


def _run(argv: list[str]) -> None:
    # Training has its own parser, which needs torch. The one above serves only its --help.
    if argv[:1] == ["train"] and argv[1:2] and argv[1] in TASKS and not {"-h", "--help"} & set(argv):
        _show(commands.train(TASKS[argv[1]], argv[2:]))
        return
    if argv[:1] == ["ablate"]:
        options, flags = _parser().parse_known_args(argv)
        options.flags = flags
    else:
        options = _parser().parse_args(argv)
    # Under `accelerate launch`, the other commands are left to the main process, so that only it writes.
    several = commands.one_of_several_processes()
    if several and options.command == "ablate":
        raise InputError("An ablation runs in one process. Start it without `accelerate launch`.")
    if several and options.command != "predict" and os.environ.get("RANK", "0") != "0":
        return
    _show(getattr(commands, options.command)(options), as_json=getattr(options, "json", False))


def _show(figures: dict[str, Any] | None, as_json: bool = False) -> None:
    if as_json:
        print(json.dumps(figures))
    elif figures:
        width = max(map(len, figures))
        for name, value in figures.items():
            line = f"{name:{width}}  {value:{'.4f' if isinstance(value, float) else ''}}"
            encoding = sys.stdout.encoding or "utf-8"  # head names are the user's, and a console may lack their letters
            print(line.encode(encoding, "backslashreplace").decode(encoding))


def main(argv: Sequence[str] | None = None) -> int:
    """Run `hf-detect` with these arguments, and return its exit status."""
    if "torch" not in sys.modules:
        os.environ.update(TORCH_ENVIRONMENT | os.environ)
    logger, handler = logging.getLogger("hf_detect"), logging.StreamHandler()
    logger.addHandler(handler)
    logger.setLevel(logging.INFO)
    try:
        _run(list(sys.argv[1:] if argv is None else argv))
    except BrokenPipeError:
        sys.stdout = None  # the reader has left, as `head` does; Python would complain again on exit
    except (InputError, OSError) as error:
        print(f"error: {error}", file=sys.stderr)
        return USER_MISTAKE
    except KeyboardInterrupt:
        return INTERRUPTED
    finally:
        logger.removeHandler(handler)
    return 0
