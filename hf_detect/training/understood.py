"""What training has understood of the rows, in words. `inspect` prints the same."""

import logging
from collections import defaultdict
from collections.abc import Sequence
from typing import Any

import numpy as np

from ..data.labels.agreement import fleiss_kappa
from ..data.labels.gold import Gold, Labelled, known
from ..data.splits import text_hashes
from ..errors import listed
from ..model.heads import Head, labelled_heads
from ..model.texts import count_words

logger = logging.getLogger(__name__)

# Lengths are measured on a sample, since only their rough spread is shown.
MEASURED_TEXTS = 2000


def learns_shares(column: dict[str, Any], gold: Gold) -> bool:
    return bool(column.get("votes") or gold.has_disagreement)


def describe_rows(heads: Sequence[Head], label_layout: dict[str, Any], rows: Labelled) -> str:
    row = rows.texts[0].row
    words = [count_words(item.text) for item in rows.texts[:: max(1, len(rows) // MEASURED_TEXTS)]]
    low, middle, high = np.percentile(words, [5, 50, 95])
    export = f", an export of {row.export}" if row.export else ""
    lengths = f"Half have at most {middle:.0f} words, and nine in ten from {low:.0f} to {high:.0f}."
    parts = [f"{len(rows):,} labelled texts in {' and '.join(rows.sources)}{export}. {lengths}"]
    parts += [_describe(head, label_layout.get(head.name, {}), rows.gold[head.name]) for head in labelled_heads(heads)]
    if auxiliary := [head.name for head in heads if head.detects]:
        parts.append(f"Auxiliary heads, each for one class against the rest: {listed(auxiliary)}.")
    return "\n".join(parts)


def _describe(head: Head, column: dict[str, Any], gold: Gold) -> str:
    facts = [head.description]
    if learns_shares(column, gold):
        facts.append("shares of the votes" if column.get("shares") else "one vote for each annotator")
    if separator := column.get("separator"):
        empty = "no label" if column.get("empty_is_unlabelled") else "none"
        facts.append(f"classes split at {separator!r}, and an empty cell has {empty}")
    if above := head.parent:
        facts.append(f"applies where {above.head!r} is {above.name!r}, and elsewhere answers {head.outside!r}")
    if head.negative_label:
        facts.append(f"{head.negative_label!r} is the innocent class")
    lines = [f"{count:>9.0f}  {label}" for label, count in zip(head.labels, np.nansum(gold.hard, 0), strict=True)]
    if undecided := int((~known(gold.hard)).sum()):
        lines.append(f"{undecided:>9}  (rows with no label, or tied votes)")
    if learns_shares(column, gold):
        lines.append(f"{'':11}{_agreement(gold)}")
    return "\n".join([f"Head {head.name!r}: {'; '.join(facts)}.", *lines])


def _agreement(gold: Gold) -> str:
    rows = known(gold.soft)
    voters = None if gold.voters is None or not (gold.voters > 1).any() else gold.voters
    soft = gold.soft[rows if voters is None else rows & (voters > 1)]
    text = f"All annotators agree on {np.isin(soft, (0, 1)).all(-1).mean() if len(soft) else 1:.0%} of the rows"
    if voters is None or (kappa := fleiss_kappa(gold.soft, voters)) is None:
        return f"{text}."
    least, most = int(voters[rows].min()), int(voters[rows].max())
    return f"{text}. Fleiss' kappa is {kappa:.2f}, with {least}{f' to {most}' * (most > least)} votes a row."


def warn_of_contradictions(main: Head, rows: Labelled) -> None:
    labels_of: dict[int, set[bytes]] = defaultdict(set)
    hashes, hard = text_hashes(rows.texts).tolist(), rows.gold[main.name].hard
    for index in np.flatnonzero(known(hard)):
        labels_of[hashes[index]].add(hard[index].tobytes())
    if (contradicted := np.array([len(labels_of[own]) > 1 for own in hashes])).any():
        message = "Texts that repeat with another label: %s. If each row is one annotator's, add a column `annotator`."
        logger.warning(message, rows.describe(contradicted))
