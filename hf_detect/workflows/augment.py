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
    """Write a file's rows with their variants, and return for each method how many texts it left unchanged."""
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
    examples = read_examples(location, text_columns)
    for example in examples:
        if example.row.column(METHOD_COLUMN):
            raise example.row.error(f"there is already a column {METHOD_COLUMN!r}. Augment the original file.")
    texts = [example.text for example in examples]
    variants = augment_rows(texts, [example.row for example in examples], options, seed)

    has_groups = any(not is_blank(example.row.get(GROUP_COLUMN)) for example in examples)
    rows = []
    for index, example in enumerate(examples):
        cells = dict(example.row.values)
        # The group keeps a row's versions on one side of any later split.
        if is_blank(example.row.get(GROUP_COLUMN)):
            group_column = example.row.column(GROUP_COLUMN) or GROUP_COLUMN
            cells[group_column] = f"row {index}" if has_groups else index
        rows.append(cells | {METHOD_COLUMN: "original"})
        text_column = str(example.row.column(*text_columns))
        for method, versions in variants.items():
            rows.append(cells | {text_column: versions[index], METHOD_COLUMN: method})
    return rows, {method: describe_unchanged(texts, versions) for method, versions in variants.items()}
