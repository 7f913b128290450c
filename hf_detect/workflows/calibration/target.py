"""What a threshold is asked to do."""

import logging
from dataclasses import dataclass, replace
from typing import Self

from ...errors import InputError
from ...inference.scorer import Scorer
from ..evaluate import stored_bound_by, stored_targets

logger = logging.getLogger(__name__)

EXAMPLES = {
    "target_fpr": "for 1%, write 0.01",
    "target_precision": "for 90%, write 0.9",
    "target_recall": "for 90%, write 0.9",
    "threshold": "for a score of 80%, write 0.8",
}


def check_range(name: str, value: float) -> None:
    """Raise an `InputError` if the value of a flag that sets a threshold is not between 0 and 1."""
    if not 0 < value < 1:
        raise InputError(f"--{name} must lie between 0 and 1: {EXAMPLES[name]}.")


@dataclass(frozen=True)
class Target:
    """One of the flags that set a threshold, with its value.

    Attributes:
        name: `target_fpr`, `target_precision`, `target_recall` or `threshold`.
        bound_by: For a false-positive rate, a column within each of whose values it must hold.
    """

    name: str
    value: float
    bound_by: str | None = None

    def __post_init__(self) -> None:
        check_range(self.name, self.value)

    @classmethod
    def from_flags(cls, **flags: float | None) -> Self | None:
        """Return the one that is given, if any is."""
        given = [cls(name, value) for name, value in flags.items() if value is not None]
        if len(given) > 1:
            raise InputError(f"A model has one threshold. Give either --{given[0].name} or --{given[1].name}.")
        return given[0] if given else None

    @classmethod
    def kept_from(cls, scorer: Scorer) -> Self | None:
        """Return the target that a model was calibrated for, if any, and log that it is kept."""
        accuse_below = scorer.config.main_head.fitted.accuse_below
        if accuse_below is None:
            return None
        targets = stored_targets(scorer)
        if not targets and not scorer.config.main_head.fitted.is_two_sided:
            raise InputError("This model has a threshold, but no record of its target. Give --target_fpr.")
        [(name, value)] = targets.items() or [("threshold", 1 - accuse_below)]
        target = cls(name, value, stored_bound_by(scorer))
        bound_by = f" --bound_by {target.bound_by}" if target.bound_by else ""
        logger.info("The model keeps its --%s %g%s.", name, value, bound_by)
        return target

    def within(self, column: str | None) -> Self:
        """Return a target that must hold within each value of this column, if one is given."""
        return replace(self, bound_by=column or self.bound_by)
