"""The thresholds under which the precision or the recall of the flags reaches a target, at 95% confidence."""

import math
from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy.stats import beta

from ..errors import InputError
from .calibration import CONFIDENCE
from .fpr_threshold import fit_fpr_threshold, rows_needed

# Testing starts at each of these fractions of the number of positives that the scores lead one to expect, and the
# probability of error is divided among the starts. From a start it moves to ever looser thresholds until a test fails,
# which needs no further correction (Learn then Test).
STARTS = (1 / 8, 1 / 4, 1 / 2, 1)


@dataclass(frozen=True)
class ThresholdCurve:
    """Every threshold that would flag a different set of rows, the strictest first.

    Attributes:
        thresholds: The thresholds. A row is flagged if its `P(negative)` is below one.
        flagged: The number of rows that each threshold flags.
        true_positives: The number of true positives among those.
        expected: The number of positives by the scores alone.
    """

    thresholds: np.ndarray
    flagged: np.ndarray
    true_positives: np.ndarray
    expected: float

    @classmethod
    def of(cls, negative_scores: np.ndarray, is_positive: np.ndarray) -> Self:
        """Return the curve for rows with these values of `P(negative)`."""
        scores, rank, counts = np.unique(negative_scores, return_inverse=True, return_counts=True)
        # Just above the last flagged score, so that a new text is held to what was tested.
        thresholds = np.nextafter(scores, 2)
        true_positives = np.bincount(rank, is_positive, len(scores)).cumsum()
        return cls(thresholds, counts.cumsum(), true_positives, float((1 - negative_scores).sum()))

    def proven(self) -> np.ndarray:
        """Return the Clopper-Pearson lower bound on the precision of each threshold."""
        lower_bounds = beta.ppf(
            (1 - CONFIDENCE) / len(STARTS), self.true_positives.clip(1), self.flagged - self.true_positives + 1
        )
        return np.where(self.true_positives > 0, lower_bounds, 0)

    def loosest_for(self, target: float) -> int:
        """Return the index of the loosest threshold that proves `target`, or raise an `InputError` if none does."""
        if not len(self.thresholds):
            raise InputError("The model judges none of these rows, so they prove no precision. Give other rows.")
        proven = self.proven()
        starts = np.searchsorted(self.flagged, np.multiply(STARTS, self.expected))
        best = proven[starts].max()
        if best < target:
            raise InputError(
                f"These rows cannot prove a precision of {target:g} at 95% confidence. The best that they can is "
                f"{math.floor(1000 * best) / 1000:g}. Lower --target_precision, or give more labelled rows."
            )
        start = starts[proven[starts] >= target].max()
        failures = np.flatnonzero(proven[start:] < target)
        return int(start + failures[0] - 1) if len(failures) else len(proven) - 1


def fit_recall_threshold(negative_scores: np.ndarray, out_of_scope: np.ndarray, target: float) -> float:
    """Return the strictest threshold that flags at least `target` of new positive texts, at 95% confidence.

    Args:
        negative_scores: `P(negative)` of independent positive texts.
        out_of_scope: A mask of those that get no verdict, and so are missed under any threshold.
    """
    needed = rows_needed(1 - target)
    if len(negative_scores) < needed:
        raise InputError(
            f"A recall of {target:g} at 95% confidence takes {needed} unrelated rows that are not of the negative "
            f"class. This file gives {len(negative_scores)}. Add some, or lower --target_recall."
        )
    # A miss is to the positive texts what a false positive is to the negative ones, with the scores reversed.
    last_flagged = -fit_fpr_threshold(np.where(out_of_scope, -np.inf, -negative_scores), 1 - target)
    if math.isinf(last_flagged):
        raise InputError(
            f"{out_of_scope.sum()} of the {len(out_of_scope)} positive rows are outside the model's scope, so no "
            f"threshold proves a recall of {target:g}. Lower --target_recall."
        )
    return float(np.nextafter(last_flagged, 2))
