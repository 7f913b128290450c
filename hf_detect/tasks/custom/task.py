"""The task with one head for each label column of the user's file."""

from collections.abc import Sequence
from dataclasses import dataclass

from ...data.io.reader import Example
from ...data.labels.annotators import gather_votes
from ...settings.training import TrainingSettings
from ..base import LabelLayout, Plan, Task


@dataclass
class Custom(Task):
    """Your own classes, tags or votes, from your own file."""

    name = "custom"
    takes_label_columns = True
    has_default_rules = True

    def plan(self, settings: TrainingSettings, examples: Sequence[Example], earlier: Plan | None = None) -> Plan:
        from .planning import plan_heads  # pydantic is slow to import, for `--help`

        return plan_heads(settings, examples, earlier)

    def one_row_for_each_text(self, label_layout: LabelLayout, examples: list[Example]) -> list[Example]:
        return gather_votes(examples, [column["name"] for column in label_layout.values()])
