"""`pipeline("text-classification")` for a detector. It answers with the main head, by the same code as `Detector`."""

from collections.abc import Iterable, Iterator
from typing import Any

from transformers import Pipeline, PreTrainedModel, TextClassificationPipeline
from transformers.pipelines import PIPELINE_REGISTRY

from .answers import Prediction, RankedClass, answer_texts, main_answer, ranked_classes
from .arrays import on_arrays
from .context import text_from_object
from .scoring import Scoring, padded_batching
from .texts import buffers

STOCK_PIPELINE = f"{TextClassificationPipeline.__module__}.{TextClassificationPipeline.__name__}"


class DetectorPipeline(TextClassificationPipeline):
    """A pipeline that returns `label` and `score`, and `flags` where there are any. `top_k` lists classes by score."""

    def check_model_type(self, supported_models: object) -> None:
        """Skip the check, since a detector is in none of transformers' lists of models."""

    def preprocess(self, inputs: object, **_tokenizer_options: object) -> str:
        """Return one input as a text, with its context attached. `_forward` tokenises many of them at a time."""
        if isinstance(inputs, dict):
            return text_from_object(inputs, self.model.config.context_columns)
        if inputs is None:
            return ""
        if not isinstance(inputs, str):
            raise TypeError(f"A detector takes one text at a time, not {type(inputs).__name__}.")
        return inputs

    def _forward(self, texts: list[str]) -> list[Prediction]:
        config = self.model.config
        scoring = Scoring(texts, self.tokenizer, config, padded_batching(self.device.type))
        outputs = scoring.batches.run(config, on_arrays(self.model.encode, self.device))
        return answer_texts(config, texts, scoring.join_windows(outputs))

    def postprocess(
        self, prediction: Prediction, function_to_apply: object = None, top_k: int | None = 1, _legacy: bool = True
    ) -> RankedClass | list[RankedClass]:
        """Return the predicted label and its score, or `ranked_classes` if the caller gave `top_k`."""
        if function_to_apply is not None:
            raise ValueError("A detector's scores are final probabilities. Leave out function_to_apply.")
        if _legacy:  # transformers' name for a call without `top_k`
            return ranked_classes(prediction, 1)[0] | {"label": main_answer(prediction)["label"]}
        return ranked_classes(prediction, top_k)

    def get_iterator(
        self,
        inputs: Iterable[object],
        _num_workers: int,
        _batch_size: int,
        _preprocess_params: object,
        _forward_params: object,
        postprocess_params: dict[str, Any],
    ) -> Iterator[RankedClass | list[RankedClass]]:
        """Yield the answer for each input. Texts are batched by their length, whatever `batch_size` says."""
        for texts in buffers(map(self.preprocess, inputs), str):
            for prediction in self.forward(texts):
                yield self.postprocess(prediction, **postprocess_params)

    def run_single(
        self, inputs: object, preprocess_params: object, forward_params: object, postprocess_params: dict[str, object]
    ) -> RankedClass | list[RankedClass]:
        """Return the answer for one input."""
        return next(self.get_iterator([inputs], 0, 1, preprocess_params, forward_params, postprocess_params))


class _PipelineForModel(TextClassificationPipeline):
    """Stands in for the stock class in transformers' registry. It builds that class for any model but a detector."""

    def __new__(cls, *, model: PreTrainedModel, **options: Any) -> Pipeline:
        # Each detector brings its class, since each folder may hold another version of this code.
        return getattr(model, "_pipeline_class", TextClassificationPipeline)(model=model, **options)


def register_for_loaded_models() -> None:
    """Make `pipeline("text-classification", model=loaded_detector)` build a `DetectorPipeline`.

    transformers looks for a model's own pipeline only if it gets the model's name. Its stock one would apply neither
    the threshold nor the scope, and so would flag texts that the model does not.
    """
    task = PIPELINE_REGISTRY.supported_tasks["text-classification"]
    if task["impl"] in (TextClassificationPipeline, STOCK_PIPELINE):
        task["impl"] = _PipelineForModel
