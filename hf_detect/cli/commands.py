"""One function for each command but `train`, which hands the parsed flags to the command's workflow.

Each returns the metrics to print, or `None` if it has nothing more to print. Workflows are imported inside the
functions, so that a command loads torch only if it needs it.
"""

import json
import sys
from argparse import Namespace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from ..data.io.reader import Data, read_as
from ..errors import InputError
from ..output.model_files import CALIBRATION_FILE
from ..settings.serving import Limits
from ..utils.progress import log
from .terminal import Printed, prediction_table, show_built, show_comparison, show_evaluation, show_rows, show_text

if TYPE_CHECKING:
    from ..inference.batch.job import Show


def _input_file(options: Namespace, location: str) -> Data:
    """Return the file at `location`, to be read with `--encoding` and `--sheet`."""
    return read_as(location, options.encoding, options.sheet)


def _keywords(options: Namespace) -> dict[str, Any]:
    """Return a command's flags as the keyword arguments of its workflow."""
    return {name: value for name, value in vars(options).items() if name != "command"}


def _separate_documents_from_models(options: Namespace) -> None:
    """Move the files in `options.model` to `options.file`.

    In `MODEL a.pdf b.pdf`, argparse takes all but the last word for models. But a model is a folder or a Hub name.
    """
    first_model, *others = options.model
    documents = [name for name in others if Path(name).expanduser().is_file()]
    if documents:
        other_models = [name for name in others if name not in documents]
        options.model = [first_model, *other_models]
        options.file = [Path(name) for name in (*documents, options.file)]


def inspect(options: Namespace) -> Printed:
    """Print how `train custom` would read a file."""
    from ..workflows.inspect import inspect

    inspection = inspect(options.file, **options.settings)
    if options.json:
        return {"rows": inspection.rows, "heads": inspection.heads, "warnings": inspection.warnings}
    show_text("\n".join(inspection.summary))
    return None


def predict(options: Namespace) -> Printed:
    """Write a file's predictions to `--output`, or print them: as a table on a terminal, and else as JSON Lines."""
    from ..workflows.predict import predict

    def json_lines(_heads: object) -> "Show":
        from ..inference.batch.job import print_json_lines

        return print_json_lines

    prediction = vars(options).pop("prediction")
    # A table has no room for windows, sentences or further columns.
    fits_table = prediction.keys().isdisjoint(("windows", "spans", "keep_columns"))
    show = prediction_table if sys.stdout.isatty() and fits_table else json_lines
    _separate_documents_from_models(options)
    predict(**_keywords(options), **prediction, show=show)
    return None


def submit(options: Namespace) -> Printed:
    """Write a shared task's submission."""
    from ..workflows.submit import submit

    if options.output is None:  # as organisers call a system: PROGRAM dataset.jsonl output-folder
        if len(options.model) < 2 or not Path(options.model[-1]).is_file() or Path(options.file).is_file():
            raise InputError("Give --output, or a folder after the test file.")
        options.output = Path(options.file)
        options.file = options.model.pop()
        options.output.mkdir(parents=True, exist_ok=True)
    submit(**_keywords(options))
    return None


def score(options: Namespace) -> Printed:
    """Return the official metrics of a submission."""
    from ..workflows.score import score

    return score(**{name: value for name, value in _keywords(options).items() if name != "json"})


def evaluate(options: Namespace) -> Printed:
    """Evaluate a model on labelled rows, and print the main metrics."""
    from ..workflows.evaluate import evaluate

    if options.attacks is None:
        options.attacks = ()
    elif not options.attacks:  # the flag without names
        options.attacks = "all"
    _separate_documents_from_models(options)
    show_evaluation(evaluate(**_keywords(options)))
    return None


def calibrate(options: Namespace) -> Printed:
    """Write a calibrated copy of a model, and return the record of its calibration."""
    from ..workflows.calibrate import calibrate

    if len(options.file) == 1:
        options.file = options.file[0]
    else:
        options.file = [Path(name) for name in options.file]
    calibrate(**_keywords(options))
    return json.loads((options.output.expanduser() / CALIBRATION_FILE).read_bytes())


def compare(options: Namespace) -> Printed:
    """Print the metrics of two models on the same rows, and the rows on which they disagree."""
    from ..workflows.compare import comparison

    result = comparison(
        options.model,
        _input_file(options, options.file),
        output=options.output,
        overwrite=options.overwrite,
        text_column=options.text_column,
        negative_label=options.negative_label,
        group_column=options.group_column,
        dtype=options.dtype,
        label_column=options.label_column,
        label_map=options.label_map,
    )
    if options.json:
        return result.metrics
    show_comparison(result, options.output)
    return None


def audit(options: Namespace) -> Printed:
    """Rank a file's labels by how likely they are to be wrong, and print the first few."""
    from ..workflows.audit import audit

    table = audit(options.file, output=options.output, overwrite=options.overwrite, **options.settings)
    show_rows([{**row, "doubt": f"{row['doubt']:.3f}"} for row in table if row["doubt"] is not None])
    differing = sum(row["label"] not in (None, row["suggested"]) for row in table)
    log(
        f"\nThe model would change {differing:,} labels, and is often wrong itself. Read {options.output} from the top."
    )
    return None


def augment(options: Namespace) -> Printed:
    """Write each row and its augmented variants to a file, and return a summary."""
    from ..workflows.augment import augment

    augmentation = vars(options).pop("augmentation")
    return augment(**_keywords(options), **augmentation).figures


def _announce_dry_run(options: Namespace) -> None:
    """Say that a dry run sends nothing. Any other needs an output."""
    if options.output is None and not options.dry_run:
        raise InputError("Give --output, a .jsonl, .csv or .parquet file.")
    if options.dry_run:
        log("Nothing is sent. Tokens are estimates, and an answer that is short or cannot be used adds requests.")


def mirror(options: Namespace) -> Printed:
    """Write human texts with their mirrors, and return the counts. A dry run returns estimates."""
    from ..workflows.mirror import mirror

    _announce_dry_run(options)
    mirroring = vars(options).pop("mirroring")
    return mirror(**_keywords(options), **mirroring).figures


def label(options: Namespace) -> Printed:
    """Write rows with the labels that language models give them, and return the counts and the agreements."""
    from ..workflows.label import label

    _announce_dry_run(options)
    generators = vars(options).pop("generators")
    return label(**_keywords(options), **generators).figures


def build(options: Namespace) -> Printed:
    """Build a calibrated detector from human texts, and print its metrics. A dry run returns estimates."""
    from ..workflows.building.steps import MODEL, REPORT, build

    _announce_dry_run(options)
    mirroring = vars(options).pop("mirroring")
    flags = vars(options).pop("settings")
    summary = build(**_keywords(options), **mirroring, **flags)
    if options.dry_run:
        return summary
    show_built(summary, options.output / MODEL, options.output / REPORT)
    return None


def ablate(options: Namespace) -> Printed:
    """Train the variants of a study, and print the table of their metrics."""
    from ..workflows.ablation.runs import ablate

    flags = vars(options).pop("settings")
    print(ablate(**_keywords(options), **flags))
    return None


def serve(options: Namespace) -> Printed:
    """Serve a model over HTTP until a signal stops it."""
    from ..serving import server

    limits = Limits(options.max_texts, options.max_queue)
    server.serve(
        options.model,
        options.dtype,
        options.host,
        options.port,
        limits,
        options.device,
        options.open_access,
        category_map=options.category_map or (),
    )
    return None


def export(options: Namespace) -> Printed:
    """Export a model, and return how it compares with the original."""
    from ..workflows.export import export

    return export(**_keywords(options))
