"""Where the answers to `--test_file` go."""

import logging
import re
from collections.abc import Sequence
from pathlib import Path

from ..data.io.reader import Example
from ..inference.scorer import Scorer
from ..output.directory import OutputDir
from ..tasks.base import Task

logger = logging.getLogger(__name__)

RESULTS = "results"
PACKAGE = Path(__file__).parents[1]
# The shared tasks publish JSON or JSON Lines, whose ids are UUIDs or serial numbers, such as 17 or "test-17".
OFFICIAL_SUFFIXES = {".json", ".jsonl"}
OFFICIAL_ID = re.compile(r"(?P<prefix>[a-z]{0,5}[-_]?)\d+|[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}")


def _has_users_ids(task: Task, examples: Sequence[Example]) -> bool:
    """Return whether the ids are not row numbers, the packaged sample's, or those of a shared task's official file."""
    source = Path(examples[0].row.source)
    if source.is_relative_to(PACKAGE) or all(example.id == number for number, example in enumerate(examples)):
        return False
    suffixes = set(map(str.lower, source.suffixes))  # rows in memory have none
    if not task.is_shared_task or (suffixes and not suffixes & OFFICIAL_SUFFIXES):
        return True
    matches = [OFFICIAL_ID.fullmatch(str(example.id)) for example in examples]
    return not all(matches) or len({match["prefix"] for match in matches if match}) > 1


class TestAnswers:
    """The answers to a test file.

    They go into the model's `results`. People share that folder as it is, so answers that carry the user's ids go
    beside it, into `OUTPUT_DIR-answers`.
    """

    def __init__(self, task: Task, examples: list[Example], output: Path) -> None:
        self._task = task
        self._examples = examples
        if _has_users_ids(task, examples):
            model = output.resolve()
            self._output_dir = model.with_name(f"{model.name}-answers")
            self._folder = self._output_dir
            self._patterns = [pattern.removeprefix(f"{RESULTS}/") for pattern in task.answers]
        else:
            self._output_dir = output
            self._folder = output / RESULTS
            self._patterns = list(task.answers)

    def check(self, inputs: Sequence[object]) -> None:
        """Refuse before training if an input, or a file that is not ours, has the name of an answer."""
        with OutputDir.open(self._output_dir, inputs) as out:
            out.check_can_write(self._patterns)

    def write(self, scorer: Scorer) -> None:
        """Answer the test file with the finished model."""
        with OutputDir.open(self._output_dir) as out, out.writing_in_place(self._patterns):
            self._task.answer_test_file(scorer, self._examples, self._folder)
        logger.info("The answers to --test_file are in %s.", self._folder)
