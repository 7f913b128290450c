"""`Task`: which heads a kind of detector has, how its files state their labels, and how it is scored."""

from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar, Self

from ..data.io.reader import Data, Example, MemorySource
from ..data.labels.gold import Gold, LabelledRows, gold_from_votes
from ..data.labels.votes import LabelColumn, spellings_of
from ..errors import InputError, quoted_list
from ..model.heads import Head, HeadLoss, labelled_heads
from ..model.settings import Cleaning
from ..output.model_files import ANSWERS
from ..settings.prediction import PredictOptions
from ..settings.training import OUR_GROUPS, LabelSettings, RunSettings, TrainerDefaults, TrainingSettings
from ..settings.validation import Options
from .teacher_scores import TeacherScores

if TYPE_CHECKING:
    from ..inference.scorer import Scorer
    from ..model.decisions import Decision

# For each head whose column needs describing, the fields of its `LabelColumn`. A model stores it, to read later files.
LabelLayout = dict[str, dict[str, Any]]
# From each head's decisions on some rows, to metrics by their names.
DecisionMetrics = Callable[[dict[str, "Decision"]], dict[str, float]]

# Every subclass of `Task`, by the name that commands and saved models know it by.
TASKS: dict[str, type["Task"]] = {}


@dataclass(frozen=True)
class Plan:
    """The heads that a task trains, and their losses. `Task.plan` returns one.

    Attributes:
        heads: The heads, such as `SingleLabelHead` and `MultiLabelHead`. The first is the main head, which is the one
            that the headline metrics and calibration's targets are about.
        losses: The `HeadLoss` of each head, by the head's name. A head that is left out gets `HeadLoss()`.
        label_layout: The column and format of each head's labels, by the head's name. The model stores it, to read
            later files in the same way. A head that is left out is read from the column with its name.
        teacher: In distillation, the teacher's scores. hf_detect fills it in, so a task leaves it out.
    """

    heads: list[Head]
    losses: dict[str, HeadLoss] = field(default_factory=dict)
    label_layout: LabelLayout = field(default_factory=dict)
    teacher: TeacherScores | None = None


@dataclass
class Task(ABC):
    """A kind of detector: which heads it has, how its files state their labels, and how it is scored.

    To add one, subclass `Task` with a `name` and a `plan` method. All else has a default. Defining the subclass
    registers its name in this process only: the functions and `hf_detect.main` know it, and a separate `hf-detect`
    command does not. Dataclass fields that are declared with `setting` become flags of its `train`.

    In the methods, `heads` are a model's heads, the main one first, and `label_layout` is that of its `Plan`. Each of
    `examples` has an `id`, a `text` and a `row`, whose cells are read with `row.get(column)`.

    Attributes:
        name: The word after `hf-detect train`, which its models also store.
        text_columns: The columns that may hold the texts, in order of preference.
        min_words: A text with fewer words gets `short` in its `flags`. By default the training rows' lengths decide.
        verdicts: The words in which a report gives each class of the main head.
        answers: The files that `answer_test_file` writes, as glob patterns within the model's folder.
        takes_label_columns: Whether its heads come from `--label_columns`, and its texts may have a context.
        is_shared_task: Whether its official files have public ids, so that answers may stay in the model's folder.
        prose_only: Whether its models judge only running prose, and not references, quotations and the like.
        has_submission: Whether it implements `submit` and `score`.
        has_default_rules: Whether the backbone, the learning rate, the epochs and the like follow from the rows, where
            they are not given. Otherwise they have fixed defaults.
    """

    name: ClassVar[str]
    text_columns: ClassVar[Sequence[str]] = ("text",)
    min_words: ClassVar[int | None] = None
    verdicts: ClassVar[Mapping[str, str]] = {}
    answers: ClassVar[Sequence[str]] = ANSWERS["custom"]
    takes_label_columns: ClassVar[bool] = False
    is_shared_task: ClassVar[bool] = False
    prose_only: ClassVar[bool] = False
    has_submission: ClassVar[bool] = False
    has_default_rules: ClassVar[bool] = False

    def __init_subclass__(cls) -> None:
        name = vars(cls).get("name")
        if name is None:
            return
        # The same module may define a name again, as a notebook does when a cell is run twice.
        if name in TASKS and TASKS[name].__module__ != cls.__module__:
            raise InputError(f"{TASKS[name].__module__} has a task named {name!r} already. Choose another name.")
        TASKS[name] = cls

    @classmethod
    def setting_groups(cls) -> tuple[type, ...]:
        """Return the dataclasses whose fields are the flags of this task's `train`."""
        ours = (group for group in OUR_GROUPS if cls.takes_label_columns or group is not LabelSettings)
        return RunSettings, cls, *ours, TrainerDefaults

    def defaults(self, given: Options) -> Options:
        """Return this task's defaults for the training settings, by their names.

        Args:
            given: The settings that the user gave. They win, and the defaults may depend on them.
        """
        return {}

    @property
    def cleaning(self) -> Cleaning:
        """How a new model cleans texts, unless `--cleaning` says otherwise."""
        return "whitespace"

    def for_model(self, heads: Sequence[Head]) -> Self:
        """Return this task with the flags under which a finished detector got these heads."""
        return self

    @abstractmethod
    def plan(self, settings: TrainingSettings, examples: Sequence[Example], earlier: Plan | None = None) -> Plan:
        """Return the heads to train, and their losses.

        Args:
            settings: The run's training settings.
            examples: The training rows.
            earlier: In a warm start, the plan of the finished detector. The new plan must keep its heads.
        """

    def label_columns(self, heads: Sequence[Head], label_layout: LabelLayout) -> Sequence[str]:
        """Return the columns that can hold the main head's labels. By default it is the one with the head's name."""
        return [_column_of(heads[0], label_layout).name]

    def gold(
        self,
        heads: Sequence[Head],
        label_layout: LabelLayout,
        examples: Sequence[Example],
        unknown: Counter[str] | None = None,
    ) -> dict[str, Gold]:
        """Return each head's gold labels for these rows. By default they are read from the column with its name.

        Only the main head's column must exist. A head whose column is missing has no labels.

        Args:
            unknown: If it is given, labels that the head has no class for are counted in it, and are no error.
        """
        main_column = _column_of(heads[0], label_layout).name
        if not any(example.row.column(main_column) for example in examples):
            examples[0].row.require(main_column, fix="Give the column of the main head's labels this name.")
        votes = {}
        for head in labelled_heads(heads):
            column = _column_of(head, label_layout)
            spellings = spellings_of(head.labels, head.outside)
            votes[head.name] = [column.read(example.row, spellings, head.takes, unknown) for example in examples]
        return gold_from_votes(heads, examples, votes)

    def one_row_for_each_text(self, label_layout: LabelLayout, examples: list[Example]) -> list[Example]:
        """Return the rows with those merged that are each one annotator's answer to the same text."""
        return examples

    def extra_metrics(self, heads: Sequence[Head], rows: LabelledRows) -> DecisionMetrics:
        """Return a function that computes the metrics which this task adds to every evaluation.

        The function takes each head's `Decision` by the head's name, and returns the metrics by their names.

        Args:
            rows: The rows that are evaluated on, with their `examples` and each head's `gold`.
        """
        return lambda _decisions: {}

    def caveat(self, source: str) -> str | None:
        """Return a warning that goes with any model trained on the file `source`, or `None`."""
        return None

    def check_test_file(self, examples: Sequence[Example]) -> None:  # noqa: B027
        """Raise before training any error that `answer_test_file` would raise after it."""

    def answer_test_file(self, scorer: "Scorer", examples: list[Example], folder: Path) -> None:
        """Write the finished model's answers to `--test_file` into `folder`, by default as `predictions.jsonl`."""
        from ..inference.batch.job import PredictionJob
        from ..inference.batch.processes import Processes

        source = MemorySource(examples, examples[0].row.source)
        PredictionJob(scorer, source, PredictOptions(), Processes(alone=True)).write(folder / "predictions.jsonl")

    def submission_file(self, output: Path) -> Path:
        """Return the file that `hf-detect submit` writes for this `--output`."""
        return output

    def submit(self, scorer: "Scorer", data: Data, output: Path) -> None:
        """Write the official submission, with the scorer's answers to the test rows `data`, to the file `output`."""
        raise InputError(f"The task {self.name!r} has no submission file.")

    def score(self, gold: Data, predicted: Data) -> dict[str, float]:
        """Return the official metrics of the submission `predicted`, against the file of true labels `gold`."""
        raise InputError(f"The task {self.name!r} has no submission file.")


def _column_of(head: Head, label_layout: LabelLayout) -> LabelColumn:
    return LabelColumn(**label_layout.get(head.name, {"name": head.name}))


def task_named(name: str) -> type[Task]:
    """Return the task of this name, or raise an `InputError` that lists those there are."""
    if name not in TASKS:
        raise InputError(
            f"The task must be one of {quoted_list(TASKS)}, not {name!r}. "
            "For a task of your own, first import its module."
        )
    return TASKS[name]
