"""What submitting and scoring share between the shared tasks."""

import logging
from collections.abc import Collection, Iterable, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from ..data.io.reader import Data, Example, open_source
from ..data.io.rows import Row, is_blank
from ..errors import InputError, quoted_list

if TYPE_CHECKING:
    from ..inference.scorer import Scorer
    from ..model.decisions import Decision

logger = logging.getLogger(__name__)

ID_COLUMNS = ("id", "id_EXIST")


def id_key(value: Any) -> str:
    """Ids are compared as text, since a table has no types: 17 is "17"."""
    return str(int(value) if isinstance(value, float) and value.is_integer() else value).strip()


def labelled_rows(data: Data, columns: Sequence[str], fix: str) -> list[Row]:
    with open_source(data) as source:
        if not (rows := list(source.rows(columns, fix))):
            raise InputError(f"{source.name} has no rows. Give a file with at least one.")
    return rows


def by_id(rows: Iterable[Row]) -> dict[str, Row]:
    found: dict[str, Row] = {}
    for row in rows:
        value = row.require(*ID_COLUMNS, fix="Rows are matched by their official ids, which are not row numbers.")
        if is_blank(value):
            raise row.error("the id is empty. Give every row its official id.")
        if (first := found.setdefault(id_key(value), row)) is not row:
            raise row.error(f"the id {value!r} is repeated from {first.place}. Keep one row for each id.")
    return found


def refuse_ids(source: str, ids: Collection[str], problem: str) -> None:
    if ids:
        raise InputError(f"{source}: {len(ids)} id(s) ({quoted_list(ids, 5)}) {problem}")


def decide_all(scorer: "Scorer", texts: Sequence[Example], negative: str) -> tuple[dict[str, "Decision"], np.ndarray]:
    """A submission needs a class for every row. Returns the decisions and the empty rows, and counts the doubtful."""
    from ..evaluation.decoding import decode
    from ..model.decisions import decide

    logits = scorer.logits([item.text for item in texts])
    decisions = decide(scorer.config.heads, logits.values, [item.text for item in texts])
    uncertain = next(iter(decisions.values())).uncertain.numpy() & ~logits.empty
    message = "%d rows: %d uncertain, written as their top class; %d empty, written as %r."
    logger.info(message, len(texts), uncertain.sum(), logits.empty.sum(), negative)
    return decode(scorer.config.heads, decisions), logits.empty
