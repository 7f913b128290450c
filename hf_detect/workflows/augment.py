"""`hf-detect augment`: each row, followed by its variants."""

from collections.abc import Sequence
from pathlib import Path

from ..data.io.outputs import Rows, table_output
from ..data.io.reader import read_examples
from ..data.io.rows import is_blank
from ..data.splits import GROUP_COLUMN
from ..errors import InputError
from ..generation.augmentation import augment_rows, describe_unchanged
from ..settings.augmentation import METHODS, AugmentationSettings

METHOD_COLUMN = "augmentation"


def augment_file(
    location: str, text_columns: Sequence[str], options: AugmentationSettings, seed: int, output: Path, overwrite: bool
) -> dict[str, str]:
    with table_output(output, [location], overwrite) as write:
        rows, unchanged = _with_variants(location, text_columns, options, seed)
        write(rows)
    return unchanged


def _with_variants(
    location: str, text_columns: Sequence[str], options: AugmentationSettings, seed: int
) -> tuple[Rows, dict[str, str]]:
    """Return the rows with their variants, and for each method how many texts it left unchanged."""
    if not options.augmentation_methods:
        raise InputError(f"Give --augment one or more of: {' '.join(METHODS)}.")
    items = read_examples(location, text_columns)
    for item in items:
        if item.row.column(METHOD_COLUMN):
            raise item.row.error(f"there is already a column {METHOD_COLUMN!r}. Augment the original file.")
    texts = [item.text for item in items]
    variants = augment_rows(texts, [item.row for item in items], options, seed)
    rows, has_groups = [], any(not is_blank(item.row.get(GROUP_COLUMN)) for item in items)
    for index, item in enumerate(items):
        # The group keeps a row's versions on one side of any later split.
        own = item.row.column(GROUP_COLUMN)
        values = item.row.values | (
            {own or GROUP_COLUMN: f"row {index}" if has_groups else index}
            if is_blank(item.row.get(GROUP_COLUMN))
            else {}
        )
        rows.append(values | {METHOD_COLUMN: "original"})
        column = str(item.row.column(*text_columns))
        rows += [values | {column: versions[index], METHOD_COLUMN: method} for method, versions in variants.items()]
    return rows, {method: describe_unchanged(texts, versions) for method, versions in variants.items()}
