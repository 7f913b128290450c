"""95% intervals that stay honest on few rows. `gold` and `chosen` are masks with a column for each class."""

import numpy as np
from scipy.special import betaincinv

from .classification import bootstrap_intervals, class_scores


def exact_interval(count: int, rows: int) -> list[float]:
    """Return the Clopper-Pearson interval of the fraction `count / rows`, as `[low, high]`."""
    low = betaincinv(count, rows - count + 1, 0.025) if count else 0
    high = betaincinv(count + 1, rows - count, 0.975) if count < rows else 1
    return [float(low), float(high)]


def f1_interval(hits: int, support: int, predicted: int) -> list[float]:
    """Return the exact interval of one class's F1, which is `2J / (1 + J)` for the Jaccard index `J`, a fraction."""
    return [2 * bound / (1 + bound) for bound in exact_interval(hits, support + predicted - hits)]


def metric_intervals(gold: np.ndarray, chosen: np.ndarray) -> dict[str, list[float]]:
    """Return an interval for each of the `classification_metrics`.

    It is the bootstrap's, unless every answer is right or every one is wrong. Resampling then shows no doubt however
    few the rows are, so an interval without width is replaced by one that comes from the classes' exact intervals.
    """
    intervals = bootstrap_intervals(gold, chosen)
    is_right = (gold == chosen).all(-1)
    if is_right.any() and not is_right.all():
        return intervals
    scores = class_scores(gold, chosen)
    counts = np.column_stack([scores["hits"], scores["support"], scores["predicted"]])
    counts = counts[counts.any(-1)]
    exact = {"accuracy": exact_interval(is_right.sum(), len(gold))}
    if gold.any():
        f1 = [f1_interval(*of_class) for of_class in counts]
        recall = [exact_interval(hits, support) for hits, support, _ in counts]
        exact["macro_recall"] = np.mean(recall, 0).tolist()
        exact["macro_f1"] = np.mean(f1, 0).tolist()
        exact["weighted_f1"] = np.average(f1, 0, weights=counts[:, 1]).tolist()
        # With one class to a row, micro F1 is the accuracy.
        is_single_label = (gold.sum(-1) == 1).all() and (chosen.sum(-1) == 1).all()
        exact["micro_f1"] = exact["accuracy"] if is_single_label else f1_interval(*counts.sum(0))
    return intervals | {name: bounds for name, bounds in exact.items() if np.ptp(intervals[name]) == 0}
