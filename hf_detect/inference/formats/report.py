"""`predict --output report.html`: a list of the documents, and a page to print for each."""

from collections.abc import Iterator, Mapping, Sequence
from datetime import date
from pathlib import Path
from typing import TypedDict

from ...output.atomic import atomic_file
from ...utils.templates import stream
from ..scorer import Scorer
from .promise import promise_of
from .tables import Stream
from .verdicts import Mark, Verdict, Verdicts, withholds_verdicts
from .wording import FLAG_WORDS, UNCALIBRATED


class _Document(TypedDict):
    """What the template shows of one text."""

    id: object
    verdict: Verdict
    marked_fraction: float | None
    parts: Iterator[tuple[str, float | None]]


def _text_parts(text: str, marks: Sequence[Mark]) -> Iterator[tuple[str, float | None]]:
    """Yield all of a text in consecutive parts, each with its score if it is marked and `None` if it is not."""
    position = 0
    for start, end, score in marks:
        yield text[position:start], None
        yield text[start:end], score
        position = end
    yield text[position:], None


def write_report(scorer: Scorer, class_words: Mapping[str, str], source: str, output: Path, answered: Stream) -> None:
    """Write the HTML report.

    Args:
        class_words: The words to show in place of the names of the main head's classes.
        source: The name of the input.
        answered: It is called twice, for the list and for the pages, so that the texts are never all in memory.
    """
    config = scorer.config
    verdicts = Verdicts(config, class_words, promise_of(scorer))
    _, how_to_calibrate = FLAG_WORDS[UNCALIBRATED]

    def documents() -> Iterator[_Document]:
        for example, prediction in answered():
            verdict = verdicts.of(example.text, prediction)
            yield {
                "id": example.id,
                "verdict": verdict,
                "marked_fraction": prediction.get("machine_share") if verdict["outcome"] == "flagged" else None,
                "parts": _text_parts(example.text, verdict["marks"]),
            }

    pieces = stream(
        "inference/formats/report.html.jinja",
        source=Path(source).name or source,
        model=" + ".join(folder.resolve().name for folder in scorer.folders),
        today=date.today().isoformat(),
        negative_label=config.main_head.negative_label,
        promise=verdicts.promise.paragraph,
        how_to_calibrate=how_to_calibrate if withholds_verdicts(config) else None,
        documents=documents,
    )
    with atomic_file(output) as scratch, scratch.open("w", encoding="utf-8", errors="backslashreplace") as file:
        file.writelines(pieces)
