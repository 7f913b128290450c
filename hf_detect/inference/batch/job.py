"""`hf-detect predict`: one output row for each input row, streamed, and resumable."""

import json
import logging
import sys
from collections import Counter, deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import nullcontext
from functools import cached_property, partial
from hashlib import sha256
from itertools import chain, islice
from pathlib import Path
from typing import Any, cast

from tqdm.auto import tqdm

from ...data.io.outputs import Serialised, column_type
from ...data.io.reader import Example, Source
from ...errors import InputError
from ...model.answers import Prediction
from ...model.context import context_of
from ...model.texts import buffers
from ...output.files import OutputFiles
from ...settings.prediction import PredictOptions
from ...utils.progress import progress_bar
from ..formats.kept_columns import KeptColumns, kept_cells
from ..formats.ranking import Answered, in_review_order
from ..formats.tables import Stream, flat_columns, write_answers
from ..model_folders import model_digest
from ..scorer import Scorer
from .journal import Journal
from .processes import Processes
from .repeats import Repeats
from .streaming import answer_rows

logger = logging.getLogger(__name__)

Show = Callable[[list[Example], list[Prediction]], None]


def print_json_lines(_texts: list[Example], predictions: list[Prediction]) -> None:
    print("\n".join(json.dumps(prediction, default=str) for prediction in predictions), flush=True)


def _scored_part(item: Example) -> bytes:
    """All of a row that its prediction depends on."""
    return json.dumps([item.id, item.text, *filter(None, [item.row.fault, context_of(item.text)])]).encode()


def _replayed(journal: Journal, texts: Iterator[Example]) -> Iterator[tuple[list[Example], list[Prediction]]]:
    for predictions in journal.buffers():
        if len(rows := list(islice(texts, len(predictions)))) == len(predictions):
            yield rows, predictions


class _Survey:
    """A first pass over the input, which finds its faults before any scoring. Each of `notes` sees every row."""

    def __init__(self, texts: Iterable[Example], *notes: Callable[[Example], Any]) -> None:
        self.rows, self._digest, self._notes = 0, sha256(), notes
        self.has_own_ids = True
        self.id_type = column_type(map(self._note, texts))
        self.digest = self._digest.hexdigest()

    def _note(self, item: Example) -> Any:
        self.rows += 1
        self.has_own_ids &= item.row.values.get("id") == item.id
        self._digest.update(_scored_part(item))
        for note in self._notes:
            note(item)
        return item.id


class PredictionJob:
    """The rows of one input, and what is wanted for them. Making one reads them all once, and shows each to `notes`."""

    def __init__(
        self,
        scorer: Scorer,
        source: Source,
        options: PredictOptions,
        processes: Processes,
        notes: Sequence[Callable[[Example], Any]] = (),
    ) -> None:
        self.scorer = scorer
        self.source = source
        self.options = options
        self.processes = processes
        self._texts = partial(scorer.texts_of, source, options.text_column, options.id_column)
        self._kept = KeptColumns(options.keep_columns or ())
        self._survey = _Survey(self._texts(), *notes, *[self._kept.note] * (options.keep_columns is not None))
        self._kept.check()
        if not self._survey.rows:
            raise InputError(f"{source.name} has no rows. Give a file with at least one.")
        if processes.count > 1 and any(other != self._identity for other in processes.gather(self._identity)):
            raise InputError("The processes see different inputs, models or precisions. Give every machine the same.")

    @cached_property
    def _identity(self) -> dict[str, Any]:
        models = list(map(model_digest, self.scorer.folders))
        return {
            "input": self._survey.digest,
            "models": models,
            "dtype": self.scorer.precision,
            **self.options.model_outputs,
        }

    def _answer(self, journal: Journal | None = None) -> Iterator[tuple[list[Example], list[Prediction]]]:
        """First the buffers that the journal holds, which later rows may repeat. The others are added to it."""
        texts, repeats = self._texts(), Repeats()
        done = self.processes.gather(journal.rows if journal else 0)[0]
        if journal:
            for rows, predictions in _replayed(journal, texts):
                repeats.note(rows).remember(predictions)
                yield rows, predictions
        else:
            deque(map(repeats.note, buffers(islice(texts, done), lambda item: item.text)), maxlen=0)
        options = {"initial": done, "disable": not self.processes.is_main}
        with progress_bar("Predicting", self._survey.rows, "row", **options) as progress:
            for rows, predictions in answer_rows(self.scorer, texts, self.options, self.processes, repeats):
                if journal:
                    predictions = cast(list[Prediction], [Serialised(prediction) for prediction in predictions])
                    journal.append(predictions)
                progress.update(len(rows))
                yield rows, predictions

    def _as_wanted(self, answered: Iterator[Answered]) -> Iterator[Answered]:
        if (names := self.options.keep_columns) is not None:
            answered = ((item, own | {"columns": kept_cells(item.row, names)}) for item, own in answered)
        return in_review_order(self.scorer.config.main_head, answered) if self.options.sort else answered

    def help_main_process(self) -> None:
        deque(self._answer(), maxlen=0)

    def show(self, show: Show) -> None:
        """Each buffer as soon as it is answered, unless the rows are to be sorted."""
        answered = (zip(*buffer, strict=True) for buffer in self._answer())
        batches: Iterable[list[Answered]] = (list(self._as_wanted(own)) for own in answered)
        if self.options.sort:
            batches = buffers(self._as_wanted(chain.from_iterable(answered)), lambda pair: pair[0].text)
        for batch in batches:
            with tqdm.external_write_mode() if sys.stdout.isatty() else nullcontext():
                show([item for item, _ in batch], [prediction for _, prediction in batch])

    def _write_table(self, output: Path, answered: Stream) -> None:
        kept = {name: kind for name, kind in self._kept.types.items() if name != "id" or not self._survey.has_own_ids}
        write_answers(
            output, answered(), flat_columns(self.scorer.config.heads, self._survey.id_type, self.options), kept
        )

    def write(
        self, output: Path, write: Callable[[Path, Stream], None] | None = None, claimed: OutputFiles | None = None
    ) -> None:
        """Write all answers, by default as JSON Lines, CSV or Parquet. `claimed` guards an output that a user named."""
        flags, survey, is_answered = Counter[str](), self._survey, False

        def finished() -> Iterator[Answered]:
            nonlocal is_answered
            digest = sha256()
            flags.clear()
            for rows, predictions in _replayed(journal, self._texts()) if is_answered else self._answer(journal):
                digest.update(b"".join(map(_scored_part, rows)))
                flags.update(flag for prediction in predictions for flag in prediction["flags"])
                yield from zip(rows, predictions, strict=True)
            if digest.hexdigest() != survey.digest or journal.rows != survey.rows:
                journal.path.unlink()
                raise InputError(f"{self.source.name} or {journal.path} changed meanwhile. Run it again.")
            is_answered = True

        try:
            journal = Journal(output, self._identity)
            with claimed.writing() if claimed else nullcontext(output.parent) as folder:
                (write or self._write_table)(folder / output.name, lambda: self._as_wanted(finished()))
        except InputError:
            raise
        except OSError as error:
            raise InputError(
                f"Cannot write {output}: {error}. Mend that, and the same command goes on from here."
            ) from error
        journal.path.unlink()
        counts = "".join(f", {count} {flag}" for flag, count in flags.items())
        logger.info("Wrote %d rows to %s%s.", survey.rows, output, counts)
