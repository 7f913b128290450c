"""Each command's flags, handed to the function that does its work. Each returns the figures to print."""

import json
import sys
from argparse import Namespace
from pathlib import Path
from typing import Any

from ..data.io.reader import Data, read_as
from ..errors import InputError
from ..output.model_files import CALIBRATION_FILE
from ..settings.augmentation import AugmentationSettings
from ..settings.mirroring import MirrorSettings
from ..settings.prediction import PredictOptions
from ..settings.serving import Limits
from ..tasks.base import task_named
from ..tasks.exist import scoring as exist_scoring
from ..tasks.exist import task as exist
from ..tasks.pan import task as pan
from ..utils.progress import log
from .terminal import Printed, headline, prediction_table, show_built, show_comparison, show_rows, show_text


def _file(options: Namespace, location: str) -> Data:
    return read_as(location, options.encoding, options.sheet)


def _keywords(options: Namespace) -> dict[str, Any]:
    return {name: value for name, value in vars(options).items() if name != "command"}


def _with_documents(options: Namespace) -> dict[str, Any]:
    """A model is a folder or a name, so the files among them are further documents."""
    first, *others = options.model
    if documents := [name for name in others if Path(name).expanduser().is_file()]:
        options.model = [first, *(name for name in others if name not in documents)]
        options.file = [Path(name) for name in (*documents, options.file)]
    return _keywords(options)


def inspect(options: Namespace) -> Printed:
    from ..workflows.inspect import inspect

    inspection = inspect(options.file, options.settings)
    if options.json:
        return {"rows": inspection.rows, "heads": inspection.heads, "warnings": inspection.warnings}
    show_text("\n".join(inspection.summary))
    return None


def predict(options: Namespace) -> Printed:
    from ..workflows.predict import predict

    prediction = PredictOptions(**vars(options).pop("prediction"))
    # A table has no room for windows, sentences or further columns.
    is_table = sys.stdout.isatty() and not (prediction.windows or prediction.spans) and prediction.keep_columns is None
    predict(**_with_documents(options), options=prediction, show=prediction_table if is_table else None)
    return None


def submit(options: Namespace) -> Printed:
    from ..workflows.submit import submit_exist, submit_file

    if options.output is None:  # as organisers call a system: PROGRAM dataset.jsonl output-folder
        if len(options.model) < 2 or not Path(options.model[-1]).is_file() or Path(options.file).is_file():
            raise InputError("Give --output, or a folder after the test file.")
        options.output, options.file = Path(options.file), options.model.pop()
        options.output.mkdir(parents=True, exist_ok=True)
    if options.task_name != "exist":
        task = task_named(options.task_name)()
        submit_file(task, options.model, _file(options, options.file), options.output, options.overwrite, options.dtype)
    else:
        submit_exist(
            options.model,
            _file(options, options.file),
            options.output,
            options.overwrite,
            options.dtype,
            options.team,
            options.run,
            options.task1_1_model,
        )
    return None


def score(options: Namespace) -> Printed:
    if options.task_name == "exist":
        return exist_scoring.score(
            _file(options, options.gold), _file(options, options.pred), options.task, options.allow_missing
        )
    if options.allow_missing or options.task:
        raise InputError("--allow_missing and --task are for EXIST. Leave them out.")
    return task_named(options.task_name)().score(_file(options, options.gold), _file(options, options.pred))


def evaluate(options: Namespace) -> Printed:
    from ..workflows.evaluate import evaluate

    options.attacks = () if options.attacks is None else options.attacks or "all"
    return headline(evaluate(**_with_documents(options)))


def calibrate(options: Namespace) -> Printed:
    from ..workflows.calibrate import calibrate

    options.file = [Path(name) for name in options.file] if options.file[1:] else options.file[0]
    calibrate(**_keywords(options))
    return json.loads((options.output.expanduser() / CALIBRATION_FILE).read_bytes())


def compare(options: Namespace) -> Printed:
    from ..workflows.compare import comparison

    names = ("output", "overwrite", "text_column", "negative_label", "group_column")
    given = {name: getattr(options, name) for name in names}
    found = comparison(options.model, _file(options, options.file), **given, dtype=options.dtype)
    if options.json:
        return found.metrics
    show_comparison(found, options.output)
    return None


def audit(options: Namespace) -> Printed:
    from ..workflows.audit import audit

    table = audit(options.file, output=options.output, overwrite=options.overwrite, **options.settings)
    show_rows([row | {"doubt": f"{row['doubt']:.3f}"} for row in table if row["doubt"] is not None])
    differing = sum(row["label"] not in (None, row["suggested"]) for row in table)
    log(
        f"\nThe model would change {differing:,} labels, and is often wrong itself. Read {options.output} from the top."
    )
    return None


def augment(options: Namespace) -> Printed:
    from ..workflows.augment import augment_file

    settings = AugmentationSettings(**options.augmentation)
    columns = [options.text_column] if options.text_column else exist.Exist.text_columns
    return augment_file(
        _file(options, options.file), columns, settings, options.seed, options.output, options.overwrite
    )


def _announce_dry_run(options: Namespace) -> None:
    if options.dry_run:
        log("Nothing is sent. Tokens are estimates, and an answer that is short or cannot be used adds requests.")


def mirror(options: Namespace) -> Printed:
    from ..workflows.mirror import mirror

    if options.output is None and not options.dry_run:
        raise InputError("Give --output, a .jsonl, .csv or .parquet file.")
    _announce_dry_run(options)
    mirroring = vars(options).pop("mirroring")
    return mirror(**_keywords(options), **mirroring).figures


def build(options: Namespace) -> Printed:
    from ..workflows.building.steps import MODEL, REPORT, build

    _announce_dry_run(options)
    mirroring = MirrorSettings(**vars(options).pop("mirroring"))
    flags = vars(options).pop("settings")
    summary = build(options=mirroring, flags=flags, **_keywords(options))
    if options.dry_run:
        return summary
    show_built(summary, options.output / MODEL, options.output / REPORT)
    return None


def ablate(options: Namespace) -> Printed:
    from ..workflows.ablation.runs import run_ablation

    print(run_ablation(options.file, options.output, options.evaluate_on, options.settings))
    return None


def serve(options: Namespace) -> Printed:
    from ..serving import server

    limits = Limits(options.max_texts, options.max_queue)
    server.serve(options.model, options.dtype, options.host, options.port, limits, options.device, options.open_access)
    return None


def export(options: Namespace) -> Printed:
    from ..workflows.export import export_model

    check_file = _file(options, options.check_file) if options.check_file else str(pan.SAMPLE)
    return export_model(options.model, options.output, options.int8, check_file)
