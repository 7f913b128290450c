"""`pipeline("text-classification")` for a detector. It answers with the main head, by the same code as `Detector`."""

from collections.abc import Iterable, Iterator
from typing import Any

from transformers import TextClassificationPipeline

from .answers import Prediction, RankedClass, answer_texts, main_answer, ranked_classes
from .arrays import on_arrays
from .context import text_from_object
from .scoring import Scoring, padded_batching
from .texts import buffers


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
        """Return the predicted label and the top score, or the `top_k` best classes if the caller gave `top_k`."""
        if function_to_apply is not None:
            raise ValueError("A detector's scores are final probabilities. Leave out function_to_apply.")
        ranked = ranked_classes(prediction)
        if _legacy:  # transformers' name for a call without `top_k`
            return ranked[0] | {"label": main_answer(prediction)["label"]}
        return ranked[:top_k]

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
