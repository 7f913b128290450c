"""`hf-detect predict`: one output row for each input row, streamed, and resumable."""

import json
import logging
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from hashlib import file_digest, sha256
from itertools import islice
from pathlib import Path
from typing import Any

from tqdm.auto import tqdm

from ..data.io.outputs import column_type, flat_prediction, write_rows
from ..data.io.reader import Source, Text
from ..errors import InputError
from ..model.answers import Prediction
from ..model.heads import Head
from ..model.texts import buffers
from ..model_folder import model_files
from ..progress import progress_bar
from .journal import Journal
from .processes import Processes
from .scorer import Scorer

logger = logging.getLogger(__name__)

Answered = tuple[list[Text], list[Prediction]]
Show = Callable[[list[Text], list[Prediction]], None]
# Takes a function that streams each text with its prediction, as often as it is called.
Write = Callable[[Callable[[], Iterator[tuple[Text, Prediction]]]], None]


def answer_of_row(item: Text, prediction: Prediction) -> Prediction:
    faults = [] if item.row.fault is None else ["unreadable", item.row.fault]
    return {"id": item.id, **prediction, "flags": [*prediction["flags"], *faults]}


def print_json_lines(_texts: list[Text], predictions: list[Prediction]) -> None:
    print("\n".join(map(json.dumps, predictions)), flush=True)


class _Survey:
    """A first pass over the input, which finds its faults before any scoring."""

    def __init__(self, texts: Iterable[Text]) -> None:
        self.rows, self._digest = 0, sha256()
        self.id_type = column_type(map(self._note, texts))
        self.digest = self._digest.hexdigest()

    def _note(self, item: Text) -> Any:
        self.rows += 1
        self._digest.update(json.dumps([item.id, item.text, *filter(None, [item.row.fault])]).encode())
        return item.id


def _model_digest(folder: Path) -> dict[str, str]:
    digests = {}
    for name in model_files(folder):
        if name != "README.md":
            with (folder / name).open("rb") as file:
                digests[name] = file_digest(file, "sha256").hexdigest()
    return digests


def _predict(
    scorer: Scorer, texts: Iterable[Text], done: int, total: int, extras: dict[str, bool], processes: Processes
) -> Iterator[Answered]:
    """Processes take turns at the buffers that one process would form, so their batches and answers are its own."""
    remaining = buffers(islice(texts, done, None), lambda item: item.text)
    with progress_bar("Predicting", total, "row", initial=done, disable=not processes.is_main) as progress:
        while turn := list(islice(remaining, processes.count)):
            own = turn[processes.index] if processes.index < len(turn) else []
            answers = processes.gather(scorer.predict([item.text for item in own], **extras) if own else [])
            for buffer, predictions in zip(turn, answers, strict=False):
                yield (
                    buffer,
                    list(map(answer_of_row, buffer, predictions)),
                )
                progress.update(len(buffer))
    processes.part()


def flat_columns(heads: Sequence[Head], id_type: type, windows: bool = False, spans: bool = False) -> dict[str, type]:
    columns = {"id": id_type}
    for head in heads:
        columns[f"{head.name}.label"] = head.answer_type
        columns |= {f"{head.name}.scores.{label}": float for label in head.labels}
    columns |= {"flags": list} | ({"windows": str} if windows else {})
    return columns | ({"machine_share": float, "spans": str} if spans else {})


def _paired(texts: Iterator[Text], batches: Iterable[list[Prediction]]) -> Iterator[tuple[Text, Prediction]]:
    for predictions in batches:
        yield from zip(islice(texts, len(predictions)), predictions, strict=False)


def predict_file(
    scorer: Scorer,
    source: Source,
    output: Path | None,
    text_column: str | None,
    id_column: str | None,
    windows: bool,
    processes: Processes,
    show: Show = print_json_lines,
    spans: bool = False,
    write: Write | None = None,
) -> None:
    """Without `output`, each buffer's predictions go to `show`. With `write`, that makes the file."""
    extras = {"windows": windows} | ({"spans": True} if spans else {})

    def texts() -> Iterator[Text]:
        return source.texts([text_column] if text_column else scorer.text_columns, id_column)

    survey = _Survey(texts())
    if not survey.rows:
        raise InputError(f"{source.name} has no rows. Give a file with at least one.")
    models = list(map(_model_digest, scorer.folders))
    job = {"input": survey.digest, "models": models, "dtype": scorer.precision, **extras}
    if any(other != job for other in processes.gather(job)):
        raise InputError("The processes see different inputs, models or precisions. Give every machine the same.")

    def predict_from(done: int) -> Iterator[Answered]:
        return _predict(scorer, texts(), processes.gather(done)[0], survey.rows, extras, processes)

    if output is None or not processes.is_main:
        for buffer, predictions in predict_from(0):
            if processes.is_main:
                with tqdm.external_write_mode():
                    show(buffer, predictions)
        return

    flags: Counter[str] = Counter()

    def finished(journal: Journal) -> Iterator[list[dict[str, Any]]]:
        rows = 0
        flags.clear()
        for predictions in journal.buffers():
            rows += len(predictions)
            flags.update(flag for prediction in predictions for flag in prediction["flags"])
            yield predictions
        if rows != survey.rows or _Survey(texts()).digest != survey.digest:
            journal.path.unlink()
            raise InputError(f"{source.name} or {journal.path} changed meanwhile. Run it again.")

    try:
        journal = Journal(output, job)
        for _, predictions in predict_from(journal.rows):
            journal.append(predictions)
        if write is not None:
            write(lambda: _paired(texts(), finished(journal)))
        else:
            is_flat, batches = output.suffix.lower() != ".jsonl", finished(journal)
            rows = (list(map(flat_prediction, batch)) if is_flat else batch for batch in batches)
            write_rows(output, rows, flat_columns(scorer.config.heads, survey.id_type, **extras))
    except OSError as error:
        raise InputError(
            f"Cannot write {output}: {error}. Mend that, and the same command goes on from here."
        ) from error
    journal.path.unlink()
    logger.info("Wrote %d rows to %s%s.", survey.rows, output, "".join(f", {n} {flag}" for flag, n in flags.items()))
