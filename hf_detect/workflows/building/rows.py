"""The rows that `build` keeps for its later steps."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from ...data.io.reader import Example
from ...data.io.rows import is_blank, normalize_name
from ...data.labels.votes import class_name
from ...data.splits import GROUP_COLUMN
from ...tasks.machine.scoring import HUMAN
from ..mirror import OWN_COLUMNS

# Below this, the mirrors show which topics the generator accepts more than how it writes.
MIN_MIRRORED_FRACTION = 0.5


@dataclass(frozen=True)
class NeededColumns:
    """The archive's columns that a later step reads.

    Attributes:
        as_they_are: Those whose values it uses or shows.
        numbered: Those of which it only asks whether two values are equal.
    """

    as_they_are: Sequence[str] = ()
    numbered: Sequence[str] = ()


def without_personal_data(
    humans: Sequence[tuple[dict[str, object], Example]], needed: NeededColumns
) -> list[tuple[dict[str, object], Example]]:
    """Keep only our columns and the needed ones. Each text's id must already be its number in the archive.

    A group, like any other numbered value, is named by the number of its first text.
    """
    first_with: dict[tuple[str, object], object] = {}
    kept = []
    for row, item in humans:
        lean = {name: cell for name, cell in row.items() if name in OWN_COLUMNS}
        lean[GROUP_COLUMN] = first_with.setdefault((GROUP_COLUMN, row[GROUP_COLUMN]), item.id)
        for name in needed.numbered:
            cell = row.get(name, item.row.get(name))
            if normalize_name(name) not in OWN_COLUMNS and not is_blank(cell):
                lean[name] = first_with.setdefault((name, normalize_name(class_name(cell))), item.id)
        for name in needed.as_they_are:
            if item.row.column(name):
                lean[name] = item.row.get(name)
        kept.append((lean, item))
    return kept


def shortage_of_mirrors(rows: Sequence[Mapping[str, object]], generators: Sequence[str]) -> str | None:
    """Describe the first generator that mirrored too few of the human texts among these rows, if there is one."""
    humans = sum(row.get("model") == HUMAN for row in rows)
    for name in generators:
        mirrors = (row for row in rows if row.get("model") == name)
        mirrored = {str(row.get("id")).removesuffix(f"/{row.get('kind')}/{name}") for row in mirrors}
        if len(mirrored) < MIN_MIRRORED_FRACTION * humans:
            return f"{name!r} mirrored only {len(mirrored)} of {humans} texts, and `build` needs at least half"
    return None
