"""What submitting and scoring share between the shared tasks."""

import logging
from collections.abc import Collection, Iterable, Sequence
from typing import TYPE_CHECKING

import numpy as np

from ..data.io.reader import Data, Example, open_source
from ..data.io.rows import Row, is_blank
from ..errors import InputError, quoted_list

if TYPE_CHECKING:
    from ..inference.scorer import Scorer
    from ..model.decisions import Decision

logger = logging.getLogger(__name__)

ID_COLUMNS = ("id", "id_EXIST")


def id_key(value: object) -> str:
    """Return an id as text, in which form ids are compared. A table has no types, so 17, 17.0 and "17" are one id."""
    if isinstance(value, float) and value.is_integer():
        value = int(value)
    return str(value).strip()


def read_rows(data: Data, columns: Sequence[str], fix: str) -> list[Row]:
    """Return the rows of a gold file or a submission, which need no texts.

    Args:
        columns: A table's header is the first line that has one of these.
        fix: The advice for a table that has none of them.
    """
    with open_source(data) as source:
        rows = list(source.rows(columns, fix))
        if not rows:
            raise InputError(f"{source.name} has no rows. Give a file with at least one.")
    return rows


def by_id(rows: Iterable[Row]) -> dict[str, Row]:
    """Return the rows by their `id_key`, and raise an `InputError` if an id is missing, empty or repeated."""
    rows_by_id: dict[str, Row] = {}
    for row in rows:
        value = row.require(*ID_COLUMNS, fix="Rows are matched by their official ids, which are not row numbers.")
        if is_blank(value):
            raise row.error("the id is empty. Give every row its official id.")
        first = rows_by_id.setdefault(id_key(value), row)
        if first is not row:
            raise row.error(f"the id {value!r} is repeated from {first.place}. Keep one row for each id.")
    return rows_by_id


def refuse_ids(source: str, ids: Collection[str], problem: str) -> None:
    """Raise an `InputError` that lists these ids, if there are any. `problem` ends its sentence."""
    if ids:
        raise InputError(f"{source}: {len(ids)} id(s) ({quoted_list(ids, 5)}) {problem}")


def decide_all(
    scorer: "Scorer", examples: Sequence[Example], negative: str
) -> tuple[dict[str, "Decision"], np.ndarray]:
    """Return each head's decisions after vote decoding, and the mask of the empty texts.

    A submission needs a class for every row. So this logs how many uncertain rows get their top class, and how many
    empty ones the caller will write as `negative`.
    """
    from ..evaluation.decoding import decode

    heads = scorer.config.heads
    texts = [example.text for example in examples]
    logits = scorer.logits(texts)
    decisions = logits.decide(heads)
    is_uncertain = decisions[heads[0].name].uncertain.numpy() & ~logits.empty
    message = "%d rows: %d uncertain, written as their top class; %d empty, written as %r."
    logger.info(message, len(texts), is_uncertain.sum(), logits.empty.sum(), negative)
    return decode(heads, decisions), logits.empty
