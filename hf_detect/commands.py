"""What each command does with its options. Each returns the figures to print, and imports only what it needs."""

import os
from argparse import Namespace
from dataclasses import fields, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from .data.gold import Labelled
from .data.reader import open_source
from .data.rows import fold
from .errors import InputError, listed
from .files import check_new_folder, check_output_file
from .outputs import check_format
from .serving.limits import Limits
from .tasks import exist, exist_scoring, pan
from .tasks.base import Task

if TYPE_CHECKING:
    from .inference.scorer import Scorer

Figures = dict[str, Any] | None


def one_of_several_processes() -> bool:
    return int(os.environ.get("WORLD_SIZE", 1)) > 1


def _headline(summary: dict[str, Any]) -> Figures:
    names = (*pan.OFFICIAL_METRICS, "icm_norm", "icm_soft_norm", "decoded_icm_norm", "decoded_icm_soft_norm")
    figures = {name: summary[name] for name in names if name in summary}
    if summary["false_positives"]:
        figures["false_positive_rate"] = summary["false_positives"]["rate"]
    if summary["uncertain_share"]:
        figures["uncertain_share"] = summary["uncertain_share"]
    return figures | {f"{name}_macro_f1": summary[f"{name}_macro_f1"] for name in list(summary["heads"])[1:]}


def _scorer(options: Namespace) -> "Scorer":
    from .inference.ensemble import load_models
    from .inference.scorer import Scorer

    if isinstance(options.model, list):
        return load_models(options.model, dtype=options.dtype)
    return Scorer.load(options.model, dtype=options.dtype)


def _labelled(options: Namespace) -> tuple["Scorer", Labelled]:
    """The model, with the negative label that was asked for, and the rows to judge it on."""
    from .tasks.labelled import labelled_for

    scorer = _scorer(options)
    main, *others = scorer.config.heads
    if options.negative_label is not None:
        label = next((name for name in main.classes if fold(name) == fold(options.negative_label)), None)
        if label is None:
            raise InputError(f"--negative_label must be one of {listed(main.classes, 30)}.")
        if options.command == "evaluate" and main.accuse_below is not None and label != main.negative_label:
            raise InputError(f"This model is calibrated for {main.negative_label!r}. Leave out --negative_label.")
        scorer.config.set_heads([replace(main, negative_label=label), *others])
    return scorer, labelled_for(scorer, options.file, options.text_column)


def train(task: Task, flags: list[str]) -> Figures:
    from .tasks import recipe

    summary = recipe.train(task, flags)
    return summary and _headline(summary)


def predict(options: Namespace) -> Figures:
    if options.file == "-" and one_of_several_processes():
        raise InputError("Several processes cannot share standard input. Give the path of a file.")
    if options.output is not None:
        check_format(options.output)
        check_output_file(options.output, options.file)
    with open_source(options.file) as source:
        from .inference.ensemble import load_models
        from .inference.predict_file import predict_file
        from .inference.processes import Processes

        processes = Processes()
        scorer = load_models(options.model, processes.device, options.dtype)
        columns = (options.text_column, options.id_column)
        predict_file(scorer, source, options.output, *columns, options.windows, processes)
    return None


def submit(options: Namespace) -> Figures:
    if options.task_name == "pan":
        check_output_file(options.output, options.file)
        pan.submit(_scorer(options), options.file, options.output)
    else:
        exist.submit(_scorer(options), options.file, options.output, options.team, options.run, options.task1_1_model)
    return None


def score(options: Namespace) -> Figures:
    if options.task_name == "exist":
        return exist_scoring.score(options.gold, options.pred, options.task, options.allow_missing)
    if options.allow_missing or options.task:
        raise InputError("--allow_missing and --task are for EXIST. PAN needs an answer for every row.")
    return pan.score(options.gold, options.pred)


def evaluate(options: Namespace) -> Figures:
    from .tasks.labelled import evaluate_model

    if options.output.is_file():
        raise InputError(f"--output {options.output} is a file. Name a folder.")
    name = " + ".join(Path(model).name for model in options.model)
    return _headline(evaluate_model(*_labelled(options), name, options.output, options.slice_by))


def calibrate(options: Namespace) -> Figures:
    from .inference.calibration import calibrate_model

    if options.target_fpr is not None and not 0 < options.target_fpr < 1:
        raise InputError("--target_fpr must lie between 0 and 1: for 1%, write 0.01.")
    check_new_folder(options.output)
    return calibrate_model(*_labelled(options), options.target_fpr, options.output)


def augment(options: Namespace) -> Figures:
    from .data.augmentation.options import AugmentationOptions
    from .data.augmentation.to_file import augment_file

    check_format(options.output)
    check_output_file(options.output, options.file)
    settings = AugmentationOptions(
        **{field.name: getattr(options, field.name) for field in fields(AugmentationOptions)}
    )
    columns = [options.text_column] if options.text_column else exist.Exist.text_columns
    return augment_file(options.file, columns, settings, options.seed, options.output)


def ablate(options: Namespace) -> Figures:
    from .ablation.runs import run_ablation

    print(run_ablation(options.file, options.output, options.evaluate_on, options.flags))
    return None


def serve(options: Namespace) -> Figures:
    from .serving import server

    server.serve(options.model, options.dtype, options.host, options.port, Limits(options.max_texts, options.max_queue))
    return None


def export(options: Namespace) -> Figures:
    from .inference.export import export_model

    check_new_folder(options.output)
    return export_model(options.model, options.output, options.int8, options.check_file or str(pan.SAMPLE))
