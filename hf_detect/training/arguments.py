"""`DetectorArguments`: the arguments of transformers, with our settings and defaults."""

import logging
from copy import copy
from dataclasses import dataclass, fields
from os import fspath
from typing import Annotated, Any

import torch
from annotated_types import Ge, Gt
from transformers import TrainingArguments
from transformers.integrations import get_reporting_integration_callbacks

from ..devices import emulates_bf16, prefers_bf16
from ..errors import InputError, first_line
from ..generation.augmentation import chosen_methods
from ..generation.augmentation.options import setting
from .settings import Count, LabelSettings, Settings, hints_of, validate
from .sharding import refuse_zero3

logger = logging.getLogger(__name__)

LEARNING_RATE, LORA_LEARNING_RATE = 2e-5, 2e-4
DEFAULT_METRIC = "mean_macro_f1"
WORKED_OUT = (
    *("learning_rate", "greater_is_better", "load_best_model_at_end"),
    *("eval_strategy", "save_strategy", "eval_steps", "save_steps"),
)
# Trainer accepts other values, and then fails late or trains nothing.
RANGES = {
    "num_train_epochs": Annotated[float, Gt(0)],
    "learning_rate": Annotated[float, Ge(0)] | None,
    **dict.fromkeys(("per_device_train_batch_size", "per_device_eval_batch_size"), Count),
    "gradient_accumulation_steps": Count,
}


@dataclass
class DetectorArguments(LabelSettings, Settings, TrainingArguments):
    """`TrainingArguments`, with the settings and the defaults of `hf-detect train custom`.

    The fields below are those whose defaults differ from transformers'. `None` is worked out from the others.
    """

    num_train_epochs: float = setting(10.0, "Passes over the training rows.")
    learning_rate: float | None = setting(None, "By default 2e-5, or 2e-4 with --use_peft.")
    weight_decay: float = setting(0.01, "AdamW's weight decay.")
    warmup_steps: float = setting(0.1, "Steps of warm-up; under 1, their share of all steps.")
    per_device_train_batch_size: int = setting(16, "Training rows in one device's batch.")
    per_device_eval_batch_size: int = setting(16, "Dev rows in one device's batch.")
    logging_steps: float = setting(20, "Steps between entries in the log.")
    eval_strategy: str | None = setting(None, "By default as the save strategy, or else each epoch.")
    save_strategy: str | None = setting(None, "By default as the evaluation strategy, or else each epoch.")
    save_steps: float | None = setting(None, "By default as --eval_steps.")
    save_total_limit: int | None = setting(2, "Checkpoints to keep.")
    load_best_model_at_end: bool | None = setting(None, "By default wherever evaluating and saving are in step.")
    metric_for_best_model: str | None = setting(DEFAULT_METRIC, "The dev metric that chooses the checkpoint.")
    restore_callback_states_from_checkpoint: bool = setting(True, "Resume early stopping's count too.")
    bf16: bool | None = setting(None, "By default where the device has it and the backbone is wide enough to gain.")
    fp16: bool | None = setting(None, "Train in float16. Stating this, or --bf16, switches the default off.")
    use_cpu: bool | None = setting(None, "By default where there is no accelerator.")
    worked_out: dict | str | None = setting(None, "Not to be given. Lets `dataclasses.replace` work those out anew.")

    def __post_init__(self) -> None:
        for name, value in (self.worked_out if isinstance(self.worked_out, dict) else {}).items():
            if getattr(self, name) == value:
                setattr(self, name, None)
        left_open = [name for name in WORKED_OUT if getattr(self, name) is None]
        if problems := validate(self, hints_of(LabelSettings) | hints_of(Settings) | RANGES):
            raise InputError(" ".join(problems))
        chosen_methods(self)
        self.output_dir: Any = self.output_dir and fspath(self.output_dir)
        if self.learning_rate is None:
            self.learning_rate = LORA_LEARNING_RATE if self.use_peft else LEARNING_RATE
        if self.use_cpu is None:
            self.use_cpu = not torch.accelerator.is_available()
        self.metric_for_best_model = self.metric_for_best_model or DEFAULT_METRIC
        self.greater_is_better: bool | None
        if self.greater_is_better is None and self.metric_for_best_model.endswith("cross_entropy"):
            self.greater_is_better = False
        self._settle_schedule()
        self._avoid_emulated_bf16()
        refuse_zero3(self.deepspeed)
        try:
            super().__post_init__()
        except (ValueError, ImportError) as error:
            raise InputError(str(error)) from error
        self._check_evaluation()
        self.worked_out = {name: getattr(self, name) for name in left_open}

    def _settle_schedule(self) -> None:
        """Evaluation and saving follow each other, so that the best checkpoint can be restored."""
        self.eval_steps: float | None
        steps = self.eval_steps or self.save_steps
        stated = [own for own in (self.eval_strategy, self.save_strategy) if own in ("steps", "epoch")]
        strategy = stated[0] if stated else "epoch" if steps is None else "steps"
        self.eval_strategy, self.save_strategy = self.eval_strategy or strategy, self.save_strategy or strategy
        if strategy == "steps":
            self.eval_steps = self.eval_steps or steps or 500
        self.save_steps = self.save_steps or steps or 500
        if self.load_best_model_at_end is None:
            in_step = self.save_strategy in (self.eval_strategy, "best")
            self.load_best_model_at_end = self.eval_strategy != "no" and in_step

    def _avoid_emulated_bf16(self) -> None:
        """Transformers accepts bf16 on a card that only emulates it, far more slowly."""
        self.bf16_full_eval: bool
        if self.use_cpu or self.fp16 or not (self.bf16 or self.bf16_full_eval) or not emulates_bf16():
            return
        logger.warning("This card has no bf16, so fp16 is used. For full precision, give --bf16 false.")
        if self.bf16:
            self.bf16, self.fp16 = False, True
        if self.bf16_full_eval:
            self.bf16_full_eval, self.fp16_full_eval = False, True

    def _check_evaluation(self) -> None:
        """Trainer would find these out at the first evaluation."""
        if self.batch_eval_metrics:
            raise InputError("A detector's metrics need all dev rows at once. Leave out --batch_eval_metrics.")
        if self.prediction_loss_only and self.load_best_model_at_end and self.selection_metric != "loss":
            raise InputError("--prediction_loss_only leaves no other metric. Add --metric_for_best_model loss.")

    @property
    def n_gpu(self) -> int:
        """One GPU for each process. With more, `nn.DataParallel` would multiply the batch and run it in float32."""
        return min(super().n_gpu, 1)

    @property
    def idle_gpus(self) -> int:
        """The other GPUs that a process sees when no launcher has started one for each."""
        return super().n_gpu - self.n_gpu

    @property
    def selection_metric(self) -> str:
        return str(self.metric_for_best_model).removeprefix("eval_")

    @property
    def leaves_precision_open(self) -> bool:
        return self.bf16 is None and self.fp16 is None and self.mixed_precision == "no" and not self.deepspeed_plugin

    @property
    def judging_dtype(self) -> str:
        """The `dtype` in which the finished model is evaluated."""
        return "auto" if self.leaves_precision_open or self.bf16 else "float32"


def own_copy(args: Any) -> DetectorArguments:
    """A trainer changes its arguments, and the caller's must stay as they are."""
    if args is None or isinstance(args, DetectorArguments):
        return copy(args or DetectorArguments())
    given, ours = {own.name: getattr(args, own.name) for own in fields(args) if own.init}, fields(DetectorArguments)
    converted = DetectorArguments(**{own.name: given.pop(own.name) for own in ours if own.name in given})
    converted.__dict__.update(given)  # the fields of the caller's own subclass
    return converted


def settle_precision(args: DetectorArguments, hidden_size: int) -> None:
    if args.leaves_precision_open and prefers_bf16(args.device.type, hidden_size):
        args.bf16, args.mixed_precision = True, "bf16"


def check_reporting(args: DetectorArguments) -> None:
    try:
        for callback_type in get_reporting_integration_callbacks(args.report_to):
            callback_type()
    except (RuntimeError, ImportError, ValueError) as error:
        raise InputError(f"--report_to {' '.join(args.report_to)}: {first_line(error)}") from error
