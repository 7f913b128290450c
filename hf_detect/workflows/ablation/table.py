"""An ablation's metrics as a Markdown table, with 95% intervals."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from scipy.stats import sem, t

from ...errors import InputError, quoted_list
from ...utils.templates import markdown_text

# The content of a run's `metrics.json`, whose keys depend on the task and the heads.
RunMetrics = dict[str, Any]


def check_metrics(metrics: Sequence[str], runs: Sequence[RunMetrics]) -> None:
    """Raise an `InputError` if no run has a number for one of these metrics."""
    for metric in metrics:
        if not any(isinstance(_look_up(run, metric), int | float) for run in runs):
            names = [name for name, value in runs[0].items() if isinstance(value, float)]
            raise InputError(
                f"No run has a metric {metric!r}. The runs are kept; choose from {quoted_list(names, 200)}."
            )


def render_table(metrics: Sequence[str], runs_by_variant: dict[str, list[RunMetrics]]) -> str:
    """Return a table with a row for each variant and a column for each metric. A variant has a run for each seed."""
    rows = [["Variant", *map(markdown_text, metrics)], ["---", *["--:"] * len(metrics)]]
    for name, runs in runs_by_variant.items():
        cells = [_cell(metric, runs) for metric in metrics]
        is_agreement = any(run.get("labels_are_teachers") for run in runs)
        rows.append([markdown_text(name) + (" (agreement with its teacher)" if is_agreement else ""), *cells])
    lines = [f"| {' | '.join(row)} |" for row in rows]
    seeds = len(next(iter(runs_by_variant.values())))
    if seeds > 1:
        method = f"Means of {seeds} seeds, with 95% t intervals."
    else:
        method = "One seed, with 95% intervals over rows."
    return "\n".join([*lines, "", method])


def _cell(metric: str, runs: Sequence[RunMetrics]) -> str:
    """Return a metric's mean and interval: over the seeds if there are several, and otherwise over the rows."""
    values = [_look_up(run, metric) for run in runs]
    if None in values:
        return ""
    if len(values) > 1:
        margin = t.ppf(0.975, len(values) - 1) * sem(values)
        return f"{np.mean(values):.3f} ± {margin:.3f}"
    interval = _interval_over_rows(runs[0], metric)
    if not interval:
        return f"{values[0]:.3f}"
    low, high = interval
    return f"{values[0]:.3f} ({low:.3f} to {high:.3f})"


def _interval_over_rows(run: RunMetrics, metric: str) -> list[float] | None:
    """Return the 95% interval that `metrics.json` gives for a metric, if it gives one."""
    if metric.endswith("false_positives.rate"):
        return _look_up(run, metric.removesuffix("rate") + "interval")
    main_head = next(iter(run["heads"].values()))
    intervals = dict(main_head["intervals"])
    for name, head in run["heads"].items():
        intervals |= {f"{name}_{key}": interval for key, interval in head["intervals"].items()}
    return intervals.get(metric)


def _look_up(metrics: object, path: str) -> Any:
    """Return the value of a name in `metrics.json`, or `None`. A dot leads into a part such as `without_override`."""
    if not isinstance(metrics, dict):
        return None
    if path in metrics:
        return metrics[path]
    part, _, rest = path.partition(".")
    return _look_up(metrics.get(part), rest)
