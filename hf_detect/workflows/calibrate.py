"""`calibrate`: a new model with temperatures, multi-label thresholds, and a bound on false accusations."""

import logging
from dataclasses import replace
from pathlib import Path
from typing import Any

import torch

from ..claims import new_model
from ..data.io.reader import Data, read_as
from ..data.labels.gold import Labelled, known
from ..data.splits import group_column_of
from ..errors import InputError
from ..evaluation.calibration import MIN_ROWS, calibration_error, fit_bound, fit_heads, has_one_answer, split_for_bound
from ..files import write_json, write_text
from ..inference.detector import Detector, scorer_of
from ..inference.scorer import Scorer, stamp_of
from ..inference.seen import was_seen
from ..inputs import check_not_inputs
from ..model.decisions import decide
from ..model.modeling import DetectorModel
from ..model.remote_code import save_code
from ..model_folder import CALIBRATION_FILE, copy_model, model_files
from ..process_state import leaving_no_trace
from .evaluate import labelled_for, with_negative_label

logger = logging.getLogger(__name__)

CARD_HEADING = "\n## Calibration\n"


@leaving_no_trace()
def calibrate(
    model: Detector | str | Path,
    file: Data,
    *,
    output: str | Path,
    target_fpr: float | None = None,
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
        negative_label: The main head's innocent class.
    """
    if target_fpr is not None and not 0 < target_fpr < 1:
        raise InputError("--target_fpr must lie between 0 and 1: for 1%, write 0.01.")
    with new_model(output := Path(output).expanduser(), [file]) as folder:
        scorer = Scorer.load(model, dtype=dtype) if isinstance(model, str | Path) else scorer_of(model, dtype)
        if len(scorer.folders) > 1:
            raise InputError(f"This detector is an average of several models. Calibrate one, such as {scorer.folder}.")
        check_not_inputs([output / "config.json"], scorer.folders)
        scorer = with_negative_label(scorer, negative_label)
        figures = _fit(
            scorer, labelled_for(scorer, read_as(file, encoding, sheet), text_column), target_fpr, group_column
        )
        scorer.check_folder_is_as_loaded()
        copy_model(scorer.folder, folder, model_files(scorer.folder))
        save_code(DetectorModel, folder)
        scorer.config.save_pretrained(folder)
        write_json(folder / CALIBRATION_FILE, figures)
        _extend_card(folder / "README.md", figures)
    return Detector(replace(scorer, folder=output, stamp=stamp_of(output)))


def _fit(scorer: Scorer, data: Labelled, target: float | None, group_column: str | None) -> dict[str, Any]:
    """Puts what it fits into the scorer's config, and returns the figures."""
    if (seen := was_seen(scorer.folders, data.texts)) is None:
        logger.warning("This model has no record of its training rows. Make sure that it never saw these.")
    else:
        data = data.without(seen, "because training or checkpoint selection saw them")
        if scorer.config.has_unrecorded_rows:
            logger.warning(
                "This model has also learnt from rows that it has no record of. Make sure that it never saw these."
            )
    main, *others = scorer.config.heads
    before = [main.with_fitted(accuse_below=None), *others]
    if len(data) and target is not None:
        data, innocent = split_for_bound(main, data, target, group_column_of(data, group_column))
    if (rows := known(data.gold[main.name].hard).sum()) < MIN_ROWS:
        raise InputError(f"Only {rows} unseen labelled rows are left to fit on. Add at least {MIN_ROWS - rows} more.")

    logits = scorer.logits([item.text for item in data.texts]).values
    heads, held_out_error = fit_heads(before, data, logits)
    figures: dict[str, Any] = {
        "temperature_rows": len(data),
        **{f"{head.name}_temperature": head.fitted.temperature for head in heads},
    }
    if not has_one_answer(main, data.gold[main.name]):
        figures["calibration_error_before"] = calibration_error(before, data, logits)
        figures["calibration_error_after"] = held_out_error
    if target is not None:
        decision = decide(heads, scorer.logits([item.text for item in innocent.texts]).values)[main.name]
        negative = main.classes.index(str(main.negative_label))
        # A text that is not accused can never be a false positive, whatever its score.
        bound = fit_bound(torch.where(decision.chosen[:, negative], 1, decision.scores[:, negative]).numpy(), target)
        heads[0] = heads[0].with_fitted(accuse_below=bound)
        figures |= {"target_fpr": target, "bound_rows": len(innocent), "accuse_below": bound}

    scorer.config.set_heads(heads)
    scorer.config.target_fpr = target
    return figures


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
    write_text(card, text)
