"""The rows that `build` keeps for its later steps."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from ...data.io.rows import is_blank, normalize_name
from ...data.labels.votes import class_name
from ...data.splits import GROUP_COLUMN
from ...tasks.machine.scoring import HUMAN
from ..mirror import MIRROR_COLUMNS, HumanRow

# Below this, the mirrors show which topics the generator accepts more than how it writes.
MIN_MIRRORED_FRACTION = 0.5


@dataclass(frozen=True)
class NeededColumns:
    """The corpus's columns that a later step reads.

    Attributes:
        verbatim: The columns whose values it uses or shows.
        numbered: The columns of which it only asks whether two values are equal.
    """

    verbatim: Sequence[str] = ()
    numbered: Sequence[str] = ()


def without_personal_data(humans: Sequence[HumanRow], needed: NeededColumns) -> list[HumanRow]:
    """Return the rows with only the columns that mirroring writes and the needed ones.

    A group, like any other numbered value, is replaced by the id of the first text that has it. Each text's id must
    already be its number in the corpus.
    """
    first_id_with: dict[tuple[str, object], object] = {}
    kept = []
    for human in humans:
        example = human.example
        cells = {name: cell for name, cell in human.cells.items() if name in MIRROR_COLUMNS}
        cells[GROUP_COLUMN] = first_id_with.setdefault((GROUP_COLUMN, human.cells[GROUP_COLUMN]), example.id)
        for name in needed.numbered:
            cell = human.cells.get(name, example.row.get(name))
            if normalize_name(name) not in MIRROR_COLUMNS and not is_blank(cell):
                cells[name] = first_id_with.setdefault((name, normalize_name(class_name(cell))), example.id)
        for name in needed.verbatim:
            if example.row.column(name):
                cells[name] = example.row.get(name)
        kept.append(HumanRow(cells, example))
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
