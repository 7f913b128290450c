"""What each command does with its options. Each returns the figures to print, and imports only what it needs."""

import logging
from argparse import Namespace
from dataclasses import fields, replace
from typing import TYPE_CHECKING, Any

from .data.gold import Labelled
from .data.reader import open_source, read_texts
from .data.rows import fold
from .errors import InputError, listed
from .files import check_new_folder, check_output_file
from .outputs import check_format
from .tasks import TASKS, exist, exist_scoring, pan
from .tasks.base import Task

if TYPE_CHECKING:
    from .inference.scorer import Scorer

logger = logging.getLogger(__name__)

Figures = dict[str, Any] | None


def _headline(summary: dict[str, Any]) -> Figures:
    figures = {name: summary[name] for name in (*pan.OFFICIAL_METRICS, "icm_norm", "icm_soft_norm") if name in summary}
    if summary["false_positives"]:
        figures["false_positive_rate"] = summary["false_positives"]["rate"]
    if summary["uncertain_share"]:
        figures["uncertain_share"] = summary["uncertain_share"]
    return figures | {f"{name}_macro_f1": summary[f"{name}_macro_f1"] for name in list(summary["heads"])[1:]}


def _scorer(options: Namespace) -> "Scorer":
    from .inference.scorer import Scorer

    return Scorer.load(options.model, dtype=options.dtype)


def _labelled(options: Namespace) -> tuple["Scorer", Labelled]:
    """The model, with the negative label that was asked for, and the rows to judge it on."""
    from .tasks.labelled import check_judgeable, usable_rows

    scorer = _scorer(options)
    main, *others = scorer.config.heads
    if options.negative_label is not None:
        label = next((name for name in main.classes if fold(name) == fold(options.negative_label)), None)
        if label is None:
            raise InputError(f"--negative_label must be one of {listed(main.classes, 30)}.")
        if options.command == "evaluate" and main.accuse_below is not None and label != main.negative_label:
            raise InputError(f"This model is calibrated for {main.negative_label!r}. Leave out --negative_label.")
        scorer.config.set_heads([replace(main, negative_label=label), *others])
    texts = read_texts(options.file, [options.text_column] if options.text_column else scorer.text_columns)
    data = usable_rows(TASKS[scorer.config.task], scorer.config, texts)
    check_judgeable(scorer.config.heads, data, f"Label some in {options.file}.")
    return scorer, data


def train(task: Task, flags: list[str]) -> Figures:
    from .tasks import recipe

    summary = recipe.train(task, flags)
    return summary and _headline(summary)


def predict(options: Namespace) -> Figures:
    if options.output is not None:
        check_format(options.output)
        check_output_file(options.output, options.file)
    with open_source(options.file) as source:
        from .inference.predict_file import predict_file

        predict_file(_scorer(options), source, options.output, options.text_column, options.id_column, options.windows)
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
    from .inference.evaluation import check_slices, score_labelled, write_results
    from .inference.seen import was_seen
    from .tasks.labelled import metrics_on

    if options.output.is_file():
        raise InputError(f"--output {options.output} is a file. Name a folder.")
    scorer, data = _labelled(options)
    check_slices(data, options.slice_by)
    if (seen := was_seen(scorer.folder, data.texts)) is not None and seen.any():
        logger.warning("Seen in training or checkpoint selection, so the figures lean high: %s.", data.describe(seen))
    heads, source = scorer.config.heads, data.texts[0].row.source.rsplit("/", 1)[-1]
    logits, sample = score_labelled(scorer, data, source)
    metrics = metrics_on(TASKS[scorer.config.task], heads, data)
    title = f"{options.model.rstrip('/').rsplit('/', 1)[-1]} on {source}"
    return _headline(write_results(options.output, title, heads, data, logits, [sample], metrics, options.slice_by, {}))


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


def export(options: Namespace) -> Figures:
    from .inference.export import export_model

    check_new_folder(options.output)
    return export_model(options.model, options.output, options.int8, options.check_file or str(pan.SAMPLE))
