"""The differences between two models on the same rows, by a paired bootstrap.

A resample is a row of `counts`, which says how many times each row of the data was drawn.
"""

from collections.abc import Callable
from typing import TypedDict

import numpy as np
from scipy.sparse import csr_array

from ..model.heads import Head
from .classification import RESAMPLES, ratio, weighted_metrics
from .metrics import Outcome

# The most entries of `counts` that are in memory at a time.
CELLS_AT_A_TIME = 2_000_000

# From `counts` to one metric's value in each resample, which is NaN where the resample cannot give it.
Metric = Callable[[np.ndarray], np.ndarray]
# From `counts` to the values of all metrics, by their names.
Metrics = Callable[[np.ndarray], dict[str, np.ndarray]]


class MetricDifference(TypedDict):
    """A metric of the models A and B, with the difference `b - a` and its 95% interval."""

    a: float
    b: float
    difference: float
    interval: list[float]


def _roc_auc(gold: np.ndarray, scores: np.ndarray) -> Metric:
    """Return the ROC AUC as a function of `counts`. The scores are sorted only once."""
    _, rank = np.unique(scores, return_inverse=True)
    rows = np.arange(len(gold))
    positives_by_rank = csr_array((gold.astype(float), (rows, rank)))
    negatives_by_rank = csr_array(((~gold).astype(float), (rows, rank)))

    def area(counts: np.ndarray) -> np.ndarray:
        positives = counts @ positives_by_rank
        negatives = counts @ negatives_by_rank
        negatives_below = negatives.cumsum(-1) - negatives / 2  # a tie counts half
        pairs = positives.sum(-1) * negatives.sum(-1)
        return (positives * negatives_below).sum(-1) / np.where(pairs > 0, pairs, np.nan)

    return area


def _fraction(among: np.ndarray, hits: np.ndarray) -> Metric:
    """Return the fraction of the rows in the mask `among` that are also in `hits`, as a function of `counts`."""

    def fraction(counts: np.ndarray) -> np.ndarray:
        total = counts @ among
        return np.where(total > 0, ratio(counts @ (among & hits), total), np.nan)

    return fraction


def _metrics(outcome: Outcome, head: Head) -> Metrics:
    """Return one model's metrics, as `evaluate` defines them, as a function of `counts`."""
    if head.negative_label is None:
        by_class = zip(outcome.gold.T, outcome.scores.T, strict=True)
        areas = [_roc_auc(gold, scores) for gold, scores in by_class if gold.any() and not gold.all()]
    else:
        areas = [_roc_auc(head.is_positive(outcome.gold), -head.negative_score(outcome.scores))]
    rates = {}
    if head.can_flag:
        is_positive = head.is_positive(outcome.gold)
        is_flagged = outcome.is_flagged(head)
        rates = {
            "precision": _fraction(is_flagged, is_positive),
            "caught": _fraction(is_positive, is_flagged),
            "false_positive_rate": _fraction(~is_positive, is_flagged),
            "uncertain_share": _fraction(np.ones_like(is_flagged), outcome.uncertain),
        }

    narrowed = outcome.narrowed()

    def metrics(counts: np.ndarray) -> dict[str, np.ndarray]:
        values = weighted_metrics(narrowed.gold, narrowed.chosen, counts)
        if areas:
            area_by_class = np.array([area(counts) for area in areas])
            values["roc_auc"] = np.ma.masked_invalid(area_by_class).mean(0).filled(np.nan)
        return values | {name: rate(counts) for name, rate in rates.items()}

    return metrics


def _resampled_differences(metrics_a: Metrics, metrics_b: Metrics, groups: np.ndarray) -> dict[str, np.ndarray]:
    """Return each metric's `b - a` in each of `RESAMPLES` resamples of the groups."""
    random = np.random.default_rng(0)
    _, group_of_row = np.unique(groups, return_inverse=True)
    group_count = group_of_row.max() + 1
    uniform = np.full(group_count, 1 / group_count)
    at_a_time = max(1, CELLS_AT_A_TIME // len(groups))
    batches = []
    for done in range(0, RESAMPLES, at_a_time):
        draws = random.multinomial(group_count, uniform, min(at_a_time, RESAMPLES - done))
        counts = draws[:, group_of_row].astype(float)
        values_a = metrics_a(counts)
        values_b = metrics_b(counts)
        batches.append({name: values_b[name] - values_a[name] for name in values_a})
    return {name: np.concatenate([batch[name] for batch in batches]) for name in batches[0]}


def paired_differences(a: Outcome, b: Outcome, head: Head, groups: np.ndarray) -> dict[str, MetricDifference]:
    """Return `a`, `b`, their `difference` as `b - a`, and its 95% `interval`, for each metric that both models have.

    Args:
        head: The head whose classes both outcomes have, and which says what counts as flagged.
        groups: The group of each row. The rows of a group are drawn together.
    """
    metrics_a = _metrics(a, head)
    metrics_b = _metrics(b, head)
    resampled = _resampled_differences(metrics_a, metrics_b, groups)
    each_row_once = np.ones((1, len(groups)))
    values_a = metrics_a(each_row_once)
    values_b = metrics_b(each_row_once)
    differences: dict[str, MetricDifference] = {}
    for name in values_a:
        difference = (values_b[name] - values_a[name]).item()
        if np.isfinite(difference):
            differences[name] = {
                "a": values_a[name].item(),
                "b": values_b[name].item(),
                "difference": difference,
                "interval": np.nanpercentile(resampled[name], [2.5, 97.5]).tolist(),
            }
    return differences
