"""`hf-detect inspect`: how `train custom` would read a file. It needs neither torch nor transformers."""

import logging
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from logging.handlers import BufferingHandler
from typing import TypedDict

from ..data.io.reader import Data, read_as
from ..data.splits import group_column_of
from ..errors import InputError
from ..model.heads import labelled_heads
from ..model.stored_heads import head_to_dict
from ..tasks.defaults import with_defaults
from ..tasks.options import resolve_options
from ..tasks.prepare import PreparedData, prepare
from ..tasks.split import split_rows
from ..tasks.summary import has_votes
from ..tasks.warm_start import WarmStart
from ..utils.processes import preserving_global_state

logger = logging.getLogger(__name__)


class InspectedHead(TypedDict):
    """A head as `inspect --json` gives it. `votes` is whether it would be trained on annotators' votes."""

    name: str
    kind: str
    classes: list[str]
    votes: bool


@dataclass(frozen=True)
class Inspection:
    """A summary of a file's rows, as training would read them.

    Attributes:
        summary: The lines that training would print.
        rows: The number of texts, with those that cannot be used.
    """

    summary: list[str]
    rows: int
    heads: list[InspectedHead]
    warnings: list[str]


@contextmanager
def _collecting_warnings() -> Iterator[list[logging.LogRecord]]:
    """Yield a list that receives the package's warnings. They are still logged as usual."""
    handler = BufferingHandler(capacity=sys.maxsize)
    handler.setLevel(logging.WARNING)
    logging.getLogger("hf_detect").addHandler(handler)
    try:
        yield handler.buffer
    finally:
        logging.getLogger("hf_detect").removeHandler(handler)


def _heads(data: PreparedData) -> list[InspectedHead]:
    heads = []
    for head in labelled_heads(data.plan.heads):
        column = data.plan.label_layout[head.name]
        votes = data.settings.labels == "soft" and has_votes(column, data.rows.gold[head.name])
        heads.append(InspectedHead(name=head.name, kind=head_to_dict(head)["kind"], classes=head.classes, votes=votes))
    return heads


@preserving_global_state()
def inspect(file: Data, **options: object) -> Inspection:
    """Show what `train custom` would understand of a file, without training, as `hf-detect inspect` does.

    Args:
        file: Labelled rows: a file, a DataFrame, a Dataset, an Arrow table or a list of dicts.
        **options: The flags of `hf-detect train custom`, such as `label_columns` or `group_column`.

    Returns:
        An object with `summary`, the lines that the command prints, and with what `--json` prints: the number of
        `rows`, the `heads` and the `warnings`. Each head is a dict of its `name`, `kind` and `classes`, and of whether
        it would be trained on `votes`.
    """
    resolved = resolve_options("custom", options)
    run = resolved.run
    settings = resolved.training_settings()
    train = read_as(file, run.encoding, run.sheet)
    dev = read_as(run.dev_file, run.encoding, run.sheet)
    with _collecting_warnings() as warnings:
        data = prepare(resolved.task, settings, train, dev, warm_start=WarmStart.in_folder(run.model_name_or_path))
        data = with_defaults(data)
        summary = list(data.summary)
        if settings.group_column:
            group_column_of(data.rows, settings.group_column)
        try:
            summary.append(split_rows(data).summary)
        except InputError as error:
            if dev is not None:
                raise
            # A sample of a file may be too small to split, and is still worth describing.
            logger.warning("Training would stop: %s", error)
    return Inspection(summary, len(data.all_texts), _heads(data), [record.getMessage() for record in warnings])
