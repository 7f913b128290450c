"""All that a trainer settles before it loads any weights: its arguments, the config, and the rows."""

from dataclasses import dataclass, replace
from typing import cast

import numpy as np

from ..data.io.reader import Data, read_examples
from ..data.labels.gold import LabelledRows
from ..errors import InputError
from ..model.backbones import BERT_FAMILY
from ..model.configuration import DetectorConfig
from ..model.remote_code import entry_points
from ..output.directory import interrupted_run
from ..settings.validation import Options
from ..tasks.base import Plan, Task, task_named
from ..tasks.defaults import reasons_by_flag, with_defaults, with_fixed_defaults
from ..tasks.prepare import PreparedData, inherited_settings, prepare, text_columns
from ..tasks.rows import check_has_labels, usable_rows
from ..tasks.split import Split, split_rows
from ..utils.devices import prefers_bf16
from ..utils.progress import log
from .arguments import DetectorArguments, is_maximised
from .language import check_language
from .starting_point import StartingPoint


@dataclass(frozen=True)
class Setup:
    """What a trainer works with.

    Attributes:
        args: The given arguments, with all filled in that follows from the starting model and the rows.
        config: The config of the model that is to be built.
        split: The training and dev rows. It is `None` if a finished detector is only to be evaluated.
        dev: The dev rows. They are `None` if a finished detector is only to predict.
        push_to_hub: What the given arguments said. In `args` it is off, so that Trainer does not push for itself.
    """

    task: Task
    start: StartingPoint
    args: DetectorArguments
    config: DetectorConfig
    split: Split | None
    dev: LabelledRows | None
    push_to_hub: bool

    @property
    def fold_of_row(self) -> np.ndarray | None:
        """Each row's fold, if a probe is measured by cross-validation."""
        return self.split.fold_of_row if self.split else None

    @property
    def text_columns(self) -> list[str]:
        """The names under which a row's text is looked for."""
        return text_columns(self.task, self.args, self.start.warm_start)


def model_config(data: PreparedData, start: StartingPoint) -> DetectorConfig:
    """Return the config of a new model for these rows on this backbone."""
    config = DetectorConfig(**vars(data.config), **entry_points())
    config.update(start.config_fields(data.settings))
    return config


def settle_defaults(data: PreparedData, start: StartingPoint) -> PreparedData:
    """Return the data with every open setting chosen, and print the choices. Refuse a backbone that is unfit."""
    args = cast(DetectorArguments, data.settings)
    earlier = interrupted_run(args.output_path, args.resume_from_checkpoint, args.overwrite_output_dir)
    may_keep_head = earlier is None or "label_map" in earlier.settings  # a run from before that setting dropped it
    of_head = start.match_head(data.config.main_head, args, may_keep_head)
    if of_head:
        _log_on_main_process(args, of_head)
    shape = start.shape(args)
    if earlier is None and data.task.has_default_rules and not args.allow_english_backbone:
        check_language(start.name, start.tokenizer, data.rows.examples)
    data = with_defaults(data, shape, args.step_size, earlier.settings | earlier.run if earlier else None)
    if args.metric_for_best_model is None:
        direction = is_maximised(str(data.settings.metric_for_best_model))
        data = replace(data, settings=data.settings.with_changes(greater_is_better=direction))
    if data.reasons:
        lines = [f"  {flag}: {reason}" for flag, reason in reasons_by_flag(data).items()]
        _log_on_main_process(args, "\n".join(["Chosen for these rows; give a flag to change one:", *lines]))
    return data


def set_up(
    task: Task | str | None,
    start: StartingPoint,
    given: DetectorArguments,
    plan: Plan | None,
    train: Data,
    dev: Data,
    has_peft_config: bool,
) -> Setup:
    """Prepare and split the rows, print their summary, and settle the arguments and the config.

    Args:
        task: By default that of the detector which training starts from, or else `custom`.
    """
    if task is None:
        task = start.warm_start.task if start.warm_start else "custom"
    if isinstance(task, str):
        task = task_named(task)()
    teacher = plan.teacher.config if plan and plan.teacher else None
    args = given.with_changes(**inherited_settings(task, given, start.warm_start, teacher))
    args.check_conflicts(has_peft_config)
    if train is None:
        split = None
        args = cast(DetectorArguments, with_fixed_defaults(args))
        config, dev_rows = _for_evaluation_only(task, start, args, dev)
    else:
        data = prepare(task, args, train, dev, warm_start=start.warm_start, plan=plan)
        _log_on_main_process(args, "\n".join(data.summary))
        data = settle_defaults(data, start)
        args = cast(DetectorArguments, data.settings)
        split = split_rows(data)
        _log_on_main_process(args, split.summary)
        config = model_config(data, start)
        dev_rows = split.dev
    args = args.with_changes(**_for_trainer(args, config, has_dev=dev_rows is not None))
    return Setup(task, start, args, config, split, dev_rows, given.push_to_hub)


def _log_on_main_process(args: DetectorArguments, message: str) -> None:
    if args.process_index == 0:
        log(message)


def _for_evaluation_only(
    task: Task, start: StartingPoint, args: DetectorArguments, dev: Data
) -> tuple[DetectorConfig, LabelledRows | None]:
    """Return a finished detector's config, and the dev rows as it reads them."""
    warm_start = start.warm_start
    if warm_start is None:
        raise InputError("Give train_dataset, the labelled rows to learn from.")
    warm_start.check_task(task)
    config = DetectorConfig(**DetectorConfig.known_fields(vars(warm_start.config)) | {"text_config": None})
    config.update(start.config_fields(args))
    if dev is None:
        return config, None
    rows = usable_rows(task, config, read_examples(dev, text_columns(task, args, warm_start), name="the dev data"))
    check_has_labels(config.heads, rows, "Label some.")
    return config, rows


def _for_trainer(args: DetectorArguments, config: DetectorConfig, has_dev: bool) -> Options:
    """Return the changes that Trainer needs to the arguments, for this backbone and these rows."""
    changes: Options = {"remove_unused_columns": False, "push_to_hub": False}
    if args.leaves_precision_open and prefers_bf16(args.device.type, config.text_config.hidden_size):
        changes |= {"bf16": True, "mixed_precision": "bf16"}
    if args.ddp_find_unused_parameters is None:
        # Looking costs time, but some backbones have weights that a classifier never uses.
        changes["ddp_find_unused_parameters"] = config.text_config.model_type not in BERT_FAMILY
    if not has_dev:
        changes |= {"eval_strategy": "no", "load_best_model_at_end": False}
    return changes
