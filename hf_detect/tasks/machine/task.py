"""Human or machine, for a whole text and, where the rows have `spans`, for each sentence."""

import json
import logging
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from ...data.io.exports import DOCCANO
from ...data.io.reader import Data, Example, read_examples
from ...data.labels.gold import Gold, LabelledRows, gold_from_votes, has_label
from ...data.labels.spans import SPANS_COLUMN, is_unaccepted, read_spans, spans_column
from ...data.sentences import Range
from ...errors import InputError
from ...model.heads import Head, HeadLoss
from ...model.single_label import SingleLabelHead
from ...model.span_head import SpanHead
from ...output.atomic import write_text
from ...settings.training import TrainingSettings
from ...settings.validation import Options
from ..base import DecisionMetrics, LabelLayout, Plan, Task
from ..submissions import by_id
from .scoring import ABSTAIN, CLASSES, HUMAN, MACHINE, label_of, official_metrics, score

if TYPE_CHECKING:
    from ...inference.scorer import Scorer

logger = logging.getLogger(__name__)

HEAD = "machine"
LABEL_COLUMNS = ("label", SPANS_COLUMN)
SUBMISSION = "submission.jsonl"
# Their main head's innocent class is a text by a human alone.
ANSWERING_TASKS = ("machine", "pan")


@dataclass
class Machine(Task):
    """Whether a machine wrote a text, and if the rows have `spans`, which sentences."""

    name = "machine"
    is_shared_task = True
    min_words = 25
    answers = (f"results/{SUBMISSION}",)
    has_submission = True
    verdicts = {HUMAN: "No clear sign of machine writing", MACHINE: "Likely written by a machine, wholly or in part"}

    def defaults(self, given: Options) -> Options:
        return {"crops": 1, "num_train_epochs": 2}

    def plan(self, settings: TrainingSettings, texts: Sequence[Example], earlier: Plan | None = None) -> Plan:
        can_read_tokens = settings.mean_pooling or not settings.linear_probe
        has_spans = spans_column(texts) is not None
        reads_tokens = earlier.heads[0].reads_tokens if earlier else has_spans and can_read_tokens
        if has_spans and not reads_tokens:
            why = (
                "This detector has no head for them" if earlier else "Without --mean_pooling a probe cannot learn them"
            )
            logger.warning("The rows have `spans`. %s, so it will not score sentences.", why)
        head = (SpanHead if reads_tokens else SingleLabelHead)(HEAD, CLASSES, negative_label=HUMAN)
        return Plan([head], {HEAD: HeadLoss(balanced=True)})

    def label_columns(self, heads: Sequence[Head], label_layout: LabelLayout) -> Sequence[str]:
        return LABEL_COLUMNS

    def one_row_for_each_text(self, label_layout: LabelLayout, texts: list[Example]) -> list[Example]:
        """In doccano's zip, every annotator has every text. No spans mean a human's only if nobody marked any."""
        if texts[0].row.export != DOCCANO or all(item.row.voters for item in texts) or spans_column(texts) is None:
            return texts
        marked = {(item.id, item.text) for item in texts if item.row.voters}
        unmarked = {(item.id, item.text): item for item in texts if (item.id, item.text) not in marked}
        return [item for item in texts if item.row.voters or unmarked.get((item.id, item.text)) is item]

    def gold(
        self,
        heads: Sequence[Head],
        label_layout: LabelLayout,
        texts: Sequence[Example],
        unknown: Counter[str] | None = None,
    ) -> dict[str, Gold]:
        column = spans_column(texts)
        if column is None and not any(item.row.column("label") for item in texts):
            fix = "Give each row a `label`, 0 or 1, or put documents in two folders, `human` and `machine`."
            texts[0].row.require(*LABEL_COLUMNS, fix=fix)
        spans = [_machine_ranges(item, heads[0], column) for item in texts]
        votes: Any = [[] if own is None else [(CLASSES[bool(own)],)] for own in spans]
        gold = gold_from_votes(heads, texts, {HEAD: votes})[HEAD]
        return {HEAD: replace(gold, spans=spans) if heads[0].reads_tokens or column else gold}

    def extra_metrics(self, heads: Sequence[Head], data: LabelledRows) -> DecisionMetrics:
        rows = has_label(gold := data.gold[HEAD].hard)
        return lambda decisions: official_metrics(gold[rows, 1] > 0, decisions[HEAD].scores.numpy()[rows, 1])

    def check_test_file(self, texts: Sequence[Example]) -> None:
        by_id(item.row for item in texts)

    def answer_test_file(self, scorer: "Scorer", texts: list[Example], folder: Path) -> None:
        self.submit(scorer, texts, folder / SUBMISSION)

    def submission_file(self, output: Path) -> Path:
        return output / SUBMISSION if output.is_dir() or not output.suffix else output

    def submit(self, scorer: "Scorer", data: Data, output: Path) -> None:
        from ...model.decisions import decide

        main = scorer.config.main_head
        if scorer.config.task not in ANSWERING_TASKS:
            raise InputError(f"This model is for {scorer.config.task!r}. Train one with `hf-detect train machine`.")
        self.check_test_file(texts := read_examples(data, scorer.text_columns))
        logits = scorer.logits([item.text for item in texts])
        decision = decide(scorer.config.heads, logits.values, [item.text for item in texts])[main.name]
        scores, abstains = 1 - decision.scores.numpy()[:, 0], decision.uncertain.numpy() | logits.empty
        scores[abstains] = ABSTAIN
        logger.info("%d rows, of which %d are empty or uncertain and abstain with 0.5.", len(texts), abstains.sum())
        rows = ({"id": item.id, "label": own} for item, own in zip(texts, scores.tolist(), strict=True))
        write_text(output, "".join(json.dumps(row) + "\n" for row in rows))

    def score(self, gold: Data, predicted: Data) -> dict[str, float]:
        return score(gold, predicted)


def _machine_ranges(item: Example, head: Head, column: str | None) -> list[Range] | None:
    """A label without spans is for the whole text. `column` is that of the spans."""
    if column and is_unaccepted(item):
        return None
    label = None if column == "label" else label_of(item.row)
    spans = read_spans(item, head, column) if column else None
    if label is None or spans is None:
        return spans if label is None else [(0, len(item.text))] * (label == MACHINE)
    if label != CLASSES[bool(spans)]:
        raise item.row.error(
            f"`label` means {label!r}, and `{column}` has {len(spans)} by a machine. Mend one of them."
        )
    return spans
