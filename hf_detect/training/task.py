"""What a task must say about itself. The tasks themselves are in `tasks/`."""

from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar, Self

from ..data.io.reader import Data, Text
from ..data.labels.gold import Gold, Labelled
from ..errors import InputError, listed
from ..model.heads import Head
from .plan import Plan
from .settings import LabelSettings, RunSettings, Settings

if TYPE_CHECKING:
    from ..inference.scorer import Scorer
    from ..model.decisions import Decision

# Each task enters itself, so that a saved model's task can be found by its name.
TASKS: dict[str, type["Task"]] = {}


@dataclass
class Task(ABC):
    """A subclass's fields are its own flags."""

    name: ClassVar[str]
    text_columns: ClassVar[Sequence[str]] = ("text",)
    # Texts with fewer words are flagged `short`. By default the training rows' lengths decide.
    min_words: ClassVar[int | None] = None
    takes_label_columns: ClassVar[bool] = False
    # The files that `answer_test_file` writes, as patterns within the model's folder.
    answers: ClassVar[Sequence[str]] = ()
    # It has `submit` and `score`.
    has_submission: ClassVar[bool] = False
    # Classes of the main head, in the words of a report.
    verdicts: ClassVar[Mapping[str, str]] = {}

    def __init_subclass__(cls) -> None:
        TASKS.setdefault(cls.name, cls)

    @classmethod
    def setting_groups(cls) -> tuple[type, ...]:
        """The dataclasses whose fields are the flags of its `train`, apart from `TrainingArguments`."""
        return RunSettings, *[LabelSettings] * cls.takes_label_columns, cls, Settings

    def defaults(self, given: dict[str, Any]) -> dict[str, Any]:
        """Settings and `TrainingArguments` that hold unless given. They may depend on those that were."""
        return {}

    @property
    def cleaning(self) -> str:
        """How a new model cleans texts, unless `--cleaning` says."""
        return "whitespace"

    def for_model(self, heads: Sequence[Head]) -> Self:
        """With the flags under which a finished detector got these heads."""
        return self

    @abstractmethod
    def plan(self, args: Any, texts: Sequence[Text], earlier: Plan | None = None) -> Plan:
        """The heads to train on these rows. `earlier` is the plan of the detector that training goes on from."""

    @abstractmethod
    def label_columns(self, heads: Sequence[Head], label_layout: dict[str, Any]) -> Sequence[str]:
        """A labelled file has at least one of these."""

    @abstractmethod
    def gold(
        self,
        heads: Sequence[Head],
        label_layout: dict[str, Any],
        texts: Sequence[Text],
        unknown: Counter[str] | None = None,
    ) -> dict[str, Gold]:
        """Read the rows' labels. A task whose classes come from the user counts in `unknown` those that it lacks."""

    def one_row_for_each_text(self, label_layout: dict[str, Any], texts: list[Text]) -> list[Text]:
        """Gather rows that are each one annotator's answer."""
        return texts

    @abstractmethod
    def answer_test_file(self, scorer: "Scorer", texts: list[Text], folder: Path) -> None:
        """Write the answers to `--test_file` into `folder`."""

    def check_test_file(self, texts: Sequence[Text]) -> None:  # noqa: B027
        """Find before training what would stop `answer_test_file` after it."""

    def submission_file(self, output: Path) -> Path:
        return output

    def submit(self, scorer: "Scorer", data: Data, output: Path) -> None:
        raise InputError(f"The task {self.name!r} has no submission file.")

    def score(self, gold: Data, predicted: Data) -> dict[str, float]:
        """A submission's official metrics."""
        raise InputError(f"The task {self.name!r} has no submission file.")

    def own_metrics(self, heads: Sequence[Head], data: Labelled) -> Callable[[dict[str, "Decision"]], dict[str, float]]:
        """A function from decisions on `data` to the metrics that this task adds."""
        return lambda _decisions: {}

    def caveat(self, source: str) -> str | None:
        """What everyone must be told about a model trained on this file."""
        return None


def task_named(name: str) -> type[Task]:
    if name not in TASKS:
        raise InputError(f"The task must be one of {listed(TASKS)}, not {name!r}.")
    return TASKS[name]
