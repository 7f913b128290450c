"""What each threshold would flag, catch and get wrong."""

from typing import Any

import numpy as np
from sklearn.metrics import average_precision_score, precision_recall_curve, roc_curve

from ..model.heads import Head
from .metrics import Outcome

CURVE_POINTS = 200
THRESHOLDS = (0.1, 0.2, 0.3, 0.4, 0.5, 0.6, 0.7, 0.8, 0.9, 0.95, 0.99)
PER_TEXTS = 1000


def _guilt(main: Head, outcome: Outcome) -> tuple[np.ndarray, np.ndarray] | None:
    """Whether each row is other than innocent, and its score for that. It takes rows of both kinds."""
    if main.negative_label is None:
        return None
    is_guilty = ~outcome.gold[:, negative := main.classes.index(main.negative_label)]
    return (is_guilty, 1 - outcome.scores[:, negative]) if is_guilty.any() and not is_guilty.all() else None


def threshold_figures(main: Head, outcome: Outcome) -> dict[str, Any]:
    """`average_precision`, the model's own `precision`, and `thresholds`, with counts for each 1,000 texts."""
    if (guilt := _guilt(main, outcome)) is None:
        return {}
    is_guilty, scores = guilt

    def counts(flagged: np.ndarray) -> dict[str, float]:
        kinds = {"flagged": flagged, "caught": flagged & is_guilty, "wrongly_flagged": flagged & ~is_guilty}
        return {name: PER_TEXTS * float(own.mean()) for name, own in (kinds | {"missed": ~flagged & is_guilty}).items()}

    accused = outcome.flagged(main.classes.index(str(main.negative_label)))
    return {
        "average_precision": float(average_precision_score(is_guilty, scores)),
        "precision": float(is_guilty[accused].mean()) if accused.any() else None,
        "as_set": counts(accused),
        "thresholds": [{"score": cut, **counts(scores > cut)} for cut in THRESHOLDS],
    }


def curves(main: Head, outcome: Outcome) -> dict[str, list[tuple[float, float]]]:
    """Points of the ROC curve, and of precision over recall."""
    if (guilt := _guilt(main, outcome)) is None:
        return {}
    (precision, recall, _), (false_rate, true_rate, _) = precision_recall_curve(*guilt), roc_curve(*guilt)

    def thinned(x: np.ndarray, y: np.ndarray) -> list[tuple[float, float]]:
        kept = np.unique(np.linspace(0, len(x) - 1, CURVE_POINTS).round().astype(int))
        return list(zip(x[kept].tolist(), y[kept].tolist(), strict=True))

    # The last point, a precision of 1 for no accusation at all, was not measured.
    return {"roc": thinned(false_rate, true_rate), "precision": thinned(recall[:-1], precision[:-1])}
