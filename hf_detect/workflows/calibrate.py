"""`calibrate`: a new model with temperatures, multi-label thresholds, and a bound on false accusations."""

import logging
from collections import Counter
from dataclasses import replace
from pathlib import Path
from typing import Any, cast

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


def check_target_fpr(target_fpr: float | None) -> None:
    if target_fpr is not None and not 0 < target_fpr < 1:
        raise InputError("--target_fpr must lie between 0 and 1: for 1%, write 0.01.")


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
    """`hf-detect calibrate`. Returns the calibrated detector, and leaves `model` as it is.

    Args:
        file: Labelled rows that training never saw: a file, a DataFrame, a Dataset or a list of dicts.
        output: A new folder for the calibrated model.
        target_fpr: The highest share of innocent texts to accuse.
        target_precision: The lowest share of accusations that are of a text which is not innocent.
        all_negative: Every row is innocent and needs no label. All go to the threshold, and temperatures stay.
        bound_by: A column within each of whose values the bound must hold.
        negative_label: The main head's innocent class.
    """
    check_target_fpr(target_fpr)
    if target_precision is not None and not 0 < target_precision < 1:
        raise InputError("--target_precision must lie between 0 and 1: for 90%, write 0.9.")
    if target_precision is not None and target_fpr is not None:
        raise InputError("A model has one threshold. Give either --target_fpr or --target_precision.")
    if target_fpr is None and (all_negative or bound_by):
        raise InputError("--all_negative and --bound_by are for a bound on false accusations. Give --target_fpr.")
    output = Path(output).expanduser()
    with OutputDir.open(output, [file]) as out, out.derived_model() as folder:
        scorer = Scorer.load(model, dtype=dtype) if isinstance(model, str | Path) else scorer_of(model, dtype)
        if len(scorer.folders) > 1:
            raise InputError(f"This detector is an average of several models. Calibrate one, such as {scorer.folder}.")
        check_not_inputs([output / "config.json"], scorer.folders)
        scorer = with_negative_label(scorer, negative_label)
        if (target_fpr or target_precision) and (main := scorer.config.main_head).negative_label is None:
            flag = "--target_fpr" if target_fpr else "--target_precision"
            raise InputError(f"{flag} needs --negative_label, the innocent one of {main.classes}.")
        data = (_innocent_rows if all_negative else read_labelled_rows)(
            scorer, read_as(file, encoding, sheet), text_column
        )
        if not len(data := _unseen(scorer, data)):
            raise InputError("Only 0 unseen rows are left to fit on. Give rows that training never saw.")
        if target_precision is None:
            figures = _fit(scorer, data, target_fpr, group_column, all_negative, bound_by)
        else:
            figures = _fit_precision(scorer, data, target_precision, group_column)
        scorer.config.target_fpr, scorer.config.target_precision = target_fpr, target_precision
        scorer.check_folder_is_as_loaded()
        copy_model(scorer.folder, folder, model_files(scorer.folder))
        save_code(DetectorModel, folder)
        cast(DetectorConfig | ExportedConfig, scorer.config).save_pretrained(folder)
        write_json(folder / CALIBRATION_FILE, figures)
        _extend_card(folder / "README.md", figures)
    return Detector(replace(scorer, folder=output, stamp=file_stamps(output)))


def _innocent_rows(scorer: Scorer, file: Data, text_column: str | None) -> LabelledRows:
    """They need no labels. But where the file has the model's, none may say otherwise."""
    config, main = scorer.config, scorer.config.main_head
    texts = read_examples(file, [text_column] if text_column else scorer.text_columns)
    texts = list(with_contexts(texts, config.context_columns))
    try:
        gold = task_named(config.task)().gold(config.heads, config.label_layout or {}, texts, Counter())[main.name].hard
    except InputError:  # it has no such column, or one that means something else
        gold = np.full((len(texts), len(main.classes)), np.nan)
    data = LabelledRows(texts, {})
    if (guilty := gold[:, main.classes.index(str(main.negative_label))] == 0).any():
        raise InputError(f"--all_negative takes only {main.negative_label!r}. Other labels: {data.describe(guilty)}.")
    empty = are_empty(texts, build_cleaner(config.cleaning, config.undo_evasion))
    return data.without(np.array(empty), "for a text that is empty once cleaned")


def _unseen(scorer: Scorer, data: LabelledRows) -> LabelledRows:
    seen = read_seen(scorer.folders)
    if seen is None:
        logger.warning("This model has no record of its training rows. Make sure that it never saw these.")
        return data
    if scorer.config.has_unrecorded_rows:
        logger.warning(
            "This model has also learnt from rows that it has no record of. Make sure that it never saw these."
        )
    return data.without(np.isin(text_hashes(data.examples), seen), "because training or checkpoint selection saw them")


def _fit_temperatures(scorer: Scorer, before: list[Head], data: LabelledRows) -> tuple[list[Head], dict[str, Any]]:
    main = before[0]
    if (rows := has_label(data.gold[main.name].hard).sum()) < MIN_ROWS:
        raise InputError(f"Only {rows} unseen labelled rows are left to fit on. Add at least {MIN_ROWS - rows} more.")
    logits = scorer.logits([item.text for item in data.examples]).values
    heads, held_out_error = fit_heads(before, data, logits)
    figures: dict[str, Any] = {
        "temperature_rows": len(data),
        **{f"{head.name}_temperature": head.fitted.temperature for head in heads},
    }
    if not has_one_answer(main, data.gold[main.name]):
        figures["calibration_error_before"] = calibration_error(before, data, logits)
        figures["calibration_error_after"] = held_out_error
    return heads, figures


def _fit(
    scorer: Scorer,
    data: LabelledRows,
    target: float | None,
    group_column: str | None,
    all_negative: bool,
    bound_by: str | None,
) -> dict[str, Any]:
    """Puts what it fits into the scorer's config, and returns the figures."""
    main, *others = scorer.config.heads
    heads, familiar = [main.with_fitted(accuse_below=None, accuse_short_below=None), *others], None
    figures: dict[str, Any] = {}
    if target is not None:
        check_columns(data, [bound_by] if bound_by else [], "--bound_by")
        # Rows of one kind of writer are not versions of one text.
        is_same = bound_by and normalize_name(bound_by) == normalize_name(group_column or GROUP_COLUMN)
        group_column = None if is_same else group_column_of(data, group_column)
        if all_negative:
            innocent = all_as_negatives(main, data.examples, target, group_column, bound_by)
        else:
            data, innocent = split_off_negatives(main, data, target, group_column, bound_by)
    if not all_negative:
        heads, figures = _fit_temperatures(scorer, heads, data)
    if target is not None:
        heads[0], familiar, by_writer = fit_fpr_thresholds(
            scorer, heads, innocent, target, all_negative or bool(bound_by)
        )
        fitted = heads[0].fitted
        figures |= {"target_fpr": target, "bound_rows": len(innocent.texts), "accuse_below": fitted.accuse_below}
        figures |= {f"accuse_below_under_{words}_words": bound for words, bound in fitted.accuse_short_below or ()}
        if bound_by:
            figures |= {"bound_by": bound_by, "strictest": min(by_writer, key=by_writer.__getitem__)}

    scorer.config.set_heads(heads)
    scorer.config.familiar = familiar
    return figures


def _fit_precision(scorer: Scorer, data: LabelledRows, target: float, group_column: str | None) -> dict[str, Any]:
    """The same for a precision. Every row goes to the threshold, so the temperatures stay as they are."""
    main, *others = scorer.config.heads
    heads = [main.with_fitted(accuse_below=None, accuse_short_below=None), *others]
    data = data.without(~has_label(data.gold[main.name].hard), f"for having no clear label for {main.name!r}")
    firsts = np.unique(related_rows(data.examples, group_column_of(data, group_column)), return_index=True)[1]
    data = data.without(~np.isin(np.arange(len(data)), firsts), "as related rows count once")
    logits = scorer.logits([item.text for item in data.examples])
    outcome = Outcome.of(main, data.gold[main.name], decide(heads, logits.values)[main.name])
    negative = main.classes.index(str(main.negative_label))
    is_guilty, is_accused = ~outcome.gold[:, negative], ~outcome.chosen[:, negative]
    cuts = ThresholdCurve.of(outcome.scores[is_accused, negative], is_guilty[is_accused])
    cut = cuts.loosest_for(target)
    scorer.config.set_heads([heads[0].with_fitted(accuse_below=float(cuts.bounds[cut])), *others])
    scorer.config.familiar = None
    return {
        "target_precision": target,
        "bound_rows": len(data),
        "accuse_below": float(cuts.bounds[cut]),
        "precision_on_these_rows": cuts.right[cut] / cuts.accused[cut],
        "caught_on_these_rows": cuts.right[cut] / is_guilty.sum(),
        "share_not_innocent": float(is_guilty.mean()),
    }


def _extend_card(card: Path, figures: dict[str, Any]) -> None:
    text = card.read_text(encoding="utf-8").split(CARD_HEADING)[0] if card.exists() else ""
    text += f"{CARD_HEADING}\nThe metrics above are from before calibration."
    if "calibration_error_after" in figures:
        text += (
            f" Temperatures were then tried on {figures['temperature_rows']} other rows, and kept where they helped. "
            f"In cross-validation there, the calibration error went from {figures['calibration_error_before']:.1%} "
            f"to {figures['calibration_error_after']:.1%}."
        )
    text += "\n"
    if "target_fpr" in figures:
        text += (
            f"\nOn {figures['bound_rows']} further innocent rows, a threshold was set that keeps false accusations "
            f"under {100 * figures['target_fpr']:g}% at 95% confidence. A weaker accusation gets a null label and "
            "the flag `uncertain`. The bound holds only for text like those rows.\n"
        )
    if "target_precision" in figures:
        text += (
            f"\nOn {figures['bound_rows']} further rows, a threshold was set so that at least "
            f"{100 * figures['target_precision']:g}% of accusations are right, at 95% confidence. A weaker one gets a "
            f"null label and the flag `uncertain`. That holds only for text like those rows, of which "
            f"{figures['share_not_innocent']:.0%} were not innocent.\n"
        )
    if "bound_by" in figures:
        text += "It is the strictest of those for each kind of writer among them.\n"
    write_text(card, text)
