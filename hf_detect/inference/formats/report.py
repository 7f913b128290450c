"""`predict --output report.html`: a list of the documents, and a page to print for each."""

from bisect import bisect_right
from collections.abc import Iterator, Mapping
from datetime import date
from itertools import pairwise
from pathlib import Path
from typing import NamedTuple, TypedDict

from ...output.atomic import atomic_file
from ...utils.templates import stream
from ..scorer import Scorer
from .promise import promise_of
from .tables import Stream
from .verdicts import Verdict, Verdicts, withholds_verdicts
from .wording import FLAG_WORDS, UNCALIBRATED


class _Part(NamedTuple):
    """A stretch of a text, which has a score if it is marked."""

    text: str
    score: float | None
    is_left_out: bool


class _Document(TypedDict):
    """What the template shows of one text."""

    id: object
    verdict: Verdict
    marked_fraction: float | None
    parts: Iterator[_Part]


def _text_parts(text: str, verdict: Verdict) -> Iterator[_Part]:
    """Yield all of a text in consecutive parts. What was left out is never marked, even within a marked window."""
    mark_edges = [edge for start, end, _ in verdict["marks"] for edge in (start, end)]
    left_out_edges = [edge for pair in verdict["left_out"] for edge in pair]
    for start, end in pairwise(sorted({0, *mark_edges, *left_out_edges, len(text)})):
        is_left_out = bisect_right(left_out_edges, start) % 2 == 1
        mark, is_marked = divmod(bisect_right(mark_edges, start), 2)
        score = verdict["marks"][mark][2] if is_marked and not is_left_out else None
        yield _Part(text[start:end], score, is_left_out)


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
                "parts": _text_parts(example.text, verdict),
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
