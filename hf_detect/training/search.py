"""What a hyperparameter search optimises, and what it may vary."""

from collections.abc import Callable
from copy import deepcopy
from dataclasses import fields
from operator import itemgetter
from typing import Any

from ..errors import InputError, listed
from .arguments import DEFAULT_METRIC, DetectorArguments
from .settings import LabelSettings, Settings

# Our other settings are spent on the rows before the first trial.
SEARCHABLE = ("head_dropout", "lora_r", "lora_alpha", "probe_penalty")


def default_objective(args: DetectorArguments, direction: Any) -> tuple[Callable[[dict[str, float]], float], str]:
    """Trainer's own default would add up every metric, and minimise that."""
    own = "maximize" if args.greater_is_better else "minimize"
    if direction in (None, own):
        return itemgetter(f"eval_{args.selection_metric}"), own
    if direction not in ("minimize", "maximize"):
        raise InputError("direction must be 'minimize' or 'maximize', unless you give compute_objective.")
    return itemgetter("eval_loss" if direction == "minimize" else f"eval_{DEFAULT_METRIC}"), direction


def spent_settings(args: DetectorArguments, builds_anew: bool) -> dict[str, Any]:
    """Those that a trainer has used up once it is built."""
    still_read = {"probe_penalty", "slice_by", "overwrite_output_dir", *SEARCHABLE * builds_anew}
    names = (own.name for group in (Settings, LabelSettings) for own in fields(group))
    return {name: deepcopy(getattr(args, name)) for name in names if name not in still_read}


def apply_trial(args: DetectorArguments, values: dict[str, Any]) -> None:
    """Trainer sets them too, but only after it has built the trial's model."""
    fixed = spent_settings(args, builds_anew=True)
    if refused := [name for name in values if name in fixed or not hasattr(args, name)]:
        raise InputError(
            f"A search cannot vary {listed(refused)}. It varies TrainingArguments, and {listed(SEARCHABLE)}."
        )
    for name, value in values.items():
        setattr(args, name, value)
