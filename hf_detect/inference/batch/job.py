"""`hf-detect predict`: one output row for each input row, streamed, and resumable."""

import json
import logging
import sys
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import nullcontext
from functools import cached_property
from hashlib import sha256
from itertools import islice
from pathlib import Path
from typing import cast

from tqdm.auto import tqdm

from ...data.io.outputs import Serialised, column_type
from ...data.io.reader import Example, Source
from ...errors import InputError
from ...model.answers import Prediction
from ...model.context import context_of
from ...model.excerpts import flags_of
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
from .streaming import AnsweredBuffer, answer_rows

logger = logging.getLogger(__name__)

# Prints a buffer of rows and their predictions.
Show = Callable[[list[Example], list[Prediction]], None]
# Is called with each row in the first pass over the input.
Observer = Callable[[Example], object]


def print_json_lines(_examples: list[Example], predictions: list[Prediction]) -> None:
    """Print each prediction to standard output as one line of JSON."""
    print("\n".join(json.dumps(prediction, default=str) for prediction in predictions), flush=True)


def _row_fingerprint(example: Example) -> bytes:
    """Return all of a row that its prediction depends on, as bytes to hash."""
    optional = filter(None, [example.row.fault, context_of(example.text), *flags_of(example.text)])
    return json.dumps([example.id, example.text, *optional]).encode()


def _replay(journal: Journal, examples: Iterator[Example]) -> Iterator[AnsweredBuffer]:
    """Yield each buffer of predictions in the journal with its rows, which are taken from `examples`."""
    for predictions in journal.buffers():
        rows = list(islice(examples, len(predictions)))
        if len(rows) == len(predictions):
            yield rows, predictions


class _FirstPass:
    """A pass over all of the input before any scoring, so that a faulty row is refused early.

    Attributes:
        rows: The number of rows.
        digest: The SHA-256 of all that the predictions depend on.
        id_type: The type of the output's `id` column.
        ids_match_id_column: Every row's id is its cell in the column named `id`.
    """

    def __init__(self, examples: Iterable[Example], observers: Sequence[Observer]) -> None:
        self.rows = 0
        self.ids_match_id_column = True
        digest = sha256()

        def read_ids() -> Iterator[object]:
            for example in examples:
                self.rows += 1
                if example.row.values.get("id") != example.id:
                    self.ids_match_id_column = False
                digest.update(_row_fingerprint(example))
                for observe in observers:
                    observe(example)
                yield example.id

        self.id_type = column_type(read_ids())  # this drives the pass, so that the ids are never all in memory
        self.digest = digest.hexdigest()


class PredictionJob:
    """The prediction of every row of one input. Creating a job reads all rows once, and raises for a faulty one.

    The main process then calls `show` or `write`, and any others call `help_main_process`.

    Args:
        observers: Functions to call with each row in that first pass, such as `Sheet.observe`.
    """

    def __init__(
        self,
        scorer: Scorer,
        source: Source,
        options: PredictOptions,
        processes: Processes,
        observers: Sequence[Observer] = (),
    ) -> None:
        self.scorer = scorer
        self.source = source
        self.options = options
        self.processes = processes
        self._kept = KeptColumns(options.keep_columns or ())
        if options.keep_columns is not None:
            observers = [*observers, self._kept.observe]
        self._first_pass = _FirstPass(self._read_examples(), observers)
        self._kept.check()
        if not self._first_pass.rows:
            raise InputError(f"{source.name} has no rows. Give a file with at least one.")
        if processes.count > 1 and any(other != self._fingerprint for other in processes.gather(self._fingerprint)):
            raise InputError("The processes see different inputs, models or precisions. Give every machine the same.")

    def _read_examples(self) -> Iterator[Example]:
        return self.scorer.read_examples(self.source, self.options.text_column, self.options.id_column)

    @cached_property
    def _fingerprint(self) -> dict[str, object]:
        """All that the predictions depend on. It must be equal in all processes, and in a run that is resumed."""
        return {
            "input": self._first_pass.digest,
            "models": [model_digest(folder) for folder in self.scorer.folders],
            "dtype": self.scorer.precision,
            **self.options.model_outputs,
        }

    def _answer(self, journal: Journal | None = None) -> Iterator[AnsweredBuffer]:
        """Yield every buffer with its predictions: first those in the journal, then new ones, which are added to it."""
        examples = self._read_examples()
        repeats = Repeats()
        # Only the main process has the journal.
        done = self.processes.gather(0 if journal is None else journal.rows)[0]
        # Every process puts the finished rows in its cache, so that all agree on which later rows are repeats.
        if journal is None:
            for rows in buffers(islice(examples, done), lambda example: example.text):
                repeats.look_up(rows)
        else:
            for rows, predictions in _replay(journal, examples):
                repeats.look_up(rows).remember(predictions)
                yield rows, predictions
        total = self._first_pass.rows
        with progress_bar("Predicting", total, "row", initial=done, disable=not self.processes.is_main) as progress:
            for rows, predictions in answer_rows(self.scorer, examples, self.options, self.processes, repeats):
                if journal is not None:
                    predictions = cast(list[Prediction], [Serialised(prediction) for prediction in predictions])
                    journal.append(predictions)
                progress.update(len(rows))
                yield rows, predictions

    def _keep_and_sort(self, answered: Iterator[Answered]) -> Iterator[Answered]:
        """Apply the options `keep_columns` and `sort`."""
        names = self.options.keep_columns
        if names is not None:
            answered = (
                (example, prediction | {"columns": kept_cells(example.row, names)}) for example, prediction in answered
            )
        if self.options.sort:
            return in_review_order(self.scorer.config.main_head, answered)
        return answered

    def help_main_process(self) -> None:
        """Score this process's part of the rows. The main process gathers the predictions."""
        for _ in self._answer():
            pass

    def show(self, show: Show) -> None:
        """Pass the predictions to `show`: each buffer as soon as it is answered, unless the rows are to be sorted."""
        by_buffer = (zip(rows, predictions, strict=True) for rows, predictions in self._answer())
        if self.options.sort:
            in_order = self._keep_and_sort(pair for pairs in by_buffer for pair in pairs)
            batches = buffers(in_order, lambda pair: pair[0].text)
        else:
            batches = (list(self._keep_and_sort(pairs)) for pairs in by_buffer)
        for batch in batches:
            with tqdm.external_write_mode() if sys.stdout.isatty() else nullcontext():
                show([example for example, _ in batch], [prediction for _, prediction in batch])

    def _write_table(self, output: Path, answered: Stream) -> None:
        kept = self._kept.types
        if self._first_pass.ids_match_id_column:
            kept.pop("id", None)  # it would repeat the output's first column
        columns = flat_columns(self.scorer.config.heads, self._first_pass.id_type, self.options)
        write_answers(output, answered(), columns, kept)

    def write(
        self, output: Path, write: Callable[[Path, Stream], None] | None = None, claimed: OutputFiles | None = None
    ) -> None:
        """Write all predictions to `output`, resuming from its journal if an earlier run was interrupted.

        Args:
            write: Writes the file, given its path and the stream of predictions. By default it is JSON Lines, CSV or
                Parquet, according to the suffix.
            claimed: The open `OutputFiles` through which to publish an output that a user named.
        """
        write = write or self._write_table
        flag_counts: Counter[str] = Counter()
        is_answered = False

        def answered() -> Iterator[Answered]:
            """Yield every row with its prediction. The first call predicts, and later ones read the journal."""
            nonlocal is_answered
            digest = sha256()
            flag_counts.clear()
            by_buffer = _replay(journal, self._read_examples()) if is_answered else self._answer(journal)
            for rows, predictions in by_buffer:
                digest.update(b"".join(map(_row_fingerprint, rows)))
                flag_counts.update(flag for prediction in predictions for flag in prediction["flags"])
                yield from zip(rows, predictions, strict=True)
            if digest.hexdigest() != self._first_pass.digest or journal.rows != self._first_pass.rows:
                journal.path.unlink()
                raise InputError(f"{self.source.name} or {journal.path} changed meanwhile. Run it again.")
            is_answered = True

        try:
            journal = Journal(output, self._fingerprint)
            with claimed.writing() if claimed else nullcontext(output.parent) as folder:
                write(folder / output.name, lambda: self._keep_and_sort(answered()))
        except InputError:
            raise
        except OSError as error:
            raise InputError(
                f"Cannot write {output}: {error}. Fix that, and run the same command to resume."
            ) from error
        journal.path.unlink()
        counts = "".join(f", {count} {flag}" for flag, count in flag_counts.items())
        logger.info("Wrote %d rows to %s%s.", self._first_pass.rows, output, counts)
