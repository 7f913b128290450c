"""`hf-detect predict`: one output row for each input row, streamed, and resumable."""

import json
import logging
import sqlite3
from collections import Counter, deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial
from hashlib import file_digest, sha256
from itertools import chain, islice, zip_longest
from pathlib import Path
from typing import Any

from tqdm.auto import tqdm

from ..data.io.outputs import column_type
from ..data.io.reader import Source, Text
from ..errors import InputError
from ..model.answers import Prediction
from ..model.context import context_of
from ..model.texts import buffers
from ..model_folder import model_files
from ..progress import progress_bar
from .answer_files import Stream, Wanted, flat_columns, write_answers
from .journal import Journal
from .kept_columns import KeptColumns, kept_cells
from .processes import Processes
from .scorer import Scorer
from .urgency import Answered, most_urgent_first

logger = logging.getLogger(__name__)

Show = Callable[[list[Text], list[Prediction]], None]


def answer_of_row(item: Text, prediction: Prediction) -> Prediction:
    faults = [] if item.row.fault is None else ["unreadable", item.row.fault]
    return {"id": item.id, **prediction, "flags": [*prediction["flags"], *faults]}


def print_json_lines(_texts: list[Text], predictions: list[Prediction]) -> None:
    print("\n".join(json.dumps(prediction, default=str) for prediction in predictions), flush=True)


def _scored_part(item: Text) -> bytes:
    """All of a row that its prediction depends on."""
    return json.dumps([item.id, item.text, *filter(None, [item.row.fault, context_of(item.text)])]).encode()


class _Survey:
    """A first pass over the input, which finds its faults before any scoring. Each of `notes` sees every row."""

    def __init__(self, texts: Iterable[Text], *notes: Callable[[Text], Any]) -> None:
        self.rows, self._digest, self._notes = 0, sha256(), notes
        self.has_own_ids = True
        self.id_type = column_type(map(self._note, texts))
        self.digest = self._digest.hexdigest()

    def _note(self, item: Text) -> Any:
        self.rows += 1
        self.has_own_ids &= item.row.values.get("id") == item.id
        self._digest.update(_scored_part(item))
        for note in self._notes:
            note(item)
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
) -> Iterator[tuple[list[Text], list[Prediction]]]:
    """Processes take turns at the buffers that one process would form, so their batches and answers are its own."""
    remaining = buffers(islice(texts, done, None), lambda item: item.text)
    with progress_bar("Predicting", total, "row", initial=done, disable=not processes.is_main) as progress:
        while turn := list(islice(remaining, processes.count)):
            own = turn[processes.index] if processes.index < len(turn) else []
            answers = processes.gather(scorer.predict([item.text for item in own], **extras) if own else [])
            for buffer, predictions in zip(turn, answers, strict=False):
                yield buffer, list(map(answer_of_row, buffer, predictions))
                progress.update(len(buffer))
    processes.part()


class Job:
    """The rows of one input, and what is wanted for them. Making one reads them all once, and shows each to `notes`."""

    def __init__(
        self,
        scorer: Scorer,
        source: Source,
        wanted: Wanted,
        processes: Processes,
        columns: tuple[str | None, str | None] = (None, None),
        notes: Sequence[Callable[[Text], Any]] = (),
    ) -> None:
        """`columns` are those of the texts and of the ids."""
        self.scorer, self.source, self.wanted, self.processes = scorer, source, wanted, processes
        self._texts = partial(scorer.texts_of, source, *columns)
        self._kept = KeptColumns(wanted.keep_columns or ())
        self._survey = _Survey(self._texts(), *notes, *[self._kept.note] * (wanted.keep_columns is not None))
        self._kept.check()
        if not self._survey.rows:
            raise InputError(f"{source.name} has no rows. Give a file with at least one.")
        models = list(map(_model_digest, scorer.folders))
        self._identity = {"input": self._survey.digest, "models": models, "dtype": scorer.precision, **wanted.extras}
        if any(other != self._identity for other in processes.gather(self._identity)):
            raise InputError("The processes see different inputs, models or precisions. Give every machine the same.")

    def _predict_from(self, done: int) -> Iterator[tuple[list[Text], list[Prediction]]]:
        done, rows = self.processes.gather(done)[0], self._survey.rows
        return _predict(self.scorer, self._texts(), done, rows, self.wanted.extras, self.processes)

    def _as_wanted(self, answered: Iterator[Answered]) -> Iterator[Answered]:
        if (names := self.wanted.keep_columns) is not None:
            answered = ((item, own | {"columns": kept_cells(item.row, names)}) for item, own in answered)
        return most_urgent_first(self.scorer.config.heads[0], answered) if self.wanted.sort else answered

    def help_main_process(self) -> None:
        deque(self._predict_from(0), maxlen=0)

    def show(self, show: Show) -> None:
        """Each buffer as soon as it is answered, unless the rows are to be sorted."""
        answered = (zip(*buffer, strict=True) for buffer in self._predict_from(0))
        batches: Iterable[list[Answered]] = (list(self._as_wanted(own)) for own in answered)
        if self.wanted.sort:
            batches = buffers(self._as_wanted(chain.from_iterable(answered)), lambda pair: pair[0].text)
        for batch in batches:
            with tqdm.external_write_mode():
                show([item for item, _ in batch], [prediction for _, prediction in batch])

    def _write_table(self, output: Path, answered: Stream) -> None:
        kept = {name: kind for name, kind in self._kept.types.items() if name != "id" or not self._survey.has_own_ids}
        write_answers(
            output, answered(), flat_columns(self.scorer.config.heads, self._survey.id_type, self.wanted), kept
        )

    def write(self, output: Path, write: Callable[[Path, Stream], None] | None = None) -> None:
        """By default as JSON Lines, CSV or Parquet."""
        flags, survey = Counter[str](), self._survey

        def finished() -> Iterator[Answered]:
            digest, are_paired = sha256(), True
            flags.clear()
            for item, prediction in zip_longest(self._texts(), chain.from_iterable(journal.buffers())):
                if item is None or prediction is None:
                    are_paired = False
                    break
                digest.update(_scored_part(item))
                flags.update(prediction["flags"])
                yield item, prediction
            if not are_paired or digest.hexdigest() != survey.digest:
                journal.path.unlink()
                raise InputError(f"{self.source.name} or {journal.path} changed meanwhile. Run it again.")

        try:
            journal = Journal(output, self._identity)
            for _, predictions in self._predict_from(journal.rows):
                journal.append(predictions)
            (write or self._write_table)(output, lambda: self._as_wanted(finished()))
        except (OSError, sqlite3.OperationalError) as error:
            raise InputError(
                f"Cannot write {output}: {error}. Mend that, and the same command goes on from here."
            ) from error
        journal.path.unlink()
        counts = "".join(f", {count} {flag}" for flag, count in flags.items())
        logger.info("Wrote %d rows to %s%s.", survey.rows, output, counts)
