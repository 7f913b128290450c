"""The official metrics as `evaluate.Metric`s. They have a module of their own because `evaluate` imports torch."""

from collections.abc import Sequence
from typing import Any

import evaluate
from datasets import Features, List, Value

from ..data.io.rows import Row
from ..errors import InputError, quoted_list
from .exist.files import SUBTASKS
from .exist.scoring import VALUE, hard_metrics, soft_metrics, value_matrix
from .pan import task as pan


def _info(description: str | None, feature: Any) -> evaluate.MetricInfo:
    features = Features({"predictions": feature, "references": feature})
    return evaluate.MetricInfo(description=description, citation="", features=features)


class PanMetric(evaluate.Metric):
    """Macro recall, macro F1, micro F1 and accuracy of label numbers from 0 to 5."""

    def _info(self) -> evaluate.MetricInfo:
        return _info(self.__doc__, Value("int64"))

    def _compute(self, predictions: Sequence[int], references: Sequence[int]) -> dict[str, float]:
        return pan.official_metrics(references, predictions)


class ExistMetric(evaluate.Metric):
    """ICM, its norm and F1; or with `soft=True`, ICM-Soft, its norm and cross entropy.

    Predictions and references are the `value`s of the official files for `task`, which is 1.1, 1.2 or 1.3.
    """

    def __init__(self, task: str, *, soft: bool = False, **kwargs: Any) -> None:
        if task not in SUBTASKS:
            raise InputError(f"task must be one of {quoted_list(SUBTASKS)}, not {task!r}.")
        self._subtask, self._soft = SUBTASKS[task], soft
        super().__init__(**kwargs)

    def _info(self) -> evaluate.MetricInfo:
        if self._soft:
            return _info(self.__doc__, {label: Value("float64") for label in self._subtask.labels})
        return _info(self.__doc__, List(Value("string")) if self._subtask.several else Value("string"))

    def _compute(self, predictions: Sequence[Any], references: Sequence[Any]) -> dict[str, float]:
        def matrix(source: str, values: Sequence[Any]) -> Any:
            rows = (Row(source, f"item {number}", {VALUE: value}) for number, value in enumerate(values, 1))
            return value_matrix(self._subtask, rows, self._soft)

        gold, predicted = matrix("references", references), matrix("predictions", predictions)
        return (
            soft_metrics(self._subtask, gold, predicted)
            if self._soft
            else hard_metrics(self._subtask, gold, predicted > 0)
        )
