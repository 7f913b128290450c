"""What a calibrated model's folder says of its calibration: `calibration.json`, and a section of the card."""

from typing import TypedDict


class CalibrationResults(TypedDict, total=False):
    """The content of `calibration.json`, which has the keys of the steps that were taken.

    It also has `HEAD_temperature` for each head, and `accuse_below_under_N_words` for each band of lengths. And it has
    the `recall`, the `false_positive_rate` and the `uncertain_share` on the calibration rows, `_before` and `_after`.

    Attributes:
        temperature_rows, bound_rows: How many rows the temperatures and the threshold were fitted on.
        threshold: A text is flagged if its `1 - P(negative)` is over this.
        accuse_below: The same threshold, on `P(negative)`.
        strictest: The value of the column `bound_by` whose rows needed the strictest threshold.
        share_not_innocent: The fraction of the rows that are not of the negative class.
        languages, min_words, max_words: The scope.
    """

    temperature_rows: int
    calibration_error_before: float
    calibration_error_after: float
    target_fpr: float
    target_precision: float
    target_recall: float
    bound_rows: int
    threshold: float
    accuse_below: float
    bound_by: str
    strictest: str
    precision_on_these_rows: float
    caught_on_these_rows: float
    share_not_innocent: float
    languages: str
    min_words: int
    max_words: int


def card_paragraphs(results: CalibrationResults) -> list[str]:
    """Return the paragraphs of the card's section on calibration."""
    first = "The metrics above are from before calibration."
    if "calibration_error_after" in results:
        first += (
            f" Temperatures were then tried on {results['temperature_rows']} other rows, and kept where they helped. "
            f"In cross-validation there, the calibration error went from {results['calibration_error_before']:.1%} "
            f"to {results['calibration_error_after']:.1%}."
        )
    paragraphs = [first]
    if "threshold" in results:
        paragraphs.append(_promise(results))
    if "max_words" in results:
        too_short = f"under {results['min_words']} or " if results["min_words"] else ""
        language = f", or is in another language than `{results['languages']}`" if results["languages"] else ""
        paragraphs.append(
            f"A text gets no verdict if it has {too_short}over {results['max_words']} words"
            f"{language}. Its label is then null, and a flag gives the reason."
        )
    return paragraphs


def _promise(results: CalibrationResults) -> str:
    """Return what the threshold promises, and for which texts."""
    if "target_fpr" in results:
        promise = f"keeps the false-positive rate under {100 * results['target_fpr']:g}%"
    elif "target_precision" in results:
        promise = f"keeps the precision over {100 * results['target_precision']:g}%"
    elif "target_recall" in results:
        promise = f"keeps the recall over {100 * results['target_recall']:g}%"
    else:
        return f"The threshold was set to {results['threshold']:g} by hand. It promises no error rate."
    text = (
        f"On {results['bound_rows']} rows that training never saw, a threshold was set that {promise} at 95% "
        "confidence. That holds only for text like those rows"
    )
    if "share_not_innocent" in results:
        text += f", of which {results['share_not_innocent']:.0%} were not of the negative class"
    text += "."
    if "bound_by" in results:
        text += " It is the strictest of the thresholds for each kind of writer among them."
    return text
