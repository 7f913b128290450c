"""`hf-detect build`: split, mirror, train, calibrate and evaluate. A step whose result is there is skipped."""

import json
import logging
import os
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from hashlib import sha256
from pathlib import Path
from typing import Any

import numpy as np

from ...data.io.config_files import as_flag_values, read_config
from ...data.io.outputs import Rows, write_table
from ...data.io.reader import Data, Example, read_as, read_examples
from ...data.io.rows import normalize_name
from ...data.labels.gold import LabelledRows
from ...data.splits import GROUP_COLUMN
from ...errors import InputError, check_format_version, quoted_list
from ...generation.mirroring.prompts import read_prompts
from ...inference.scorer import Scorer
from ...output.atomic import read_json_object, write_json
from ...output.directory import OutputDir
from ...output.files import is_unchanged_output
from ...output.inputs import as_folder, check_not_inputs
from ...output.recovery import is_our_metrics
from ...settings.fields import hints_of
from ...settings.generators import LOCAL
from ...settings.merging import typed_options
from ...settings.mirroring import MirrorSettings
from ...settings.validation import Options
from ...tasks import machine
from ...tasks.base import task_named
from ...tasks.machine.scoring import HUMAN
from ...tasks.options import resolve_options
from ...tasks.prepare import inherited_settings
from ...tasks.rows import check_columns
from ...training.arguments import DetectorArguments
from ...training.language import check_language
from ...training.starting_point import starting_point
from ...utils.processes import preserving_global_state
from ..calibrate import read_negative_rows, write_calibrated
from ..calibration.target import Target, check_range
from ..evaluate import evaluate
from ..mirror import MIRROR_COLUMNS, checked_options, human_row, human_rows, human_texts, mirror_rows
from ..train import train_unless_finished
from .parts import CALIBRATION, TEST, TRAIN, divide
from .rows import NeededColumns, shortage_of_mirrors, without_personal_data

logger = logging.getLogger(__name__)

FORMAT_VERSION = 1
# What a build's folder holds.
RECORD = "build.json"
ROWS = "rows"
UNCALIBRATED = "uncalibrated"
MODEL = "model"
REPORT = "report"

TASK = "machine"
# `build` sets these itself.
RESERVED_SETTINGS = ("train_file", "output_dir", "folds", "group_column")
BEST_CONFIG = Path(machine.__file__).with_name("machine-best.yaml")
# The settings that come from that config: for any model, and for a new one.
NOISE = ("typos", "shuffled_words")
NEW_PROBE = ("linear_probe", "mean_pooling", "probe_layers", "probe_penalty", "max_length", "cleaning")
CROPS = {"crops": 2}
# `build` was measured with this, and not with the rules for defaults.
DEV_FRACTION = {"dev_fraction": 0.1}
# What stands for that config's values in the digest of version 1, so that a better config disowns no folder.
DIGESTED_DEFAULTS: Options = {
    "typos": 0.15,
    "shuffled_words": 0.6,
    "linear_probe": True,
    "mean_pooling": True,
    "probe_layers": [0, 6],
    "max_length": 128,
    "cleaning": "lowercase",
}
# A finished detector has met more generators than the mirrors have, so they may move it only a little.
WARM_START = {"probe_penalty": 5}


@dataclass(frozen=True)
class _Job:
    """All that the steps of a build work from, once it has been checked.

    Attributes:
        parts: The human texts for training, for calibration and for the test.
        training: The options of `train machine`, but for those that come from `machine-best.yaml`.
        from_best_config: The options that do come from it.
        training_columns: The input file's columns that those options make training read.
    """

    output: Path
    parts: dict[str, list[Example]]
    mirroring: MirrorSettings
    training: Options
    from_best_config: Options
    training_columns: NeededColumns
    target_fpr: float
    bound_by: str | None
    text_column: str | None
    seed: int

    def rows_file(self, part: str) -> Path:
        """Return the file that holds a part's rows."""
        return self.output / ROWS / f"{part}.jsonl"

    def digest(self) -> str:
        """Return the digest by which a folder is known to be this job's. `build.json` stores it, so it must stay."""
        mirroring = self.mirroring
        prompts: object = mirroring.prompts
        if mirroring.prompts:
            prompts = read_prompts(mirroring.prompts, self.parts[TRAIN][0].row)
        config = read_config(self.training["config"]) if "config" in self.training else False
        training = {name: value for name, value in DIGESTED_DEFAULTS.items() if name in self.from_best_config}
        training |= self.training
        content = [
            {part: [example.row.values for example in examples] for part, examples in self.parts.items()},
            mirroring.generator,
            mirroring.kinds,
            mirroring.genre,
            prompts,
            sorted(item for item in training.items() if item[0] != "allow_english_backbone"),
            config,
            [self.target_fpr, self.bound_by, self.text_column],
        ]
        if mirroring.extra_body:  # without it, the digest is that of folders from before the option
            content.append(mirroring.extra_body)
        return sha256(json.dumps(content, default=str).encode()).hexdigest()


@preserving_global_state()
def build(
    file: Data,
    *,
    output: str | Path,
    target_fpr: float = 0.02,
    bound_by: str | None = None,
    max_texts: int = 2000,
    text_column: str | None = None,
    seed: int = 42,
    dry_run: bool = False,
    encoding: str | None = None,
    sheet: str | None = None,
    **flags: Any,
) -> dict[str, Any]:
    """Build a calibrated detector of machine text from human texts alone, as `hf-detect build` does.

    It mirrors the texts, trains, calibrates and evaluates. A call that is repeated skips the steps that are done.

    Args:
        file: Human texts: a file, a folder or zip of documents, a DataFrame, a Dataset or a list of dicts.
        output: The folder of every step's result. The detector is its subfolder `model`.
        target_fpr: The highest false-positive rate to allow, at 95% confidence. For 1%, write 0.01.
        bound_by: A column within each of whose values the target must hold.
        max_texts: Of more texts than this, use a random sample.
        text_column: The column of the texts. By default `text`.
        seed: The seed of all random choices.
        dry_run: Only estimate the requests and tokens. Nothing is sent or written.
        encoding: The encoding of text files, such as `utf-8` or `cp1252`. By default it is guessed.
        sheet: The name or number of a workbook's sheet. By default the only one that holds rows.
        **flags: Those of `mirror` that say how mirrors are written, of which `generator` is required. Any others go to
            `train machine`.

    Returns:
        The content of the test's `metrics.json`, or for a dry run, what the mirrors would cost.
    """
    mirroring = {name: flags.pop(name) for name in hints_of(MirrorSettings) if name in flags}
    flags = typed_options(flags, [MirrorSettings, *task_named(TASK).setting_groups()])
    check_range("target_fpr", target_fpr)
    if bound_by and normalize_name(bound_by) in MIRROR_COLUMNS:
        raise InputError(f"Mirrors have a column {bound_by!r} of their own. Rename the column for --bound_by.")
    options = checked_options(mirroring)
    output = Path(output).expanduser()
    if as_folder(file) in (output / ROWS).resolve().parents:
        raise InputError(f"--output {output} lies among the documents, and would be read as some. Put it elsewhere.")

    corpus = _read_corpus(read_as(file, encoding, sheet), text_column, bound_by)
    parts = divide(corpus, target_fpr, bound_by, max_texts, seed)
    logger.info("Human texts: %s.", ", ".join(f"{len(examples)} for {part}" for part, examples in parts.items()))
    if len(options.generator) > 1:
        logger.info("%s writes for the test alone.", options.generator[-1])
    if dry_run:
        return _estimated_cost(parts, options, text_column, seed)

    training, from_best, columns = _training_options(flags, seed, parts[TRAIN])
    job = _Job(output, parts, options, training, from_best, columns, target_fpr, bound_by, text_column, seed)
    digest = job.digest()
    with OutputDir.open(output) as out:
        _mirror_step(job, digest, file)
        _train_step(job, out)
        _calibrate_step(job, out)
        _evaluate_step(job)
        return read_json_object(output / REPORT / "metrics.json")


def _read_corpus(file: Data, text_column: str | None, bound_by: str | None) -> list[Example]:
    """Return the texts that are not empty. An id may be a person's name, so each gets its number in the corpus."""
    corpus = LabelledRows(human_texts(file, text_column), {})
    if bound_by:
        check_columns(corpus, [bound_by], "--bound_by")
    is_empty = np.array([not example.text.strip() for example in corpus.examples])
    examples = corpus.without(is_empty, "for an empty text").examples
    numbers = (np.flatnonzero(~is_empty) + 1).tolist()
    return [replace(example, id=number) for example, number in zip(examples, numbers, strict=True)]


def _settings_for(part: str, options: MirrorSettings) -> MirrorSettings:
    """Return the settings that mirror the training or the test part.

    The last of several generators writes for the test alone, which then shows how the detector does on an unseen one.
    """
    if part == TRAIN and len(options.generator) > 1:
        return replace(options, generator=options.generator[:-1])
    return options


def _generator_names(options: MirrorSettings) -> list[str]:
    """Return the generators as the column `model` names them."""
    return [name.removeprefix(LOCAL) for name in options.generator]


def _estimated_cost(
    parts: dict[str, list[Example]], options: MirrorSettings, text_column: str | None, seed: int
) -> dict[str, int]:
    """Return the counts of a dry run of `mirror`, summed over the parts that get mirrors."""
    cost: Counter[str] = Counter()
    for part in (TRAIN, TEST):
        humans = human_rows(parts[part], text_column)
        cost.update(mirror_rows(humans, _settings_for(part, options), TASK, seed, dry_run=True).figures)
    return dict(cost)


def _best_settings(names: Sequence[str]) -> Options:
    """Return the values that these settings have in `machine-best.yaml`."""
    config = as_flag_values(read_config(str(BEST_CONFIG)))
    return typed_options({name: config[name] for name in names}, task_named(TASK).setting_groups())


def _training_options(flags: Options, seed: int, examples: list[Example]) -> tuple[Options, Options, NeededColumns]:
    """Check the training flags before any mirror is paid for.

    Returns:
        The options, the defaults that `machine-best.yaml` gives for others, and the columns that training will read.
    """
    given = flags | {"seed": seed}
    reserved = [f"--{name}" for name in RESERVED_SETTINGS if name in given]
    if reserved:
        raise InputError(f"`build` sets {quoted_list(reserved)} itself. Leave that out.")
    from_best: Options = {}
    if "config" not in given:
        if "model_name_or_path" in given and starting_point(given["model_name_or_path"]).warm_start is not None:
            given = CROPS | WARM_START | given
            from_best = _best_settings(NOISE)
        else:
            given = CROPS | given
            from_best = _best_settings(NOISE + NEW_PROBE)
    resolved = resolve_options(TASK, from_best | given)
    args = DetectorArguments(**resolved.arguments)
    args.check_conflicts()
    start = starting_point(resolved.run.model_name_or_path)
    if start.warm_start is not None:
        start.warm_start.check_task(resolved.task)
    start.config_fields(args.with_changes(**inherited_settings(resolved.task, args, start.warm_start)))
    if not resolved.has_default_backbone and not args.allow_english_backbone:
        check_language(start.name, start.tokenizer, examples)
    needed = NeededColumns(
        verbatim=["lang", "language"] if args.augmentation_methods else [],
        numbered=[args.contrastive_column] if args.contrastive_column else [],
    )
    return given | {"folds": 1, "group_column": GROUP_COLUMN}, from_best, needed


def _mirror_step(job: _Job, digest: str, corpus: Data) -> None:
    """Write the rows of each part that has no file yet."""
    _check_output(job.output, digest)
    check_not_inputs([job.rows_file(part) for part in job.parts], [corpus])
    missing = [part for part in job.parts if not job.rows_file(part).exists()]
    for part in (TRAIN, TEST):
        if part not in missing:
            _check_stored_rows(job, part)
    # Nothing is written until every part has its mirrors, so the folder stays free for another generator.
    tables = {job.rows_file(part): _rows_of(job, part) for part in missing}
    _check_output(job.output, digest)  # mirroring can take hours
    _write_rows(job, digest, tables)


def _check_output(output: Path, digest: str) -> None:
    """Raise an `InputError` if the folder holds another build, or other files under the names that a build writes."""
    record = read_json_object(output / RECORD)
    check_format_version(output / RECORD, record.get("format_version", FORMAT_VERSION), FORMAT_VERSION)
    taken = [name for name in (RECORD, ROWS, UNCALIBRATED, MODEL, REPORT) if (output / name).exists()]
    if taken and record.get("job") != digest:
        held = "a build from other texts or settings" if "job" in record else quoted_list(taken)
        raise InputError(f"{output} holds {held}. Choose another --output; cached mirrors are not asked for again.")


def _check_stored_rows(job: _Job, part: str) -> None:
    """Refuse to resume from rows with too few mirrors, which version 0.1.0 stored like any others."""
    path = job.rows_file(part)
    rows = [example.row.values for example in read_examples(path, [job.text_column or "text"])]
    shortage = shortage_of_mirrors(rows, _generator_names(_settings_for(part, job.mirroring)))
    if shortage:
        raise InputError(
            f"Too few mirrors in {path}: {shortage}. Choose another --output; cached mirrors are not asked for again."
        )


def _rows_of(job: _Job, part: str) -> Rows:
    """Return a part's rows. Calibration has human texts alone, which are not cut; the others also have mirrors."""
    needed = job.training_columns
    if part != TRAIN:
        needed = NeededColumns(verbatim=[job.bound_by] if job.bound_by else [])
    if part == CALIBRATION:
        humans = [human_row(example, job.text_column) for example in job.parts[part]]
        return [human.cells for human in without_personal_data(humans, needed)]

    humans = without_personal_data(human_rows(job.parts[part], job.text_column), needed)
    options = _settings_for(part, job.mirroring)
    mirrored = mirror_rows(humans, options, TASK, job.seed)
    logger.info("For %s: %s.", part, ", ".join(f"{name} {count}" for name, count in mirrored.figures.items()))
    shortage = shortage_of_mirrors(mirrored.rows, _generator_names(options))
    if shortage:
        raise InputError(f"Too few mirrors for {part}: {shortage}. Try another --generator, or your own --prompts.")
    return mirrored.rows


def _write_rows(job: _Job, digest: str, tables: dict[Path, Rows]) -> None:
    """Write the files of rows, and before them the record that makes the folder this build's. Replace nothing."""
    for path in tables:
        if os.path.lexists(path):
            raise _in_the_way(path)
    if not (job.output / RECORD).exists():
        write_json(job.output / RECORD, {"format_version": FORMAT_VERSION, "job": digest})
    # The model then looks for texts in the column where the corpus has them.
    renamed = {"text": job.text_column or "text"}
    for path, rows in tables.items():
        write_table(path, [{renamed.get(name, name): cell for name, cell in row.items()} for row in rows])


def _train_step(job: _Job, out: OutputDir) -> None:
    """Train the uncalibrated model on the training rows, unless it is finished."""
    options = job.from_best_config | job.training
    options |= {"train_file": job.rows_file(TRAIN), "text_column": job.text_column}
    if "config" not in options:
        options = DEV_FRACTION | options
    with out.child(UNCALIBRATED) as step:
        train_unless_finished(TASK, options, step)


def _calibrate_step(job: _Job, out: OutputDir) -> None:
    """Calibrate the trained model on the human texts that were kept apart, unless that is done."""
    with out.child(MODEL) as step:
        if step.is_finished:
            return
        logger.info("Setting the threshold.")
        scorer = Scorer.load(job.output / UNCALIBRATED)
        rows = read_negative_rows(scorer, job.rows_file(CALIBRATION), None)
        # Beside human texts alone, the clearest machine texts would be unfamiliar, and so get no verdict.
        training_rows = read_examples(job.rows_file(TRAIN), scorer.text_columns)
        mirrors = [example.text for example in training_rows if example.row.get("model") != HUMAN]
        target = Target("target_fpr", job.target_fpr, job.bound_by)
        with step.derived_model() as folder:
            write_calibrated(scorer, rows, target, GROUP_COLUMN, folder, mirrors)


def _evaluate_step(job: _Job) -> None:
    """Write the metrics and the report for the test rows, unless both are there."""
    metrics = job.output / REPORT / "metrics.json"
    report = job.output / REPORT / "report.html"
    if is_our_metrics(metrics) and report.exists():
        return
    for path in (metrics, report):
        if path.exists() and not is_unchanged_output(path):
            raise _in_the_way(path)
    evaluate(job.output / MODEL, job.rows_file(TEST), output=job.output / REPORT, slice_by="model")


def _in_the_way(path: Path) -> InputError:
    """Return the error for a file that a step would have to replace."""
    return InputError(f"{path} is not as this build wrote it. Move it away, and run the same command again.")
