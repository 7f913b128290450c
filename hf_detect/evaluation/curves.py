"""What each threshold would flag and miss: the ROC and precision-recall curves, and a table of counts."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from sklearn.metrics import auc, average_precision_score, precision_recall_curve, roc_curve

from ..data.labels.gold import LabelledRows
from ..inference.scorer import Logits
from ..model.heads import Head
from .metrics import Outcome
from .metrics_json import FlagCounts, ThresholdMetrics

CURVE_POINTS = 200
THRESHOLDS = (0.1, 0.2, 0.3, 0.4, 0.5, 0.6, 0.7, 0.8, 0.9, 0.95, 0.99)
PER_TEXTS = 1000


@dataclass(frozen=True)
class VerdictCounts:
    """The numbers of positive and negative rows, and of the verdicts on them."""

    positives: int
    negatives: int
    caught: int
    wrongly_flagged: int
    wrongly_cleared: int
    no_verdict: int

    @classmethod
    def of(cls, main: Head, outcome: Outcome) -> Self:
        """Count the verdicts of a head that can flag texts."""
        is_positive = main.is_positive(outcome.gold)
        is_flagged = outcome.is_flagged(main)
        return cls(
            positives=int(is_positive.sum()),
            negatives=int((~is_positive).sum()),
            caught=int((is_flagged & is_positive).sum()),
            wrongly_flagged=int((is_flagged & ~is_positive).sum()),
            wrongly_cleared=int((is_positive & ~is_flagged & ~outcome.uncertain).sum()),
            no_verdict=int(outcome.uncertain.sum()),
        )

    @property
    def rows(self) -> int:
        """The number of all rows."""
        return self.positives + self.negatives

    @property
    def flagged(self) -> int:
        """The number of rows that are flagged, rightly or wrongly."""
        return self.caught + self.wrongly_flagged

    def per_thousand(self) -> FlagCounts:
        """Return the counts for each 1,000 texts, as `metrics.json` holds them."""
        scale = PER_TEXTS / self.rows
        return {
            "flagged": scale * self.flagged,
            "caught": scale * self.caught,
            "wrongly_flagged": scale * self.wrongly_flagged,
            "missed": scale * (self.positives - self.caught),
        }


@dataclass(frozen=True)
class Curves:
    """Points of the ROC curve and of the precision-recall curve, and the area under the first."""

    roc: list[tuple[float, float]]
    precision: list[tuple[float, float]]
    roc_area: float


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


def counts_by_threshold(heads: Sequence[Head], data: LabelledRows, logits: Logits) -> dict[float, VerdictCounts]:
    """Return for each of `THRESHOLDS` the verdicts of the decision rule, as `calibrate --threshold` would set it."""
    main, *others = heads
    plain = replace(main, fitted=main.fitted.without_threshold())
    counts = {}
    for threshold in THRESHOLDS:
        head = plain.with_fitted(accuse_below=1 - threshold, is_two_sided=True)
        decision = logits.decide([head, *others])[head.name]
        counts[threshold] = VerdictCounts.of(head, Outcome.of(head, data.gold[head.name], decision))
    return counts


def threshold_metrics(heads: Sequence[Head], data: LabelledRows, logits: Logits, outcome: Outcome) -> ThresholdMetrics:
    """Return the average precision, and what the model's threshold and each of `THRESHOLDS` would flag.

    Args:
        outcome: That of the main head, as it is set.
    """
    binary = _as_binary(heads[0], outcome)
    if binary is None:
        return {}
    as_set = VerdictCounts.of(heads[0], outcome)
    return {
        "average_precision": float(average_precision_score(*binary)),
        "precision": as_set.caught / as_set.flagged if as_set.flagged else None,
        "as_set": as_set.per_thousand(),
        "thresholds": [
            {"score": threshold, **counts.per_thousand()}
            for threshold, counts in counts_by_threshold(heads, data, logits).items()
        ],
    }


def _thinned(x: np.ndarray, y: np.ndarray) -> list[tuple[float, float]]:
    """Return at most `CURVE_POINTS` evenly spaced points of a curve."""
    kept = np.unique(np.linspace(0, len(x) - 1, CURVE_POINTS).round().astype(int))
    return list(zip(x[kept].tolist(), y[kept].tolist(), strict=True))


def curves(main: Head, outcome: Outcome) -> Curves | None:
    """Return the curves of the scores of all rows, or `None` if the rows cannot give them."""
    binary = _as_binary(main, outcome)
    if binary is None:
        return None
    is_positive, scores = binary
    precision, recall, _ = precision_recall_curve(is_positive, scores)
    false_positive_rate, true_positive_rate, _ = roc_curve(is_positive, scores)
    return Curves(
        roc=_thinned(false_positive_rate, true_positive_rate),
        # The last point, a precision of 1 for flagging nothing, was not measured.
        precision=_thinned(recall[:-1], precision[:-1]),
        roc_area=float(auc(false_positive_rate, true_positive_rate)),
    )
