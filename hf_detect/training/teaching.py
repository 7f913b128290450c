"""What a student gets from its teacher: scores for every head, on labelled and on unlabelled texts."""

import logging
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from ..data.io.contexts import with_contexts
from ..data.io.reader import Text
from ..data.labels.gold import Labelled
from ..data.splits import text_hashes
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
        has_gold: There are labelled rows to train on too.
    """

    names: list[str]
    config: Any
    digest: str
    seen: np.ndarray | None
    scores: dict[Any, np.ndarray]
    unlabelled: Labelled
    has_gold: bool

    def those_with_labels(self, texts: list[Text]) -> list[Text]:
        others = {key_of(item.text) for item in self.unlabelled.texts}
        return [item for item in with_contexts(texts, self.config.context_columns) if key_of(item.text) not in others]

    def without(self, *others: Labelled) -> Self:
        """Less the unlabelled texts that are among these rows."""
        among = np.isin(text_hashes(self.unlabelled.texts), text_hashes(item for own in others for item in own.texts))
        if among.any():
            logger.warning("Left out %d unlabelled texts, which are among the training or dev rows.", among.sum())
        return replace(self, unlabelled=self.unlabelled.take(np.flatnonzero(~among)))

    def targets(self, labelled: list[Text], gold: np.ndarray, unlabelled: list[Text]) -> np.ndarray:
        """For both kinds of rows, in this order."""
        targets = np.array([self.scores[key_of(item.text)] for item in (*labelled, *unlabelled)], dtype=np.float32)
        if self.has_gold:
            own = targets[: len(labelled)]
            own += GOLD_SHARE * np.nan_to_num(gold - own)
        return targets
