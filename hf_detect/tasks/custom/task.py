"""One head for each label column."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

from ...data.io.reader import MemorySource, Text
from ...data.labels.annotators import gather_votes
from ...data.labels.gold import Gold, gold_from_votes
from ...data.labels.votes import LabelColumn, spellings_of
from ...model.heads import Head, labelled_heads
from ...model_folder import ANSWERS
from ...training.plan import Plan
from ...training.task import Task

if TYPE_CHECKING:
    from ...inference.scorer import Scorer


@dataclass
class Custom(Task):
    """Your own classes, tags or votes, from your own file."""

    name = "custom"
    takes_label_columns = True
    answers = ANSWERS[name]

    def plan(self, args: Any, texts: Sequence[Text], earlier: Plan | None = None) -> Plan:
        from .planning import plan_heads

        return plan_heads(args, texts, earlier)

    def label_columns(self, heads: Sequence[Head], label_layout: dict[str, Any]) -> Sequence[str]:
        return [label_layout[heads[0].name]["name"]]

    def one_row_for_each_text(self, label_layout: dict[str, Any], texts: list[Text]) -> list[Text]:
        return gather_votes(texts, [column["name"] for column in label_layout.values()])

    def gold(
        self,
        heads: Sequence[Head],
        label_layout: dict[str, Any],
        texts: Sequence[Text],
        unknown: Counter[str] | None = None,
    ) -> dict[str, Gold]:
        """Only the main head's column must be there. Any other head then has no labels."""
        [main] = self.label_columns(heads, label_layout)
        if not any(item.row.column(main) for item in texts):
            texts[0].row.require(main, fix="Give the column of the main head's labels this name.")
        votes: dict[str, Any] = {}
        for head in labelled_heads(heads):
            column, spellings = LabelColumn(**label_layout[head.name]), spellings_of(head.labels, head.outside)
            votes[head.name] = [column.read(item.row, spellings, head.takes, unknown) for item in texts]
        return gold_from_votes(heads, texts, votes)

    def answer_test_file(self, scorer: "Scorer", texts: list[Text], folder: Path) -> None:
        from ...inference.answer_files import Wanted
        from ...inference.predict_file import Job
        from ...inference.processes import Processes

        source, output = MemorySource(texts, texts[0].row.source), folder / "predictions.jsonl"
        Job(scorer, source, Wanted(), Processes(alone=True)).write(output)
