"""A bound on false accusations, for each kind of writer and for short texts."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import islice
from statistics import median
from typing import Any

import numpy as np
import torch
from scipy.stats import binom

from ..data.io.reader import Example
from ..data.labels.gold import LabelledRows
from ..data.splits import related_rows, split_off
from ..errors import InputError, quoted_list
from ..inference.scorer import Scorer
from ..model.context import context_of, in_context
from ..model.decisions import decide
from ..model.familiar import fit_familiar
from ..model.heads import Head
from ..model.texts import WORD, count_words
from .calibration import CONFIDENCE
from .summary import column_values

# The bound takes half of the rows, or as much more as it needs.
BOUND_SHARES = (0.5, 0.6, 0.7, 0.8)
# Texts under each of these numbers of words get the bound of the calibration texts' first half as many.
SHORT_BANDS = (25, 50, 100, 200)


def rows_needed(target: float) -> int:
    """With fewer innocent rows, even no accusation at all does not show a rate under the target."""
    return math.ceil(math.log(1 - CONFIDENCE) / math.log1p(-target))


def fit_bound(negative_scores: np.ndarray, target: float) -> float:
    """The order statistic below which at most `target` of new innocent texts fall, at 95% confidence."""
    rows = len(negative_scores)
    allowed = np.flatnonzero(binom.cdf(np.arange(rows), rows, target) <= 1 - CONFIDENCE)[-1]
    return float(np.sort(negative_scores)[allowed])


@dataclass(frozen=True)
class Innocent:
    """Texts for the bound. It assumes independent rows, so related ones count once within each kind of writer."""

    texts: list[Example]
    rows_by_writer: dict[str, list[int]]

    @classmethod
    def of(
        cls, texts: list[Example], names: Sequence[str], writers: Sequence[str], group_column: str | None
    ) -> "Innocent":
        """`writers` has each text's, and `names` all that there must be."""
        first_of: dict[tuple[str, int], int] = {}
        for row, key in enumerate(zip(writers, related_rows(texts, group_column) if texts else (), strict=True)):
            first_of.setdefault(key, row)
        rows_by_writer: dict[str, list[int]] = {name: [] for name in names}
        for place, (writer, _) in enumerate(first_of):
            rows_by_writer[writer].append(place)
        return cls([texts[row] for row in first_of.values()], rows_by_writer)

    def lacking(self, target: float) -> dict[str, int]:
        needed = rows_needed(target)
        return {name: needed - len(rows) for name, rows in self.rows_by_writer.items() if len(rows) < needed}


def _too_few(innocent: Innocent, target: float, label: str, bound_by: str | None, share: float) -> InputError:
    """`share` is that of the file's rows which the bound gets."""
    more = {name: math.ceil((count + (share < 1)) / share) for name, count in innocent.lacking(target).items()}
    problem = (
        f"A false-positive rate under {target:g} at 95% confidence takes {rows_needed(target)} unrelated rows of "
        f"{label!r}{f' for each {bound_by!r}' * bool(bound_by)}"
        f"{', apart from those that fit the temperature' * (share < 1)}"
    )
    if not bound_by:
        fix = f"Add {more['']} more rows of that class, or raise --target_fpr."
        return InputError(f"{problem}. This file gives {len(innocent.texts)}. {fix}")
    short = [
        f"{quoted_list([name])} has {len(innocent.rows_by_writer[name])} and needs {more[name]} more" for name in more
    ]
    rest = f"; and so on for {len(short) - 12} other values" * (len(short) > 12)
    return InputError(f"{problem}. {'; '.join(short[:12])}{rest}. Add rows, join values, or raise --target_fpr.")


def _writers(texts: Sequence[Example], bound_by: str | None) -> list[str]:
    return column_values(texts, bound_by) if bound_by else [""] * len(texts)


def all_as_negatives(
    main: Head, texts: list[Example], target: float, group_column: str | None, bound_by: str | None
) -> Innocent:
    writers = _writers(texts, bound_by)
    if (innocent := Innocent.of(texts, writers, writers, group_column)).lacking(target):
        raise _too_few(innocent, target, str(main.negative_label), bound_by, 1)
    return innocent


def split_off_negatives(
    main: Head, data: LabelledRows, target: float, group_column: str | None, bound_by: str | None = None
) -> tuple[LabelledRows, Innocent]:
    """Rows for the temperatures, and unrelated innocent rows for the bound."""

    def innocent_in(rows: LabelledRows) -> list[Example]:
        is_innocent = rows.gold[main.name].hard[:, main.classes.index(str(main.negative_label))] == 1
        return rows.take(np.flatnonzero(is_innocent)).examples

    everyone = innocent_in(data)
    writer_of = dict(zip(map(id, everyone), _writers(everyone, bound_by), strict=True))
    for share in BOUND_SHARES:
        rest, aside = split_off(data, share, 0, group_column)
        texts = innocent_in(aside)
        writers = [writer_of[id(item)] for item in texts]
        innocent = Innocent.of(texts, list(writer_of.values()) or [""], writers, group_column)
        if not innocent.lacking(target):
            return rest, innocent
    raise _too_few(innocent, target, str(main.negative_label), bound_by, share)


def _start_of(text: str, words: int) -> str:
    end = max((word.end() for word in islice(WORD.finditer(text), words)), default=0)
    return in_context(text[:end], context_of(text))


def fit_fpr_thresholds(
    scorer: Scorer, heads: Sequence[Head], innocent: Innocent, target: float, with_short: bool
) -> tuple[Head, dict[str, Any], dict[str, float]]:
    """The main head with its bounds, what is `familiar`, and the bound that each kind of writer asks for."""
    main, texts = heads[0], [item.text for item in innocent.texts]
    negative = main.classes.index(str(main.negative_label))

    def bounds_on(own: list[str]) -> tuple[dict[str, float], np.ndarray]:
        logits = scorer.logits(own, embed=range(len(own)))
        decision = decide(heads, logits.values)[main.name]
        # A text that is not accused can never be a false positive, whatever its score.
        scores = torch.where(decision.chosen[:, negative], 1, decision.scores[:, negative]).numpy()
        bounds = {name: fit_bound(scores[rows], target) for name, rows in innocent.rows_by_writer.items()}
        return bounds, logits.embeddings

    by_writer, embeddings = bounds_on(texts)
    usual = max(median(count_words(texts[row]) for row in rows) for rows in innocent.rows_by_writer.values())
    bands = [words for words in SHORT_BANDS if with_short and words <= usual]
    of_starts = {words: bounds_on([_start_of(text, words // 2) for text in texts]) for words in bands}
    bound = min(by_writer.values())
    short = [[words, min(bound, *own.values())] for words, (own, _) in of_starts.items()]
    familiar = fit_familiar(embeddings, {words: own for words, (_, own) in of_starts.items()})
    return main.with_fitted(accuse_below=bound, accuse_short_below=short or None), familiar, by_writer
