"""The threshold under which the precision of the flags reaches a target, at 95% confidence."""

import math
from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy.stats import beta

from ..errors import InputError
from .calibration import CONFIDENCE

# Testing starts at each of these fractions of the flagged rows, and the probability of error is divided among the
# starts. From a start it moves to ever looser thresholds until a test fails, which needs no further correction (Learn
# then Test).
STARTS = (1 / 8, 1 / 4, 1 / 2, 1)


@dataclass(frozen=True)
class ThresholdCurve:
    """Every threshold that would flag a different set of rows, the strictest first.

    Attributes:
        thresholds: The thresholds. A row is flagged if its `P(negative)` is below one.
        flagged: The number of rows that each threshold flags.
        true_positives: The number of true positives among those.
    """

    thresholds: np.ndarray
    flagged: np.ndarray
    true_positives: np.ndarray

    @classmethod
    def of(cls, negative_scores: np.ndarray, is_positive: np.ndarray) -> Self:
        """Return the curve for the rows that the model flags without a threshold, given their `P(negative)`."""
        scores, rank, counts = np.unique(negative_scores, return_inverse=True, return_counts=True)
        # Just above the last flagged score, so that a new text is held to what was tested.
        thresholds = np.nextafter(scores, 2)
        return cls(thresholds, counts.cumsum(), np.bincount(rank, is_positive, len(scores)).cumsum())

    def proven(self) -> np.ndarray:
        """Return the Clopper-Pearson lower bound on the precision of each threshold."""
        lower_bounds = beta.ppf(
            (1 - CONFIDENCE) / len(STARTS), self.true_positives.clip(1), self.flagged - self.true_positives + 1
        )
        return np.where(self.true_positives > 0, lower_bounds, 0)

    def loosest_for(self, target: float) -> int:
        """Return the index of the loosest threshold that proves `target`, or raise an `InputError` if none does."""
        if not len(self.thresholds):
            raise InputError("The model flags none of these rows, so they prove no precision. Give more rows.")
        proven = self.proven()
        starts = np.searchsorted(self.flagged, np.multiply(STARTS, self.flagged[-1]))
        best = proven[starts].max()
        if best < target:
            raise InputError(
                f"These rows cannot prove a precision of {target:g} at 95% confidence. The best that they can is "
                f"{math.floor(1000 * best) / 1000:g}. Lower --target_precision, or give more labelled rows."
            )
        start = starts[proven[starts] >= target].max()
        failures = np.flatnonzero(proven[start:] < target)
        return int(start + failures[0] - 1) if len(failures) else len(proven) - 1
