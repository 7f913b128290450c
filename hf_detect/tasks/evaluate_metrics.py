"""The official metrics as `evaluate.Metric`s. They are in a separate module because `evaluate` imports torch."""

from collections.abc import Sequence

import evaluate
import numpy as np
from datasets import Features, List, Value

from ..data.io.rows import Row
from ..errors import InputError, quoted_list
from .exist.files import SUBTASKS
from .exist.scoring import VALUE, hard_metrics, soft_metrics, value_matrix
from .pan import task as pan


def _metric_info(description: str | None, feature: object) -> evaluate.MetricInfo:
    """Return the description of a metric whose predictions and references are both of this `datasets` feature."""
    features = Features({"predictions": feature, "references": feature})
    return evaluate.MetricInfo(description=description, citation="", features=features)


class PanMetric(evaluate.Metric):
    """The official metrics of PAN 2025's human-AI collaborative text classification, as an `evaluate.Metric`.

    `PanMetric().compute(predictions=..., references=...)` takes two lists of label numbers from 0 to 5, and returns
    `macro_recall`, `macro_f1`, `micro_f1` and `accuracy`.
    """

    def _info(self) -> evaluate.MetricInfo:
        return _metric_info(self.__doc__, Value("int64"))

    def _compute(self, predictions: Sequence[int], references: Sequence[int]) -> dict[str, float]:
        return pan.official_metrics(references, predictions)


class ExistMetric(evaluate.Metric):
    """The official metrics of EXIST 2025's task 1, as an `evaluate.Metric`.

    `compute(predictions=..., references=...)` takes two lists of the `value`s in the official files. A hard value is a
    class, or in subtask 1.3 a list of classes, and a soft one is a dict with the probability of each class. The hard
    metrics are `icm`, `icm_norm` and `f1`. The soft ones are `icm_soft`, `icm_soft_norm` and, except in subtask 1.3,
    `cross_entropy`.

    Args:
        task: The subtask: `"1.1"`, `"1.2"` or `"1.3"`.
        soft: Score probabilities in place of classes.
        **kwargs: Passed on to `evaluate.Metric`.
    """

    def __init__(self, task: str, *, soft: bool = False, **kwargs: object) -> None:
        if task not in SUBTASKS:
            raise InputError(f"task must be one of {quoted_list(SUBTASKS)}, not {task!r}.")
        self._subtask = SUBTASKS[task]
        self._soft = soft
        super().__init__(**kwargs)

    def _info(self) -> evaluate.MetricInfo:
        if self._soft:
            return _metric_info(self.__doc__, {label: Value("float64") for label in self._subtask.labels})
        return _metric_info(self.__doc__, List(Value("string")) if self._subtask.is_multi_label else Value("string"))

    def _compute(self, predictions: Sequence[object], references: Sequence[object]) -> dict[str, float]:
        gold = self._as_matrix("references", references)
        predicted = self._as_matrix("predictions", predictions)
        if self._soft:
            return soft_metrics(self._subtask, gold, predicted)
        return hard_metrics(self._subtask, gold, predicted > 0)

    def _as_matrix(self, source: str, values: Sequence[object]) -> np.ndarray:
        """Return the values with one column for each label. `source` is what an error calls them."""
        rows = (Row(source, f"item {number}", {VALUE: value}) for number, value in enumerate(values, 1))
        return value_matrix(self._subtask, rows, self._soft)
