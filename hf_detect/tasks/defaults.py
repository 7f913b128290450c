"""The settings that follow from the rows and the backbone. docs/defaults.md gives the measurements behind the rules."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, replace

import numpy as np

from ..evaluation.class_thresholds import MIN_ROWS_FOR_THRESHOLD
from ..model.texts import count_short_words
from ..settings.fields import shown_value
from ..settings.training import DEFAULT_METRIC, TrainingSettings
from ..settings.validation import Options
from .prepare import PreparedData

# What a task without rules gets for a setting that was left open. They are the papers' values.
FIXED_DEFAULTS: Options = {
    "linear_probe": False,
    "dev_fraction": 0.1,
    "mean_pooling": False,
    "probe_layers": [],
    "probe_penalty": 0.03,
    "learning_rate": 2e-5,
    "num_train_epochs": 10.0,
    "metric_for_best_model": DEFAULT_METRIC,
    "all_windows": False,
    "fit_thresholds": False,
}
LORA_LEARNING_RATE = 2e-4

MIN_ROWS_TO_FINE_TUNE = 300
MAX_ROWS_TO_CROSS_VALIDATE = 1000
MIN_DEV_ROWS = 100
MAX_DEV_FRACTION = 0.2
MIN_DEV_ROWS_FOR_F1 = 300
# The probe's penalty is this, times its number of features, divided by the number of rows.
PENALTY_FACTOR = 0.1
# The learning rate for a backbone that is narrower than each width.
RATE_BY_WIDTH = {512: 1e-4, 1024: 3e-5, math.inf: 2e-5}
WARM_START_RATE = 2e-5
MIN_STEPS = 100
MAX_EPOCHS = 10
# The fewest epochs for fewer sequences than each number.
EPOCHS_BY_SEQUENCES = {2000: 4, 10_000: 3, 100_000: 2, math.inf: 1}
WORDS_PER_TOKEN = 0.7


@dataclass(frozen=True)
class BackboneShape:
    """What the rules need to know of a backbone. It has a `classifier_width` if it keeps a head that pools for it."""

    width: int
    depth: int
    window_length: int
    is_decoder: bool
    classifier_width: int | None


class _Chooser:
    """Fills in the settings that are open, one by one, so that a rule can read what an earlier one chose."""

    def __init__(self, settings: TrainingSettings) -> None:
        self.settings = settings
        self.open_names = [name for name in FIXED_DEFAULTS if getattr(settings, name) in (None, [])]
        self.reasons: dict[str, str] = {}

    def choose(self, name: str, value: object, reason: str | None = None) -> None:
        """Set a setting, unless it was given or has been chosen already. A choice with a reason is printed."""
        if name not in self.open_names:
            return
        self.open_names.remove(name)
        self.settings = self.settings.with_changes(**{name: value})
        if reason:
            self.reasons[name] = reason


def with_defaults(
    data: PreparedData,
    backbone: BackboneShape | None = None,
    step_size: int | None = None,
    recorded: Mapping[str, object] | None = None,
) -> PreparedData:
    """Return the data with a value for each setting that was left open, and the `reasons` for those that a rule chose.

    Args:
        backbone, step_size: The backbone, and the rows in an optimiser step. Without them, only the rules that shape
            the split are applied.
        recorded: The settings of an interrupted run that is being resumed. They take the place of the rules.
    """
    chooser = _Chooser(data.settings)
    if recorded is not None:
        for name in FIXED_DEFAULTS:
            if name in recorded:
                is_usual = recorded[name] == FIXED_DEFAULTS[name] or not data.task.has_default_rules
                chooser.choose(name, recorded[name], None if is_usual else "as in the interrupted run")
    elif data.task.has_default_rules:
        _choose_method(chooser, data)
        if backbone and step_size:
            _choose_for_backbone(chooser, data, backbone, step_size)
    return replace(data, settings=with_fixed_defaults(chooser.settings, chooser.open_names), reasons=chooser.reasons)


def with_fixed_defaults(settings: TrainingSettings, names: list[str] | None = None) -> TrainingSettings:
    """Return the settings with `FIXED_DEFAULTS` for these names, by default for all that are open."""
    defaults = FIXED_DEFAULTS | {"learning_rate": LORA_LEARNING_RATE} if settings.use_peft else FIXED_DEFAULTS
    if names is None:
        names = _Chooser(settings).open_names
    return settings.with_changes(**{name: defaults[name] for name in names})


def reasons_by_flag(data: PreparedData) -> dict[str, str]:
    """Return the reason for each setting that a rule chose, by the flag and value that would give the same."""
    return {f"--{name} {shown_value(getattr(data.settings, name))}": reason for name, reason in data.reasons.items()}


def _row_count(data: PreparedData) -> int:
    """Return the number of rows that there are to learn from, before any are split off."""
    count = min(len(data.rows), data.settings.max_train_samples or len(data.rows))
    teacher = data.plan.teacher
    return count + len(teacher.unlabelled) if teacher and teacher.has_labelled_rows else count


def _choose_method(chooser: _Chooser, data: PreparedData) -> None:
    """Choose between a probe and fine-tuning, how the model is measured, and whether it gets thresholds."""
    rows = _row_count(data)
    main = data.config.main_head
    is_new = data.warm_start is None and data.plan.teacher is None
    if is_new and rows < MIN_ROWS_TO_FINE_TUNE:
        chooser.choose("linear_probe", True, f"{rows} rows are too few to fine-tune on")

    has_spans = data.rows.gold[main.name].spans is not None
    can_cross_validate = chooser.settings.linear_probe and is_new and not has_spans and rows == len(data.rows)
    if data.dev is None and can_cross_validate and rows < MAX_ROWS_TO_CROSS_VALIDATE:
        chooser.choose("dev_fraction", None)
    elif data.dev is None and FIXED_DEFAULTS["dev_fraction"] * len(data.rows) < MIN_DEV_ROWS:
        fraction = round(min(MIN_DEV_ROWS / len(data.rows), MAX_DEV_FRACTION), 2)
        chooser.choose("dev_fraction", fraction, "a tenth of the rows is too few to measure by")
    else:
        chooser.choose("dev_fraction", FIXED_DEFAULTS["dev_fraction"])

    main_loss = data.plan.losses.get(main.name)
    if not (main_loss and main_loss.balanced) and not chooser.settings.decode_votes:
        chooser.choose("fit_thresholds", True, "at 0.5, a rare class is seldom given")


def _choose_for_backbone(chooser: _Chooser, data: PreparedData, backbone: BackboneShape, step_size: int) -> None:
    """Choose the pooling and the windows, and then the probe's settings or those of fine-tuning."""
    is_probe = chooser.settings.linear_probe
    if data.warm_start is None and not backbone.classifier_width and (is_probe or not backbone.is_decoder):
        chooser.choose("mean_pooling", True, "the mean of the tokens needs fewer labels than the first token")

    words_in_window = WORDS_PER_TOKEN * backbone.window_length
    windows = [max(1, math.ceil(count_short_words(example.text) / words_in_window)) for example in data.rows.examples]
    if not chooser.settings.crops:
        chooser.choose("all_windows", True, "some texts are longer than a window" if max(windows) > 1 else None)

    rows = _row_count(data)
    dev_rows = len(data.dev) if data.dev else round(len(data.rows) * (chooser.settings.dev_fraction or 0))
    if data.dev is None and rows >= len(data.rows):
        rows -= dev_rows
    if not is_probe:
        _choose_metric(chooser, data, dev_rows)
        # A crop fills half a window on average.
        sequences = rows * sum(windows) / len(windows) * max(1, 2 * chooser.settings.crops)
        _choose_schedule(chooser, data, backbone, math.ceil(sequences), step_size)
    elif data.warm_start is None:
        if not backbone.classifier_width:
            layers = sorted({0, backbone.depth // 2, backbone.depth})
            chooser.choose("probe_layers", layers, "the embeddings, the middle layer and the last")
        features = backbone.classifier_width or backbone.width * len(chooser.settings.probe_layers)
        penalty = float(f"{PENALTY_FACTOR * features / max(1, rows):.2g}")
        chooser.choose("probe_penalty", penalty, f"for {features:,} features and {rows:,} rows")


def _choose_metric(chooser: _Chooser, data: PreparedData, dev_rows: int) -> None:
    """Let the loss choose among the checkpoints if the dev rows are few.

    The checkpoint with the lowest loss ranks well but is slow to give a rare class, so every class needs a threshold.
    """
    rarest_fraction = np.nanmean(data.rows.gold[data.config.main_head.name].soft, axis=0).min()
    has_thresholds = chooser.settings.fit_thresholds and rarest_fraction * dev_rows >= MIN_ROWS_FOR_THRESHOLD
    if has_thresholds and data.warm_start is None and dev_rows < MIN_DEV_ROWS_FOR_F1:
        chooser.choose("metric_for_best_model", "loss", "on so few dev rows, F1 would choose a checkpoint by chance")


def _choose_schedule(
    chooser: _Chooser, data: PreparedData, backbone: BackboneShape, sequences: int, step_size: int
) -> None:
    """Choose the learning rate by the backbone's width, and the epochs by the number of training sequences."""
    rate = next(rate for width, rate in RATE_BY_WIDTH.items() if backbone.width < width)
    if chooser.settings.use_peft:
        chooser.choose("learning_rate", LORA_LEARNING_RATE, "for LoRA")
    elif data.warm_start is not None:
        chooser.choose("learning_rate", WARM_START_RATE, "at a higher rate, a finished detector forgets")
    else:
        chooser.choose("learning_rate", rate, f"for a backbone that is {backbone.width:,} wide")

    steps = max(1, math.ceil(sequences / step_size))
    fewest = next(epochs for limit, epochs in EPOCHS_BY_SEQUENCES.items() if sequences < limit)
    epochs = min(MAX_EPOCHS, max(fewest, math.ceil(MIN_STEPS / steps)))
    has_step_limit = getattr(chooser.settings, "max_steps", -1) > 0
    chooser.choose("num_train_epochs", float(epochs), None if has_step_limit else f"for about {steps:,} steps in each")
