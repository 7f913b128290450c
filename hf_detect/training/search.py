"""What a hyperparameter search optimises, and what it may vary."""

from collections.abc import Callable
from copy import deepcopy
from operator import itemgetter

from ..errors import InputError, quoted_list
from ..settings.fields import Affects
from ..settings.training import DEFAULT_METRIC, names_affecting
from .arguments import DetectorArguments


def default_objective(
    args: DetectorArguments, direction: str | list[str] | None
) -> tuple[Callable[[dict[str, float]], float], str]:
    """Return the objective of a search and its direction. Trainer's default would minimise the sum of all metrics.

    The objective is `metric_for_best_model`. If `direction` is the opposite of that metric's, it is the dev loss for
    `"minimize"` and our default metric for `"maximize"`.
    """
    metric_direction = "maximize" if args.greater_is_better else "minimize"
    if direction in (None, metric_direction):
        return itemgetter(f"eval_{args.selection_metric}"), metric_direction
    if direction == "minimize":
        return itemgetter("eval_loss"), "minimize"
    if direction == "maximize":
        return itemgetter(f"eval_{DEFAULT_METRIC}"), "maximize"
    raise InputError("direction must be 'minimize' or 'maximize', unless you give compute_objective.")


def fixed_settings(args: DetectorArguments, rebuilds_model: bool) -> dict[str, object]:
    """Return the settings that cannot change after the trainer is built.

    Args:
        rebuilds_model: Each call of `train` builds the model anew, as with `model_init`.
    """
    names = names_affecting(Affects.SETUP) if rebuilds_model else names_affecting(Affects.SETUP, Affects.MODEL)
    return {name: deepcopy(getattr(args, name)) for name in names}


def apply_trial(args: DetectorArguments, values: dict[str, object]) -> None:
    """Set a trial's values on the arguments. Trainer does too, but only after it has built the trial's model."""
    fixed = names_affecting(Affects.SETUP)
    refused = [name for name in values if name in fixed or not hasattr(args, name)]
    if refused:
        ours = names_affecting(Affects.MODEL, Affects.FITTING)
        raise InputError(
            f"A search cannot vary {quoted_list(refused)}. It varies TrainingArguments, and {quoted_list(ours)}."
        )
    for name, value in values.items():
        setattr(args, name, value)
