"""`calibrate`: a new model with temperatures, multi-label thresholds, and a threshold for flagging."""

import logging
from collections import Counter
from dataclasses import replace
from pathlib import Path
from typing import TypedDict, cast

import numpy as np

from ..data.cleaning import are_empty, build_cleaner
from ..data.io.contexts import with_contexts
from ..data.io.reader import Data, read_as, read_examples
from ..data.io.rows import normalize_name
from ..data.labels.gold import LabelledRows, has_label
from ..data.splits import GROUP_COLUMN, group_column_of, related_rows, text_hashes
from ..errors import InputError
from ..evaluation.calibration import MIN_ROWS, calibration_error, fit_heads, has_one_answer
from ..evaluation.fpr_threshold import all_as_negatives, fit_fpr_thresholds, split_off_negatives
from ..evaluation.metrics import Outcome
from ..evaluation.precision_threshold import ThresholdCurve
from ..inference.detector import Detector, scorer_of
from ..inference.model_folders import file_stamps, read_seen
from ..inference.runtimes.onnx import ExportedConfig
from ..inference.scorer import Scorer
from ..model.configuration import DetectorConfig
from ..model.decisions import decide
from ..model.heads import Head
from ..model.modeling import DetectorModel
from ..model.remote_code import save_code
from ..output.atomic import write_json, write_text
from ..output.directory import OutputDir
from ..output.inputs import check_not_inputs
from ..output.model_files import CALIBRATION_FILE, copy_model, model_files
from ..tasks.base import task_named
from ..tasks.rows import check_columns
from ..utils.processes import preserving_global_state
from .evaluate import read_labelled_rows, with_negative_label

logger = logging.getLogger(__name__)

CARD_HEADING = "\n## Calibration\n"


class CalibrationResults(TypedDict, total=False):
    """The content of `calibration.json`, which has the keys of the steps that were taken.

    It also has `HEAD_temperature` for each head, and `accuse_below_under_N_words` for each band of short texts.

    Attributes:
        temperature_rows, bound_rows: How many rows the temperatures and the threshold were fitted on.
        accuse_below: The threshold. A text is flagged only if the negative class's probability is below it.
        strictest: The value of the column `bound_by` whose rows needed the lowest threshold.
        caught_on_these_rows: The recall at the threshold.
        share_not_innocent: The fraction of the rows that are not of the negative class.
    """

    temperature_rows: int
    calibration_error_before: float
    calibration_error_after: float
    target_fpr: float
    target_precision: float
    bound_rows: int
    accuse_below: float | None
    bound_by: str
    strictest: str
    precision_on_these_rows: float
    caught_on_these_rows: float
    share_not_innocent: float


@preserving_global_state()
def calibrate(
    model: Detector | str | Path,
    file: Data,
    *,
    output: str | Path,
    target_fpr: float | None = None,
    target_precision: float | None = None,
    all_negative: bool = False,
    bound_by: str | None = None,
    negative_label: str | None = None,
    text_column: str | None = None,
    group_column: str | None = None,
    dtype: str = "auto",
    encoding: str | None = None,
    sheet: str | None = None,
) -> Detector:
    """Calibrate a model on rows that training never saw, as `hf-detect calibrate` does. `model` stays as it is.

    Each head gets a temperature, and each tag a threshold. With a target, the main head gets a threshold for flagging a
    text, which means giving it any class but the negative one. An answer that falls short of it becomes `uncertain`.

    Args:
        model: A `Detector`, or a finished model's folder or Hub name. It cannot be an ensemble.
        file: Labelled rows: a file, a DataFrame, a Dataset or a list of dicts. Those that training saw are left out.
        output: A new folder for the calibrated model.
        target_fpr: The highest false-positive rate to allow, at 95% confidence. For 1%, write 0.01.
        target_precision: The lowest precision to allow, at 95% confidence, in place of `target_fpr`. All rows then go
            to the threshold, and the temperatures stay.
        all_negative: With `target_fpr`: every row is of the negative class, and needs no label. All rows then go to the
            threshold, and the temperatures stay.
        bound_by: With `target_fpr`: a column within each of whose values the target must hold.
        negative_label: The main head's negative class. By default the one that the model has.
        text_column: The column of the texts. By default the one that the model was trained on, or `text`.
        group_column: Rows with the same value in this column are related, and count once. By default `group`.
        dtype: The precision of the model: `float32`, `bfloat16`, or `auto` for bfloat16 where that is faster.
        encoding: The encoding of text files, such as `utf-8` or `cp1252`. By default it is guessed.
        sheet: The name or number of a workbook's sheet. By default the only one that holds rows.

    Returns:
        The calibrated detector. What was fitted is also in `results/calibration.json` within `output`.
    """
    _check_targets(target_fpr, target_precision, all_negative, bound_by)
    output = Path(output).expanduser()
    with OutputDir.open(output, [file]) as out, out.derived_model() as folder:
        scorer = Scorer.load(model, dtype=dtype) if isinstance(model, str | Path) else scorer_of(model, dtype)
        if len(scorer.folders) > 1:
            raise InputError(f"This detector is an average of several models. Calibrate one, such as {scorer.folder}.")
        check_not_inputs([output / "config.json"], scorer.folders)
        scorer = with_negative_label(scorer, negative_label)
        main = scorer.config.main_head
        if (target_fpr or target_precision) and main.negative_label is None:
            flag = "--target_fpr" if target_fpr else "--target_precision"
            raise InputError(f"{flag} needs --negative_label, the negative class among {main.classes}.")

        read_rows = _read_negative_rows if all_negative else read_labelled_rows
        rows = _unseen(scorer, read_rows(scorer, read_as(file, encoding, sheet), text_column))
        if not len(rows):
            raise InputError("Only 0 unseen rows are left to fit on. Give rows that training never saw.")

        config = scorer.config
        heads = [main.with_fitted(accuse_below=None, accuse_short_below=None), *config.heads[1:]]
        if target_precision is not None:
            results = _calibrate_precision(scorer, heads, rows, target_precision, group_column)
        elif target_fpr is not None:
            results = _calibrate_fpr(scorer, heads, rows, target_fpr, group_column, all_negative, bound_by)
        else:
            heads, results = _fit_temperatures(scorer, heads, rows)
            config.set_heads(heads)
            config.familiar = None
        config.target_fpr = target_fpr
        config.target_precision = target_precision
        _save(scorer, results, folder)
    return Detector(replace(scorer, folder=output, stamp=file_stamps(output)))


def check_target_fpr(target_fpr: float | None) -> None:
    """Raise an `InputError` if a target is given that is not between 0 and 1."""
    if target_fpr is not None and not 0 < target_fpr < 1:
        raise InputError("--target_fpr must lie between 0 and 1: for 1%, write 0.01.")


def _check_targets(
    target_fpr: float | None, target_precision: float | None, all_negative: bool, bound_by: str | None
) -> None:
    check_target_fpr(target_fpr)
    if target_precision is not None and not 0 < target_precision < 1:
        raise InputError("--target_precision must lie between 0 and 1: for 90%, write 0.9.")
    if target_precision is not None and target_fpr is not None:
        raise InputError("A model has one threshold. Give either --target_fpr or --target_precision.")
    if target_fpr is None and (all_negative or bound_by):
        raise InputError("--all_negative and --bound_by are for a bound on false positives. Give --target_fpr.")


def _read_negative_rows(scorer: Scorer, file: Data, text_column: str | None) -> LabelledRows:
    """Read rows for `--all_negative`. They need no labels, but any that they have must be the negative class."""
    config = scorer.config
    main = config.main_head
    examples = read_examples(file, [text_column] if text_column else scorer.text_columns)
    examples = list(with_contexts(examples, config.context_columns))
    try:
        task = task_named(config.task)()
        gold = task.gold(config.heads, config.label_layout or {}, examples, Counter())[main.name].hard
    except InputError:  # the file has no such column, or one that means something else
        gold = np.full((len(examples), len(main.classes)), np.nan)
    rows = LabelledRows(examples, {})
    is_positive = gold[:, main.classes.index(str(main.negative_label))] == 0
    if is_positive.any():
        raise InputError(
            f"--all_negative takes only {main.negative_label!r}. Other labels: {rows.describe(is_positive)}."
        )
    is_empty = are_empty(examples, build_cleaner(config.cleaning, config.undo_evasion))
    return rows.without(np.array(is_empty), "for a text that is empty once cleaned")


def _unseen(scorer: Scorer, rows: LabelledRows) -> LabelledRows:
    """Return the rows without those that the model is known to have seen, and warn if its record is incomplete."""
    seen = read_seen(scorer.folders)
    if seen is None:
        logger.warning("This model has no record of its training rows. Make sure that it never saw these.")
        return rows
    if scorer.config.has_unrecorded_rows:
        logger.warning(
            "This model has also learnt from rows that it has no record of. Make sure that it never saw these."
        )
    return rows.without(np.isin(text_hashes(rows.examples), seen), "because training or checkpoint selection saw them")


def _fit_temperatures(scorer: Scorer, heads: list[Head], rows: LabelledRows) -> tuple[list[Head], CalibrationResults]:
    """Return the heads with their temperatures and tags' thresholds fitted on these rows, and the results."""
    main = heads[0]
    count = has_label(rows.gold[main.name].hard).sum()
    if count < MIN_ROWS:
        raise InputError(f"Only {count} unseen labelled rows are left to fit on. Add at least {MIN_ROWS - count} more.")
    logits = scorer.logits([example.text for example in rows.examples]).values
    fitted_heads, held_out_error = fit_heads(heads, rows, logits)
    results = CalibrationResults(temperature_rows=len(rows))
    temperatures = {f"{head.name}_temperature": head.fitted.temperature for head in fitted_heads}
    results.update(cast(CalibrationResults, temperatures))
    if not has_one_answer(main, rows.gold[main.name]):
        results["calibration_error_before"] = calibration_error(heads, rows, logits)
        results["calibration_error_after"] = held_out_error
    return fitted_heads, results


def _calibrate_fpr(
    scorer: Scorer,
    heads: list[Head],
    rows: LabelledRows,
    target: float,
    group_column: str | None,
    all_negative: bool,
    bound_by: str | None,
) -> CalibrationResults:
    """Fit the threshold for a false-positive rate, and put the calibrated heads into the scorer's config.

    Unless all rows are negative, some are first split off to fit the temperatures.
    """
    if bound_by:
        check_columns(rows, [bound_by], "--bound_by")
    if bound_by and normalize_name(bound_by) == normalize_name(group_column or GROUP_COLUMN):
        group_column = None  # rows of one kind of writer are not versions of one text
    else:
        group_column = group_column_of(rows, group_column)
    if all_negative:
        negatives = all_as_negatives(heads[0], rows.examples, target, group_column, bound_by)
        results = CalibrationResults()
    else:
        rows, negatives = split_off_negatives(heads[0], rows, target, group_column, bound_by)
        heads, results = _fit_temperatures(scorer, heads, rows)

    with_short_texts = all_negative or bool(bound_by)
    main, familiar, thresholds = fit_fpr_thresholds(scorer, heads, negatives, target, with_short_texts)
    scorer.config.set_heads([main, *heads[1:]])
    scorer.config.familiar = familiar

    results["target_fpr"] = target
    results["bound_rows"] = len(negatives.examples)
    results["accuse_below"] = main.fitted.accuse_below
    short = {f"accuse_below_under_{words}_words": value for words, value in main.fitted.accuse_short_below or ()}
    results.update(cast(CalibrationResults, short))
    if bound_by:
        results["bound_by"] = bound_by
        results["strictest"] = min(thresholds, key=lambda writer: thresholds[writer])
    return results


def _calibrate_precision(
    scorer: Scorer, heads: list[Head], rows: LabelledRows, target: float, group_column: str | None
) -> CalibrationResults:
    """Fit the threshold for a precision, and put the calibrated heads into the scorer's config.

    Every row goes to the threshold, so the temperatures stay as they are.
    """
    main = heads[0]
    rows = rows.without(~has_label(rows.gold[main.name].hard), f"for having no clear label for {main.name!r}")
    groups = related_rows(rows.examples, group_column_of(rows, group_column))
    _, first_of_each_group = np.unique(groups, return_index=True)
    rows = rows.without(~np.isin(np.arange(len(rows)), first_of_each_group), "as related rows count once")

    logits = scorer.logits([example.text for example in rows.examples])
    outcome = Outcome.of(main, rows.gold[main.name], decide(heads, logits.values)[main.name])
    negative = main.classes.index(str(main.negative_label))
    is_positive = ~outcome.gold[:, negative]
    is_flagged = ~outcome.chosen[:, negative]
    curve = ThresholdCurve.of(outcome.scores[is_flagged, negative], is_positive[is_flagged])
    point = curve.loosest_for(target)
    threshold = float(curve.thresholds[point])
    scorer.config.set_heads([main.with_fitted(accuse_below=threshold), *heads[1:]])
    scorer.config.familiar = None
    return CalibrationResults(
        target_precision=target,
        bound_rows=len(rows),
        accuse_below=threshold,
        precision_on_these_rows=curve.true_positives[point] / curve.flagged[point],
        caught_on_these_rows=curve.true_positives[point] / is_positive.sum(),
        share_not_innocent=float(is_positive.mean()),
    )


def _save(scorer: Scorer, results: CalibrationResults, folder: Path) -> None:
    """Write a copy of the scorer's model with its calibrated config, the results, and a card that tells of them."""
    scorer.check_folder_is_as_loaded()
    copy_model(scorer.folder, folder, model_files(scorer.folder))
    save_code(DetectorModel, folder)
    cast(DetectorConfig | ExportedConfig, scorer.config).save_pretrained(folder)
    write_json(folder / CALIBRATION_FILE, results)
    _extend_card(folder / "README.md", results)


def _extend_card(card: Path, results: CalibrationResults) -> None:
    """End the model card with a section on calibration, in place of any earlier one."""
    text = card.read_text(encoding="utf-8").split(CARD_HEADING)[0] if card.exists() else ""
    text += f"{CARD_HEADING}\nThe metrics above are from before calibration."
    if "calibration_error_after" in results:
        text += (
            f" Temperatures were then tried on {results['temperature_rows']} other rows, and kept where they helped. "
            f"In cross-validation there, the calibration error went from {results['calibration_error_before']:.1%} "
            f"to {results['calibration_error_after']:.1%}."
        )
    text += "\n"
    if "target_fpr" in results:
        text += (
            f"\nOn {results['bound_rows']} further innocent rows, a threshold was set that keeps false accusations "
            f"under {100 * results['target_fpr']:g}% at 95% confidence. A weaker accusation gets a null label and "
            "the flag `uncertain`. The bound holds only for text like those rows.\n"
        )
    if "target_precision" in results:
        text += (
            f"\nOn {results['bound_rows']} further rows, a threshold was set so that at least "
            f"{100 * results['target_precision']:g}% of accusations are right, at 95% confidence. A weaker one gets a "
            f"null label and the flag `uncertain`. That holds only for text like those rows, of which "
            f"{results['share_not_innocent']:.0%} were not innocent.\n"
        )
    if "bound_by" in results:
        text += "It is the strictest of those for each kind of writer among them.\n"
    write_text(card, text)
