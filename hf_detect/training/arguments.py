"""`DetectorArguments`: the arguments of transformers, with our settings and defaults."""

import logging
from copy import copy
from dataclasses import dataclass, field, fields
from pathlib import Path

import torch
from transformers.integrations import get_reporting_integration_callbacks
from transformers.training_args import TrainingArguments

from ..errors import InputError, first_line
from ..settings.training import DEFAULT_METRIC, TrainingSettings
from ..utils.devices import emulates_bf16
from .distributed import refuse_zero3

logger = logging.getLogger(__name__)

DEFAULT_STEPS = 500
# Where these are left at `None`, they follow from other fields.
DERIVED_FIELDS = (
    "greater_is_better",
    "load_best_model_at_end",
    "eval_strategy",
    "save_strategy",
    "eval_steps",
    "save_steps",
)


def is_maximised(metric: str) -> bool:
    """Return whether a higher value of this metric is better."""
    return not metric.endswith(("loss", "cross_entropy"))


@dataclass
class DetectorArguments(TrainingSettings, TrainingArguments):  # type: ignore[misc]
    """The arguments of a `DetectorTrainer`: those of `TrainingArguments`, and the settings of `hf-detect train custom`.

    Each setting is a keyword argument with the name and the default of its flag, as in
    `DetectorArguments("out", label_columns=["label"], max_length=256)`. The reference of settings lists them all,
    with the defaults that differ from those of transformers. An invalid value raises an `InputError`.

    Settings that follow from the rows and the backbone, such as `learning_rate`, stay `None` here unless they are
    given. A trainer has their values in `trainer.args`.
    """

    # The values that were left at `None` and derived from others. It is no setting, but `dataclasses.replace` hands
    # it on, so that a copy derives them anew. `HfArgumentParser` needs the `str`.
    derived: dict | str | None = field(default=None, repr=False, compare=False)

    def __post_init__(self) -> None:
        derived = self.derived if isinstance(self.derived, dict) else {}
        self.derived = None
        for name, value in derived.items():
            if getattr(self, name) == value:
                setattr(self, name, None)
        left_open = [name for name in DERIVED_FIELDS if getattr(self, name) is None]
        TrainingSettings.__post_init__(self)
        if self.use_cpu is None:
            self.use_cpu = not torch.accelerator.is_available()
        metric = self.metric_for_best_model
        if self.greater_is_better is None:
            self.greater_is_better = is_maximised(metric or DEFAULT_METRIC)
        else:
            metric = metric or DEFAULT_METRIC
        self._derive_schedule()
        self._avoid_emulated_bf16()
        refuse_zero3(self.deepspeed)
        try:
            TrainingArguments.__post_init__(self)
        except (ValueError, ImportError) as error:
            raise InputError(str(error)) from error
        self.metric_for_best_model = metric  # transformers takes the loss for `None`
        self._check_evaluation()
        self.derived = {name: getattr(self, name) for name in left_open}

    def __setattr__(self, name: str, value: object) -> None:
        """Set an attribute. A derived direction follows a new metric, or the worst checkpoint would be kept."""
        super().__setattr__(name, value)
        derived = vars(self).get("derived") or {}
        if name == "metric_for_best_model" and isinstance(value, str) and "greater_is_better" in derived:
            self.greater_is_better = is_maximised(value)

    def _derive_schedule(self) -> None:
        """Make evaluation and saving follow each other, so that the best checkpoint can be restored."""
        steps = self.eval_steps or self.save_steps
        given = [strategy for strategy in (self.eval_strategy, self.save_strategy) if strategy in ("steps", "epoch")]
        default_strategy = "epoch" if steps is None else "steps"
        strategy = given[0] if given else default_strategy
        self.eval_strategy = self.eval_strategy or strategy
        self.save_strategy = self.save_strategy or strategy
        if strategy == "steps":
            self.eval_steps = self.eval_steps or steps or DEFAULT_STEPS
        self.save_steps = self.save_steps or steps or DEFAULT_STEPS
        if self.load_best_model_at_end is None:
            in_step = self.save_strategy in (self.eval_strategy, "best")
            self.load_best_model_at_end = self.eval_strategy != "no" and in_step

    def _avoid_emulated_bf16(self) -> None:
        """Use fp16 on a GPU that only emulates bf16, which transformers accepts but is far slower."""
        if self.use_cpu or self.fp16 or not (self.bf16 or self.bf16_full_eval) or not emulates_bf16():
            return
        logger.warning("This GPU has no bf16, so fp16 is used. For full precision, give --bf16 false.")
        if self.bf16:
            self.bf16 = False
            self.fp16 = True
        if self.bf16_full_eval:
            self.bf16_full_eval = False
            self.fp16_full_eval = True

    def _check_evaluation(self) -> None:
        """Refuse settings on which Trainer would fail only at the first evaluation."""
        if self.batch_eval_metrics:
            raise InputError("A detector's metrics need all dev rows at once. Leave out --batch_eval_metrics.")
        if self.prediction_loss_only and self.load_best_model_at_end and self.selection_metric != "loss":
            raise InputError("--prediction_loss_only leaves no other metric. Add --metric_for_best_model loss.")

    @property
    def n_gpu(self) -> int:
        """The number of GPUs that this process uses: at most one.

        With more, `nn.DataParallel` would multiply the batch and run it in float32. `accelerate launch` uses several.
        """
        return min(super().n_gpu, 1)

    @property
    def idle_gpus(self) -> int:
        """The number of visible GPUs that go unused because no launcher has started a process for each."""
        return super().n_gpu - self.n_gpu

    @property
    def output_path(self) -> Path:
        """`output_dir` as a `Path`."""
        return Path(str(self.output_dir))

    @property
    def step_size(self) -> int:
        """The number of rows in one optimiser step, over all processes."""
        return self.train_batch_size * self.gradient_accumulation_steps * self.world_size

    @property
    def selection_metric(self) -> str:
        """The name of the metric that chooses the checkpoint, without Trainer's prefix."""
        return (self.metric_for_best_model or DEFAULT_METRIC).removeprefix("eval_")

    @property
    def leaves_precision_open(self) -> bool:
        """Whether neither a flag nor the launcher has chosen a precision."""
        return self.bf16 is None and self.fp16 is None and self.mixed_precision == "no" and not self.deepspeed_plugin

    @property
    def evaluation_dtype(self) -> str:
        """The `dtype` in which the finished model is evaluated."""
        return "auto" if self.leaves_precision_open or self.bf16 else "float32"


def as_detector_arguments(args: TrainingArguments | None, fine_tunes: bool) -> DetectorArguments:
    """Return a copy of the caller's arguments, with our defaults for any settings that their class lacks.

    Args:
        fine_tunes: The caller has given adapters or an optimiser, so no rule may choose a linear probe.
    """
    if args is None:
        return DetectorArguments()
    if isinstance(args, DetectorArguments):
        return args.with_changes(linear_probe=bool(args.linear_probe)) if fine_tunes else copy(args)
    given = {setting.name: getattr(args, setting.name) for setting in fields(args) if setting.init}
    known = {setting.name: given.pop(setting.name) for setting in fields(DetectorArguments) if setting.name in given}
    return DetectorArguments(**known).with_changes(**given)  # the rest are fields of the caller's subclass


def check_reporting(args: DetectorArguments) -> None:
    """Raise an `InputError` if a tracker that `--report_to` names cannot be used."""
    try:
        for callback_type in get_reporting_integration_callbacks(args.report_to):
            callback_type()
    except (RuntimeError, ImportError, ValueError) as error:
        raise InputError(f"--report_to {' '.join(args.report_to or ())}: {first_line(error)}") from error
