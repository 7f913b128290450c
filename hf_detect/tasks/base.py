"""What a task must say about itself."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from ..data.gold import Gold, Labelled
from ..data.reader import Text
from ..model.heads import Head
from ..training.plan import Plan
from ..training.settings import Settings

if TYPE_CHECKING:
    from ..inference.scorer import Scorer
    from ..model.decisions import Decision


class Task(ABC):
    name: str
    settings_type: type[Settings]
    text_columns: Sequence[str] = ("text",)
    min_words = 5

    @abstractmethod
    def defaults(self, given: dict[str, Any]) -> dict[str, Any]:
        """Settings and `TrainingArguments` that hold unless given. They may depend on those that were."""

    @abstractmethod
    def plan(self, settings: Any, texts: Sequence[Text]) -> Plan:
        """The heads to train on these rows."""

    @abstractmethod
    def gold(self, heads: Sequence[Head], label_layout: dict[str, Any], texts: Sequence[Text]) -> dict[str, Gold]:
        """Read the rows' labels."""

    @abstractmethod
    def answer_test_file(self, scorer: "Scorer", settings: Any, folder: Path) -> None:
        """Write the answers to `--test_file` into `folder`."""

    def check_test_file(self, settings: Any, texts: Sequence[Text]) -> None:  # noqa: B027
        """Find before training what would stop `answer_test_file` after it."""

    def own_metrics(self, heads: Sequence[Head], data: Labelled) -> Callable[[dict[str, "Decision"]], dict[str, float]]:
        """A function from decisions on `data` to the metrics that this task adds."""
        return lambda _decisions: {}

    def caveat(self, settings: Any) -> str | None:
        """What everyone must be told about a model trained with these settings."""
        return None
