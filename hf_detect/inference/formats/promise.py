"""What may be said of a model's error rate: what its threshold promises, or else what training measured."""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from ...data.labels.provenance import TRAINED_ON_MODEL_LABELS
from ...model.heads import Head
from ...output.atomic import read_json_object, read_text_or_empty
from ...output.model_files import CALIBRATION_FILE, METRICS_FILE, ONNX_FILE
from ..scorer import Scorer

MEASURE_IT = "Measure it on your own texts before you act."
# By these phrases, a model's card or report says that its metrics are not the saved weights' on true labels.
DISCLAIMERS = {
    "README.md": ("The dev rows have no labels but the teacher", "those of the 4-bit model that was trained"),
    "results/report.html": ("against its teacher&#39;s answers</title>",),
}


@dataclass(frozen=True)
class Promise:
    """A model's error rate in words.

    Attributes:
        paragraph: All that is known of it, and for which texts that holds.
        guarantee: A clause that can follow "so that". It is empty unless the threshold was calibrated for a target.
    """

    paragraph: str
    guarantee: str = ""


def promise_of(scorer: Scorer) -> Promise:
    """Return what a model's config and folder support saying about how often it is wrong."""
    promise = _error_rate(scorer)
    if scorer.config.has_model_labels:
        return replace(promise, paragraph=f"{promise.paragraph} {TRAINED_ON_MODEL_LABELS}")
    return promise


def _error_rate(scorer: Scorer) -> Promise:
    if scorer.config.main_head.fitted.accuse_below is None:
        return Promise(_dev_error_rate(scorer))
    # Earlier releases left an int8 export the threshold of its original. Calibrating an export drops this record.
    if read_json_object(scorer.folder / "results" / "export.json").get("int8"):
        return Promise(f"Its threshold was set before it was quantised, and promises no error rate. {MEASURE_IT}")
    return _threshold_promise(scorer)


def _percent(fraction: float) -> str:
    """Format a fraction with one decimal, or with more if it is a target such as 0.05%."""
    digits = f"{100 * fraction:g}"
    return f"{digits}%" if "." in digits else f"{digits}.0%"


def _negative_texts(main: Head) -> str:
    return "texts that should get no tag" if main.negative_label is None else f"“{main.negative_label}” texts"


def _threshold_promise(scorer: Scorer) -> Promise:
    config = scorer.config
    main = config.main_head
    record = read_json_object(scorer.folder / CALIBRATION_FILE)
    rows = f"{record['bound_rows']} " if record.get("bound_rows") else ""
    calibration_texts = f"the {rows}ones that it was calibrated on"
    are_positive = "should get a tag" if main.negative_label is None else f"are not “{main.negative_label}”"
    target_fpr = config.target_fpr or record.get("target_fpr")  # a config of version 1 holds no target

    if config.target_precision:
        return Promise(
            f"It is set so that at least {_percent(config.target_precision)} of the texts that it accuses "
            f"{are_positive}, at 95% confidence. That holds only where such texts are as common as in "
            f"{calibration_texts}.",
            f"at least {100 * config.target_precision:g}% of its accusations are right",
        )
    if config.target_recall:
        return Promise(
            f"It is set to catch at least {_percent(config.target_recall)} of the texts that {are_positive}, at 95% "
            f"confidence. That holds only for texts like {calibration_texts}, and sets no limit on how many "
            f"{_negative_texts(main)} it accuses.",
            f"it catches at least {100 * config.target_recall:g}% of the texts that {are_positive}",
        )
    if target_fpr:
        return Promise(
            f"It is set to accuse at most {_percent(target_fpr)} of {_negative_texts(main)}, at 95% confidence. "
            f"That holds only for texts like {calibration_texts}.",
            f"at most {100 * target_fpr:g}% of {_negative_texts(main)} are accused",
        )
    if main.fitted.is_two_sided:
        return Promise(f"Its threshold was set by hand, and promises no error rate. {MEASURE_IT}")
    return Promise(f"It has a threshold, but no record of the error rate that this was set for. {MEASURE_IT}")


def _true_dev_metrics(folder: Path) -> dict[str, Any]:
    """Return training's metrics if they were measured on true labels, with the scores that the model gives now."""
    # Earlier releases calibrated a model in its own folder, and left its metrics there.
    if (folder / CALIBRATION_FILE).exists() or (folder / ONNX_FILE).exists():
        return {}
    for name, phrases in DISCLAIMERS.items():
        content = read_text_or_empty(folder / name)
        if any(phrase in content for phrase in phrases):
            return {}
    metrics = read_json_object(folder / METRICS_FILE)
    return {} if metrics.get("labels_are_teachers") else metrics


def _dev_error_rate(scorer: Scorer) -> str:
    """Return the false-positive rate on the dev rows in words, or say that there is none to give."""
    main = scorer.config.main_head
    is_one_stored_model = len(scorer.folders) == 1 and scorer.stamp is not None
    false_positives = _true_dev_metrics(scorer.folder).get("false_positives") if is_one_stored_model else None
    if not main.can_flag:
        return f"It promises no error rate. {MEASURE_IT}"
    if not false_positives:
        return f"That has not been measured for {_negative_texts(main)}. {MEASURE_IT}"
    low, high = false_positives["interval"]
    return (
        f"In training it accused {false_positives['rate']:.1%} of {false_positives['rows']} {_negative_texts(main)} "
        f"that were set aside (95% interval: {low:.1%} to {high:.1%}). It has not been calibrated on your texts, and "
        "on them the rate may be many times higher."
    )
