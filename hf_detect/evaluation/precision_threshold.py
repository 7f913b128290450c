"""A bound on accusations under which a stated share of them is right."""

import math
from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy.stats import beta

from ..errors import InputError
from .calibration import CONFIDENCE

# Testing starts at these shares of the accused rows, and each start has its part of the chance of error. From a start
# it goes on to ever weaker accusations until a test fails, which needs no further correction (Learn then Test).
STARTS = (1 / 8, 1 / 4, 1 / 2, 1)


@dataclass(frozen=True)
class ThresholdCurve:
    """Every bound that would accuse other rows than its neighbours do, from the strictest on.

    Attributes:
        bounds: For the innocent class's score.
        accused, right: How many rows fall below each, and how many of them are not innocent.
    """

    bounds: np.ndarray
    accused: np.ndarray
    right: np.ndarray

    @classmethod
    def of(cls, innocent_scores: np.ndarray, is_guilty: np.ndarray) -> Self:
        """From the rows that the model accuses without a bound."""
        values, group, counts = np.unique(innocent_scores, return_inverse=True, return_counts=True)
        # Just above the last accused score, so that a new text is held to what was tested.
        return cls(np.nextafter(values, 2), counts.cumsum(), np.bincount(group, is_guilty, len(values)).cumsum())

    def proven(self) -> np.ndarray:
        """The precision that each would prove, by Clopper and Pearson."""
        least = beta.ppf((1 - CONFIDENCE) / len(STARTS), self.right.clip(1), self.accused - self.right + 1)
        return np.where(self.right > 0, least, 0)

    def loosest_for(self, target: float) -> int:
        """The index of the bound that accuses most while it proves `target`."""
        if not len(self.bounds):
            raise InputError("The model accuses none of these rows, so they prove no precision. Give more rows.")
        proven, starts = self.proven(), np.searchsorted(self.accused, np.multiply(STARTS, self.accused[-1]))
        if (best := proven[starts].max()) < target:
            raise InputError(
                f"These rows cannot prove a precision of {target:g} at 95% confidence. The best that they can is "
                f"{math.floor(1000 * best) / 1000:g}. Lower --target_precision, or give more labelled rows."
            )
        start = starts[proven[starts] >= target].max()
        return int(start + np.append(proven[start:] < target, True).argmax() - 1)
