"""`hf-detect augment`: each row, followed by its variants."""

from collections.abc import Sequence
from dataclasses import dataclass
from os import PathLike
from pathlib import Path
from typing import Any, overload

from ..data.io.memory import is_table
from ..data.io.outputs import table_output
from ..data.io.reader import Data, read_as, read_examples
from ..data.io.rows import is_blank
from ..data.splits import GROUP_COLUMN
from ..errors import InputError
from ..generation.augmentation import augment as augment_texts
from ..generation.augmentation import augment_rows, describe_unchanged
from ..settings.augmentation import METHODS, AugmentationSettings
from ..settings.fields import hints_of
from ..settings.validation import describe_unknown, validated
from ..tasks.exist.task import Exist
from ..utils.processes import preserving_global_state

METHOD_COLUMN = "augmentation"


@dataclass
class Augmented:
    """The result of `augment` on rows.

    Attributes:
        rows: Each row, followed by its variants.
        figures: For each method, the counts that the command prints.
    """

    rows: list[dict[str, object]]
    figures: dict[str, str]


@overload
def augment(file: Data, methods: None = None, **options: Any) -> Augmented: ...


@overload
def augment(file: Data, methods: Sequence[str], **options: Any) -> dict[str, list[str]]: ...


@preserving_global_state()
def augment(
    file: Data = None,
    methods: Sequence[str] | None = None,
    *,
    output: str | Path | None = None,
    overwrite: bool = False,
    text_column: str | None = None,
    seed: int = 42,
    encoding: str | None = None,
    sheet: str | None = None,
    **flags: Any,
) -> Augmented | dict[str, list[str]]:
    """Make a variant of each text by each method: of rows, as `hf-detect augment` does, or of plain texts.

    ```python
    augment("train.csv", augment=["aeda", "back_translation"], output="augmented.csv")

    variants = augment(["The bus was late again today"], ["aeda", "back_translation"])
    variants["aeda"]  # a list of one text, such as ["The bus was ; late again today"]
    ```

    | Method | What it does |
    |---|---|
    | `aeda` | Inserts punctuation marks at random. It needs no model. |
    | `mlm` | Replaces 15% of the words with a masked language model's predictions. |
    | `code_switch` | Translates 15% of the words, each on its own, to another language and back. |
    | `back_translation` | Translates the whole text to another language and back. |

    English is translated through Spanish, and every other language through English. A variant depends only on its
    text, its language, the seed and the model. Variants are cached on disk, so a repeated call loads no model, and an
    interrupted one resumes.

    Plain texts take these keywords in place of the command's flags:

    | Keyword | Meaning |
    |---|---|
    | `languages` | One language code for all texts, or one for each. By default `"en"`. |
    | `mlm_model` | The name or folder of the masked language model for `mlm` |
    | `translator` | As `translation_model`, or any callable `(texts, source, target) -> texts` |
    | `cache_dir` | The cache's folder. By default it is `hf_detect` under `HF_HOME`. |

    A callable's results are cached only if it has a `cache_name` attribute that identifies it.

    Args:
        file: The rows: a file, a DataFrame, a Dataset, an Arrow table or a list of dicts. With `methods`, it is a list
            of plain texts, which may also be given as `texts`.
        methods: The methods to apply to plain texts.
        output: A .jsonl, .csv or .parquet file for the rows. Without it, nothing is written.
        overwrite: Replace `output` even if hf_detect did not write it, or if it has been changed since.
        text_column: The column of the texts. By default `tweet` or `text`.
        seed: Another seed gives other variants, except with `back_translation`, which draws nothing at random.
        encoding: The encoding of text files, such as `utf-8` or `cp1252`. By default it is guessed.
        sheet: The name or number of a workbook's sheet. By default the only one that holds rows.
        **flags: The command's other flags. `augment` is required, and names the methods. `translation_model` is the
            name or folder of the Marian models, with `{source}` and `{target}` in place of the language codes. The
            others are `mlm_model`, `language` and `augment_cache`.

    Returns:
        For rows, an object with `rows`, which has each row followed by its variants, and `figures`, the counts that
        the command prints. For plain texts, a dict with each method's variants in the order of the texts. A blank
        text's variant is an empty string.

    Raises:
        InputError: A method is unknown, or a model that it needs cannot be loaded.
    """
    if methods is not None:
        if is_table(file) or isinstance(file, PathLike) or any((output, overwrite, text_column, encoding, sheet)):
            raise InputError("`methods` is for a list of texts. For a file or a table, give them as augment=[...].")
        return augment_texts(flags.pop("texts", file), methods, seed=seed, **flags)

    known = hints_of(AugmentationSettings)
    unknown = [name for name in flags if name not in known]
    if unknown:
        raise InputError(describe_unknown(unknown, known))
    options = AugmentationSettings(**validated(flags, known))
    text_columns = [text_column] if text_column else Exist.text_columns
    with table_output(output, [file], overwrite) as write:
        augmented = _with_variants(read_as(file, encoding, sheet), text_columns, options, seed)
        write(augmented.rows)
    return augmented


def _with_variants(data: Data, text_columns: Sequence[str], options: AugmentationSettings, seed: int) -> Augmented:
    """Return the rows with their variants, and for each method how many texts it left unchanged."""
    if not options.augmentation_methods:
        raise InputError(f"Give --augment one or more of: {' '.join(METHODS)}.")
    examples = read_examples(data, text_columns)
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
    return Augmented(rows, {method: describe_unchanged(texts, versions) for method, versions in variants.items()})
