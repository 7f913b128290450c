"""How closely an export follows its original, and the texts on which that is measured."""

from typing import NotRequired, TypedDict

from ...data.io.reader import Data, read_examples
from ...errors import InputError
from ...inference.scorer import Scorer

# An export in floating point is refused if a score differs from the original's by more than this.
FLOAT_TOLERANCE = 1e-3
MAX_CHECK_TEXTS = 1000


class Agreement(TypedDict):
    """How closely an export follows the original. `export.json` stores it, with `int8`.

    Attributes:
        same_label: The fraction of the texts that get the same label from the main head.
        same_flag: For a stock classifier that can flag texts, the fraction that both or neither flag.
        mean_score_difference, max_score_difference: Over all texts and heads, of the class whose score differs most.
    """

    texts_checked: int
    same_label: float
    same_flag: NotRequired[float]
    mean_score_difference: float
    max_score_difference: float


def texts_to_check(check_file: Data, original: Scorer) -> list[str]:
    """Return the file's first texts, and a very long and a very short one."""
    texts = [example.text for example in read_examples(check_file, original.text_columns)[:MAX_CHECK_TEXTS]]
    # A graph can hold for the lengths it was traced with and fail for others.
    long_text = " ".join(texts)[: 20 * original.config.window_length]
    return [*texts, long_text, texts[0][:5]]


def check_difference(difference: float) -> None:
    """Raise an `InputError` unless the largest difference of a score is within the tolerance. NaN is not."""
    if not difference <= FLOAT_TOLERANCE:
        raise InputError(f"The export's scores are off by up to {difference:.3g}, so it was not kept.")
