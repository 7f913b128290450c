"""Human or machine, for a whole text and, where the rows have `spans`, for each sentence."""

import json
import logging
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING

from ...data.io.exports import DOCCANO
from ...data.io.reader import Data, Example, read_examples
from ...data.labels.gold import Gold, LabelledRows, gold_from_votes, has_label
from ...data.labels.spans import SPANS_COLUMN, is_unaccepted, read_spans, spans_column
from ...data.labels.votes import RowVotes
from ...errors import InputError
from ...inference.formats.wording import HUMAN_WORDS, MACHINE_WORDS
from ...model.excerpts import NO_PROSE, Range, flags_of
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
# Models of these tasks can submit, because their negative class is a text by a human alone.
ANSWERING_TASKS = ("machine", "pan")


@dataclass
class Machine(Task):
    """Whether a machine wrote a text, and if the rows have `spans`, which sentences."""

    name = "machine"
    is_shared_task = True
    min_words = 25
    answers = (f"results/{SUBMISSION}",)
    prose_only = True
    has_submission = True
    has_default_rules = True
    verdicts = {HUMAN: HUMAN_WORDS, MACHINE: MACHINE_WORDS}

    def defaults(self, given: Options) -> Options:
        return {"crops": 1}

    def plan(self, settings: TrainingSettings, examples: Sequence[Example], earlier: Plan | None = None) -> Plan:
        has_spans = spans_column(examples) is not None
        if earlier is not None:
            reads_tokens = earlier.heads[0].reads_tokens
            obstacle = "This detector has no head for them"
        else:
            reads_tokens = has_spans and (settings.mean_pooling is not False or not settings.linear_probe)
            obstacle = "Without mean pooling a probe cannot learn them"
        if has_spans and not reads_tokens:
            logger.warning("The rows have `spans`. %s, so it will not score sentences.", obstacle)
        head_type = SpanHead if reads_tokens else SingleLabelHead
        head = head_type(HEAD, CLASSES, negative_label=HUMAN)
        return Plan([head], {HEAD: HeadLoss(balanced=True)})

    def label_columns(self, heads: Sequence[Head], label_layout: LabelLayout) -> Sequence[str]:
        return LABEL_COLUMNS

    def one_row_for_each_text(self, label_layout: LabelLayout, examples: list[Example]) -> list[Example]:
        """Return the rows without the unmarked copies of a text in doccano's zip.

        There, every annotator has every text. So a row without spans means a human's text only if nobody marked any,
        and then one such row is kept.
        """
        if examples[0].row.export != DOCCANO:
            return examples
        if all(example.row.voters for example in examples) or spans_column(examples) is None:
            return examples
        marked = {(example.id, example.text) for example in examples if example.row.voters}
        last_copies = {(example.id, example.text): example for example in examples}
        kept = []
        for example in examples:
            key = (example.id, example.text)
            if example.row.voters or (key not in marked and last_copies[key] is example):
                kept.append(example)
        return kept

    def gold(
        self,
        heads: Sequence[Head],
        label_layout: LabelLayout,
        examples: Sequence[Example],
        unknown: Counter[str] | None = None,
    ) -> dict[str, Gold]:
        column = spans_column(examples)
        if column is None and not any(example.row.column("label") for example in examples):
            fix = "Give each row a `label`, 0 or 1, or put documents in two folders, `human` and `machine`."
            examples[0].row.require(*LABEL_COLUMNS, fix=fix)
        spans = [_machine_ranges(example, heads[0], column) for example in examples]
        votes: list[RowVotes] = [[] if ranges is None else [(_class_of(ranges),)] for ranges in spans]
        gold = gold_from_votes(heads, examples, {HEAD: votes})[HEAD]
        if heads[0].reads_tokens or column:
            gold = replace(gold, spans=spans)
        return {HEAD: gold}

    def extra_metrics(self, heads: Sequence[Head], rows: LabelledRows) -> DecisionMetrics:
        gold = rows.gold[HEAD].hard
        is_labelled = has_label(gold)
        is_machine = gold[is_labelled, 1] > 0
        return lambda decisions: official_metrics(is_machine, decisions[HEAD].scores.numpy()[is_labelled, 1])

    def check_test_file(self, examples: Sequence[Example]) -> None:
        by_id(example.row for example in examples)

    def answer_test_file(self, scorer: "Scorer", examples: list[Example], folder: Path) -> None:
        self.submit(scorer, examples, folder / SUBMISSION)

    def submission_file(self, output: Path) -> Path:
        return output / SUBMISSION if output.is_dir() or not output.suffix else output

    def submit(self, scorer: "Scorer", data: Data, output: Path) -> None:
        """Write `1 - P(human)` for each row, or `ABSTAIN` if it has no prose or is uncertain, whatever the scope."""
        from ...model.decisions import decide

        if scorer.config.task not in ANSWERING_TASKS:
            raise InputError(f"This model is for {scorer.config.task!r}. Train one with `hf-detect train machine`.")
        examples = read_examples(data, scorer.text_columns)
        self.check_test_file(examples)
        texts = [example.text for example in examples]
        logits = scorer.logits(texts)
        decision = decide(scorer.config.heads, logits.values, logits.texts)[scorer.config.main_head.name]
        scores = 1 - decision.scores.numpy()[:, 0]
        # The organisers read a score over 0.5 as a flag, and a calibrated threshold lies elsewhere.
        would_mislead = (scores > ABSTAIN) == decision.chosen.numpy()[:, 0]
        abstains = decision.uncertain.numpy() | would_mislead | logits.empty
        abstains |= [NO_PROSE in flags_of(text) for text in logits.texts]
        scores[abstains] = ABSTAIN
        logger.info("%d rows, of which %d are empty or uncertain and abstain with 0.5.", len(texts), abstains.sum())
        rows = ({"id": example.id, "label": value} for example, value in zip(examples, scores.tolist(), strict=True))
        write_text(output, "".join(json.dumps(row) + "\n" for row in rows))

    def score(self, gold: Data, predicted: Data) -> dict[str, float]:
        return score(gold, predicted)


def _class_of(machine_ranges: list[Range]) -> str:
    return MACHINE if machine_ranges else HUMAN


def _machine_ranges(example: Example, head: Head, column: str | None) -> list[Range] | None:
    """Return the ranges of characters that a machine wrote, or `None` if the row is not labelled.

    A label without spans is for the entire text. `column` is that of the spans, if the file has one.
    """
    if column and is_unaccepted(example):
        return None
    label = None if column == "label" else label_of(example.row)
    spans = read_spans(example, head, column) if column else None
    if label is None:
        return spans
    if spans is None:
        return [(0, len(example.text))] if label == MACHINE else []
    if label != _class_of(spans):
        raise example.row.error(
            f"`label` means {label!r}, and `{column}` has {len(spans)} by a machine. Mend one of them."
        )
    return spans
