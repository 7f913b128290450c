"""The rows and the order statistic that keep the false-positive rate under a target, for each kind of writer.

A kind of writer is one value of the column `--bound_by`. Without that flag, all rows are of one kind, named "".
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy.stats import binom

from ..data.io.reader import Example
from ..data.labels.gold import LabelledRows, has_label
from ..data.splits import related_rows, split_off
from ..errors import InputError, quoted_list
from ..model.answers import NO_TAG
from ..model.heads import Head
from .calibration import CONFIDENCE
from .summary import column_values

# Where the temperatures need other rows, the threshold is fitted on half of them, or on as many more as it needs.
THRESHOLD_FRACTIONS = (0.5, 0.6, 0.7, 0.8)
MAX_WRITERS_NAMED = 12


def rows_needed(target: float) -> int:
    """Return the fewest negative rows that can show a false-positive rate under `target`, if none is flagged."""
    return math.ceil(math.log(1 - CONFIDENCE) / math.log1p(-target))


def fit_fpr_threshold(negative_scores: np.ndarray, target: float) -> float:
    """Return the order statistic below which at most `target` of new negative texts fall, at 95% confidence.

    Args:
        negative_scores: `P(negative)` of at least `rows_needed(target)` independent texts of the negative class.
    """
    rows = len(negative_scores)
    allowed = np.flatnonzero(binom.cdf(np.arange(rows), rows, target) <= 1 - CONFIDENCE)[-1]
    return float(np.sort(negative_scores)[allowed])


@dataclass(frozen=True)
class Negatives:
    """The examples of the negative class that the threshold is fitted on.

    Attributes:
        examples: The bound assumes independent rows, so related ones count once for each kind of writer.
        rows_by_writer: The indices in `examples` for each kind of writer.
    """

    examples: list[Example]
    rows_by_writer: dict[str, list[int]]

    @classmethod
    def of(
        cls, examples: list[Example], all_writers: Sequence[str], writers: Sequence[str], group_column: str | None
    ) -> Self:
        """Keep the first of each group of related examples, for each kind of writer.

        Args:
            all_writers: Every kind of writer that the bound must hold for, even one that has no example here.
            writers: The kind of writer of each example.
        """
        groups = related_rows(examples, group_column) if examples else ()
        kept: list[Example] = []
        rows_by_writer: dict[str, list[int]] = {writer: [] for writer in all_writers}
        seen = set()
        for example, writer, group in zip(examples, writers, groups, strict=True):
            if (writer, group) not in seen:
                seen.add((writer, group))
                rows_by_writer[writer].append(len(kept))
                kept.append(example)
        return cls(kept, rows_by_writer)

    def lacking(self, target: float) -> dict[str, int]:
        """Return how many more rows it takes to show `target`, for each kind of writer that has too few."""
        needed = rows_needed(target)
        return {writer: needed - len(rows) for writer, rows in self.rows_by_writer.items() if len(rows) < needed}


def _too_few_error(
    main: Head, negatives: Negatives, target: float, bound_by: str | None, fraction: float
) -> InputError:
    """Return the error that says how many rows to add to a file, of which `fraction` goes to the threshold."""
    problem = (
        f"A false-positive rate under {target:g} at 95% confidence takes {rows_needed(target)} unrelated rows of "
        f"{main.negative_label or NO_TAG!r}"
    )
    if bound_by:
        problem += f" for each {bound_by!r}"
    to_add = negatives.lacking(target)
    if fraction < 1:
        problem += ", apart from those that fit the temperature"
        to_add = {writer: math.ceil((count + 1) / fraction) for writer, count in to_add.items()}  # one for rounding
    if not bound_by:
        fix = f"Add {to_add['']} more rows of that class, or raise --target_fpr."
        return InputError(f"{problem}. This file gives {len(negatives.examples)}. {fix}")
    shortfalls = [
        f"{quoted_list([writer])} has {len(negatives.rows_by_writer[writer])} and needs {count} more"
        for writer, count in to_add.items()
    ]
    details = "; ".join(shortfalls[:MAX_WRITERS_NAMED])
    if len(shortfalls) > MAX_WRITERS_NAMED:
        details += f"; and so on for {len(shortfalls) - MAX_WRITERS_NAMED} other values"
    return InputError(f"{problem}. {details}. Add rows, join values, or raise --target_fpr.")


def _writers(examples: Sequence[Example], bound_by: str | None) -> list[str]:
    """Return the kind of writer of each example."""
    return column_values(examples, bound_by) if bound_by else [""] * len(examples)


def all_as_negatives(
    main: Head, examples: list[Example], target: float, group_column: str | None, bound_by: str | None
) -> Negatives:
    """Take every example as one of the negative class. Raise an `InputError` if they are too few for `target`."""
    writers = _writers(examples, bound_by)
    negatives = Negatives.of(examples, writers, writers, group_column)
    if negatives.lacking(target):
        raise _too_few_error(main, negatives, target, bound_by, 1)
    return negatives


def negative_examples(main: Head, data: LabelledRows) -> list[Example]:
    """Return the examples whose label is the negative class."""
    hard = data.gold[main.name].hard
    return data.take(np.flatnonzero(has_label(hard) & ~main.is_positive(hard > 0))).examples


def split_off_negatives(
    main: Head, data: LabelledRows, target: float, group_column: str | None, bound_by: str | None = None
) -> tuple[LabelledRows, Negatives]:
    """Split the rows into those for the temperatures, and unrelated negative ones for the threshold.

    Raise an `InputError` if no split leaves enough negative rows for `target`.
    """
    all_negatives = negative_examples(main, data)
    # Looked up before the split, so that a value has one spelling however the rows fall.
    all_writers = _writers(all_negatives, bound_by)
    writer_of = {id(example): writer for example, writer in zip(all_negatives, all_writers, strict=True)}
    for fraction in THRESHOLD_FRACTIONS:
        for_temperatures, for_threshold = split_off(data, fraction, 0, group_column)
        examples = negative_examples(main, for_threshold)
        writers = [writer_of[id(example)] for example in examples]
        negatives = Negatives.of(examples, all_writers or [""], writers, group_column)
        if not negatives.lacking(target):
            return for_temperatures, negatives
    raise _too_few_error(main, negatives, target, bound_by, fraction)
