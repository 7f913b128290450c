"""What each threshold would flag and miss: the ROC and precision-recall curves, and a table of counts."""

import numpy as np
from sklearn.metrics import average_precision_score, precision_recall_curve, roc_curve

from ..model.heads import Head
from .metrics import Outcome
from .metrics_json import FlagCounts, ThresholdMetrics

CURVE_POINTS = 200
THRESHOLDS = (0.1, 0.2, 0.3, 0.4, 0.5, 0.6, 0.7, 0.8, 0.9, 0.95, 0.99)
PER_TEXTS = 1000


def _as_binary(main: Head, outcome: Outcome) -> tuple[np.ndarray, np.ndarray] | None:
    """Return a mask of the rows that are not of the negative class, and each row's `1 - P(negative)`.

    The result is `None` unless the head can flag texts and there are rows of both kinds.
    """
    if not main.can_flag:
        return None
    is_positive = main.is_positive(outcome.gold)
    if is_positive.all() or not is_positive.any():
        return None
    return is_positive, 1 - main.negative_score(outcome.scores)


def _flag_counts(is_flagged: np.ndarray, is_positive: np.ndarray) -> FlagCounts:
    return {
        "flagged": PER_TEXTS * float(is_flagged.mean()),
        "caught": PER_TEXTS * float((is_flagged & is_positive).mean()),
        "wrongly_flagged": PER_TEXTS * float((is_flagged & ~is_positive).mean()),
        "missed": PER_TEXTS * float((~is_flagged & is_positive).mean()),
    }


def threshold_metrics(main: Head, outcome: Outcome) -> ThresholdMetrics:
    """Return the average precision, and what the model's threshold and each of `THRESHOLDS` would flag."""
    binary = _as_binary(main, outcome)
    if binary is None:
        return {}
    is_positive, scores = binary
    is_flagged = outcome.is_flagged(main)
    return {
        "average_precision": float(average_precision_score(is_positive, scores)),
        "precision": float(is_positive[is_flagged].mean()) if is_flagged.any() else None,
        "as_set": _flag_counts(is_flagged, is_positive),
        "thresholds": [
            {"score": threshold, **_flag_counts(scores > threshold, is_positive)} for threshold in THRESHOLDS
        ],
    }


def _thinned(x: np.ndarray, y: np.ndarray) -> list[tuple[float, float]]:
    """Return at most `CURVE_POINTS` evenly spaced points of a curve."""
    kept = np.unique(np.linspace(0, len(x) - 1, CURVE_POINTS).round().astype(int))
    return list(zip(x[kept].tolist(), y[kept].tolist(), strict=True))


def curves(main: Head, outcome: Outcome) -> dict[str, list[tuple[float, float]]]:
    """Return points of the ROC curve and of the precision-recall curve, or nothing if the rows cannot give them."""
    binary = _as_binary(main, outcome)
    if binary is None:
        return {}
    is_positive, scores = binary
    precision, recall, _ = precision_recall_curve(is_positive, scores)
    false_positive_rate, true_positive_rate, _ = roc_curve(is_positive, scores)
    return {
        "roc": _thinned(false_positive_rate, true_positive_rate),
        # The last point, a precision of 1 for flagging nothing, was not measured.
        "precision": _thinned(recall[:-1], precision[:-1]),
    }
