"""What a student gets from its teacher: scores for every head, on labelled and on unlabelled texts."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from ..data.io.contexts import with_contexts
from ..data.io.reader import Text
from ..data.labels.gold import Labelled
from ..data.splits import named_group_column, related_rows
from ..model.context import key_of

logger = logging.getLogger(__name__)

# Where a row has a label, this share of its target is the label's and the rest the teacher's.
GOLD_SHARE = 0.5
AGREEMENT_ONLY = "The dev rows have no labels but the teacher's, so the figures show only how often the two agree."


@dataclass(frozen=True)
class Teaching:
    """
    Attributes:
        config: The teacher's.
        digest: Of the teacher's files.
        seen: The hashes of the texts that the teacher saw, if they are known.
        scores: Each text's, laid out like the logits.
        unlabelled: The rows without labels, with the teacher's answers in their place.
        every_row: Of both files as they were read, which tell what is related.
        has_gold: There are labelled rows to train on too.
    """

    names: list[str]
    config: Any
    digest: str
    seen: np.ndarray | None
    has_unrecorded_rows: bool
    scores: dict[Any, np.ndarray]
    unlabelled: Labelled
    every_row: list[Text]
    has_gold: bool

    def those_with_labels(self, texts: list[Text]) -> list[Text]:
        others = {key_of(item.text) for item in self.unlabelled.texts}
        return [item for item in with_contexts(texts, self.config.context_columns) if key_of(item.text) not in others]

    def apart_from(self, dev: Sequence[Text], group_column: str | None) -> Self:
        """Less the unlabelled rows that repeat a dev row or share its group, as its variants from `augment` do."""
        groups = related_rows([*self.unlabelled.texts, *dev, *self.every_row], named_group_column(group_column))
        own, of_dev, _ = np.split(groups, np.cumsum([len(self.unlabelled), len(dev)]))
        if (related := np.isin(own, of_dev)).any():
            logger.warning("Left out %d unlabelled texts that repeat a dev row or share its group.", related.sum())
        return replace(self, unlabelled=self.unlabelled.take(np.flatnonzero(~related)))

    def targets(self, labelled: list[Text], gold: np.ndarray, unlabelled: list[Text]) -> np.ndarray:
        """For both kinds of rows, in this order."""
        targets = np.array([self.scores[key_of(item.text)] for item in (*labelled, *unlabelled)], dtype=np.float32)
        if self.has_gold:
            own = targets[: len(labelled)]
            own += GOLD_SHARE * np.nan_to_num(gold - own)
        return targets
