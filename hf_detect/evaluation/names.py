"""The names under which metrics are logged."""

import numpy as np

# The prefixes that our metric names use already. A head with such a name gets `head_` in front.
RESERVED = ("mean", "decoded", "decoded_mean", "eval", "test")


def prefix_of(head: str) -> str:
    """Return what the names of a head's metrics start with."""
    return f"head_{head}_" if head in RESERVED else f"{head}_"


def flat_names(by_head: dict[str, dict[str, float]]) -> dict[str, float]:
    """Return the metrics of all heads in one flat dict.

    Each metric of the first head appears under its plain name, and as `mean_METRIC` for its mean over the heads that
    have it. Every head's metrics also appear as `HEAD_METRIC`.
    """
    main_metrics = next(iter(by_head.values()))
    flat = dict(main_metrics)
    for name in main_metrics:
        flat[f"mean_{name}"] = float(np.mean([metrics[name] for metrics in by_head.values() if name in metrics]))
    for head, metrics in by_head.items():
        for name, value in metrics.items():
            flat[prefix_of(head) + name] = value
    return flat
