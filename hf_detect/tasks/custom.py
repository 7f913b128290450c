"""A detector for anyone's labelled file: one head for each label column."""

import logging
from collections import Counter
from collections.abc import Sequence
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from ..data.augmentation.options import setting
from ..data.gold import Gold, gold_from_votes, known
from ..data.reader import Source, Text
from ..data.rows import fold_column
from ..data.votes import LabelColumn, spellings_of
from ..errors import InputError, listed
from ..model.heads import Head, one_against_rest
from ..training.plan import HeadLoss, Plan
from ..training.settings import Settings
from .base import Task
from .custom_guessing import find_class, understand_column
from .custom_spec import head_specs

if TYPE_CHECKING:
    from ..inference.scorer import Scorer

logger = logging.getLogger(__name__)


@dataclass
class CustomSettings(Settings):
    label_columns: list[str] = field(
        default_factory=list, metadata={"help": "One head for each, the main one first. By default `label`."}
    )
    heads: str | None = setting(None, "For a YAML config: hierarchy, votes, weights and auxiliary heads.")


class Custom(Task):
    """Your own classes, tags or votes, from your own file."""

    name = "custom"
    settings_type = CustomSettings

    def defaults(self, given: dict[str, Any]) -> dict[str, Any]:
        return {"metric_for_best_model": "mean_macro_f1"}

    def plan(self, settings: CustomSettings, texts: Sequence[Text]) -> Plan:
        heads: list[Head] = []
        losses: dict[str, HeadLoss] = {}
        layout: dict[str, LabelColumn] = {}
        for spec in head_specs(settings.heads, settings.label_columns):
            if fold_column(spec.column) == fold_column(settings.text_column or "text"):
                raise InputError(f"{spec.column!r} holds the texts, so it cannot be a label column too.")
            _check_column(spec.column, texts)
            head, column = understand_column(spec, heads, layout, [item.row for item in texts])
            heads.append(head)
            losses[head.name], layout[head.name] = spec.loss, column
            for name in spec.auxiliary:
                detects = find_class(head, name, "auxiliary")
                heads.append(one_against_rest(f"{head.name}={detects}", head, detects))
                losses[heads[-1].name] = HeadLoss(spec.auxiliary_weight)
        if repeated := [name for name, count in Counter(head.name for head in heads).items() if count > 1]:
            raise InputError(f"The head {listed(repeated)} is asked for twice. Keep one.")
        plan = Plan(heads, losses, {name: asdict(column) for name, column in layout.items()})
        golds = self.gold(heads, plan.label_layout, texts)
        for head in heads:
            logger.info("%s", _describe(head, layout.get(head.name), golds[head.name]))
        return plan

    def gold(self, heads: Sequence[Head], label_layout: dict[str, Any], texts: Sequence[Text]) -> dict[str, Gold]:
        votes: dict[str, Any] = {}
        for head in (head for head in heads if head.auxiliary_to is None):
            column, spellings = LabelColumn(**label_layout[head.name]), spellings_of(head.labels, head.outside)
            _check_column(column.name, texts)
            votes[head.name] = [column.read(item.row, spellings, head.kind == "multi") for item in texts]
        return gold_from_votes(heads, texts, votes)

    def answer_test_file(self, scorer: "Scorer", settings: CustomSettings, folder: Path) -> None:
        from ..inference.predict_file import predict_file
        from ..inference.processes import Processes

        source, output = Source(str(settings.test_file)), folder / "predictions.jsonl"
        predict_file(scorer, source, output, None, None, False, Processes(alone=True))


def _check_column(name: str, texts: Sequence[Text]) -> None:
    if not any(item.row.column(name) for item in texts):
        texts[0].row.require(name, fix="Rename the column that holds the labels, or train with --label_columns NAME.")


def _describe(head: Head, column: LabelColumn | None, gold: Gold) -> str:
    if column is None:
        return f"Head {head.name!r}: auxiliary, {head.detects!r} against the rest."
    facts = ["multi-label" if head.kind == "multi" else "single-label"]
    if column.votes:
        facts.append("one vote for each annotator")
    if column.separator:
        facts.append(f"classes split at {column.separator!r}, and an empty cell has none")
    if head.parent:
        facts.append(f"applies where {head.parent!r} is {head.parent_class!r}, and elsewhere answers {head.outside!r}")
    if head.negative_label:
        facts.append(f"{head.negative_label!r} is the innocent class")
    counts = [f"{count:>9.0f}  {label}" for label, count in zip(head.labels, np.nansum(gold.hard, 0), strict=True)]
    if undecided := int((~known(gold.hard)).sum()):
        counts.append(f"{undecided:>9}  (rows with no label, or tied votes)")
    return "\n".join([f"Head {head.name!r}: {'; '.join(facts)}.", *counts])
