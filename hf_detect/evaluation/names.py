"""The names under which metrics are logged."""

import numpy as np

# What our own names start with.
RESERVED = ("mean", "decoded", "decoded_mean", "eval", "test")


def prefix_of(head: str) -> str:
    return f"head_{head}_" if head in RESERVED else f"{head}_"


def flat_names(by_head: dict[str, dict[str, float]]) -> dict[str, float]:
    """`HEAD_metric` for every head, the first head's also without the prefix, and `mean_metric` across heads."""
    flat = dict(next(iter(by_head.values())))
    for metric in list(flat):
        flat[f"mean_{metric}"] = float(np.mean([found[metric] for found in by_head.values() if metric in found]))
    return flat | {prefix_of(name) + metric: found[metric] for name, found in by_head.items() for metric in found}
