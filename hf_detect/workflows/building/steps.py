"""`hf-detect build`: split, mirror, train, calibrate and evaluate. A step whose result is there is skipped."""

import json
import logging
from collections.abc import Sequence
from dataclasses import replace
from hashlib import sha256
from pathlib import Path
from typing import Any

import numpy as np

from ...data.io.outputs import write_table
from ...data.io.reader import Data, Text, read_as
from ...data.io.rows import fold
from ...data.labels.gold import Labelled
from ...data.splits import GROUP_COLUMN
from ...errors import InputError, listed
from ...files import write_json
from ...generation.mirroring.options import MirrorOptions
from ...generation.mirroring.prompts import read_prompts
from ...inputs import check_not_inputs
from ...ledger import Ledger
from ...locks import LOCK_FILE, locked
from ...training.going_on import check_same_task
from ...training.reading import check_columns
from ...training.run_setup import settle_reading
from ...training.start import start_from
from ...unlisted import stored
from ..calibrate import calibrate, check_target_fpr
from ..config_file import read_config
from ..evaluate import evaluate
from ..mirror import OWN_COLUMNS, checked_options, human_row, human_rows, human_texts, mirror_rows
from ..options import parse_flags, resolve_options
from ..train import train_unless_finished
from .parts import CALIBRATION, TEST, TRAIN, divide

logger = logging.getLogger(__name__)

FORMAT_VERSION = 1
RECORD, ROWS, UNCALIBRATED, MODEL, REPORT = "build.json", "rows", "uncalibrated", "model", "report"
TASK = "machine"
OWN_SETTINGS = ("train_file", "output_dir", "folds", "group_column")
# Those of recipes/configs/machine-best.yaml, with more crops, and without its heavy penalty.
NOISE = {"crops": 2, "typos": 0.15, "shuffled_words": 0.6}
NEW_PROBE = {"linear_probe": True, "mean_pooling": True, "probe_layers": [0, 6]}
NEW_PROBE |= {"max_length": 128, "cleaning": "lowercase"}
# A finished detector has met more generators than the mirrors have, so they may move it only a little.
GOING_ON = {"probe_penalty": 5}


def _training_options(flags: Sequence[str], seed: int) -> dict[str, Any]:
    """Checked here, before any mirror is paid for."""
    given = parse_flags(TASK, flags) | {"seed": seed}
    if taken := [f"--{name}" for name in OWN_SETTINGS if name in given]:
        raise InputError(f"`build` sets {listed(taken)} itself. Leave that out.")
    if "config" not in given:
        goes_on = "model_name_or_path" in given and start_from(given["model_name_or_path"]).earlier
        given = NOISE | (GOING_ON if goes_on else NEW_PROBE) | given
    task, settings, args = resolve_options(TASK, given | {"output_dir": "."})
    start = start_from(settings.model_name_or_path)
    check_same_task(start, task)
    settle_reading(task, start, args)
    start.describe(args)
    return given | {"folds": 1, "group_column": GROUP_COLUMN}


def _digest(parts: dict[str, list[Text]], options: MirrorOptions, training: dict[str, Any], *others: Any) -> str:
    rows = {name: [item.row.values for item in texts] for name, texts in parts.items()}
    prompts = options.prompts and read_prompts(options.prompts, parts[TRAIN][0].row)
    config = "config" in training and read_config(training["config"])
    job = [rows, options.generator, options.kinds, options.genre, prompts, sorted(training.items()), config, others]
    return sha256(json.dumps(job, default=str).encode()).hexdigest()


def _check_output(output: Path, digest: str) -> None:
    record = stored(output / RECORD)
    if record.get("format_version", FORMAT_VERSION) != FORMAT_VERSION:
        raise InputError(f"{output / RECORD} has format version {record['format_version']}. Upgrade hf_detect.")
    taken = [name for name in (RECORD, ROWS, UNCALIBRATED, MODEL, REPORT) if (output / name).exists()]
    if taken and record.get("job") != digest:
        held = "a build from other texts or settings" if "job" in record else listed(taken)
        raise InputError(f"{output} holds {held}. Choose another --output; cached mirrors are not asked for again.")


def _generators(options: MirrorOptions) -> dict[str, MirrorOptions]:
    """The last of several writes for the test alone, which then shows how the detector does on a stranger."""
    return {TRAIN: replace(options, generator=options.generator[:-1] or options.generator), TEST: options}


def build(
    file: Data,
    options: MirrorOptions,
    flags: Sequence[str],
    output: Path,
    target_fpr: float,
    bound_by: str | None,
    max_texts: int,
    text_column: str | None,
    seed: int,
    dry_run: bool,
    encoding: str | None,
    sheet: str | None,
) -> dict[str, Any]:
    """Returns the test's `metrics.json`, or for a dry run, what the mirrors would cost."""
    check_target_fpr(target_fpr)
    if bound_by and fold(bound_by) in OWN_COLUMNS:
        raise InputError(f"Mirrors have a column {bound_by!r} of their own. Rename the column for --bound_by.")
    options, output = checked_options(options), output.expanduser()
    if isinstance(file, str) and Path(file).expanduser().resolve() in (output / ROWS).resolve().parents:
        raise InputError(f"--output {output} lies among the documents, and would be read as some. Put it elsewhere.")
    archive = Labelled(human_texts(read_as(file, encoding, sheet), text_column), {})
    check_columns(archive, [bound_by] if bound_by else [], "--bound_by")
    is_empty = np.array([not item.text.strip() for item in archive.texts])
    parts = divide(archive.without(is_empty, "for an empty text").texts, target_fpr, bound_by, max_texts, seed)
    logger.info("Human texts: %s.", ", ".join(f"{len(texts)} for {name}" for name, texts in parts.items()))
    if options.generator[1:]:
        logger.info("%s writes for the test alone.", options.generator[-1])

    def mirrored(name: str) -> Any:
        return mirror_rows(human_rows(parts[name], text_column), _generators(options)[name], TASK, seed, dry_run)

    if dry_run:
        costs = [mirrored(name).figures for name in (TRAIN, TEST)]
        return {name: sum(cost[name] for cost in costs) for name in costs[0]}
    training = _training_options(flags, seed)
    digest = _digest(parts, options, training, target_fpr, bound_by, text_column)
    if output.is_file():
        raise InputError(f"--output {output} is a file. Name a folder.")
    with locked(output, output / LOCK_FILE):
        _check_output(output, digest)
        files = {name: output / ROWS / f"{name}.jsonl" for name in parts}
        check_not_inputs(files.values(), [file])
        for name in (name for name in parts if not files[name].exists()):
            if name == CALIBRATION:
                rows = [human_row(item, text_column) for item in parts[name]]
            else:
                rows = (made := mirrored(name)).rows
                logger.info("For %s: %s.", name, ", ".join(f"{key} {count}" for key, count in made.figures.items()))
            write_json(output / RECORD, {"format_version": FORMAT_VERSION, "job": digest})
            # The model then looks for texts in the column where the archive has them.
            own_name = {"text": text_column or "text"}
            write_table(files[name], [{own_name.get(key, key): cell for key, cell in row.items()} for row in rows])
        train_unless_finished(
            TASK, training | {"train_file": files[TRAIN], "text_column": text_column}, output / UNCALIBRATED
        )
        if not Ledger(output / MODEL).is_finished:
            logger.info("Setting the threshold.")
            bound: dict[str, Any] = {
                "target_fpr": target_fpr,
                "bound_by": bound_by,
                "all_negative": True,
                "group_column": GROUP_COLUMN,
            }
            calibrate(output / UNCALIBRATED, files[CALIBRATION], output=output / MODEL, **bound)
        if not (output / REPORT / "report.html").exists():
            evaluate(output / MODEL, files[TEST], output=output / REPORT, slice_by="model")
        return stored(output / REPORT / "metrics.json")
