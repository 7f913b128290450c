"""How many labelled rows get no verdict, and why."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from ..inference.scorer import Logits, Scorer
from ..model.answers import reasons_for_no_verdict
from ..model.heads import Head
from ..model.texts import buffers
from .metrics import Outcome
from .metrics_json import NoVerdict

# The reason of a row that is in scope, and whose score is too low to flag it and too high to clear it.
WEAK_EVIDENCE = "weak_evidence"
REASON_WORDS = {
    "other_language": "in another language",
    "unusual_length": "far shorter or longer than the texts that it was fitted on",
    "unfamiliar": "unlike the texts that it was calibrated on",
    "unknown_tokens": "mostly signs that it does not know",
    WEAK_EVIDENCE: "too suspect to clear, and not over the threshold",
}


@dataclass(frozen=True)
class LogitsWithReasons(Logits):
    """Logits that also have, for the index of each text that is out of scope, the flags that say why."""

    reasons: dict[int, Sequence[str]]

    @classmethod
    def of(cls, scorer: Scorer, logits: Logits) -> Self:
        """Add the reasons to the logits that this scorer gave. Only the texts out of scope are scored again."""
        reasons: dict[int, Sequence[str]] = {}
        for rows in buffers(np.flatnonzero(logits.out_of_scope).tolist(), lambda row: logits.texts[row]):
            texts = [logits.texts[row] for row in rows]
            for row, flags in zip(rows, reasons_for_no_verdict(scorer.config, texts, scorer.score(texts)), strict=True):
                # Only this reason depends on the embedding, which rounding moves a little in another batch.
                reasons[row] = flags or ["unfamiliar"]
        return cls(**vars(logits), reasons=reasons)


def count_no_verdict(main: Head, outcome: Outcome, logits: LogitsWithReasons) -> NoVerdict:
    """Return how many of the outcome's rows get no verdict, with the commonest reason first."""
    unjudged = outcome.where(outcome.uncertain)
    reasons = Counter(reason for row in unjudged.rows for reason in logits.reasons.get(row, [WEAK_EVIDENCE]))
    return {
        "rows": len(unjudged.rows),
        "negative_rows": int((~main.is_positive(unjudged.gold)).sum()) if main.can_flag else 0,
        "reasons": dict(reasons.most_common()),
    }
