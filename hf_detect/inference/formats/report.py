"""`predict --output report.html`: a list of the documents, and a page to print for each."""

from collections.abc import Callable, Iterator, Mapping
from datetime import date
from pathlib import Path
from typing import Any

from ...data.io.reader import Example
from ...model.answers import Prediction, SentenceScore, WindowPrediction
from ...model.heads import Head
from ...output.atomic import atomic_file, read_json_object
from ...output.model_files import CALIBRATION_FILE, METRICS_FILE
from ...utils.templates import stream
from ..scorer import Scorer
from ..sentences import MARKED_ABOVE
from .ranking import is_flagged, positive_score
from .wording import FLAG_WORDS


def error_rate(scorer: Scorer) -> dict[str, Any]:
    """What is known of how often innocent texts are accused: a `target` with its rows, or what was found on `dev`."""
    if scorer.config.main_head.fitted.accuse_below is not None:
        figures = read_json_object(scorer.folder / CALIBRATION_FILE)
        if precision := scorer.config.target_precision:
            return {"precision": precision, "rows": figures.get("bound_rows")}
        return {"target": scorer.config.target_fpr or figures.get("target_fpr"), "rows": figures.get("bound_rows")}
    return (
        {"dev": read_json_object(scorer.folder / METRICS_FILE).get("false_positives")}
        if len(scorer.folders) == 1
        else {}
    )


def _parts(main: Head, text: str, prediction: Prediction) -> Iterator[tuple[str, float | None]]:
    """All of the text, in pieces. The marked ones have a score."""
    marked: list[tuple[SentenceScore | WindowPrediction, float | None]] = [
        (own, own["score"]) for own in prediction.get("spans", ()) if own["score"] > MARKED_ABOVE
    ]
    if len(windows := prediction.get("windows", ())) > 1 and is_flagged(main, prediction["heads"][main.name]):
        answers = ((own, own["heads"][main.name]) for own in windows if "spans" not in prediction)
        marked += [(own, positive_score(main, answer)) for own, answer in answers if is_flagged(main, answer)]
    done = 0
    for span, score in marked:
        yield from ((text[done : span["start"]], None), (text[span["start"] : span["end"]], score))
        done = span["end"]
    yield text[done:], None


def write_report(
    scorer: Scorer,
    verdicts: Mapping[str, str],
    source: str,
    output: Path,
    answered: Callable[[], Iterator[tuple[Example, Prediction]]],
) -> None:
    main = scorer.config.main_head

    def documents() -> Iterator[dict[str, Any]]:
        for item, prediction in answered():
            answer, flags = prediction["heads"][main.name], prediction["flags"]
            labels = [answer["label"]] if isinstance(answer["label"], str) else answer["label"]
            verdict = "Not judged" if "empty" in flags else "Uncertain"
            if labels is not None:
                verdict = ", ".join(verdicts.get(label, label) for label in labels) or "None of the classes"
            yield {
                "id": item.id,
                "verdict": verdict,
                "accused": is_flagged(main, answer),
                "score": positive_score(main, answer),
                "share": prediction.get("machine_share"),
                "notes": [FLAG_WORDS[flag] for flag in flags if flag != "empty" or "unreadable" not in flags],
                "parts": _parts(main, item.text, prediction),
            }

    pieces = stream(
        "inference/formats/report.html.jinja",
        source=Path(source).name or source,
        model=" + ".join(folder.resolve().name for folder in scorer.folders),
        today=date.today().isoformat(),
        innocent=main.negative_label,
        errors=error_rate(scorer),
        documents=documents,
    )
    with atomic_file(output) as scratch, scratch.open("w", encoding="utf-8", errors="backslashreplace") as file:
        file.writelines(pieces)
