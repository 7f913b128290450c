"""A summary of the training rows and their heads, in words. `train` and `inspect` print it."""

import logging
from collections import defaultdict
from collections.abc import Mapping

import numpy as np

from ..data.labels.gold import Gold, LabelledRows, fleiss_kappa, has_label
from ..data.labels.negative_class import rests_on_convention
from ..data.splits import text_hashes
from ..errors import quoted_list
from ..model.context import context_of
from ..model.heads import Head, labelled_heads
from ..model.settings import DetectorSettings
from ..model.texts import count_words

logger = logging.getLogger(__name__)

# Lengths are measured on a sample, since only their rough spread is shown.
MEASURED_TEXTS = 2000


def has_votes(column: Mapping[str, object], gold: Gold) -> bool:
    """Return whether a label column holds annotators' votes, and not one label for each row."""
    return bool(column.get("votes") or gold.has_disagreement)


def describe_rows(config: DetectorSettings, rows: LabelledRows) -> list[str]:
    """Return lines that give the rows' number and lengths, and each head with the counts of its classes."""
    sample = rows.examples[:: max(1, len(rows) // MEASURED_TEXTS)]
    low, median, high = np.percentile([count_words(example.text) for example in sample], [5, 50, 95])
    tool = rows.examples[0].row.export
    source = " and ".join(rows.sources) + (f", an export of {tool}" if tool else "")
    lines = [
        f"{len(rows):,} labelled texts in {source}. "
        f"Half have at most {median:.0f} words, and nine in ten from {low:.0f} to {high:.0f}."
    ]
    has_model_labels = bool(rows.is_model_labelled.any())
    if has_model_labels:
        lines.append(f"{rows.is_model_labelled.sum():,} of them are model-labelled.")
    for head in labelled_heads(config.heads):
        column = (config.label_layout or {}).get(head.name, {})
        gold = rows.gold[head.name]
        lines += _describe_head(head, column, gold, are_votes=has_votes(column, gold) and not has_model_labels)
    lines += _advise_on_negative_class(config)
    auxiliary = [head.name for head in config.heads if head.detects]
    if auxiliary:
        lines.append(f"Auxiliary heads, each for one class against the rest: {quoted_list(auxiliary)}.")
    if config.context_columns:
        count = sum(bool(context_of(example.text)) for example in rows.examples)
        lines.append(f"Each text is read with its context, {quoted_list(config.context_columns)}. {count:,} have one.")
    return lines


def _advise_on_negative_class(config: DetectorSettings) -> list[str]:
    """Return a line on how to name the main head's negative class, unless that is settled."""
    main = config.main_head
    column = (config.label_layout or {}).get(main.name, {}).get("name")
    if column is None or main.is_multi_label:
        return []
    if main.negative_label is None:
        return [
            f"{main.name!r} has no negative class, so no text is flagged. If one class calls for no action, name it "
            "with --negative_label."
        ]
    if rests_on_convention(column, main.negative_label):
        return [
            f"If {main.negative_label!r} marks the texts to flag, name another negative class with --negative_label."
        ]
    return []


def _describe_head(head: Head, column: Mapping[str, object], gold: Gold, are_votes: bool) -> list[str]:
    facts = [head.description]
    if are_votes:
        facts.append("shares of the votes" if column.get("shares") else "one vote for each annotator")
    if column.get("separator"):
        empty = "no label" if column.get("empty_is_unlabelled") else "none"
        facts.append(f"classes split at {column['separator']!r}, and an empty cell has {empty}")
    if head.parent:
        parent = head.parent
        facts.append(f"applies where {parent.head!r} is {parent.name!r}, and elsewhere answers {head.outside!r}")
    if head.negative_label:
        facts.append(f"{head.negative_label!r} is the negative class")
    lines = [f"Head {head.name!r}: {'; '.join(facts)}."]
    lines += [f"{count:>9.0f}  {label}" for label, count in zip(head.labels, np.nansum(gold.hard, 0), strict=True)]
    undecided = int((~has_label(gold.hard)).sum())
    if undecided:
        lines.append(f"{undecided:>9}  (rows with no label, or tied votes)")
    if are_votes:
        lines.append(f"{'':11}{_describe_agreement(gold)}")
    return lines


def _describe_agreement(gold: Gold) -> str:
    is_labelled = has_label(gold.soft)
    voters = gold.voters if gold.voters is not None and (gold.voters > 1).any() else None
    soft = gold.soft[is_labelled if voters is None else is_labelled & (voters > 1)]
    unanimous = np.isin(soft, (0, 1)).all(-1).mean() if len(soft) else 1
    text = f"All annotators agree on {unanimous:.0%} of the rows."
    kappa = None if voters is None else fleiss_kappa(gold.soft, voters)
    if voters is None or kappa is None:
        return text
    fewest = int(voters[is_labelled].min())
    most = int(voters[is_labelled].max())
    votes = f"{fewest} to {most}" if most > fewest else str(most)
    return f"{text} Fleiss' kappa is {kappa:.2f}, with {votes} votes a row."


def warn_of_contradictions(main_head: Head, rows: LabelledRows) -> None:
    """Warn of texts that occur more than once with different labels."""
    hashes = text_hashes(rows.examples).tolist()
    hard = rows.gold[main_head.name].hard
    labels_by_text: dict[int, set[bytes]] = defaultdict(set)
    for index in np.flatnonzero(has_label(hard)):
        labels_by_text[hashes[index]].add(hard[index].tobytes())
    is_contradicted = np.array([len(labels_by_text[text_hash]) > 1 for text_hash in hashes])
    if is_contradicted.any():
        message = "Texts that repeat with another label: %s. If each row is one annotator's, add a column `annotator`."
        logger.warning(message, rows.describe(is_contradicted))
