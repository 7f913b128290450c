"""`predict --output report.html`: a list of the documents, and a page to print for each."""

from collections.abc import Iterator, Mapping
from datetime import date
from pathlib import Path
from typing import TypedDict

from ...data.io.reader import Example
from ...model.answers import Prediction
from ...model.heads import Head
from ...output.atomic import atomic_file, read_json_object
from ...output.model_files import CALIBRATION_FILE, METRICS_FILE
from ...utils.templates import stream
from ..scorer import Scorer
from ..sentences import MARKED_ABOVE
from .ranking import is_flagged, positive_score
from .tables import Stream
from .wording import FLAG_WORDS


class ErrorRate(TypedDict, total=False):
    """What is known of a model's false positives. It is empty for an ensemble.

    Attributes:
        target: The false-positive rate that the model's threshold was calibrated for.
        precision: The precision that it was calibrated for instead.
        rows: The number of rows that it was calibrated on.
        dev: For a model without such a threshold, the false positives on the dev rows, as `metrics.json` has them.
    """

    target: float | None
    precision: float
    rows: int | None
    dev: Mapping[str, object] | None


class _Document(TypedDict):
    """What the template shows of one text."""

    id: object
    verdict: str
    is_flagged: bool
    score: float | None
    marked_fraction: float | None
    notes: list[tuple[str, str]]
    parts: Iterator[tuple[str, float | None]]


def error_rate(scorer: Scorer) -> ErrorRate:
    """Return what a model's config and folder record about how often it flags texts of the negative class."""
    config = scorer.config
    if config.main_head.fitted.accuse_below is not None:
        calibration = read_json_object(scorer.folder / CALIBRATION_FILE)
        rows = calibration.get("bound_rows")
        if config.target_precision:
            return {"precision": config.target_precision, "rows": rows}
        return {"target": config.target_fpr or calibration.get("target_fpr"), "rows": rows}
    if len(scorer.folders) > 1:
        return {}
    return {"dev": read_json_object(scorer.folder / METRICS_FILE).get("false_positives")}


def _marked_ranges(main: Head, prediction: Prediction) -> Iterator[tuple[int, int, float | None]]:
    """Yield the start, end and score of each marked sentence, or without sentences, of each flagged window.

    Windows are marked only in a flagged text that has several.
    """
    if "spans" in prediction:
        for span in prediction["spans"]:
            if span["score"] > MARKED_ABOVE:
                yield span["start"], span["end"], span["score"]
        return
    windows = prediction.get("windows", [])
    if len(windows) > 1 and is_flagged(main, prediction["heads"][main.name]):
        for window in windows:
            answer = window["heads"][main.name]
            if is_flagged(main, answer):
                yield window["start"], window["end"], positive_score(main, answer)


def _text_parts(main: Head, text: str, prediction: Prediction) -> Iterator[tuple[str, float | None]]:
    """Yield all of a text in consecutive parts, each with its score if it is marked and `None` if it is not."""
    position = 0
    for start, end, score in _marked_ranges(main, prediction):
        yield text[position:start], None
        yield text[start:end], score
        position = end
    yield text[position:], None


def _verdict(main: Head, verdicts: Mapping[str, str], prediction: Prediction) -> str:
    label = prediction["heads"][main.name]["label"]
    if label is None:
        return "Not judged" if "empty" in prediction["flags"] else "Uncertain"
    names = [label] if isinstance(label, str) else label
    return ", ".join(verdicts.get(name, name) for name in names) or "None of the classes"


def _document(main: Head, verdicts: Mapping[str, str], example: Example, prediction: Prediction) -> _Document:
    answer = prediction["heads"][main.name]
    flags = prediction["flags"]
    if "unreadable" in flags:  # which is why it is empty
        flags = [flag for flag in flags if flag != "empty"]
    return {
        "id": example.id,
        "verdict": _verdict(main, verdicts, prediction),
        "is_flagged": is_flagged(main, answer),
        "score": positive_score(main, answer),
        "marked_fraction": prediction.get("machine_share"),
        "notes": [FLAG_WORDS[flag] for flag in flags],
        "parts": _text_parts(main, example.text, prediction),
    }


def write_report(scorer: Scorer, verdicts: Mapping[str, str], source: str, output: Path, answered: Stream) -> None:
    """Write the HTML report.

    Args:
        verdicts: The words to show in place of the names of the main head's classes.
        source: The name of the input.
        answered: It is called twice, for the list and for the pages, so that the texts are never all in memory.
    """
    main = scorer.config.main_head

    def documents() -> Iterator[_Document]:
        for example, prediction in answered():
            yield _document(main, verdicts, example, prediction)

    pieces = stream(
        "inference/formats/report.html.jinja",
        source=Path(source).name or source,
        model=" + ".join(folder.resolve().name for folder in scorer.folders),
        today=date.today().isoformat(),
        negative_label=main.negative_label,
        errors=error_rate(scorer),
        documents=documents,
    )
    with atomic_file(output) as scratch, scratch.open("w", encoding="utf-8", errors="backslashreplace") as file:
        file.writelines(pieces)
