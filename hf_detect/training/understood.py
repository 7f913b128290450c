"""What training has understood of the labels, in words."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from ..data.labels.gold import Gold, Labelled, known
from ..errors import listed
from ..model.heads import Head, labelled_heads


def describe_heads(heads: Sequence[Head], label_layout: dict[str, Any], rows: Labelled) -> str:
    parts = [_describe(head, label_layout.get(head.name, {}), rows.gold[head.name]) for head in labelled_heads(heads)]
    if auxiliary := [head.name for head in heads if head.detects]:
        parts.append(f"Auxiliary heads, each for one class against the rest: {listed(auxiliary)}.")
    return "\n".join(parts)


def _describe(head: Head, column: dict[str, Any], gold: Gold) -> str:
    facts = [head.description]
    if column.get("votes") or gold.has_disagreement:
        facts.append("one vote for each annotator")
    if separator := column.get("separator"):
        facts.append(f"classes split at {separator!r}, and an empty cell has none")
    if above := head.parent:
        facts.append(f"applies where {above.head!r} is {above.name!r}, and elsewhere answers {head.outside!r}")
    if head.negative_label:
        facts.append(f"{head.negative_label!r} is the innocent class")
    counts = [f"{count:>9.0f}  {label}" for label, count in zip(head.labels, np.nansum(gold.hard, 0), strict=True)]
    if undecided := int((~known(gold.hard)).sum()):
        counts.append(f"{undecided:>9}  (rows with no label, or tied votes)")
    return "\n".join([f"Head {head.name!r}: {'; '.join(facts)}.", *counts])
