"""The differences between two models on the same rows, by a paired bootstrap."""

from collections.abc import Callable
from typing import Any

import numpy as np
from scipy.sparse import csr_array

from .classification import RESAMPLES, ratio, weighted_metrics
from .metrics import Outcome

# Of the resamples by the rows, so many cells are in memory at a time.
CELLS_AT_A_TIME = 2_000_000

# From how often each row counts, in each of several resamples, to a metric's value in each.
Measure = Callable[[np.ndarray], np.ndarray]


def _area(gold: np.ndarray, scores: np.ndarray) -> Measure:
    _, rank = np.unique(scores, return_inverse=True)
    by_rank = [csr_array((own.astype(float), (np.arange(len(gold)), rank))) for own in (gold, ~gold)]

    def area(counts: np.ndarray) -> np.ndarray:
        true, false = (counts @ own for own in by_rank)
        pairs = true.sum(-1) * false.sum(-1)
        return (true * (false.cumsum(-1) - false / 2)).sum(-1) / np.where(pairs > 0, pairs, np.nan)

    return area


def _share(among: np.ndarray, hits: np.ndarray) -> Measure:
    return lambda counts: np.where(counts @ among > 0, ratio(counts @ (among & hits), counts @ among), np.nan)


def _measures(outcome: Outcome, innocent: int | None) -> Callable[[np.ndarray], dict[str, np.ndarray]]:
    """As `evaluate` defines them."""
    gold, scores, others = outcome.gold, outcome.scores, {}
    if innocent is None:
        areas = [_area(*own) for own in zip(gold.T, scores.T, strict=True) if own[0].any() and not own[0].all()]
    else:
        guilty, accused = ~gold[:, innocent], outcome.flagged(innocent)
        areas = [_area(guilty, -scores[:, innocent])]
        others = {"precision": _share(accused, guilty), "caught": _share(guilty, accused)}
        others["false_positive_rate"] = _share(~guilty, accused)

    def measure(counts: np.ndarray) -> dict[str, np.ndarray]:
        found = weighted_metrics(gold, outcome.chosen, counts)
        if areas:
            each = np.array([area(counts) for area in areas])
            found["roc_auc"] = np.ma.masked_invalid(each).mean(0).filled(np.nan)
        return found | {name: share(counts) for name, share in others.items()}

    return measure


def paired_differences(a: Outcome, b: Outcome, innocent: int | None, groups: np.ndarray) -> dict[str, dict[str, Any]]:
    """Each metric that both have, with a 95% interval for b less a. The rows of a group are drawn together."""
    measures, random = [_measures(own, innocent) for own in (a, b)], np.random.default_rng(0)
    group_of, at_a_time = np.unique(groups, return_inverse=True)[1], max(1, CELLS_AT_A_TIME // len(groups))
    count, drawn = group_of.max() + 1, []
    for done in range(0, RESAMPLES, at_a_time):
        counts = random.multinomial(count, np.full(count, 1 / count), min(at_a_time, RESAMPLES - done))
        first, second = (measure(counts[:, group_of].astype(float)) for measure in measures)
        drawn.append({name: second[name] - first[name] for name in first})
    first, second = (measure(np.ones((1, len(groups)))) for measure in measures)
    return {
        name: {
            "a": first[name].item(),
            "b": second[name].item(),
            "difference": difference,
            "interval": np.nanpercentile(np.concatenate([own[name] for own in drawn]), [2.5, 97.5]).tolist(),
        }
        for name in first
        if np.isfinite(difference := (second[name] - first[name]).item())
    }
