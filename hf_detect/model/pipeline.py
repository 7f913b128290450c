"""`pipeline("text-classification")` for a detector: its main head, by the same path as every other route."""

from collections.abc import Iterable, Iterator
from typing import Any

from transformers import TextClassificationPipeline

from .answers import Prediction, answer_texts, ranked_classes
from .arrays import on_arrays
from .context import text_from_object
from .scoring import Scoring, padded_batching
from .texts import buffers


class DetectorPipeline(TextClassificationPipeline):
    """Answers `{"label", "score"}`, and `"flags"` where there are any. `top_k` lists classes by score."""

    def check_model_type(self, supported_models: Any) -> None:
        """A detector is in none of the library's lists of models."""

    def preprocess(self, inputs: Any, **_tokenizer_options: Any) -> str:
        text = text_from_object(inputs, self.model.config.context_columns) if isinstance(inputs, dict) else inputs
        if text is not None and not isinstance(text, str):
            raise TypeError(f"A detector takes one text at a time, not {type(inputs).__name__}.")
        return "" if text is None else text

    def _forward(self, texts: list[str]) -> list[Prediction]:
        config = self.model.config
        scoring = Scoring(texts, self.tokenizer, config, padded_batching(self.device.type))
        outputs = scoring.batches.run(config, on_arrays(self.model.encode, self.device))
        return answer_texts(config, texts, scoring.joined(outputs))

    def postprocess(
        self, prediction: Prediction, function_to_apply: Any = None, top_k: int | None = 1, _legacy: bool = True
    ) -> Any:
        if function_to_apply is not None:
            raise ValueError("A detector's scores are final probabilities. Leave out function_to_apply.")
        ranked = ranked_classes(prediction)
        return ranked[0] | {"label": next(iter(prediction["heads"].values()))["label"]} if _legacy else ranked[:top_k]

    def get_iterator(
        self, inputs: Iterable[Any], _workers: int, _batch_size: int, _before: Any, _during: Any, after: dict[str, Any]
    ) -> Iterator[Any]:
        for texts in buffers(map(self.preprocess, inputs), str):
            for prediction in self.forward(texts):
                yield self.postprocess(prediction, **after)

    def run_single(self, inputs: Any, before: Any, during: Any, after: dict[str, Any]) -> Any:
        return next(self.get_iterator([inputs], 0, 1, before, during, after))
