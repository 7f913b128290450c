"""EXIST 2025, task 1: the system of Ibrahim and Lopes for each subtask, and our one model for all three."""

import logging
import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import compress
from pathlib import Path
from typing import TYPE_CHECKING, Literal, Self

import numpy as np

from ...data.io.reader import Data, Example, read_examples
from ...data.io.rows import Row, is_blank, normalize_name
from ...data.labels.gold import Gold, LabelledRows, count_votes, has_label, majority, shares
from ...errors import InputError
from ...evaluation.names import flat_names
from ...model.heads import ClassOf, Head, HeadLoss
from ...model.multi_label import MultiLabelHead
from ...model.settings import Cleaning
from ...model.single_label import BinaryHead, SingleLabelHead
from ...output.atomic import write_json
from ...output.model_files import ANSWERS
from ...settings.fields import setting
from ...settings.training import TrainingSettings
from ...settings.validation import Options
from ..base import DecisionMetrics, LabelLayout, Plan, Task
from ..submissions import by_id, decide_all
from .files import (
    CATEGORIES,
    DEFAULT_TEAM,
    INTENTION,
    NO,
    SEXIST,
    SUBTASKS,
    TEST_CASE,
    YES,
    Subtask,
    official_gold,
)
from .scoring import hard_metrics, soft_metrics

if TYPE_CHECKING:
    from ...inference.scorer import Scorer
    from ...model.decisions import Decision

logger = logging.getLogger(__name__)

SUBTASK_OF = {subtask.head: subtask for subtask in SUBTASKS.values()}
BINARY = BinaryHead(SEXIST.head, SEXIST.labels, negative_label=NO)
IS_SEXIST = ClassOf(SEXIST.head, YES)
JOINT_HEADS: list[Head] = [
    BINARY,
    SingleLabelHead(INTENTION.head, INTENTION.labels[1:], parent=IS_SEXIST, outside=NO),
    MultiLabelHead(CATEGORIES.head, CATEGORIES.labels[1:], at_least_one=True, parent=IS_SEXIST, outside=NO),
]
# The categories' losses are summed: as a mean, they are too weak beside the other heads' to be learnt.
JOINT_LOSSES = {head.name: HeadLoss(head.questions) for head in JOINT_HEADS}
THREE_CLASS = SingleLabelHead(INTENTION.head, INTENTION.labels[1:])
PAPER_HEADS: dict[str, Head] = {
    "1.1": BINARY,
    "1.2": THREE_CLASS,
    "1.3": MultiLabelHead(CATEGORIES.head, CATEGORIES.labels, fallback=NO, negative_label=NO),
}
PAPER_LOSSES = {
    ("1.1", "hard"): HeadLoss(balanced=True),
    ("1.1", "soft"): HeadLoss(smoothing=0.1),
    ("1.2", "hard"): HeadLoss(balanced=True),
    ("1.2", "soft"): HeadLoss(),
    ("1.3", "hard"): HeadLoss(),
    ("1.3", "soft"): HeadLoss(smoothing=0.1),
}
NEEDS_SEXIST_MODEL = "A three-class 1.2 model cannot say NO. Give --task1_1_model, a model trained for subtask 1.1."


@dataclass
class Exist(Task):
    """Whether an English or Spanish tweet is sexist, with what intention, and in which ways."""

    name = "exist"
    is_shared_task = True
    answers = ANSWERS[name]
    text_columns = ("tweet", "text")

    task: Literal["1.1", "1.2", "1.3", "all"] = setting("all", "A subtask by the paper's system, or one model for all.")
    task1_1_model: str | None = setting(None, "With --task 1.2 and --test_file: the model that says NO.")

    def defaults(self, given: Options) -> Options:
        common = {"model_name_or_path": "FacebookAI/xlm-roberta-large", "early_stopping_patience": 3}
        if self.task != "all":
            return common | {"learning_rate": 3e-5, "metric_for_best_model": "micro_f1"}
        metric = "mean_icm_norm" if given.get("labels") == "hard" else "mean_icm_soft_norm"
        prefix = "decoded_" if given.get("decode_votes", True) else ""
        return common | {"decode_votes": True, "metric_for_best_model": prefix + metric}

    @property
    def cleaning(self) -> Cleaning:
        return "tweet" if self.task == "all" else "letters"

    def for_model(self, heads: Sequence[Head]) -> Self:
        if len(heads) > 1:
            return replace(self, task="all")
        return replace(self, task=SUBTASK_OF[heads[0].name].number)

    def plan(self, settings: TrainingSettings, examples: Sequence[Example], earlier: Plan | None = None) -> Plan:
        if earlier is not None:
            earlier_subtask = self.for_model(earlier.heads).task
            if earlier_subtask != self.task:
                raise InputError(f"This detector keeps its heads. Fine-tune it with --task {earlier_subtask}.")
        if self.task == "all":
            return Plan(JOINT_HEADS, JOINT_LOSSES)
        head = PAPER_HEADS[self.task]
        return Plan([head], {head.name: PAPER_LOSSES[self.task, settings.labels]})

    def label_columns(self, heads: Sequence[Head], label_layout: LabelLayout) -> Sequence[str]:
        return SUBTASK_OF[heads[0].name].columns

    def gold(
        self,
        heads: Sequence[Head],
        label_layout: LabelLayout,
        examples: Sequence[Example],
        unknown: Counter[str] | None = None,
    ) -> dict[str, Gold]:
        rows = [example.row for example in examples]
        if len(heads) > 1:
            return {head.name: official_gold(SUBTASK_OF[head.name], rows) for head in heads}
        return {heads[0].name: _paper_gold(SUBTASK_OF[heads[0].name], rows)}

    def extra_metrics(self, heads: Sequence[Head], rows: LabelledRows) -> DecisionMetrics:
        """Return a function that computes the official metrics against the official golds, overall and by language."""
        file_rows = [example.row for example in rows.examples]
        golds = {head.name: official_gold(SUBTASK_OF[head.name], file_rows) for head in heads}
        languages = np.array([_language(row) for row in file_rows])
        masks_by_suffix = {"": np.ones(len(rows), dtype=bool), "_en": languages == "en", "_es": languages == "es"}

        def measure(decisions: dict[str, "Decision"]) -> dict[str, float]:
            by_head: dict[str, dict[str, float]] = {name: {} for name in golds}
            for name, gold in golds.items():
                subtask = SUBTASK_OF[name]
                scores, chosen = _official_answers(subtask, decisions)
                for suffix, mask in masks_by_suffix.items():
                    metrics = hard_metrics(subtask, gold.hard[mask], chosen[mask])
                    metrics |= soft_metrics(subtask, gold.soft[mask], scores[mask])
                    by_head[name] |= {metric + suffix: value for metric, value in metrics.items()}
            return flat_names(by_head)

        return measure

    def check_test_file(self, examples: Sequence[Example]) -> None:
        by_id(example.row for example in examples)
        if self.task == "1.2":
            _sexist_model(self.task1_1_model, "auto")

    def answer_test_file(self, scorer: "Scorer", examples: list[Example], folder: Path) -> None:
        submit(scorer, examples, submission_folder(folder, DEFAULT_TEAM), DEFAULT_TEAM, 1, self.task1_1_model)


def _language(row: Row) -> str:
    cell = row.get("lang")
    return "" if is_blank(cell) else normalize_name(str(cell))


def _paper_gold(subtask: Subtask, rows: Sequence[Row]) -> Gold:
    """Return the golds that the paper's model for one subtask is trained on.

    For 1.2, only the votes for a class below YES count. For 1.3, the hard gold has every category that got a vote, or
    else NO.
    """
    if subtask is SEXIST:
        return official_gold(subtask, rows)
    counts, voters = count_votes(subtask.labels, subtask.votes(rows))
    categories = counts[:, 1:]
    if subtask is INTENTION:
        voters = categories.sum(-1, keepdims=True)
        return Gold(majority(THREE_CLASS, categories, voters), shares(categories, voters))
    soft = shares(counts, voters)
    union = np.column_stack([~categories.any(-1), categories > 0])
    return Gold(np.where(has_label(soft)[:, None], union, np.nan), soft)


def _official_answers(subtask: Subtask, decisions: dict[str, "Decision"]) -> tuple[np.ndarray, np.ndarray]:
    """Return the scores and the mask of chosen classes, each with a column for each of the subtask's labels.

    A three-class head says NO only through a decision on subtask 1.1.
    """
    decision = decisions[subtask.head]
    if decision.scores.shape[1] < len(subtask.labels):
        decision = decision.under(decisions.get(SEXIST.head), SEXIST.labels.index(YES))
    return decision.scores.numpy(), decision.chosen.numpy()


def _sexist_model(name: str | None, dtype: str) -> "Scorer":
    """Load `--task1_1_model`, and raise an `InputError` if it is missing or is not for subtask 1.1."""
    from ...inference.ensemble import load_models

    if name is None:
        raise InputError(NEEDS_SEXIST_MODEL)
    scorer = load_models([name], dtype=dtype)
    if scorer.config.task != Exist.name or scorer.config.main_head.name != SEXIST.head:
        raise InputError(f"--task1_1_model {name} was not trained for subtask 1.1. Train one with --task 1.1.")
    return scorer


def submission_folder(output: Path, team: str) -> Path:
    """Return the folder with the official name: `output` itself if it has that name, and else one inside it."""
    name = f"exist2025_{team}"
    return output if output.name == name else output / name


def _file_name(head: str, kind: str, team: str, run: int) -> str:
    return f"{head}_{kind}_{team}_{run}"


def submission_names(scorer: "Scorer", team: str, run: int) -> list[str]:
    """Return the names of the files that `submit` writes, after checking that the model and the names fit EXIST."""
    if scorer.config.task != Exist.name:
        raise InputError(f"This model was trained for {scorer.config.task!r}. Train one with `hf-detect train exist`.")
    if not re.fullmatch(r"(?:[^\W_]|[@.-])+", team) or run not in (1, 2, 3):
        raise InputError("--team may have letters, digits and hyphens, but no underscore; --run is 1, 2 or 3.")
    return [_file_name(head.name, kind, team, run) for head in scorer.config.heads for kind in ("hard", "soft")]


def submit(scorer: "Scorer", data: Data, folder: Path, team: str, run: int, sexist_model: str | None) -> None:
    """Write a hard and a soft file into `folder` for each of the model's subtasks.

    Args:
        sexist_model: The model that says NO for a three-class model of subtask 1.2.
    """
    heads = scorer.config.heads
    sexist_scorer = None
    if heads[0].labels == THREE_CLASS.labels:
        sexist_scorer = _sexist_model(sexist_model, scorer.precision)
    elif sexist_model is not None:
        logger.warning("This model says NO for itself, so --task1_1_model is not used.")
    examples = read_examples(data, scorer.text_columns)
    ids = list(by_id(example.row for example in examples))
    decisions, is_empty = decide_all(scorer, examples, NO)
    if sexist_scorer is not None:
        sexist_decisions, is_empty_for_sexist = decide_all(sexist_scorer, examples, NO)
        decisions[SEXIST.head] = sexist_decisions[SEXIST.head]
        is_empty = is_empty | is_empty_for_sexist

    for head in heads:
        for kind, values in _submitted_values(SUBTASK_OF[head.name], decisions, is_empty).items():
            rows = [{"test_case": TEST_CASE, "id": key, "value": value} for key, value in zip(ids, values, strict=True)]
            write_json(folder / _file_name(head.name, kind, team, run), rows)


def _submitted_values(
    subtask: Subtask, decisions: dict[str, "Decision"], is_empty: np.ndarray
) -> dict[str, Sequence[object]]:
    """Return each row's `value` for the `hard` and for the `soft` file. An empty text gets NO."""
    scores, chosen = _official_answers(subtask, decisions)
    only_no = np.array(subtask.labels) == NO
    scores = np.where(is_empty[:, None], only_no, scores)
    chosen = np.where(is_empty[:, None], only_no, chosen)
    classes = [list(compress(subtask.labels, row)) for row in chosen]
    return {
        "hard": classes if subtask.is_multi_label else [names[0] for names in classes],
        "soft": [dict(zip(subtask.labels, row, strict=True)) for row in scores.tolist()],
    }
