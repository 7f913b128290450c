"""The targets of distillation: a teacher's scores for every head, on labelled and on unlabelled texts."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from ..data.io.contexts import with_contexts
from ..data.io.reader import Example
from ..data.labels.gold import LabelledRows
from ..data.splits import named_group_column, related_rows
from ..model.context import key_of
from ..model.settings import DetectorSettings

logger = logging.getLogger(__name__)

# Where a row has a label, its target is this much the label and for the rest the teacher's scores.
LABEL_WEIGHT = 0.5
AGREEMENT_ONLY = "The dev rows have no labels but the teacher's, so the metrics show only how often the two agree."


@dataclass(frozen=True)
class TeacherScores:
    """What a student learns from its teacher.

    Attributes:
        names: The teacher's name or folder, or several for an ensemble.
        config: The teacher's config.
        digest: The digest of the teacher's files.
        seen: The hashes of the texts that the teacher saw, if they are known.
        has_unrecorded_rows: The teacher also saw texts that `seen` lacks.
        scores: Each text's scores by its `key_of`, laid out like the logits.
        unlabelled: The rows without labels, with the teacher's answers in their place.
        all_examples: The rows of both files as they were read, whose groups say which texts are related.
        has_labelled_rows: There are also rows with true labels to train on.
    """

    names: list[str]
    config: DetectorSettings
    digest: str
    seen: np.ndarray | None
    has_unrecorded_rows: bool
    scores: dict[tuple[str, str | None], np.ndarray]
    unlabelled: LabelledRows
    all_examples: list[Example]
    has_labelled_rows: bool

    def labelled_among(self, examples: list[Example]) -> list[Example]:
        """Return those of the examples that do not count as unlabelled."""
        unlabelled = {key_of(example.text) for example in self.unlabelled.examples}
        in_context = with_contexts(examples, self.config.context_columns)
        return [example for example in in_context if key_of(example.text) not in unlabelled]

    def apart_from(self, dev: Sequence[Example], group_column: str | None) -> Self:
        """Return a copy without the unlabelled rows that repeat a dev row or share its group, as its variants do."""
        groups = related_rows([*self.unlabelled.examples, *dev, *self.all_examples], named_group_column(group_column))
        unlabelled_groups, dev_groups, _ = np.split(groups, np.cumsum([len(self.unlabelled), len(dev)]))
        is_related = np.isin(unlabelled_groups, dev_groups)
        if is_related.any():
            logger.warning("Left out %d unlabelled texts that repeat a dev row or share its group.", is_related.sum())
        return replace(self, unlabelled=self.unlabelled.take(np.flatnonzero(~is_related)))

    def targets(self, labelled: list[Example], label_targets: np.ndarray, unlabelled: list[Example]) -> np.ndarray:
        """Return the student's targets: for the labelled rows, mixed with their labels, and then for the others."""
        scores = [self.scores[key_of(example.text)] for example in (*labelled, *unlabelled)]
        targets = np.array(scores, dtype=np.float32)
        if self.has_labelled_rows:
            targets[: len(labelled)] += LABEL_WEIGHT * np.nan_to_num(label_targets - targets[: len(labelled)])
        return targets
