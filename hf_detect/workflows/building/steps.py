"""`hf-detect build`: split, mirror, train, calibrate and evaluate. A step whose result is there is skipped."""

import json
import logging
import os
from collections.abc import Sequence
from dataclasses import replace
from hashlib import sha256
from pathlib import Path
from typing import Any

import numpy as np

from ...data.io.config_files import read_config
from ...data.io.outputs import write_table
from ...data.io.reader import Data, Example, read_as, read_examples
from ...data.io.rows import normalize_name
from ...data.labels.gold import LabelledRows
from ...data.splits import GROUP_COLUMN
from ...errors import InputError, check_format_version, quoted_list
from ...generation.mirroring.prompts import read_prompts
from ...output.atomic import read_json_object, write_json
from ...output.directory import OutputDir
from ...output.files import is_unchanged_output
from ...output.inputs import check_not_inputs
from ...output.recovery import is_our_metrics
from ...settings.merging import typed_options
from ...settings.mirroring import LOCAL, MirrorSettings
from ...settings.validation import Options
from ...tasks.base import task_named
from ...tasks.options import resolve_options
from ...tasks.prepare import inherited_settings
from ...tasks.rows import check_columns
from ...training.arguments import DetectorArguments
from ...training.starting_point import starting_point
from ..calibrate import calibrate, check_target_fpr
from ..evaluate import evaluate
from ..mirror import OWN_COLUMNS, checked_options, human_row, human_rows, human_texts, mirror_rows
from ..train import train_unless_finished
from .parts import CALIBRATION, TEST, TRAIN, divide
from .rows import NeededColumns, shortage_of_mirrors, without_personal_data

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
WARM_START = {"probe_penalty": 5}


def _training_options(flags: Options, seed: int) -> tuple[dict[str, Any], NeededColumns]:
    """Check the training flags before any mirror is paid for. Return them, and the columns that they make it read."""
    given = typed_options(flags, task_named(TASK).setting_groups()) | {"seed": seed}
    if taken := [f"--{name}" for name in OWN_SETTINGS if name in given]:
        raise InputError(f"`build` sets {quoted_list(taken)} itself. Leave that out.")
    if "config" not in given:
        is_warm_start = "model_name_or_path" in given and starting_point(given["model_name_or_path"]).warm_start
        given = NOISE | (WARM_START if is_warm_start else NEW_PROBE) | given
    resolved = resolve_options(TASK, given)
    args = DetectorArguments(**resolved.arguments)
    args.check_conflicts()
    start = starting_point(resolved.run.model_name_or_path)
    if start.warm_start is not None:
        start.warm_start.check_task(resolved.task)
    start.describe(args.with_changes(**inherited_settings(resolved.task, args, start.warm_start)))
    needed = NeededColumns(
        as_they_are=["lang", "language"] if args.augmentation_methods else [],
        numbered=[args.contrastive_column] if args.contrastive_column else [],
    )
    return given | {"folds": 1, "group_column": GROUP_COLUMN}, needed


def _digest(parts: dict[str, list[Example]], options: MirrorSettings, training: dict[str, Any], *others: Any) -> str:
    rows = {name: [item.row.values for item in texts] for name, texts in parts.items()}
    prompts = options.prompts and read_prompts(options.prompts, parts[TRAIN][0].row)
    config = "config" in training and read_config(training["config"])
    job = [rows, options.generator, options.kinds, options.genre, prompts, sorted(training.items()), config, others]
    if options.extra_body:  # without it, the digest is that of folders from before the option
        job.append(options.extra_body)
    return sha256(json.dumps(job, default=str).encode()).hexdigest()


def _check_output(output: Path, digest: str) -> None:
    record = read_json_object(output / RECORD)
    check_format_version(output / RECORD, record.get("format_version", FORMAT_VERSION), FORMAT_VERSION)
    taken = [name for name in (RECORD, ROWS, UNCALIBRATED, MODEL, REPORT) if (output / name).exists()]
    if taken and record.get("job") != digest:
        held = "a build from other texts or settings" if "job" in record else quoted_list(taken)
        raise InputError(f"{output} holds {held}. Choose another --output; cached mirrors are not asked for again.")


def _generators(options: MirrorSettings) -> dict[str, MirrorSettings]:
    """The last of several writes for the test alone, which then shows how the detector does on a stranger."""
    return {TRAIN: replace(options, generator=options.generator[:-1] or options.generator), TEST: options}


def _generator_names(options: MirrorSettings) -> list[str]:
    return [name.removeprefix(LOCAL) for name in options.generator]


def _mirrored_rows(
    part: str, humans: Sequence[tuple[dict[str, Any], Example]], options: MirrorSettings, seed: int
) -> list[dict[str, Any]]:
    """Return the human rows with their mirrors, unless those are too few."""
    made = mirror_rows(humans, options, TASK, seed)
    logger.info("For %s: %s.", part, ", ".join(f"{key} {count}" for key, count in made.figures.items()))
    if shortage := shortage_of_mirrors(made.rows, _generator_names(options)):
        raise InputError(f"Too few mirrors for {part}: {shortage}. Try another --generator, or your own --prompts.")
    return made.rows


def _check_stored_rows(path: Path, options: MirrorSettings, text_column: str | None) -> None:
    """Refuse to go on from rows with too few mirrors, which version 0.1.0 stored like any others."""
    rows = [item.row.values for item in read_examples(path, [text_column or "text"])]
    if shortage := shortage_of_mirrors(rows, _generator_names(options)):
        raise InputError(
            f"Too few mirrors in {path}: {shortage}. Choose another --output; cached mirrors are not asked for again."
        )


def _in_the_way(path: Path) -> InputError:
    return InputError(f"{path} is not as this build wrote it. Move it away, and run the same command again.")


def _write_rows(output: Path, digest: str, tables: dict[Path, list[dict[str, Any]]], text_column: str | None) -> None:
    """Write the files of rows, and before them the record that makes the folder this build's. Replace nothing."""
    for path in tables:
        if os.path.lexists(path):
            raise _in_the_way(path)
    if not (output / RECORD).exists():
        write_json(output / RECORD, {"format_version": FORMAT_VERSION, "job": digest})
    # The model then looks for texts in the column where the archive has them.
    renamed = {"text": text_column or "text"}
    for path, rows in tables.items():
        write_table(path, [{renamed.get(name, name): cell for name, cell in row.items()} for row in rows])


def build(
    file: Data,
    options: MirrorSettings,
    flags: Options,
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
    if bound_by and normalize_name(bound_by) in OWN_COLUMNS:
        raise InputError(f"Mirrors have a column {bound_by!r} of their own. Rename the column for --bound_by.")
    options, output = checked_options(options), output.expanduser()
    if isinstance(file, str) and Path(file).expanduser().resolve() in (output / ROWS).resolve().parents:
        raise InputError(f"--output {output} lies among the documents, and would be read as some. Put it elsewhere.")
    archive = LabelledRows(human_texts(read_as(file, encoding, sheet), text_column), {})
    check_columns(archive, [bound_by] if bound_by else [], "--bound_by")
    is_empty = np.array([not item.text.strip() for item in archive.examples])
    texts = archive.without(is_empty, "for an empty text").examples
    # An id may be a person's name, so each text goes by its place in the archive.
    numbers = (np.flatnonzero(~is_empty) + 1).tolist()
    texts = [replace(item, id=number) for item, number in zip(texts, numbers, strict=True)]
    parts = divide(texts, target_fpr, bound_by, max_texts, seed)
    logger.info("Human texts: %s.", ", ".join(f"{len(texts)} for {name}" for name, texts in parts.items()))
    if options.generator[1:]:
        logger.info("%s writes for the test alone.", options.generator[-1])

    if dry_run:
        costs = [
            mirror_rows(human_rows(parts[name], text_column), generators, TASK, seed, dry_run=True).figures
            for name, generators in _generators(options).items()
        ]
        return {name: sum(cost[name] for cost in costs) for name in costs[0]}
    training, needed_by_training = _training_options(flags, seed)

    def rows_of(name: str) -> list[dict[str, Any]]:
        needed = needed_by_training if name == TRAIN else NeededColumns([bound_by] if bound_by else [])
        if name == CALIBRATION:
            whole_texts = [(human_row(item, text_column), item) for item in parts[name]]
            return [row for row, _ in without_personal_data(whole_texts, needed)]
        humans = without_personal_data(human_rows(parts[name], text_column), needed)
        return _mirrored_rows(name, humans, _generators(options)[name], seed)

    digest = _digest(parts, options, training, target_fpr, bound_by, text_column)
    with OutputDir.open(output) as out:
        _check_output(output, digest)
        files = {name: output / ROWS / f"{name}.jsonl" for name in parts}
        check_not_inputs(files.values(), [file])
        missing = [name for name, path in files.items() if not path.exists()]
        for name in (TRAIN, TEST):
            if name not in missing:
                _check_stored_rows(files[name], _generators(options)[name], text_column)
        # Nothing is written until every part has its mirrors, so the folder stays free for another generator.
        rows = {name: rows_of(name) for name in missing}
        _check_output(output, digest)  # mirroring can take hours
        _write_rows(output, digest, {files[name]: rows[name] for name in missing}, text_column)
        with out.child(UNCALIBRATED) as step:
            train_unless_finished(TASK, training | {"train_file": files[TRAIN], "text_column": text_column}, step)
        with out.child(MODEL) as step:
            if not step.is_finished:
                logger.info("Setting the threshold.")
                calibrate(
                    output / UNCALIBRATED,
                    files[CALIBRATION],
                    output=step.path,
                    target_fpr=target_fpr,
                    bound_by=bound_by,
                    all_negative=True,
                    group_column=GROUP_COLUMN,
                )
        metrics, report = output / REPORT / "metrics.json", output / REPORT / "report.html"
        if not (is_our_metrics(metrics) and report.exists()):
            for path in (metrics, report):
                if path.exists() and not is_unchanged_output(path):
                    raise _in_the_way(path)
            evaluate(output / MODEL, files[TEST], output=output / REPORT, slice_by="model")
        return read_json_object(metrics)
