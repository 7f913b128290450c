"""How many labelled rows get no verdict, and why."""

from collections import Counter

from ..inference.scorer import Logits
from ..model.excerpts import incomplete_by
from ..model.heads import Head
from .metrics import Outcome
from .metrics_json import NoVerdict

# The reason of a row that is in scope, and whose score is too low to flag it and too high to clear it.
WEAK_EVIDENCE = "weak_evidence"
REASON_WORDS = {
    "other_language": "in another language",
    "unusual_length": "far shorter or longer than the texts that it was fitted on",
    "unfamiliar": "unlike the texts that it was calibrated on",
    "unknown_tokens": "mostly signs that it does not know",
    "no_prose": "without running prose",
    "mostly_left_out": "mostly other than running prose",
    "partly_read": "only partly read",
    WEAK_EVIDENCE: "too suspect to clear, and not over the threshold",
}


def count_no_verdict(main: Head, outcome: Outcome, logits: Logits) -> NoVerdict:
    """Return how many of the outcome's rows get no verdict, with the commonest reason first."""
    unjudged = outcome.where(outcome.uncertain)
    reasons = Counter[str]()
    for row in unjudged.rows:
        reasons.update(logits.reasons[row] or incomplete_by(logits.texts[row]) or [WEAK_EVIDENCE])
    return {
        "rows": len(unjudged.rows),
        "negative_rows": int((~main.is_positive(unjudged.gold)).sum()) if main.can_flag else 0,
        "reasons": dict(reasons.most_common()),
    }
