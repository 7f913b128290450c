"""An ablation's figures as a Markdown table, with 95% intervals."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from scipy.stats import sem, t

from ...errors import InputError, quoted_list
from ...utils.templates import markdown_text

Summary = dict[str, Any]


def _look_up(summary: Any, path: str) -> Any:
    """A name in metrics.json, where a dot leads into a part such as `without_override`."""
    if not isinstance(summary, dict):
        return None
    part, _, rest = path.partition(".")
    return summary[path] if path in summary else _look_up(summary.get(part), rest)


def check_metrics(metrics: Sequence[str], runs: Sequence[Summary]) -> None:
    for metric in metrics:
        if not any(isinstance(_look_up(run, metric), int | float) for run in runs):
            names = [name for name, value in runs[0].items() if isinstance(value, float)]
            raise InputError(
                f"No run has a figure {metric!r}. The runs are kept; choose from {quoted_list(names, 200)}."
            )


def _interval_over_rows(run: Summary, metric: str) -> list[float] | None:
    if metric.endswith("false_positives.rate"):
        return _look_up(run, metric.removesuffix("rate") + "interval")
    named = {
        f"{name}_{key}": bounds for name, head in run["heads"].items() for key, bounds in head["intervals"].items()
    }
    return (next(iter(run["heads"].values()))["intervals"] | named).get(metric)


def _cell(metric: str, runs: Sequence[Summary]) -> str:
    values = [_look_up(run, metric) for run in runs]
    if None in values:
        return ""
    if len(values) > 1:
        return f"{np.mean(values):.3f} ± {t.ppf(0.975, len(values) - 1) * sem(values):.3f}"
    interval = _interval_over_rows(runs[0], metric)
    return f"{values[0]:.3f}" + (" ({:.3f} to {:.3f})".format(*interval) if interval else "")


def render_table(metrics: Sequence[str], runs_by_variant: dict[str, list[Summary]]) -> str:
    rows = [["Variant", *map(markdown_text, metrics)], ["---", *["--:"] * len(metrics)]]
    rows += [
        [markdown_text(name), *(_cell(metric, runs) for metric in metrics)] for name, runs in runs_by_variant.items()
    ]
    seeds = len(next(iter(runs_by_variant.values())))
    method = (
        f"Means of {seeds} seeds, with 95% t intervals." if seeds > 1 else "One seed, with 95% intervals over rows."
    )
    return "\n".join([*(f"| {' | '.join(row)} |" for row in rows), "", method])
