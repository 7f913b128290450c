"""Reading labelled rows for a finished model: as its training file was read, or by `--label_column` and its map."""

import logging
from collections import Counter
from collections.abc import Sequence
from contextlib import suppress
from copy import deepcopy
from dataclasses import dataclass, field, replace

import numpy as np

from ..data.io.reader import Data, Example, read_examples
from ..data.io.rows import MissingColumnError
from ..data.labels.annotators import gather_votes
from ..data.labels.gold import Gold, LabelledRows
from ..data.labels.votes import LabelColumn
from ..errors import InputError, quoted_list
from ..evaluation.other_labels import LabelMap, PartialGold, map_advice, mapped_gold
from ..inference.scorer import Scorer
from ..model.heads import Head
from ..model.settings import DetectorSettings
from ..tasks.base import LabelLayout, Task, task_named
from ..tasks.custom.task import Custom
from ..tasks.rows import check_has_labels, usable_rows

logger = logging.getLogger(__name__)


@dataclass
class MappedLabels(Custom):
    """A stand-in for a model's task, which reads the main head's labels from the first of `columns` that a file has."""

    columns: Sequence[str]
    label_map: LabelMap

    def one_row_for_each_text(self, label_layout: LabelLayout, examples: list[Example]) -> list[Example]:
        return gather_votes(examples, self.columns)

    def label_columns(self, heads: Sequence[Head], label_layout: LabelLayout) -> Sequence[str]:
        return self.columns

    def gold(
        self,
        heads: Sequence[Head],
        label_layout: LabelLayout,
        examples: Sequence[Example],
        unknown: Counter[str] | None = None,
    ) -> dict[str, Gold]:
        column = _first_column(self.columns, examples)
        if column is None:
            examples[0].row.require(*self.columns, fix="Name the column of the labels with --label_column.")
        stored = replace(LabelColumn(**label_layout.get(heads[0].name, {"name": column})), name=str(column))
        return mapped_gold(_main_and_auxiliary(heads), stored, examples, self.label_map)


@dataclass(frozen=True)
class Labels:
    """Where a file has its labels and what they mean: `--label_column` and `--label_map`."""

    column: str | None = None
    map: LabelMap = field(default_factory=dict)

    @property
    def are_given(self) -> bool:
        """Whether either flag is given."""
        return bool(self.column or self.map)

    def task(self, config: DetectorSettings) -> Task:
        """Return the task that reads these labels for a model, and adds its metrics."""
        task = task_named(config.task)()
        layout = config.label_layout or {}
        # A classifier that was trained elsewhere has no record of a label format.
        stored = layout.get(config.main_head.name, {})
        has_no_format = type(task) is Custom and len(config.heads) == 1 and stored.keys() <= {"name"}
        if not self.are_given and not has_no_format:
            return task
        columns = [self.column] if self.column else task.label_columns(config.heads, layout)
        return MappedLabels(columns, self.map)


AS_IN_TRAINING = Labels()


def _main_and_auxiliary(heads: Sequence[Head]) -> list[Head]:
    """Return the heads that the main head's column labels."""
    main = heads[0]
    return [main, *(head for head in heads if head.detects and head.detects.head == main.name)]


def _first_column(columns: Sequence[str], examples: Sequence[Example]) -> str | None:
    return next((name for name in columns if any(example.row.column(name) for example in examples)), None)


def label_column_in(config: DetectorSettings, examples: Sequence[Example]) -> str | None:
    """Return the column that the model takes its main head's labels from, if the rows have it."""
    return _first_column(task_named(config.task)().label_columns(config.heads, config.label_layout or {}), examples)


def read_labelled_rows(
    scorer: Scorer, data: Data, text_column: str | None, labels: Labels, unknown: Counter[str] | None = None
) -> LabelledRows:
    """Read the rows that have a text and a label.

    Args:
        unknown: If it is given, a file that is read as in training may also have labels that the model has no class
            for. They are counted in it.
    """
    examples = read_examples(data, [text_column] if text_column else scorer.text_columns)
    task = labels.task(scorer.config)
    if isinstance(task, MappedLabels):
        return _read_mapped(task, scorer.config, examples)
    return _read_as_in_training(task, scorer.config, examples, unknown)


def _read(task: Task, config: DetectorSettings, examples: list[Example], unknown: Counter[str] | None) -> LabelledRows:
    rows = usable_rows(task, config, examples, unknown)
    check_has_labels(config.heads, rows, f"Label some in {examples[0].row.source}.")
    return rows


def _read_mapped(task: MappedLabels, config: DetectorSettings, examples: list[Example]) -> LabelledRows:
    """Read the main head's labels. The heads that have columns of their own get none."""
    main = config.main_head
    of_main = deepcopy(config)
    of_main.set_heads(_main_and_auxiliary(config.heads))
    rows = _read(task, of_main, examples, None)
    gold = rows.gold[main.name]
    if isinstance(gold, PartialGold):
        others = [name for name, is_stated in zip(main.classes, gold.stated, strict=True) if not is_stated]
        logger.info("The labels say nothing of %s. Those tags count only in what is flagged.", quoted_list(others))
    unlabelled = {head.name: np.full((len(rows), len(head.labels)), np.nan) for head in config.heads}
    return LabelledRows(rows.examples, {name: Gold(empty, empty) for name, empty in unlabelled.items()} | rows.gold)


def _read_as_in_training(
    task: Task, config: DetectorSettings, examples: list[Example], unknown: Counter[str] | None
) -> LabelledRows:
    """Read the rows by the model's own task. An error that other people's labels can cause names the flags for them."""
    main = config.main_head
    counted = Counter[str]() if unknown is None else unknown
    try:
        rows = _read(task, config, examples, counted)
        if not counted or (unknown is not None and (rows.gold[main.name].soft > 0).any()):
            return rows
    except InputError as error:
        if isinstance(error, MissingColumnError) and not label_column_in(config, examples):
            raise MissingColumnError(f"{error} Or give --label_column NAME.", error.available) from None
        if not counted and not task.takes_label_columns:
            raise InputError(f"{error} For a file with other labels, give --label_map THEIRS=OURS ...") from None
        if not counted:
            raise
    try:
        return _read(task, config, examples, None)  # for the error that names the first unknown label
    except InputError as error:
        of_main = Counter[str]()
        with suppress(InputError):
            task.gold([main], config.label_layout or {}, examples, of_main)
        if not of_main:
            raise
        advice = map_advice(main, label_column_in(config, examples) or main.name, of_main, {})
        raise InputError(f"{error} {advice}") from None
